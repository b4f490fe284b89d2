//! Passes on the signals that were meant for the program but reached only the profiler.

use std::io;
use std::time::Duration;

use rustc_hash::FxHashMap;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use stallscope_process::Pid;

/// A signal sent to the whole process group reaches the program within this time of reaching us.
const TOGETHER: Duration = Duration::from_millis(60);

pub struct Forwarder {
    signals: SignalsInfo<WithOrigin>,
    /// When each came that has not been passed on.
    waiting: FxHashMap<i32, Duration>,
    /// When the program last got each by itself.
    delivered: FxHashMap<i32, Duration>,
}

impl Forwarder {
    /// Call it after the fork, so that the program inherits the dispositions that we were given.
    pub fn new() -> io::Result<Self> {
        let signals = SignalsInfo::new([SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2])?;
        // A limit on file size then makes our own writes fail, and does not kill us.
        signal_hook::flag::register(SIGXFSZ, std::sync::Arc::default())?;
        Ok(Self { signals, waiting: FxHashMap::default(), delivered: FxHashMap::default() })
    }

    pub fn saw_delivery(&mut self, signal: i32, now: Duration) {
        self.delivered.insert(signal, now);
    }

    /// `is_traced` says whether a sender is part of the program.
    pub fn tick(&mut self, program: Pid, now: Duration, is_traced: impl Fn(Pid) -> bool) {
        for origin in self.signals.pending() {
            let has_own_copy = match origin.process {
                Some(sender) => is_traced(Pid(sender.pid)),
                // The terminal signals the whole foreground group, but a hang-up only the session's leader.
                None => origin.signal != SIGHUP,
            };
            if !has_own_copy {
                self.waiting.entry(origin.signal).or_insert(now);
            }
        }
        for (signal, came) in self.waiting.extract_if(|_, came| now - *came >= TOGETHER) {
            if self.delivered.remove(&signal).is_none_or(|delivered| delivered + TOGETHER < came) {
                let signal = nix::sys::signal::Signal::try_from(signal).expect("only standard signals are caught");
                // The program is our unreaped child, so the id is still its own.
                let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(program.0), signal);
            }
        }
    }
}
