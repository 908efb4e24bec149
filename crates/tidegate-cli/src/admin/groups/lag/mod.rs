//! `tidegate groups lag`.

mod causes;
mod monitor;
mod oldest;
mod rates;
mod retention;
mod view;

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tidegate::Client;

pub(in crate::admin) use self::monitor::{Detail, Monitor};
pub(in crate::admin) use self::view::Group;
use crate::admin::report::OutputFormat;
use crate::interrupt::Signals;
use crate::output;
use crate::parse;

const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";

/// Show how far groups are behind, and the likely cause
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  tidegate groups lag -t orders\n  tidegate groups lag billing --watch=5s"
)]
pub(crate) struct Lag {
    /// The groups [default: all consumer groups]
    groups: Vec<String>,
    /// Only this topic, and the groups that read it
    #[arg(short, long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    /// Refresh every 2s, with rates and the time to catch up
    #[arg(short, long, value_name = "EVERY", value_parser = parse::interval)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "2s")]
    watch: Option<Duration>,
    /// Read no records, and so show no ages
    #[arg(long)]
    offsets_only: bool,
}

impl Lag {
    pub(super) async fn run(self, client: &Client, format: OutputFormat) -> Result<()> {
        let detail = if self.offsets_only { Detail::Offsets } else { Detail::All };
        let mut monitor = Monitor::new(client, client.admin(), self.groups, self.topics).await?;
        let Some(interval) = self.watch else {
            let (groups, failures) = monitor.measure(detail).await?;
            let printed = format.print_each(groups);
            return failures.into_result().and(printed);
        };
        let mut signals = Signals::new()?;
        tokio::select! {
            failed = watch(monitor, detail, format, interval) => failed,
            () = signals.next() => Ok(()),
        }
    }
}

/// A failure of the first round is likely a misspelt name, and ends the watch. Later ones only warn.
async fn watch(
    mut monitor: Monitor,
    detail: Detail<'_>,
    format: OutputFormat,
    interval: Duration,
) -> Result<()> {
    let (mut groups, failures) = monitor.measure(detail).await?;
    failures.into_result()?;
    let mut last_round = Ok(());
    loop {
        match (format.json, io::stdout().is_terminal()) {
            (true, _) => {}
            (false, true) => output::write(CLEAR_SCREEN)?,
            (false, false) => output::line("")?,
        }
        format.print_each(groups)?;
        if let Err(error) = last_round {
            output::note(format_args!("warning: {error:#}"));
        }
        tokio::time::sleep(interval).await;
        (groups, last_round) = monitor.measure_again(detail).await;
    }
}
