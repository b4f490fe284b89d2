//! Chooses a result file when the user names none.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A name in the current folder that nothing has yet: `program.stall`, `program-2.stall` and so on.
pub fn new_name(program: &OsStr) -> PathBuf {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let stem: String = name
        .trim_start_matches(['.', '-'])
        .chars()
        .take(60)
        .map(|c| if c.is_alphanumeric() || "+-._".contains(c) { c } else { '_' })
        .collect();
    let stem = if stem.is_empty() { "result" } else { &stem };
    let names = (1..).map(|number: u64| {
        PathBuf::from(if number == 1 { format!("{stem}.stall") } else { format!("{stem}-{number}.stall") })
    });
    names.into_iter().find(|path| path.symlink_metadata().is_err()).expect("a folder has an end")
}

pub fn newest() -> Result<PathBuf> {
    let entries = std::fs::read_dir(".").context("cannot list the current folder; name a result with -i")?;
    let results = entries
        .flatten()
        .map(|entry| PathBuf::from(entry.file_name()))
        .filter(|path| path.extension().is_some_and(|it| it == "stall") && path.is_file());
    results.max_by_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok()).context(
        "there is no .stall file in this folder; make one with `stallscope run -- COMMAND`, or name one with -i",
    )
}
