//! The project's chores: `cargo xtask test`, `tables` and `bench`.

mod tables;

use std::path::Path;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Generate the instruction tables from LLVM's scheduling models
    Tables,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Tables => tables::run(),
    }
}

/// The workspace's root.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}
