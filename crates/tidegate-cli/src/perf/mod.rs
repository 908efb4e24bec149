//! `tidegate perf`.

mod consume;
mod meter;
mod produce;

use std::fmt::Display;

use anyhow::Result;
use clap::{Args, Subcommand, value_parser};
use serde::Serialize;
use tidegate::Client;

use crate::connection::ConnectionArgs;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  tidegate perf produce -t load --records 1000000 --record-size 100
  tidegate perf consume -t load --records 1000000 --json";

/// Measure how fast a cluster takes and gives records
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Perf {
    #[command(subcommand)]
    direction: Direction,
}

#[derive(Debug, Subcommand)]
enum Direction {
    Produce(produce::Produce),
    Consume(consume::Consume),
}

impl Perf {
    pub(crate) async fn run(self) -> Result<()> {
        match self.direction {
            Direction::Produce(command) => {
                command.load.run(async |client| command.measure(client).await).await
            }
            Direction::Consume(command) => {
                command.load.run(async |client| command.measure(client).await).await
            }
        }
    }
}

/// The flags of both directions.
#[derive(Debug, Args)]
struct LoadArgs {
    /// The topic
    #[arg(short, long)]
    topic: String,

    /// How many records
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    records: u64,

    /// Move the client's I/O onto N threads of its own
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    io_threads: Option<u16>,

    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

impl LoadArgs {
    async fn run<S: Display + Serialize>(
        &self,
        measure: impl AsyncFnOnce(&Client) -> Result<S>,
    ) -> Result<()> {
        let mut config = self.connection.config()?;
        if let Some(threads) = self.io_threads {
            config = config.io_threads(threads.into());
        }
        let summary = self.connection.run_with(config, measure).await?;
        if self.json {
            output::line(serde_json::to_string(&summary)?)
        } else {
            output::line(summary)
        }
    }
}
