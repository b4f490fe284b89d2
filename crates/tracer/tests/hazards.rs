//! Each hazard is one tiny program, which must do the same alone, in dense bursts and traced exactly.
//!
//! Every trace goes through the invariant checker.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use stallscope_isa::Architecture;
use stallscope_process::{Pid, Tid, now};
use stallscope_testkit::{build, has_hardware, scratch};
use stallscope_trace::{Checker, Program, Violation};
use stallscope_tracer::{Budget, Event, Exit, ImageId, Job, Observer, Obstacle, Preparation, Schedule};

#[derive(Default)]
struct Watcher {
    programs: HashMap<ImageId, Program>,
    checkers: HashMap<(ImageId, Tid), Checker>,
    instructions: u64,
    violations: Vec<Violation>,
    obstacles: Vec<Obstacle>,
    next: Duration,
}

impl Observer for Watcher {
    fn prepare(&mut self, _: Pid, ptrace: Result<(), &std::io::Error>) -> Preparation {
        ptrace.expect("these tests need ptrace");
        Preparation::StartAndSample(Duration::from_millis(1))
    }

    fn event(&mut self, event: Event) {
        match event {
            Event::Chunk(chunk) => {
                let program = self.programs.entry(chunk.image).or_insert_with(|| Program::new(Architecture::X86_64));
                program.define(&chunk.definitions);
                let checker = self.checkers.entry((chunk.image, chunk.tid)).or_default();
                if chunk.start.is_some() {
                    *checker = Checker::default();
                }
                self.violations.extend(checker.check(program, &chunk.words).err());
                self.instructions += std::mem::take(&mut checker.instructions);
            }
            Event::BurstEnded(_) => self.next = now() + Duration::from_micros(100),
            Event::Obstacle(obstacle) => self.obstacles.push(obstacle),
            _ => {}
        }
    }

    fn next_burst(&mut self, now: Duration) -> Schedule {
        let budget = Budget { words: 20_000, running: Duration::from_micros(300), limit: Duration::from_millis(5) };
        if now >= self.next { Schedule::Now(budget) } else { Schedule::AskAgainAt(self.next) }
    }
}

/// The program and its arguments, with its output sent to a file.
fn redirected(words: &[&Path], output: &Path) -> Vec<OsString> {
    ["sh".as_ref(), "-c".as_ref(), "exec \"$@\" >\"$0\"".as_ref(), output]
        .iter()
        .chain(words)
        .map(OsString::from)
        .collect()
}

/// Gives what was seen in bursts, and then exactly.
fn compare(name: &str, flags: &[&str], arguments: &[&str]) -> Option<[Watcher; 2]> {
    let folder = scratch();
    let program =
        build(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name), folder.path(), flags)?;
    let output = folder.path().join("output");
    let words: Vec<&Path> = std::iter::once(program.as_path()).chain(arguments.iter().map(Path::new)).collect();
    let command = redirected(&words, &output);
    let status = Command::new(&command[0]).args(&command[1..]).status().unwrap();
    let native = (
        status.code().map_or_else(|| Exit::Signal(status.signal().unwrap()), Exit::Code),
        std::fs::read_to_string(&output).unwrap(),
    );
    assert!(native.1.starts_with("ok"), "{name} fails by itself: {native:?}");
    Some([false, true].map(|exact| {
        let mut watcher = Watcher::default();
        let exit =
            stallscope_tracer::run(&Job { command: command.clone(), exact, forward_signals: false }, &mut watcher)
                .unwrap();
        assert_eq!((exit, std::fs::read_to_string(&output).unwrap()), native, "exact: {exact}");
        assert_eq!(watcher.violations, [], "exact: {exact}");
        watcher
    }))
}

fn traced(name: &str, flags: &[&str]) {
    for watcher in compare(name, flags, &[]).into_iter().flatten() {
        assert!(watcher.instructions > 1000, "only {} instructions were traced", watcher.instructions);
        assert_eq!(watcher.obstacles.iter().find(|&obstacle| *obstacle != Obstacle::Untranslatable), None);
    }
}

macro_rules! hazards {
    ($($test:ident: $source:literal,)*) => {$(
        #[test]
        fn $test() {
            traced($source, &[]);
        }
    )*};
}

hazards! {
    unusual_instructions_keep_their_meaning: "instructions.c",
    a_handler_sees_native_addresses_in_a_signal_storm: "signal_storm.c",
    a_fault_has_its_native_address_and_can_be_repaired: "faults.c",
    threads_come_and_go: "threads.c",
    children_fork_and_exec: "children.c",
    rewritten_code_is_never_stale: "rewritten_code.c",
    blocking_calls_see_no_eintr: "no_eintr.c",
    long_transfers_are_not_cut_short: "long_transfers.c",
    no_descriptor_is_added: "descriptors.c",
    exceptions_unwind: "exceptions.cpp",
}

#[test]
fn a_gather_keeps_its_meaning() {
    if has_hardware(is_x86_feature_detected!("avx2"), "AVX2") {
        traced("gather.c", &["-mavx2"]);
    }
}

#[test]
fn a_program_that_cannot_be_traced_safely_is_left_alone() {
    for (name, obstacle) in [("seccomp.c", Obstacle::Seccomp), ("rseq_section.c", Obstacle::Rseq)] {
        let [bursts, _] = compare(name, &[], &[]).unwrap();
        assert_eq!(bursts.obstacles, [obstacle]);
    }
}

#[test]
fn an_exact_trace_counts_every_instruction() {
    let count = |rounds: &str| compare("counted.c", &[], &[rounds]).unwrap()[1].instructions;
    // The shell that starts it runs for a few instructions more or less, with its process id.
    assert!((count("3000000") - count("1000000")).abs_diff(6_000_000) < 1000);
}
