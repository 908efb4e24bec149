//! Development tasks.

mod chaos;
mod codegen;
mod java;
mod kafka;
mod test;

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use harness::cargo;

/// Tidegate's development tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every check and every test, including those on Apache Kafka
    Test,
    /// Start or stop Apache Kafka
    #[command(subcommand)]
    Kafka(kafka::Action),
    /// Generate the protocol's messages from Kafka's schemas
    Codegen {
        /// Change nothing, and fail if the generated files are out of date
        #[arg(long)]
        check: bool,
    },
    /// Run pipelines through faults, and check their history
    #[command(disable_help_flag = true)]
    Chaos {
        /// Passed on to the campaign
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
        Task::Test => test::run(),
        Task::Kafka(action) => kafka::run(action),
        Task::Codegen { check } => java::require().and_then(|()| codegen::run(check)),
        Task::Chaos { arguments } => chaos::run(arguments),
        Task::Bench { arguments } => execute(
            cargo("run --release --manifest-path bench/Cargo.toml -p bench --").args(arguments),
        ),
    }
}

fn execute(command: &mut Command) -> Result<()> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let status = command.status().with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

fn exists(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|directory| directory.join(program).is_file())
}

fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().build()?.block_on(future)
}
