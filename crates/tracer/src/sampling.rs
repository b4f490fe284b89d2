//! Takes time samples by stopping the running threads, for machines that deny `perf_event_open`.

use std::time::Duration;

use stallscope_process::{Sample, ThreadProbe, Tid, now};

use crate::ptrace::{self, Regs};
use crate::session::Session;
use crate::{Event, restart};

/// Rounds are spaced so that finding the running threads takes at most one part in this of the time.
const ROUND_COST: u32 = 20;
/// Libraries come and go, so a sample's mappings are no older than this.
const MAP_AGE: Duration = Duration::from_millis(100);

pub struct Sampling {
    interval: Duration,
    next: Duration,
}

impl Sampling {
    pub fn new(interval: Duration) -> Self {
        Self { interval, next: now() + interval }
    }
}

impl Session<'_> {
    /// Gives the time of the next round.
    pub fn tick_sampling(&mut self, time: Duration) -> Duration {
        let Some(sampling) = self.sampling.as_mut().filter(|_| self.exit.is_none()) else { return Duration::MAX };
        if time >= sampling.next {
            for (&tid, thread) in &mut self.threads {
                if !thread.is_watched()
                    && !thread.wants_sample
                    && ThreadProbe::new(thread.pid, tid).running_on().is_some()
                {
                    thread.wants_sample = ptrace::interrupt(tid).is_ok();
                }
            }
            sampling.next = time + sampling.interval.max((now() - time) * ROUND_COST);
        }
        sampling.next
    }

    /// Takes the sample for which the stopped thread was interrupted, if it was.
    pub fn sample(&mut self, tid: Tid, regs: &Regs) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        if !std::mem::take(&mut thread.wants_sample) {
            return;
        }
        let (Some(image), Some(times)) = (self.images.get_mut(&thread.pid), ThreadProbe::new(thread.pid, tid).times())
        else {
            return;
        };
        image.refresh_map(tid, regs.rip, MAP_AGE);
        let sample = Sample {
            pid: thread.pid,
            tid,
            time: now(),
            weight: times.cpu.saturating_sub(std::mem::replace(&mut thread.sampled_cpu, times.cpu)),
            in_kernel: restart::in_syscall(regs),
            stack: image.snapshot(tid, regs),
        };
        self.observer.event(Event::Sample(sample, image.map().clone()));
    }

    /// Keeps the time that a thread spent in a burst out of its next sample.
    pub fn skip_burst_time(&mut self, tid: Tid) {
        if let Some(thread) = self.threads.get_mut(&tid).filter(|_| self.sampling.is_some()) {
            thread.sampled_cpu =
                ThreadProbe::new(thread.pid, tid).times().map_or(thread.sampled_cpu, |times| times.cpu);
        }
    }
}
