//! `stallscope calibrate`

use std::process::ExitCode;

use anyhow::{Context, Result};
use stallscope_host::{Calibration, Processor};
use stallscope_record::Model;
use stallscope_report::text::{bold, figures, plain};

use crate::output;

pub fn run() -> Result<ExitCode> {
    let processor = Processor::detect();
    let calibration = Calibration::measure(&processor)
        .context("cannot get 64 MiB of memory to measure with; free some, or raise `ulimit -v`")?;
    let path = calibration
        .save(&processor)
        .context("cannot keep the measurements; set XDG_CACHE_HOME to a writable folder")?;
    let system = Model::new(processor, None, Some(&calibration)).describe();
    let title = bold(&plain(&format!("{}, as model {}", system.processor, system.model)));
    output::answer(&format!("{title}\n{}\nSaved to {}\n", figures(system.figures.iter()), path.display()), true)
}
