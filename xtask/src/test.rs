//! `cargo xtask test`: every check, the quickest first.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use harness::{BOOTSTRAP_VARIABLE, Kafka, workspace};

use crate::{block_on, cargo, execute, java};

/// Both test runs select the same targets and features, so the second builds nothing.
const TEST: &str = "test --workspace --all-features --no-fail-fast";

pub(crate) fn run() -> Result<()> {
    let mut steps = Steps::default();
    let outcome = run_steps(&mut steps);
    steps.print_times();
    outcome
}

fn run_steps(steps: &mut Steps) -> Result<()> {
    steps.run("Java and Maven", java::require)?;
    steps.run("rustfmt", || in_each_workspace("fmt --all --check"))?;
    steps.run("clippy", || {
        in_each_workspace("clippy --workspace --all-targets --all-features -- -D warnings")
    })?;
    steps.run("rustdoc", || {
        let mut doc = cargo("doc --workspace --lib --all-features --no-deps");
        execute(doc.env("RUSTDOCFLAGS", "-D warnings"))
    })?;
    steps.run("build tests", || execute(cargo(TEST).arg("--no-run")))?;
    steps.run("tests without Kafka", || execute(&mut cargo(TEST)))?;
    if workspace().join("bench/Cargo.toml").exists() {
        steps.run("build the librdkafka peer", || {
            execute(&mut cargo("build --manifest-path bench/Cargo.toml --bin rdkafka-peer"))
        })?;
    }
    // This cluster ends with this process, even if that is killed.
    let kafka =
        steps.run("start Kafka", || block_on(Kafka::builder().brokers(3).start_out_of_turn()))?;
    steps.run("tests on Kafka", || {
        // `--tests` leaves out doc tests, where `ignore` marks code that is not meant to run.
        let mut test = cargo(&format!("{TEST} --tests -- --ignored"));
        execute(test.env(BOOTSTRAP_VARIABLE, kafka.bootstrap()))
    })
}

fn in_each_workspace(arguments: &str) -> Result<()> {
    [".", "bench", "fuzz"]
        .map(|directory| workspace().join(directory))
        .iter()
        .filter(|directory| directory.join("Cargo.toml").exists())
        .try_for_each(|directory| execute(cargo(arguments).current_dir(directory)))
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
