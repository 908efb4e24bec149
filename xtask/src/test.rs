//! `cargo xtask test`: the lints and every test, the quickest first.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness::{BOOTSTRAP_VARIABLE, BUILD_LIBRDKAFKA_PEER, Kafka, cargo, workspace};

use crate::{DENY_WARNINGS, block_on, cargo_in, chaos, clippy_in, codegen, execute, java};

/// Every test run selects the same packages and features, so only the first builds anything.
const TEST: &str = "test --workspace --all-features --no-fail-fast";

pub(crate) fn run() -> Result<()> {
    let mut steps = Steps::default();
    let outcome = run_steps(&mut steps);
    steps.print_times();
    outcome
}

fn run_steps(steps: &mut Steps) -> Result<()> {
    steps.run("minimum Rust version", check_stated_rust_version)?;
    steps.run("Java and Maven", java::require)?;
    steps.run("rustfmt", || {
        [".", "bench", "fuzz"].iter().try_for_each(|at| cargo_in(at, "fmt --all --check"))
    })?;
    steps.run("generated code", || codegen::run(true))?;
    steps.run("clippy", || clippy_in(".", "--workspace"))?;
    steps.run("each set of features", check_features)?;
    steps.run("check the fuzz targets", || clippy_in("fuzz", "--workspace"))?;
    steps.run("rustdoc", || {
        let mut doc = cargo("doc --workspace --lib --all-features --no-deps");
        execute(doc.env("RUSTDOCFLAGS", "-D warnings"))
    })?;
    steps.run("build tests", || execute(cargo(TEST).arg("--no-run")))?;
    steps.run("tests without Kafka", || execute(&mut cargo(TEST)))?;
    steps.run("faults on the testkit", || chaos::run(["simulate"]))?;
    steps.run("faults on Kafka", || chaos::run(["--minutes", "0.4", "--seed", "2"]))?;
    steps.run("build librdkafka", || execute(&mut cargo(BUILD_LIBRDKAFKA_PEER)))?;
    steps.run("check the benchmarks", check_benchmarks)?;
    // This cluster ends with this process, even if that is killed.
    let cluster = Kafka::builder().brokers(3);
    let kafka = steps.run("start Kafka", || block_on(cluster.start_out_of_turn()))?;
    steps.run("tests on Kafka", || {
        // `--tests` leaves out doc tests, where `ignore` marks code that is not meant to run.
        let mut test = cargo(&format!("{TEST} --tests -- --ignored"));
        execute(test.env(BOOTSTRAP_VARIABLE, kafka.bootstrap()))
    })
}

fn check_stated_rust_version() -> Result<()> {
    let statement = concat!("minimum Rust version is ", env!("CARGO_PKG_RUST_VERSION"));
    let readme = fs::read_to_string(workspace().join("README.md"))?.replace('\n', " ");
    ensure!(readme.contains(statement), "README.md does not say that the {statement}");
    Ok(())
}

/// The library alone, as a user builds it. Beside tests or the command line, their features would
/// make up for one that it forgot to ask for.
fn check_features() -> Result<()> {
    [" --no-default-features", "", " --all-features"].iter().try_for_each(|features| {
        cargo_in(".", &format!("clippy -p tidegate{features} {DENY_WARNINGS}"))
    })
}

/// Other clients' programs use nothing of Tidegate's, and are left to `cargo xtask peers`.
fn check_benchmarks() -> Result<()> {
    clippy_in("bench", "--workspace --exclude *-peer")?;
    cargo_in("bench", "test -p bench -p bench-shared")
}

#[derive(Default)]
struct Steps {
    times: Vec<(&'static str, Duration)>,
}

impl Steps {
    fn run<T>(&mut self, name: &'static str, step: impl FnOnce() -> Result<T>) -> Result<T> {
        eprintln!("==> {name}");
        let start = Instant::now();
        let outcome = step();
        self.times.push((name, start.elapsed()));
        outcome.with_context(|| format!("the step \"{name}\" failed"))
    }

    fn print_times(&self) {
        let total = ("total", self.times.iter().map(|(_, time)| time).sum());
        eprintln!();
        for (name, time) in self.times.iter().chain([&total]) {
            eprintln!("{:7.1} s  {name}", time.as_secs_f64());
        }
    }
}
