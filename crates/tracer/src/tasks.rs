//! Follows threads and processes from their birth, through exec, to their end.

use std::io;
use std::time::Duration;

use stallscope_process::{Pid, ThreadProbe, Tid, now};

use crate::burst::Part;
use crate::image::Image;
use crate::memory::RemoteMemory;
use crate::ptrace::{self, Regs};
use crate::session::{Session, Thread};
use crate::{Event, Exit, ImageId, inject};

impl Session<'_> {
    pub fn add_thread(&mut self, pid: Pid, tid: Tid) {
        self.threads
            .insert(tid, Thread { pid, part: None, transfer: None, wants_sample: false, sampled_cpu: Duration::ZERO });
        self.observer.event(Event::ThreadStarted { pid, tid, time: now() });
    }

    fn add_image(&mut self, pid: Pid) {
        self.next_image += 1;
        self.images.insert(pid, Image::new(ImageId(self.next_image), pid));
    }

    fn end_image(&mut self, pid: Pid) {
        if let Some(image) = self.images.remove(&pid) {
            self.observer.event(Event::ImageEnded(image.id));
        }
    }

    fn trace_if_exact(&mut self, pid: Pid, tid: Tid) {
        let wanted = self.exact && self.images.get(&pid).is_some_and(|image| !image.barred);
        if let Some(thread) = self.threads.get_mut(&tid).filter(|_| wanted) {
            thread.part = Some(Part::new(usize::MAX));
        }
    }

    /// A new thread or process has its first stop, which may come before or after its parent's.
    pub fn born(&mut self, tid: Tid) -> io::Result<()> {
        let pid = ThreadProbe::process_of(tid).ok_or(io::ErrorKind::NotFound)?;
        let regs = ptrace::regs(tid)?;
        self.add_thread(pid, tid);
        if pid.leader() != tid {
            // Mapping the arena takes a descriptor for a moment, which no other thread may be running to notice.
            if self.exit.is_none() && self.images.get(&pid).is_some_and(|image| !image.has_arena() && !image.barred) {
                self.admit(tid, &regs);
            }
        } else if !shares_memory(tid, &regs) {
            self.add_image(pid);
        }
        self.trace_if_exact(pid, tid);
        Ok(())
    }

    pub fn cloned(&mut self, tid: Tid) -> io::Result<()> {
        let child = ptrace::event_tid(tid)?;
        let pid = self.threads.get(&tid).ok_or(io::ErrorKind::NotFound)?.pid;
        if !self.threads.contains_key(&child) && self.images.get(&pid).is_some_and(|image| !image.has_arena()) {
            let stop = inject::wait_for(ThreadProbe::process_of(child).unwrap_or(pid), child)?;
            self.handle(child, stop);
        }
        self.pass(tid)
    }

    /// The thread that called exec has taken the leader's id, and all others are gone.
    pub fn executed(&mut self, tid: Tid) -> io::Result<()> {
        // Until this stop is consumed, the kernel takes any request as meant for the old leader, and refuses it.
        ptrace::consume(tid);
        let (pid, former) = (Pid(tid.0), ptrace::event_tid(tid)?);
        self.finish(tid);
        if former != tid {
            self.forget(former);
        }
        let others: Vec<Tid> =
            self.threads.iter().filter(|(_, thread)| thread.pid == pid).map(|(&tid, _)| tid).collect();
        others.into_iter().for_each(|other| self.finish(other));
        self.threads.entry(tid).and_modify(|thread| thread.transfer = None);
        self.end_image(pid);
        self.add_image(pid);
        self.trace_if_exact(pid, tid);
        self.pass(tid)
    }

    fn forget(&mut self, tid: Tid) -> Option<Pid> {
        self.finish(tid);
        let pid = self.threads.remove(&tid)?.pid;
        self.observer.event(Event::ThreadEnded { tid, time: now(), times: ThreadProbe::new(pid, tid).times() });
        Some(pid)
    }

    pub fn ended(&mut self, tid: Tid, exit: Exit) {
        // Its times can be read only until it is reaped.
        if let Some(pid) = self.forget(tid).filter(|pid| pid.leader() == tid) {
            self.end_image(pid);
        }
        ptrace::consume(tid);
        if tid == self.root.leader() {
            self.exit = Some(exit);
            self.exact = false;
            self.recall_all();
            for (&tid, _) in self.threads.iter().filter(|(_, thread)| thread.transfer.is_some()) {
                let _ = ptrace::interrupt(tid);
            }
        }
    }
}

/// Whether the call that made this process left it in its parent's memory, as `vfork` does.
fn shares_memory(tid: Tid, regs: &Regs) -> bool {
    let flags = match regs.orig_rax as i64 {
        libc::SYS_fork => Some(0),
        libc::SYS_clone => Some(regs.rdi),
        libc::SYS_clone3 => RemoteMemory::open(tid).ok().and_then(|memory| memory.word(regs.rdi)),
        _ => None,
    };
    flags.is_none_or(|flags| flags & libc::CLONE_VM as u64 != 0)
}
