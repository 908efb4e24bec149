//! Development tasks.

mod apt;
mod codegen;
mod compat;
mod draw_demo;
mod java;
mod kafka;
mod kerberos;
mod package;
mod peers;
mod semver;
mod test;
mod test_on;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use harness::{cargo, workspace};

/// The last arguments of every run of clippy.
const DENY_WARNINGS: &str = "-- -D warnings";

/// Tidegate's development tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the lints and the tests, including those on Apache Kafka
    Test {
        /// Also run what is slow and rarely breaks
        #[arg(long)]
        full: bool,
    },
    /// Run the tests that need a broker on other releases of Kafka, and on franz-go's kfake
    TestOn {
        /// Releases that Maven serves, or `kfake`
        #[arg(value_name = "BROKER", default_values = test_on::DEFAULT_BROKERS)]
        brokers: Vec<String>,
        /// Run only the tests whose names contain one of these
        #[arg(last = true, value_name = "NAME")]
        filters: Vec<String>,
    },
    /// Check that the public API and compat/ have only grown since the baseline
    Semver {
        /// The commit to compare with
        #[arg(long, value_name = "COMMIT", default_value = semver::BASELINE)]
        baseline: String,
    },
    /// Package the crates, and install and use them outside the checkout
    Package,
    /// Lint the programs that run other clients and kfake
    Peers,
    /// Start or stop Apache Kafka
    #[command(subcommand)]
    Kafka(kafka::Action),
    /// Generate the protocol's messages from Kafka's schemas
    Codegen {
        /// Change nothing, and fail if the generated files are out of date
        #[arg(long)]
        check: bool,
    },
    /// Run `tidegate demo`, and draw its output as docs/demo.svg
    DrawDemo {
        /// Run this build of the command line, and build none
        #[arg(long, value_name = "PATH")]
        binary: Option<PathBuf>,
    },
    /// Run pipelines through faults, and check their history
    #[command(disable_help_flag = true)]
    Chaos {
        /// Passed on to the campaign
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Check the rules of flow control on workloads of every size
    #[command(disable_help_flag = true)]
    Sweep {
        /// Passed on to the sweep
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run the benchmarks
    #[command(disable_help_flag = true)]
    Bench {
        /// Passed on to the benchmark program
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test { full } => test::run(full),
        Task::TestOn { brokers, filters } => test_on::run(&brokers, &filters),
        Task::Semver { baseline } => semver::run(&baseline),
        Task::Package => package::run(),
        Task::Peers => peers::run(),
        Task::Kafka(action) => kafka::run(action),
        Task::Codegen { check } => java::require().and_then(|()| codegen::run(check)),
        Task::DrawDemo { binary } => draw_demo::run(binary),
        Task::Chaos { arguments } => execute(cargo("run --package chaos --").args(arguments)),
        Task::Sweep { arguments } => {
            execute(cargo("run --package sweep --profile sweep --").args(arguments))
        }
        Task::Bench { arguments } => bench(arguments),
    }
}

fn bench(arguments: Vec<OsString>) -> Result<()> {
    let mut bench = cargo("run --release --manifest-path bench/Cargo.toml -p bench --");
    // Even when empty, this replaces the flags in .cargo/config.toml, which users do not build with.
    bench.env("RUSTFLAGS", std::env::var_os("RUSTFLAGS").unwrap_or_default());
    execute(bench.args(arguments))
}

fn execute(command: &mut Command) -> Result<()> {
    let line = command_line(command);
    let status = command.status().with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

fn command_line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

/// A cargo command in one of the checkout's workspaces.
fn cargo_in(directory: &str, arguments: &str) -> Command {
    let mut cargo = cargo(arguments);
    cargo.current_dir(workspace().join(directory));
    cargo
}

/// A command that lints every target of the packages that `selection` names, with all their features.
fn clippy_in(directory: &str, selection: &str) -> Command {
    cargo_in(directory, &format!("clippy {selection} --all-targets --all-features {DENY_WARNINGS}"))
}

fn is_on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|directory| directory.join(program).is_file())
}

fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().build()?.block_on(future)
}
