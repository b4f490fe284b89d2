//! The code of one process: which module an address is in, and who called whom.

use std::ops::Range;
use std::sync::Arc;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Unwinder};
use stallscope_process::{FileAddr, Mapping, MemoryMap, Pid, RuntimeAddr, StackSnapshot};

use crate::module::{Bytes, Module, ModuleId, Modules};

/// Deeper stacks lose their outer frames.
const MAX_DEPTH: usize = 512;

/// An instruction, named so that it is the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    pub module: ModuleId,
    pub address: FileAddr,
}

/// A call in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    /// The last byte of the call instruction.
    pub call: RuntimeAddr,
    /// Where the return address is on the stack.
    pub slot: u64,
}

/// Unwinding rules that were worked out before. Any number of address spaces can share it.
#[derive(Default)]
pub struct UnwindCache(CacheX86_64);

struct Region {
    range: Range<u64>,
    bias: u64,
    module: Arc<Module>,
}

pub struct AddressSpace {
    pid: Pid,
    modules: Arc<Modules>,
    map: MemoryMap,
    /// The mappings of code that have been looked into, in address order.
    regions: Vec<Region>,
    unwinder: UnwinderX86_64<Bytes>,
}

impl AddressSpace {
    pub fn new(pid: Pid, modules: Arc<Modules>) -> Self {
        Self { pid, modules, map: MemoryMap::default(), regions: Vec::new(), unwinder: UnwinderX86_64::new() }
    }

    /// The space of a child that this process has forked.
    pub fn fork(&self, pid: Pid) -> Self {
        Self { map: self.map.clone(), ..Self::new(pid, self.modules.clone()) }
    }

    /// Opens the mapping's file at once, since a short-lived program's files may soon be gone.
    pub fn add(&mut self, mapping: Mapping) {
        self.modules.open(self.pid, &mapping.backing);
        self.forget(|region| region.range.start < mapping.range.end && mapping.range.start < region.range.end);
        self.map.overlay(mapping);
    }

    /// Takes over the code mappings of `map`.
    pub fn update(&mut self, map: &MemoryMap) {
        for mapping in map.iter().filter(|mapping| mapping.executable) {
            if self.map.find(mapping.range.start) != Some(mapping) {
                self.add(mapping.clone());
            }
        }
    }

    fn forget(&mut self, stale: impl Fn(&Region) -> bool) {
        for region in self.regions.extract_if(.., |region| stale(region)) {
            self.unwinder.remove_module(region.range.start);
        }
    }

    fn region(&mut self, address: RuntimeAddr) -> Option<&Region> {
        let index = self.regions.partition_point(|region| region.range.end <= address.0);
        if !self.regions.get(index).is_some_and(|region| region.range.contains(&address.0)) {
            let mapping = self.map.find(address.0)?;
            let module = self.modules.open(self.pid, &mapping.backing);
            let region = Region { range: mapping.range.clone(), bias: module.bias(mapping), module };
            self.unwinder.add_module(unwind_tables(&region));
            self.regions.insert(index, region);
        }
        Some(&self.regions[index])
    }

    /// `None` if no code is mapped there.
    pub fn locate(&mut self, address: RuntimeAddr) -> Option<(Location, &Arc<Module>)> {
        let region = self.region(address)?;
        Some((
            Location { module: region.module.id, address: FileAddr(address.0.wrapping_sub(region.bias)) },
            &region.module,
        ))
    }

    /// The calls in progress, innermost first, as far as the snapshot reaches.
    pub fn unwind(&mut self, stack: &StackSnapshot, cache: &mut UnwindCache) -> Vec<Caller> {
        let mut callers = Vec::new();
        let mut regs = UnwindRegsX86_64::new(stack.ip.0, stack.sp, stack.bp);
        let mut frame = FrameAddress::from_instruction_pointer(stack.ip.0);
        // In an epilogue the tables still place a popped register below the stack pointer, where it was not copied.
        let mut read = |address: u64| {
            stack
                .word(address)
                .or((stack.sp.saturating_sub(128)..stack.sp).contains(&address).then_some(stack.bp))
                .ok_or(())
        };
        self.region(stack.ip);
        while callers.len() < MAX_DEPTH {
            let Ok(Some(return_address)) = self.unwinder.unwind_frame(frame, &mut regs, &mut cache.0, &mut read) else {
                break;
            };
            let call = RuntimeAddr(return_address.wrapping_sub(1));
            let (Some(_), Some(next)) = (self.region(call), FrameAddress::from_return_address(return_address)) else {
                break;
            };
            callers.push(Caller { call, slot: regs.sp().wrapping_sub(8) });
            frame = next;
        }
        callers
    }
}

fn unwind_tables(region: &Region) -> framehop::Module<Bytes> {
    let section = |name: &str| region.module.section(name).unzip();
    let ((eh_frame_svma, eh_frame), (eh_frame_hdr_svma, eh_frame_hdr)) =
        (section(".eh_frame"), section(".eh_frame_hdr"));
    let sections = ExplicitModuleSectionInfo {
        base_svma: 0,
        text_svma: section(".text").0,
        got_svma: section(".got").0,
        eh_frame_svma,
        eh_frame,
        eh_frame_hdr_svma,
        eh_frame_hdr,
        debug_frame: section(".debug_frame").1,
        ..Default::default()
    };
    framehop::Module::new(region.module.name(), region.range.clone(), region.bias, sections)
}
