//! The project's chores: `cargo xtask test`, `bench` and `tables`.

mod bench;
#[cfg(test)]
mod structure;
mod tables;
mod test;

use std::path::Path;
use std::process::Command;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test, and list those that were skipped
    Test,
    /// Measure what profiling costs, beside perf record and cachegrind
    Bench(bench::Arguments),
    /// Generate the instruction tables from LLVM's scheduling models
    Tables,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Test => test::run(),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::Tables => tables::run(),
    }
}

/// The workspace's root.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// The cargo that runs us, in the workspace's root.
fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(root());
    command
}
