//! Hides from a system call that the tracer woke it.
//!
//! A ptrace stop wakes a sleeping call as a signal does, and so does a signal that the program ignores, which the
//! kernel would have dropped but for the tracer. Most calls start again by themselves. The others are mended here.

use crate::ptrace::Regs;

/// The kernel's own results, which it turns into a restart or `EINTR` on the way back to the program.
const ERESTARTSYS: i64 = 512;
/// Restart, unless a signal handler runs.
const ERESTARTNOHAND: i64 = 514;
const ERESTART_RESTARTBLOCK: i64 = 516;

/// Calls that give `EINTR` without having done anything, as signal(7) lists them.
const RESTARTABLE: &[libc::c_long] = &[
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
    // These do so on a socket with a timeout.
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_connect,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_recvmmsg,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
    libc::SYS_sendfile,
    libc::SYS_splice,
];

pub fn in_syscall(regs: &Regs) -> bool {
    (regs.orig_rax as i64) >= 0
}

/// The kernel is about to make the call again or to run a handler, and needs the registers as they are.
pub fn is_restarting(regs: &Regs) -> bool {
    in_syscall(regs) && (ERESTARTSYS..=ERESTART_RESTARTBLOCK).contains(&(regs.rax as i64).wrapping_neg())
}

pub fn needs_repair(regs: &Regs) -> bool {
    regs.rax as i64 == -i64::from(libc::EINTR) && RESTARTABLE.contains(&(regs.orig_rax as i64))
}

/// Makes the call start again unless a handler runs. Only for a stop in the kernel's signal path, which reads this.
pub fn repair(regs: &mut Regs) -> bool {
    let needed = needs_repair(regs);
    if needed {
        regs.rax = -ERESTARTNOHAND as u64;
    }
    needed
}
