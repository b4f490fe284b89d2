//! `stallscope run`

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use stallscope_analysis::{Filter, Selection, views};
use stallscope_host::{Calibration, Processor};
use stallscope_profile::{Destination, Profile};
use stallscope_record::{Model, Options, RecordError, Recording};
use stallscope_report::{Format, render, text};
use stallscope_sim::Cpu;

use super::report::BorderArguments;
use crate::exit::{self, CannotExecute};
use crate::{output, results};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write the result [default: a new name in the current folder]
    #[arg(short, long, value_name = "RESULT")]
    output: Option<PathBuf>,
    /// Print nothing but errors
    #[arg(short, long)]
    quiet: bool,
    /// Model every instruction, and take all time from the model. Much slower
    #[arg(long)]
    exact: bool,
    /// The CPU to model, from `stallscope list cpus` [default: the nearest to this one]
    #[arg(long, value_name = "MODEL")]
    cpu: Option<String>,
    #[command(flatten)]
    border: BorderArguments,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let cpu = arguments.cpu.as_deref().map(Cpu::named).transpose()?;
    let destination =
        || Destination::check(&arguments.output.clone().unwrap_or_else(|| results::new_name(&arguments.command[0])));
    let checked = destination()?;
    let options =
        Options { command: arguments.command.clone(), model: model(cpu, arguments.quiet), exact: arguments.exact };
    let Recording { profile, exit } = record(&options)?;

    // Another run may have taken the new name meanwhile.
    let destination = if arguments.output.is_none() { destination().unwrap_or(checked) } else { checked };
    let (saved, advice) = std::thread::scope(|scope| {
        let advice = (!arguments.quiet).then(|| scope.spawn(|| advice(&profile, &arguments.border)));
        (destination.save(&profile), advice.map(|advice| advice.join().expect("the advice does not panic")))
    });
    if let Some(advice) = advice {
        output::remark(&format!("\n{}", advice?));
    }
    saved?;
    if !arguments.quiet {
        output::remark(&format!("\n{}", next_steps(&destination)));
    }
    Ok(exit::like(exit))
}

/// The model of `cpu`, or of this machine. The first run on a machine calibrates it.
pub fn model(cpu: Option<Cpu>, quiet: bool) -> Model {
    let processor = Processor::detect();
    let is_needed = cpu.as_ref().is_none_or(|cpu| cpu.name == processor.nearest_model().name);
    let calibration = Calibration::load(&processor).or_else(|| {
        let say = |words: &str| (!quiet).then(|| output::remark(&format!("{}\n", text::dim(words))));
        is_needed.then(|| say("stallscope: measuring this machine's caches, once."))?;
        let calibration = Calibration::measure(&processor).ok()?;
        if let Err(error) = calibration.save(&processor) {
            say(&format!(
                "stallscope: cannot keep the measurements ({error}); set XDG_CACHE_HOME to a writable folder."
            ));
        }
        Some(calibration)
    });
    Model::new(processor, cpu, calibration.as_ref())
}

fn record(options: &Options) -> Result<Recording> {
    stallscope_record::record(options).map_err(|error| match error {
        RecordError::Exec(cause) => CannotExecute { program: options.command[0].clone().into(), cause }.into(),
        other => other.into(),
    })
}

pub fn advice(profile: &Profile, border: &BorderArguments) -> Result<String> {
    let selection =
        Selection::new(profile, &Filter::default(), &border.border()?).context("cannot read the new result")?;
    Ok(render(views::advice::advice(&selection), Format::Text, None))
}

pub fn next_steps(destination: &Destination) -> String {
    let path = destination.path.to_string_lossy();
    let path = text::plain(&shlex::try_quote(&path).unwrap_or(path.clone()));
    text::dim(&format!("Saved. See more with: stallscope report cpi|hotspots|calls|events|source|timeline -i {path}"))
        + "\n"
}
