//! `cargo xtask peers`: lints the programs that run other clients in the benchmarks, and the fakes and peers of the tests.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use harness::{python_with, workspace};

use crate::{clippy_in, execute};

pub(crate) fn run() -> Result<()> {
    let rdkafka = format!("-p rdkafka-peer {}", flags_to_skip_c_libraries()?);
    execute(&mut clippy_in("bench", &rdkafka))?;
    execute(&mut clippy_in("bench", "--workspace --exclude rdkafka-peer"))?;
    ["bench/clients/go", "harness/kfake", "harness/srfake"].into_iter().try_for_each(check_go)?;
    ["ruff format --check --no-cache", "ruff check --no-cache", "mypy --cache-dir=/dev/null"]
        .into_iter()
        .try_for_each(check_python)
}

fn check_python(tool: &str) -> Result<()> {
    execute(python_with("requirements-lint.txt")?.arg("-m").args(tool.split(' ')).arg("."))
}

/// Arguments that skip building librdkafka and its codecs. That takes minutes, and clippy links nothing.
fn flags_to_skip_c_libraries() -> Result<String> {
    let host = Command::new("rustc").args(["--print", "host-tuple"]).output()?.stdout;
    let host = String::from_utf8(host)?;
    let skip = |library| format!("--config target.{}.{library}.rustc-link-lib=[]", host.trim());
    Ok(["rdkafka", "z", "zstd"].map(skip).join(" "))
}

fn check_go(directory: &str) -> Result<()> {
    let directory = workspace().join(directory);
    let gofmt = Command::new("gofmt").arg("-l").arg(&directory).output();
    let unformatted = gofmt.context("cannot run gofmt; install Go")?.stdout;
    ensure!(unformatted.is_empty(), "run gofmt on {}", String::from_utf8_lossy(&unformatted));
    execute(Command::new("go").args(["vet", "./..."]).current_dir(directory))
}
