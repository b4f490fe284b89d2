//! `stallscope doctor`

use std::process::ExitCode;

use anyhow::Result;
use stallscope_host::{Calibration, Processor};
use stallscope_record::Capabilities;
use stallscope_report::text::{AnsiColor, coloured, paragraph};

use crate::output;

enum Finding {
    Fine(String),
    /// What is missing and what that costs, and the command that mends it.
    Lack(String, Option<String>),
}

fn setting(name: &str) -> Option<i32> {
    std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

fn tracing(capabilities: &Capabilities) -> Finding {
    let Err(error) = &capabilities.ptrace else {
        return Finding::Fine("ptrace works, so bursts can explain stalls.".into());
    };
    let fix = match setting("yama/ptrace_scope") {
        Some(3) => "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot",
        Some(2) => "sudo sysctl kernel.yama.ptrace_scope=1",
        _ => "docker run --cap-add SYS_PTRACE ..., or run it outside any debugger or sandbox",
    };
    Finding::Lack(format!("ptrace is denied ({error}), so there are hotspots but no causes."), Some(fix.into()))
}

fn sampling(capabilities: &Capabilities) -> Finding {
    match &capabilities.time_samples {
        Ok(true) => Finding::Fine("perf_event samples user and kernel time.".into()),
        Ok(false) => Finding::Lack(
            "perf_event samples user time only, so kernel time is known by thread but not by line.".into(),
            Some("sudo sysctl kernel.perf_event_paranoid=1".into()),
        ),
        Err(error) => {
            let fix = match setting("perf_event_paranoid") {
                _ if error.is_out_of_memory() => "ulimit -l 65536",
                Some(3..) => "sudo sysctl kernel.perf_event_paranoid=2",
                _ => "docker run --cap-add PERFMON ...",
            };
            let instead = if capabilities.ptrace.is_ok() {
                "Samples come from ptrace stops, which cost a little more."
            } else {
                "Nothing can be recorded."
            };
            Finding::Lack(format!("{error}. {instead}"), Some(fix.into()))
        }
    }
}

fn model(processor: &Processor) -> Finding {
    let (cpu, Processor { brand, family, model, .. }) = (processor.nearest_model(), processor);
    if processor.is(&cpu) {
        Finding::Fine(format!("{brand} is modelled as {}.", cpu.name))
    } else {
        Finding::Lack(
            format!("{brand} (family {family}, model {model}) has no model, so the nearest, {}, stands in.", cpu.name),
            None,
        )
    }
}

fn calibration(processor: &Processor) -> Finding {
    match Calibration::load(processor).and(Calibration::path(processor)) {
        Some(path) => Finding::Fine(format!("This machine's measurements are in {}.", path.display())),
        None => Finding::Lack(
            "This machine has not been measured. The first run will take a second longer to do so.".into(),
            Some("stallscope calibrate".into()),
        ),
    }
}

/// Exits with 1 only if nothing at all can be recorded.
pub fn run() -> Result<ExitCode> {
    let (capabilities, processor) = (Capabilities::probe(), Processor::detect());
    let findings = [
        ("tracing", tracing(&capabilities)),
        ("sampling", sampling(&capabilities)),
        ("model", model(&processor)),
        ("calibration", calibration(&processor)),
    ];
    let describe = |(subject, finding): (&str, Finding)| match finding {
        Finding::Fine(text) => paragraph(&format!("{}  {subject:<12} ", coloured(AnsiColor::Green, "ok  ")), &text),
        Finding::Lack(text, fix) => {
            let fix = fix.map(|fix| paragraph(&format!("{:19}Fix: ", ""), &fix)).unwrap_or_default();
            paragraph(&format!("{}  {subject:<12} ", coloured(AnsiColor::Yellow, "lack")), &text) + &fix
        }
    };
    output::answer(&findings.map(describe).concat(), true)?;
    Ok(if capabilities.ptrace.is_ok() || capabilities.time_samples.is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
