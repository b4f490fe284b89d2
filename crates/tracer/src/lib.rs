//! Launches a program, follows its threads and children, and traces bursts of it. All ptrace code is here.
//!
//! The program never does anything that it would not have done alone:
//!
//! - System calls, signal handlers' contexts and faults always see native registers and addresses.
//! - No signal is forced on it, and only running threads are interrupted.
//! - Whenever the tracer vanishes, each thread finds its own way back to native code.

mod alarm;
mod arena;
mod burst;
mod code;
mod forward;
mod image;
mod inject;
mod launch;
mod memory;
mod pristine;
mod ptrace;
mod restart;
mod rseq;
mod sampling;
mod session;
mod tasks;
mod transfer;

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use stallscope_process::{MemoryMap, Pid, Sample, StackSnapshot, ThreadTimes, Tid};
use stallscope_trace::Definitions;

pub use launch::{LaunchError, probe};

/// The start of the path under which the tracer's own code appears among a process's mappings.
pub const ARENA_PATH: &str = "/memfd:stallscope";

/// What to run, and how.
#[derive(Clone, Debug)]
pub struct Job {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Trace every instruction, and ask for no bursts.
    pub exact: bool,
    /// Outlive SIGINT, SIGTERM and their kin, and pass them on when the program did not get its own.
    pub forward_signals: bool,
}

/// Hears of everything that happens, and decides when to trace. It is called with threads stopped, so it must be quick.
pub trait Observer: Send {
    /// The program's process exists and has not started yet. `ptrace` says whether it could be seized.
    fn prepare(&mut self, pid: Pid, ptrace: Result<(), &std::io::Error>) -> Preparation;

    fn event(&mut self, event: Event);

    /// Asked between bursts.
    fn next_burst(&mut self, now: Duration) -> Schedule;
}

#[derive(Clone, Copy, Debug)]
pub enum Preparation {
    Start,
    /// Start, and take time samples by stopping the running threads this often.
    StartAndSample(Duration),
    /// Never let the program start.
    Abandon,
}

#[derive(Clone, Copy, Debug)]
pub enum Schedule {
    Now(Budget),
    AskAgainAt(Duration),
}

/// When a burst ends.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The length of each thread's trace.
    pub words: usize,
    /// How long threads run, not counting their stops for translation.
    pub running: Duration,
    /// How long the burst lasts, all told.
    pub limit: Duration,
}

/// Names an address space, from a fork or an exec to the next exec or the exit. Block ids count within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageId(pub u32);

#[derive(Debug)]
pub enum Event {
    ThreadStarted {
        pid: Pid,
        tid: Tid,
        time: Duration,
    },
    ThreadEnded {
        tid: Tid,
        time: Duration,
        times: Option<ThreadTimes>,
    },
    ImageEnded(ImageId),
    Sample(Sample, Arc<MemoryMap>),
    Chunk(Chunk),
    /// Always follows [`Schedule::Now`], even if no thread was running.
    BurstEnded(BurstReport),
    /// Some code could not be traced.
    Obstacle(Obstacle),
}

/// A piece of one thread's trace. A burst gives one for each thread.
#[derive(Debug)]
pub struct Chunk {
    pub image: ImageId,
    pub pid: Pid,
    pub tid: Tid,
    pub time: Duration,
    /// Where the thread was when its trace began. A chunk without it continues the last.
    pub start: Option<StackSnapshot>,
    pub map: Arc<MemoryMap>,
    /// The blocks that the image has gained since its last chunk.
    pub definitions: Definitions,
    pub words: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct BurstReport {
    /// How many threads gave a chunk.
    pub threads: usize,
    /// The longest time that any thread was kept from native code.
    pub held: Duration,
    /// How often a thread stopped for more translation.
    pub misses: u32,
}

/// Why a process, or a part of one, gets no bursts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Obstacle {
    #[error("it is a 32-bit program")]
    Not64Bit,
    #[error("it uses the gs register, which the tracer needs")]
    UsesGs,
    #[error("it runs with a shadow stack")]
    ShadowStack,
    #[error("it has restartable sequences, which are safe only at their own addresses")]
    Rseq,
    #[error("it added a seccomp filter, which might kill it for a system call of the tracer's")]
    Seccomp,
    #[error("it ran code that cannot be translated, such as a transaction or an APX instruction")]
    Untranslatable,
    #[error("the tracer could not map its memory into it ({0})")]
    NoArena(String),
}

/// How the program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// Runs `job` until its first process ends. Children that outlive it go on untraced.
pub fn run(job: &Job, observer: &mut impl Observer) -> Result<Exit, LaunchError> {
    // A tracer is a thread, and the kernel lets go of every tracee when that thread ends, however it does.
    std::thread::scope(|scope| {
        let tracer = std::thread::Builder::new().name("tracer".into());
        let tracer = tracer.spawn_scoped(scope, || session::run(job, observer)).map_err(LaunchError::System)?;
        tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
