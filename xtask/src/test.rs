//! `cargo xtask test`: every check, the quickest first.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness::{BOOTSTRAP_VARIABLE, BUILD_LIBRDKAFKA_PEER, Kafka, cargo, workspace};

use crate::{block_on, chaos, codegen, execute, exists, java};

/// Every test run selects the same packages and features, so only the first builds anything.
const TEST: &str = "test --workspace --all-features --no-fail-fast";
const DENY_WARNINGS: &str = "--all-targets --all-features -- -D warnings";

pub(crate) fn run() -> Result<()> {
    let mut steps = Steps::default();
    let outcome = run_steps(&mut steps);
    steps.print_times();
    outcome
}

fn run_steps(steps: &mut Steps) -> Result<()> {
    steps.run("Java and Maven", java::require)?;
    steps.run("rustfmt", || {
        [".", "bench", "fuzz"].iter().try_for_each(|at| cargo_in(at, "fmt --all --check"))
    })?;
    steps.run("generated code", || codegen::run(true))?;
    steps.run("clippy", || {
        let clippy = format!("clippy --workspace {DENY_WARNINGS}");
        [".", "fuzz"].iter().try_for_each(|at| cargo_in(at, &clippy))
    })?;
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

fn check_benchmarks() -> Result<()> {
    cargo_in("bench", &format!("clippy -p rdkafka-peer {} {DENY_WARNINGS}", without_c()?))?;
    cargo_in("bench", &format!("clippy --workspace --exclude rdkafka-peer {DENY_WARNINGS}"))?;
    cargo_in("bench", "test -p bench -p bench-shared")?;
    check_go_peers()
}

/// Arguments that skip building librdkafka and its codecs. That takes minutes, and clippy links nothing.
fn without_c() -> Result<String> {
    let host = Command::new("rustc").args(["--print", "host-tuple"]).output()?.stdout;
    let host = String::from_utf8(host)?;
    let skip = |library| format!("--config target.{}.{library}.rustc-link-lib=[]", host.trim());
    Ok(["rdkafka", "z", "zstd"].map(skip).join(" "))
}

/// Only some benchmarks need Go, so it is not installed for this.
fn check_go_peers() -> Result<()> {
    let directory = workspace().join("bench/clients/go");
    if !(directory.exists() && exists("go") && exists("gofmt")) {
        eprintln!("skipping the Go peers: they or Go are absent");
        return Ok(());
    }
    let unformatted = Command::new("gofmt").arg("-l").arg(&directory).output()?.stdout;
    ensure!(unformatted.is_empty(), "run gofmt on {}", String::from_utf8_lossy(&unformatted));
    execute(Command::new("go").args(["vet", "./..."]).current_dir(directory))
}

/// Runs cargo in one of the checkout's workspaces, if it has that one.
fn cargo_in(directory: &str, arguments: &str) -> Result<()> {
    let directory = workspace().join(directory);
    if !directory.join("Cargo.toml").exists() {
        return Ok(());
    }
    execute(cargo(arguments).current_dir(directory))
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
