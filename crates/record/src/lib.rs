//! Drives the sources of evidence, and reduces what they give to a profile's cells. It is the only writer of profiles.
//!
//! Four threads work while the program runs: the tracer, which [`driver`] steers; the collector of time samples in
//! [`sampled`]; the [`simulator`], whose reducers are in [`reduce`]; and the [`symbolizer`]. When it ends, [`settle`]
//! splits the sampled time by what the bursts showed, and [`assemble`] gives everything its name.

mod assemble;
mod buckets;
mod cell;
mod driver;
mod governor;
mod heat;
mod machine;
mod models;
mod quantity;
mod reduce;
mod regions;
mod sampled;
mod settle;
mod simulator;
mod sources;
mod stacks;
mod symbolizer;

use std::ffi::OsString;
use std::io;

pub use driver::record;
pub use machine::{Capabilities, Model};
pub use stallscope_tracer::Exit;

#[derive(Clone, Debug)]
pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub model: Model,
    /// Model every instruction, and take time from the model.
    pub exact: bool,
}

#[derive(Debug)]
pub struct Recording {
    pub profile: stallscope_profile::Profile,
    pub exit: Exit,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    /// The program could not be executed.
    #[error(transparent)]
    Exec(io::Error),
    #[error("{0}; `stallscope doctor` says how to allow it")]
    Denied(String),
    #[error(transparent)]
    Cpu(#[from] stallscope_sim::CpuError),
    #[error("cannot start the recording: {0}")]
    System(#[from] io::Error),
}
