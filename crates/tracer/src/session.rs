//! The tracer's event loop, and the state that its parts share.
//!
//! [`tasks`](crate::tasks) follows births and deaths, [`burst`](crate::burst) steers traced threads, and
//! [`sampling`](crate::sampling) takes time samples.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::time::Duration;

use rustc_hash::FxHashMap;
use stallscope_process::{Pid, ThreadProbe, Tid, now};

use crate::alarm::Alarm;
use crate::burst::{Burst, Part};
use crate::forward::Forwarder;
use crate::image::Image;
use crate::launch::Held;
use crate::ptrace::{self, Regs, Resume, Stop};
use crate::sampling::Sampling;
use crate::transfer::Transfer;
use crate::{Exit, Job, LaunchError, Observer, Preparation, restart};

/// The loop looks at the clock at least this often.
const LONGEST_WAIT: Duration = Duration::from_millis(25);

pub struct Thread {
    pub pid: Pid,
    /// Its share of the current burst, or of the exact trace.
    pub part: Option<Part>,
    /// It is making a second call for the rest of one that was cut short, and must not be interrupted.
    pub transfer: Option<Transfer>,
    /// It was interrupted for a time sample.
    pub wants_sample: bool,
    /// Its CPU time that samples have accounted for.
    pub sampled_cpu: Duration,
}

impl Thread {
    /// It must stop at its system calls, and the tracer must see it back to a native state before leaving.
    pub fn is_watched(&self) -> bool {
        self.part.is_some() || self.transfer.is_some()
    }
}

pub struct Session<'a> {
    pub observer: &'a mut dyn Observer,
    pub root: Pid,
    pub exit: Option<Exit>,
    /// Every thread is traced, from its start to its end.
    pub exact: bool,
    pub threads: BTreeMap<Tid, Thread>,
    /// A process has none before its first exec, or while it borrows its parent's memory.
    pub images: FxHashMap<Pid, Image>,
    pub next_image: u32,
    pub burst: Option<Burst>,
    pub next_burst: Duration,
    /// The last thread of the last burst. The next starts looking after it.
    pub last_traced: Tid,
    /// Stopped, with their native registers set, until there is room in translated code.
    pub parked: VecDeque<Tid>,
    pub sampling: Option<Sampling>,
    /// How many seccomp filters the program inherited from us.
    pub own_filters: Option<String>,
    forwarder: Option<Forwarder>,
}

pub fn run(job: &Job, observer: &mut dyn Observer) -> Result<Exit, LaunchError> {
    let child = Held::spawn(&job.command).map_err(LaunchError::System)?;
    let root = child.pid;
    let seized = ptrace::seize(root.leader());
    let ready = Alarm::new().and_then(|alarm| Ok((alarm, job.forward_signals.then(Forwarder::new).transpose()?)));
    let ready =
        ready.map_err(LaunchError::System).and_then(|ready| match observer.prepare(root, seized.as_ref().copied()) {
            Preparation::Abandon => Err(LaunchError::Abandoned),
            preparation => Ok((preparation, ready)),
        });
    let (preparation, (mut alarm, forwarder)) = match ready {
        Ok(ready) => ready,
        Err(error) => {
            child.abandon();
            return Err(error);
        }
    };
    let mut session = Session {
        observer,
        root,
        exit: None,
        exact: job.exact,
        threads: BTreeMap::new(),
        images: FxHashMap::default(),
        next_image: 0,
        burst: None,
        next_burst: if seized.is_ok() && !job.exact { Duration::ZERO } else { Duration::MAX },
        last_traced: Tid(0),
        parked: VecDeque::new(),
        sampling: match preparation {
            Preparation::StartAndSample(interval) => Some(Sampling::new(interval)),
            _ => None,
        },
        own_filters: ThreadProbe::new(root, root.leader()).status_field("Seccomp_filters"),
        forwarder,
    };
    session.add_thread(root, root.leader());
    let child = child.release();
    let exit = session.follow(&mut alarm).map_err(LaunchError::System)?;
    child.failure().map_or(Ok(exit), |error| Err(LaunchError::Exec(error)))
}

impl Session<'_> {
    fn follow(&mut self, alarm: &mut Alarm) -> io::Result<Exit> {
        let mut deadline = Duration::ZERO;
        loop {
            if let Some(exit) = self.exit.filter(|_| !self.threads.values().any(Thread::is_watched)) {
                self.tick_bursts(now());
                return Ok(exit);
            }
            let time = now();
            if time >= deadline || self.is_burst_over() {
                deadline = self.tick(time);
                alarm.set(deadline);
            }
            match ptrace::peek(None) {
                Ok((tid, stop)) => self.handle(tid, stop),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return self.exit.ok_or(error),
            }
            self.unpark();
        }
    }

    /// Does whatever is due, and gives the time of the next thing.
    fn tick(&mut self, time: Duration) -> Duration {
        if let Some(forwarder) = self.forwarder.as_mut().filter(|_| self.exit.is_none()) {
            forwarder.tick(self.root, time, |sender| self.threads.contains_key(&sender.leader()));
        }
        self.tick_sampling(time).min(self.tick_bursts(time)).min(time + LONGEST_WAIT)
    }

    pub fn handle(&mut self, tid: Tid, stop: Stop) {
        let handled = match stop {
            Stop::Ended(exit) => return self.ended(tid, exit),
            Stop::Exec => self.executed(tid),
            Stop::Cloned => self.cloned(tid),
            Stop::Forked => self.pass(tid),
            _ if !self.threads.contains_key(&tid) => self.born(tid).and_then(|()| self.stopped(tid, stop)),
            _ => self.stopped(tid, stop),
        };
        if handled.is_err() {
            // A request fails when its thread has just been killed, and then its end is reported next.
            let _ = ptrace::resume(tid, Resume::Freely, if let Stop::Signal(signal) = stop { signal } else { 0 });
        }
    }

    /// Lets a thread go on from a stop in the middle of a system call.
    pub fn pass(&self, tid: Tid) -> io::Result<()> {
        let traced = self.threads.get(&tid).is_some_and(Thread::is_watched);
        ptrace::resume(tid, if traced { Resume::WatchingSyscalls } else { Resume::Freely }, 0)
    }

    fn stopped(&mut self, tid: Tid, stop: Stop) -> io::Result<()> {
        let mut regs = ptrace::regs(tid)?;
        let signal = if let Stop::Signal(signal) = stop { signal } else { 0 };
        if let Some(forwarder) = self.forwarder.as_mut().filter(|_| signal != 0 && self.threads[&tid].pid == self.root)
        {
            forwarder.saw_delivery(signal, now());
        }
        if stop == Stop::Syscall && !self.is_translated(tid) && ptrace::is_syscall_entry(tid)? {
            return self.pass(tid);
        }
        let transfer = self.threads.get_mut(&tid).and_then(|thread| thread.transfer.take());
        let mut may_go_on = true;
        if let Some(transfer) = transfer {
            may_go_on = regs.rax as i64 > 0 || restart::is_restarting(&regs) || restart::needs_repair(&regs);
            regs = transfer.finish(&regs);
            ptrace::set_regs(tid, &regs)?;
        }
        if self.is_translated(tid) {
            self.leave(tid, &mut regs, stop == Stop::Syscall);
            if stop == Stop::Syscall {
                return self.steer(tid, &regs);
            }
            ptrace::set_regs(tid, &regs)?;
            if signal != 0 && ptrace::is_fault(tid)? {
                // The native instruction faults in the same way, and the kernel then reports the right addresses.
                return self.pass(tid);
            }
        } else if stop == Stop::Syscall {
            self.returned(tid, &regs);
            if restart::needs_repair(&regs)
                || (may_go_on && self.exit.is_none() && Transfer::resume(tid, &regs).is_some())
            {
                // This stop may have stood in for an interrupt. The mending is done at the stop that this one brings.
                return ptrace::interrupt(tid).and_then(|()| self.pass(tid));
            }
        } else if restart::repair(&mut regs) {
            ptrace::set_regs(tid, &regs)?;
        }
        self.sample(tid, &regs);

        if stop == Stop::Group {
            self.suspend(tid);
            ptrace::resume(tid, Resume::Listening, 0)
        } else if let Some(rest) = self.resume_transfer(tid, stop, &regs) {
            ptrace::set_regs(tid, &rest)?;
            ptrace::resume(tid, Resume::WatchingSyscalls, signal)
        } else if self.threads[&tid].part.is_none() {
            ptrace::resume(tid, Resume::Freely, signal)
        } else if signal != 0 {
            // The stop that this brings comes at the handler's first instruction.
            ptrace::interrupt(tid)?;
            ptrace::resume(tid, Resume::WatchingSyscalls, signal)
        } else if restart::is_restarting(&regs) {
            self.pass(tid)
        } else {
            self.steer(tid, &regs)
        }
    }

    /// If this stop cut a transfer short that nothing would have natively, gives the registers that go on with it.
    fn resume_transfer(&mut self, tid: Tid, stop: Stop, regs: &Regs) -> Option<Regs> {
        let thread = self.threads.get_mut(&tid).filter(|_| self.exit.is_none() && stop != Stop::Syscall)?;
        let (transfer, rest) = Transfer::resume(tid, regs)?;
        if let Stop::Signal(signal) = stop {
            let caught = u64::from_str_radix(&ThreadProbe::new(thread.pid, tid).status_field("SigCgt")?, 16).ok()?;
            (caught >> (signal - 1) & 1 == 0).then_some(())?;
        }
        thread.transfer = Some(transfer);
        Some(rest)
    }

    /// Lets a stopped thread go on in native code.
    pub fn release(&self, tid: Tid, regs: &Regs) -> io::Result<()> {
        ptrace::set_regs(tid, regs).and_then(|()| self.pass(tid))
    }
}
