//! Makes a stopped thread map the arena into its own process.
//!
//! The thread runs a routine that makes every system call needed, puts back its registers and signal mask, and jumps
//! to where it was. The tracer only watches, so the thread comes to no harm if the tracer dies halfway.

use std::fs::File;
use std::io;

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use stallscope_process::{Backing, Mapping, MemoryMap, PAGE_BYTES, Pid, ThreadProbe, Tid};

use crate::arena::{self, Arena};
use crate::memory::RemoteMemory;
use crate::ptrace::{self, NO_SYSCALL, Regs, Resume, Stop};

/// Leaves the thread stopped with the registers `regs`, which must not be those of an interrupted system call.
pub fn map_arena(pid: Pid, tid: Tid, regs: &Regs, memory: &RemoteMemory, map: &MemoryMap) -> io::Result<Arena> {
    let mask = ptrace::signal_mask(tid)?;
    let routine = routine(regs, mask);
    let mut candidates: Vec<_> = map.iter().filter(|at| at.executable && !at.writable && !at.shared).collect();
    candidates.sort_by_key(|mapping| mapping.backing != Backing::Vdso);
    let home = candidates
        .into_iter()
        .find(|mapping| padding(mapping, map, memory).is_some_and(|bytes| bytes >= routine.len() as u64))
        .map(|mapping| mapping.range.end - routine.len() as u64)
        .ok_or_else(|| io::Error::other("no code segment has room for the set-up routine"))?;
    let mut original = vec![0; routine.len()];
    memory.read(home, &mut original);
    memory.write(home, &routine)?;

    ptrace::set_regs(tid, &Regs { rip: home + CODE_START as u64, orig_rax: NO_SYSCALL, ..*regs })?;
    ptrace::set_signal_mask(tid, u64::MAX)?;
    let mut watch = Watch { pid, tid, met_job_control: false };
    let descriptor = watch.next_call()?;
    let file = checked(descriptor).and_then(|descriptor| {
        let file = File::options().read(true).write(true).open(format!("/proc/{}/fd/{descriptor}", tid.0))?;
        file.set_len(arena::BYTES).map(|()| file)
    });
    let mut results = [0; LATER_CALLS];
    for result in &mut results {
        *result = watch.next_call()?;
    }
    ptrace::set_regs(tid, &Regs { orig_rax: NO_SYSCALL, ..*regs })?;
    memory.write(home, &original)?;
    if watch.met_job_control {
        ptrace::interrupt(tid)?;
    }
    let file = file?;
    results.into_iter().try_for_each(|result| checked(result).map(drop))?;
    Arena::new(&file, results[0])
}

fn checked(result: u64) -> io::Result<u64> {
    match result as i64 {
        errno @ -4095..0 => Err(io::Error::from_raw_os_error(-errno as i32)),
        _ => Ok(result),
    }
}

/// How many bytes at the end of a code mapping are only there to fill its last page.
fn padding(mapping: &Mapping, map: &MemoryMap, memory: &RemoteMemory) -> Option<u64> {
    let first = map
        .iter()
        .filter(|at| at.backing == mapping.backing && at.offset == 0 && at.range.start <= mapping.range.start)
        .last()?;
    let mut page = vec![0u64; PAGE_BYTES as usize / 8];
    let bytes = object::pod::bytes_of_slice_mut(&mut page);
    memory.read(first.range.start, bytes);
    let header = FileHeader64::<object::LittleEndian>::parse(&*bytes).ok()?;
    let endian = header.endian().ok()?;
    let mapped_end = mapping.offset + (mapping.range.end - mapping.range.start);
    let used_end = match mapping.backing {
        // Programs read the vDSO's section headers, which come last.
        Backing::Vdso => {
            header.e_shoff(endian) + u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian))
        }
        Backing::Anonymous => return None,
        Backing::File { .. } => {
            let segments = header.program_headers(endian, &*bytes).ok()?.iter();
            let code = segments.filter(|at| {
                at.p_type(endian) == object::elf::PT_LOAD && at.p_flags(endian).contains(object::elf::PF_X)
            });
            code.map(|at| at.p_offset(endian) + at.p_memsz(endian)).max()?
        }
    };
    mapped_end.checked_sub(used_end)
}

struct Watch {
    pid: Pid,
    tid: Tid,
    met_job_control: bool,
}

impl Watch {
    /// Runs the thread to the end of its next system call, and gives the result.
    fn next_call(&mut self) -> io::Result<u64> {
        let (mut entered, mut signal) = (false, 0);
        loop {
            ptrace::resume(self.tid, Resume::WatchingSyscalls, std::mem::take(&mut signal))?;
            match wait_for(self.pid, self.tid)? {
                Stop::Syscall if ptrace::is_syscall_entry(self.tid)? => entered = true,
                Stop::Syscall if entered => return Ok(ptrace::regs(self.tid)?.rax),
                Stop::Syscall | Stop::Interrupted => {}
                // Only SIGSTOP gets past the mask.
                Stop::Signal(stop) => signal = stop,
                Stop::Group => self.met_job_control = true,
                _ => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
            }
        }
    }
}

/// Waits for one thread's stop, and leaves it to be reported again.
pub fn wait_for(pid: Pid, tid: Tid) -> io::Result<Stop> {
    loop {
        match ptrace::peek(Some(tid)) {
            // A dead leader is not reported until its threads are reaped, so the alarm's ring is the cue to look.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {
                if ThreadProbe::new(pid, tid).status_field("State").is_none_or(|state| state.starts_with('Z')) {
                    return Err(io::Error::from_raw_os_error(libc::ESRCH));
                }
            }
            result => return result.map(|(_, stop)| stop),
        }
    }
}

/// The routine begins with its data: the signal mask, and the file's name.
const NAME: &[u8; 11] = b"stallscope\0";
const CODE_START: usize = 8 + NAME.len();
/// How many system calls follow `memfd_create`. The first is `mmap`.
const LATER_CALLS: usize = 6;

fn routine(regs: &Regs, signal_mask: u64) -> Vec<u8> {
    const RAX: u8 = 0;
    const RDX: u8 = 2;
    const RSI: u8 = 6;
    const RDI: u8 = 7;
    let mut code = Routine([&signal_mask.to_le_bytes()[..], NAME].concat());
    code.point(RDI, 8).set(RSI, libc::MFD_CLOEXEC.into()).call(libc::SYS_memfd_create).copy(8, RAX);
    code.set(RDI, 0).set(RSI, arena::BYTES).set(RDX, (libc::PROT_READ | libc::PROT_EXEC) as u64);
    code.set(10, libc::MAP_SHARED as u64).set(9, 0).call(libc::SYS_mmap).copy(9, RAX);
    code.copy(RDI, 8).call(libc::SYS_close);
    code.copy(RDI, 9).set(RDX, libc::MADV_DONTFORK as u64).call(libc::SYS_madvise);
    code.set(RDX, libc::MADV_DONTDUMP as u64).call(libc::SYS_madvise);
    code.raw(&[0x48, 0x8d, 0xbf]).raw(&arena::CODE_BYTES.to_le_bytes()); // lea rdi, [rdi + CODE_BYTES]
    code.set(RSI, arena::BYTES - u64::from(arena::CODE_BYTES)).set(RDX, (libc::PROT_READ | libc::PROT_WRITE) as u64);
    code.call(libc::SYS_mprotect);
    code.set(RDI, libc::SIG_SETMASK as u64).point(RSI, 0).set(RDX, 0).set(10, 8).call(libc::SYS_rt_sigprocmask);
    let saved = ptrace::with_numbered(&mut regs.clone(), |numbered| *numbered);
    for register in [RAX, 1, RDX, RSI, RDI, 8, 9, 10, 11] {
        code.set(register, saved[usize::from(register)]);
    }
    code.raw(&[0xff, 0x25, 0, 0, 0, 0]).raw(&regs.rip.to_le_bytes()); // jmp [rip]
    code.0
}

/// Machine code that leaves the flags and the stack alone.
struct Routine(Vec<u8>);

impl Routine {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn set(&mut self, register: u8, value: u64) -> &mut Self {
        match u32::try_from(value) {
            Ok(short) => self.raw(&[0x40 | register >> 3, 0xb8 | register & 7]).raw(&short.to_le_bytes()),
            Err(_) => self.raw(&[0x48 | register >> 3, 0xb8 | register & 7]).raw(&value.to_le_bytes()),
        }
    }

    fn copy(&mut self, to: u8, from: u8) -> &mut Self {
        self.raw(&[0x48 | (from >> 3) << 2 | to >> 3, 0x89, 0xc0 | (from & 7) << 3 | to & 7])
    }

    /// Points one of the first eight registers at the routine's byte `offset`.
    fn point(&mut self, register: u8, offset: i32) -> &mut Self {
        let distance = offset - (self.0.len() as i32 + 7);
        self.raw(&[0x48, 0x8d, register << 3 | 5]).raw(&distance.to_le_bytes())
    }

    fn call(&mut self, number: libc::c_long) -> &mut Self {
        self.set(0, number as u64).raw(&[0x0f, 0x05])
    }
}
