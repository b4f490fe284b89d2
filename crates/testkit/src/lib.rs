//! Builds the programs that tests profile, and keeps the list of tests that were skipped.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use tempfile::TempDir;

/// Names the file to which skipped tests are appended, for `cargo xtask test` to list.
pub const SKIPS_VARIABLE: &str = "STALLSCOPE_SKIPS";

fn record_skip(reason: &str) {
    if let Some(path) = std::env::var_os(SKIPS_VARIABLE) {
        let line = format!("{}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
        let file = std::fs::File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).expect("the list of skipped tests is writable");
    }
}

/// Whether the test can go on. A missing tool skips it, or with `CI=true` fails it.
pub fn has_tools(tools: &[&str]) -> bool {
    let Some(missing) = tools.iter().find(|tool| which::which(tool).is_err()) else { return true };
    assert!(std::env::var("CI").as_deref() != Ok("true"), "`{missing}` is missing, and CI must have every tool");
    record_skip(&format!("`{missing}` is missing"));
    false
}

/// Whether the test can go on. Absent hardware skips it, in CI too.
pub fn has_hardware(present: bool, what: &str) -> bool {
    if !present {
        record_skip(&format!("this processor lacks {what}"));
    }
    present
}

pub fn scratch() -> TempDir {
    tempfile::tempdir().expect("there is a temporary folder")
}

/// Compiles C, C++ or Rust, optimised and with debug info, into `folder`. `None` means that the test is skipped.
pub fn build(source: &Path, folder: &Path, flags: &[&str]) -> Option<PathBuf> {
    let compiler: &[&str] = match source.extension().and_then(|extension| extension.to_str()) {
        Some("cpp") => &["c++", "-O2", "-pthread"],
        Some("rs") => &["rustc", "-O", "--edition=2021"],
        _ => &["cc", "-O2", "-pthread"],
    };
    has_tools(&compiler[..1]).then(|| {
        let program = folder.join(source.file_stem().expect("a source has a name"));
        let mut command = Command::new(compiler[0]);
        let output = command.args(&compiler[1..]).arg("-g").arg(source).arg("-o").arg(&program).args(flags).output();
        let output = output.expect("the compiler starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        program
    })
}
