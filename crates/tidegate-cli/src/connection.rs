//! The flags that every command with a cluster shares.

use std::env;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tidegate::stats::{Event, Events};
use tidegate::{Client, Config};

use crate::output::{self, ClosedPipe};
use crate::{exit, parse};

const BROKERS_VARIABLE: &str = "TIDEGATE_BROKERS";

// The flags are global, so that they may stand before or after a nested subcommand.
#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connection {
    /// Brokers, as host:port with commas between [env: TIDEGATE_BROKERS]
    #[arg(short, long, global = true)]
    brokers: Option<String>,

    /// Print the client's statistics to stderr every 5s, and at the end
    #[arg(long, global = true, value_name = "EVERY", value_parser = parse::interval)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "5s")]
    stats: Option<Duration>,

    /// Print no progress and no warnings
    #[arg(short, long, global = true)]
    pub(crate) quiet: bool,
}

impl Connection {
    /// Connects, does `work`, and closes the client whether or not the work failed.
    pub(crate) async fn run<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        self.run_with(self.config()?, work).await
    }

    /// Like [`run`](Self::run), for a command that adjusts the [`config`](Self::config).
    pub(crate) async fn run_with<T>(
        &self,
        config: Config,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        let client = Client::connect(config).await?;
        if !self.quiet {
            tokio::spawn(warn(client.events()));
        }
        if let Some(interval) = self.stats {
            tokio::spawn(print_stats(client.clone(), interval));
        }
        let outcome = work(&client).await;
        if self.stats.is_some() {
            output::note(client.stats());
        }
        match (outcome, client.close().await) {
            (Ok(_), Err(unclosed)) => Err(unclosed.into()),
            (Err(error), Err(unclosed)) if error.is::<ClosedPipe>() => Err(unclosed.into()),
            (outcome, _) => outcome,
        }
    }

    pub(crate) fn config(&self) -> Result<Config> {
        let inherited = || env::var(BROKERS_VARIABLE).ok().filter(|list| !list.is_empty());
        let brokers = self.brokers.clone().or_else(inherited).ok_or_else(|| {
            exit::usage(format!("no brokers; pass -b HOST:PORT, or set {BROKERS_VARIABLE}"))
        })?;
        Ok(Config::new(brokers))
    }
}

/// Tells of the events that explain a pause or a gap.
async fn warn(mut events: Events) {
    while let Some(event) = events.recv().await {
        if matches!(event, Event::ConnectionLost { .. } | Event::Reset { .. }) {
            output::note(format_args!("warning: {event}"));
        }
    }
}

async fn print_stats(client: Client, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        output::note(format_args!("{}\n", client.stats()));
    }
}
