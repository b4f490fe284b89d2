//! The program's code as the translator reads it, and the check that it has not changed since.

use std::collections::BTreeMap;
use std::io::IoSliceMut;
use std::ops::Range;
use std::sync::Arc;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use stallscope_process::{Backing, Mapping, MemoryMap, PAGE_BYTES, Tid};
use stallscope_translate::{CodeSource, Fetched};

use crate::memory::RemoteMemory;

const PAGE: usize = PAGE_BYTES as usize;
/// An instruction that starts in one page can reach this far into the next.
const OVERHANG: usize = 14;

/// Copies of the pages from which blocks were translated.
#[derive(Default)]
pub struct Pages {
    /// `None` for a volatile page, whose blocks check their own bytes.
    copies: BTreeMap<u64, Option<Box<[u8]>>>,
    /// The volatile page read last during this stop.
    fresh: (Option<u64>, Vec<u8>),
}

/// Reads code for one stop of one thread.
pub struct Reader<'a> {
    pub pages: &'a mut Pages,
    pub memory: &'a RemoteMemory,
    pub map: &'a Arc<MemoryMap>,
}

/// Code that can change without the kernel's help, or that has no file to say what it should be.
fn is_volatile(mapping: &Mapping) -> bool {
    mapping.writable || mapping.shared || mapping.backing == Backing::Anonymous
}

/// How many bytes from the start of `page` can be fetched, and whether they are volatile.
fn extent(map: &MemoryMap, page: u64) -> Option<(usize, bool)> {
    let code = |page: u64| map.find(page).filter(|mapping| mapping.executable && mapping.readable);
    let volatile = is_volatile(code(page)?);
    let continues = code(page + PAGE_BYTES).is_some_and(|next| volatile || !is_volatile(next));
    Some((PAGE + if continues { OVERHANG } else { 0 }, volatile))
}

impl Pages {
    /// Call it whenever the program has run.
    pub fn forget_volatile(&mut self) {
        self.fresh.0 = None;
    }

    pub fn any_within(&self, range: Range<u64>) -> bool {
        self.copies.range(range.start.saturating_sub(PAGE_BYTES)..range.end.max(range.start)).next().is_some()
    }

    /// Drops the pages that no longer hold what was translated from them, and gives their addresses.
    pub fn take_stale(&mut self, tid: Tid, map: &MemoryMap) -> Vec<u64> {
        let mut stale = Vec::new();
        let mut trusted: Vec<(u64, &[u8])> = Vec::new();
        for (&page, copy) in &self.copies {
            match (extent(map, page), copy) {
                (Some((_, true)), None) => {}
                (Some((length, false)), Some(copy)) if length == copy.len() => trusted.push((page, copy)),
                _ => stale.push(page),
            }
        }
        // The buffer stays in our cache, and neighbouring pages are read as one range.
        const BATCH: usize = 32;
        let mut buffer = vec![0; BATCH * PAGE + OVERHANG];
        for run in trusted.chunk_by(|a, b| a.0 + PAGE_BYTES == b.0).flat_map(|run| run.chunks(BATCH)) {
            let remote =
                RemoteIoVec { base: run[0].0 as usize, len: (run.len() - 1) * PAGE + run[run.len() - 1].1.len() };
            let local = IoSliceMut::new(&mut buffer[..remote.len]);
            let read = process_vm_readv(nix::unistd::Pid::from_raw(tid.0), &mut [local], &[remote]).unwrap_or(0);
            for (index, (page, copy)) in run.iter().enumerate() {
                if buffer[..read].get(index * PAGE..index * PAGE + copy.len()) != Some(copy) {
                    stale.push(*page);
                }
            }
        }
        for page in &stale {
            self.copies.remove(page);
        }
        stale
    }
}

impl CodeSource for Reader<'_> {
    fn fetch(&mut self, address: u64) -> Option<Fetched<'_>> {
        let page = address & !(PAGE_BYTES - 1);
        let (length, volatile) = extent(self.map, page)?;
        let read = || {
            let mut bytes = vec![0; length];
            let read = self.memory.read(page, &mut bytes);
            bytes.truncate(read);
            bytes
        };
        let bytes: &[u8] = match self.pages.copies.entry(page).or_insert_with(|| (!volatile).then(|| read().into())) {
            Some(copy) => copy,
            None => {
                if self.pages.fresh.0 != Some(page) {
                    self.pages.fresh = (Some(page), read());
                }
                &self.pages.fresh.1
            }
        };
        Some(Fetched { bytes: bytes.get((address - page) as usize..)?, volatile })
    }
}
