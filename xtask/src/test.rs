//! `cargo xtask test`

use anyhow::{Result, ensure};

pub fn run() -> Result<()> {
    let skips = tempfile::NamedTempFile::new()?;
    let mut cargo = crate::cargo();
    let status = cargo
        .args(["test", "--workspace", "--locked", "--no-fail-fast"])
        .env(stallscope_testkit::SKIPS_VARIABLE, skips.path())
        .status()?;
    let skips = std::fs::read_to_string(skips.path())?;
    for skip in skips.lines() {
        println!("skipped {skip}");
    }
    println!("{} tests were skipped.", skips.lines().count());
    ensure!(status.success(), "some tests failed");
    Ok(())
}
