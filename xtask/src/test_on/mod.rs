//! `cargo xtask test-on`: the tests that need a broker, on other releases of Kafka and on kfake.

mod kfake;
mod results;
mod skips;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use harness::{BOOTSTRAP_VARIABLE, KFAKE, Kafka, VERSION_VARIABLE, cargo};
use serde_json::Value;

use self::kfake::Kfake;
use self::results::{Outcome, Results};
use self::skips::Skips;
use crate::{block_on, java};

pub(crate) const DEFAULT_BROKERS: [&str; 5] = ["2.8.2", "3.9.1", "4.1.1", "4.3.2", KFAKE];

/// The features are those of `cargo xtask test`, so that nothing is built twice.
const BUILD: &str = "test --workspace --all-features --test integration --test cli --no-run \
                     --message-format json-render-diagnostics";

/// More than a small machine has cores, since most tests wait for a broker or a process.
const THREADS: &str = "8";

/// A built program of tests.
struct Suite {
    executable: PathBuf,
    /// Its package's directory, where cargo would run it.
    directory: PathBuf,
}

pub(crate) fn run(brokers: &[String], filters: &[String]) -> Result<()> {
    java::require()?;
    crate::kerberos::require()?;
    let suites = build()?;
    let mut all = Vec::new();
    for broker in brokers {
        eprintln!("==> {broker}");
        let results = test_on(broker, &suites, filters)
            .with_context(|| format!("cannot test on {broker}"))?;
        print!("{results}");
        all.push((broker, results));
    }
    for (broker, results) in &all {
        println!("{broker}: {}", results.summary());
    }
    ensure!(all.iter().all(|(_, results)| results.is_success()), "tests failed, or none passed");
    Ok(())
}

fn build() -> Result<Vec<Suite>> {
    let output = cargo(BUILD).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "the tests do not build");
    let suite = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        let manifest = PathBuf::from(message["manifest_path"].as_str()?);
        let suite = Suite {
            executable: message["executable"].as_str()?.into(),
            directory: manifest.parent()?.into(),
        };
        (message["profile"]["test"] == true).then_some(suite)
    };
    Ok(String::from_utf8(output.stdout)?.lines().filter_map(suite).collect())
}

fn test_on(broker: &str, suites: &[Suite], filters: &[String]) -> Result<Results> {
    let skips = Skips::load(broker)?;
    let (kfake, kafka);
    let bootstrap = if broker == KFAKE {
        kfake = Kfake::start()?;
        kfake.bootstrap()
    } else {
        let cluster = Kafka::builder().version(broker).brokers(3).one_process();
        kafka = block_on(cluster.start_out_of_turn())?;
        kafka.bootstrap()
    };
    let mut results = Results::default();
    for suite in suites {
        let mut names = Vec::new();
        for name in suite.list(filters)? {
            match skips.reason(&name) {
                Some(reason) => results.insert(name, Outcome::Skipped(reason)),
                None => names.push(name),
            }
        }
        if !names.is_empty() {
            let output = suite.run(&names, broker, bootstrap)?;
            results.read(&names, &output);
        }
    }
    Ok(results)
}

impl Suite {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command.current_dir(&self.directory).arg("--ignored");
        command
    }

    fn list(&self, filters: &[String]) -> Result<Vec<String>> {
        let output = self.command().arg("--list").args(filters).output()?;
        ensure!(output.status.success(), "cannot list {}", self.executable.display());
        let list = String::from_utf8(output.stdout)?;
        Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(Into::into).collect())
    }

    /// Returns what the program printed. That says more than its exit status, which a skip spoils.
    fn run(&self, names: &[String], broker: &str, bootstrap: &str) -> Result<String> {
        let mut command = self.command();
        command.args(["--test-threads", THREADS, "--color", "never", "--exact"]).args(names);
        command.env(VERSION_VARIABLE, broker).env(BOOTSTRAP_VARIABLE, bootstrap);
        let mut child = command.env_remove("RUST_TEST_NOCAPTURE").stdout(Stdio::piped()).spawn()?;
        let mut output = String::new();
        for line in BufReader::new(child.stdout.take().context("there is no pipe")?).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned() + "\n";
            if line.ends_with(" ... ok\n") {
                eprint!("{line}");
            }
            output += &line;
        }
        child.wait()?;
        Ok(output)
    }
}
