//! Compiles the demo's workload, which the binary carries so that the demo needs no compiler and no checkout.

use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=demo/matrix.c");
    let folder = std::path::absolute("demo").expect("the package's folder exists");
    let output = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it")).join("matrix");
    // The source's path is made relative, so that it is found beside the program wherever the two are unpacked.
    let status = Command::new(cc::Build::new().get_compiler().path())
        .current_dir(&folder)
        .env("PWD", &folder)
        .args(["-O1", "-g", &format!("-fdebug-prefix-map={}=.", folder.display()), "matrix.c", "-o"])
        .arg(output)
        .status();
    assert!(status.is_ok_and(|status| status.success()), "cannot compile demo/matrix.c: install a C compiler");
}
