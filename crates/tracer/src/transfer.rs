//! Finishes a transfer that the tracer cut short.
//!
//! A blocking `write` that has moved some bytes returns early when its thread is woken, and so do a few reads. A
//! program that handles no signals may rely on that never happening. So the rest is asked for in a second call, and
//! the program is given the sum.

use std::os::unix::fs::{FileTypeExt, MetadataExt};

use stallscope_process::Tid;

use crate::ptrace::{NO_SYSCALL, Regs};

/// The length of the `syscall` instruction.
const SYSCALL_BYTES: u64 = 2;
/// The major number of `/dev/zero` and `/dev/urandom`.
const MEMORY_DEVICES: u32 = 1;

/// Holds the registers with which the first call returned.
pub struct Transfer(Regs);

impl Transfer {
    /// If the call that `regs` return from may have been cut short, gives the registers that ask for the rest.
    pub fn resume(tid: Tid, regs: &Regs) -> Option<(Self, Regs)> {
        let (call, done) = (regs.orig_rax as i64, regs.rax);
        let mut rest =
            Regs { rip: regs.rip.wrapping_sub(SYSCALL_BYTES), rax: regs.orig_rax, orig_rax: NO_SYSCALL, ..*regs };
        let (buffer, length) =
            if call == libc::SYS_getrandom { (&mut rest.rdi, &mut rest.rsi) } else { (&mut rest.rsi, &mut rest.rdx) };
        if done as i64 <= 0 || done >= *length {
            return None;
        }
        let file = || std::fs::metadata(format!("/proc/{}/fd/{}", tid.0, regs.rdi)).ok();
        let would_have_gone_on = match call {
            libc::SYS_getrandom | libc::SYS_sendto => true,
            libc::SYS_write => !file()?.is_file(),
            libc::SYS_read => {
                file().is_some_and(|it| it.file_type().is_char_device() && libc::major(it.rdev()) == MEMORY_DEVICES)
            }
            _ => false,
        };
        (*buffer, *length) = (buffer.wrapping_add(done), *length - done);
        would_have_gone_on.then_some((Self(*regs), rest))
    }

    /// The registers of a first call that had done it all. `regs` are from before the second call, or after it.
    pub fn finish(self, regs: &Regs) -> Regs {
        let more = if regs.rip == self.0.rip { (regs.rax as i64).max(0) } else { 0 };
        Regs { rax: self.0.rax + more as u64, ..self.0 }
    }
}
