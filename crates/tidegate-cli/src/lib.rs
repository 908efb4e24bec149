//! The `tidegate` command, built on the client's public API alone.
//!
//! It is a library only so that the fuzz targets can link to it, and has no stable API.

mod admin;
mod advice;
mod backup;
mod connection;
mod consume;
mod demo;
mod exit;
#[doc(hidden)]
pub mod fuzzing;
mod habits;
mod interrupt;
mod json;
mod logging;
mod mirror;
mod old_timestamps;
mod open_transactions;
mod output;
mod parse;
mod perf;
mod produce;
mod profile;
mod progress;
mod rate_limiter;
mod schemas;
mod stdio;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  tidegate demo
  echo hello | tidegate produce -b localhost:9092 -t greetings
  tidegate consume -b localhost:9092 -t greetings -e

Exit status: 0 on success, 1 on a failure, 2 on wrong usage.";

/// A command line for Apache Kafka
#[derive(Debug, Parser)]
#[command(name = "tidegate", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::LoggingArgs,
}

#[derive(Debug, Subcommand)]
enum Command {
    Produce(produce::Produce),
    Consume(consume::Consume),
    Mirror(mirror::Mirror),
    #[command(flatten)]
    Admin(admin::Command),
    Perf(perf::Perf),
    Demo(demo::Demo),
    /// Print a shell's completion script
    #[command(after_help = "Examples:\n  source <(tidegate completions bash)")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[doc(hidden)]
pub fn main() -> ExitCode {
    let cli = Cli::read(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    cli.logging.init();
    exit::report(run(cli.command))
}

fn run(command: Command) -> Result<()> {
    // A second worker would cost more in wake-ups than it saves.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start the runtime")?;
    let outcome = runtime.block_on(command.run());
    // A thread may still be blocked on standard input or output, and nothing can wake it.
    runtime.shutdown_background();
    outcome
}

impl Cli {
    fn read(arguments: Vec<OsString>) -> Result<Self, clap::Error> {
        let arguments = habits::rearrange(arguments, &Self::command());
        Self::try_parse_from(arguments).map_err(habits::with_equivalent)
    }
}

impl Command {
    async fn run(self) -> Result<()> {
        match self {
            Self::Produce(command) => command.run().await,
            Self::Consume(command) => command.run().await,
            Self::Mirror(command) => command.run().await,
            Self::Admin(command) => command.run().await,
            Self::Perf(command) => command.run().await,
            Self::Demo(command) => command.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "tidegate", &mut script);
                output::write(&script)
            }
        }
    }
}
