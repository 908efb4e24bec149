//! `tidegate groups lag`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use tidegate::admin::{Admin, GroupType};

use super::lag_view::Group;
use super::rates::History;
use crate::admin::report::{Failures, OutputFormat};
use crate::interrupt::Signals;
use crate::output;
use crate::parse;

const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";

/// Show how far groups are behind
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  tidegate groups lag\n  tidegate groups lag billing --watch=5s"
)]
pub(super) struct Lag {
    /// The groups [default: all consumer groups]
    groups: Vec<String>,
    /// Refresh every 2s, with rates and the time to catch up
    #[arg(short, long, value_name = "EVERY", value_parser = parse::interval)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "2s")]
    watch: Option<Duration>,
}

impl Lag {
    pub(super) async fn run(self, admin: &Admin, format: OutputFormat) -> Result<()> {
        let Some(interval) = self.watch else {
            let (groups, failures) = self.measure(admin).await?;
            let printed = format.print_each(groups);
            return failures.into_result().and(printed);
        };
        let mut signals = Signals::new()?;
        tokio::select! {
            failed = self.watch(admin, format, interval) => failed,
            () = signals.next() => Ok(()),
        }
    }

    /// A failure of the first round is likely a misspelt name, and ends the watch. Later ones only warn.
    async fn watch(&self, admin: &Admin, format: OutputFormat, interval: Duration) -> Result<()> {
        let mut histories = BTreeMap::<String, History>::new();
        let (mut groups, failures) = self.measure(admin).await?;
        failures.into_result()?;
        let mut last_round = Ok(());
        loop {
            histories.retain(|name, _| groups.iter().any(|group| group.group == *name));
            for group in &mut groups {
                let history = histories.entry(group.group.clone()).or_default();
                // A lag of zero leaves out whatever else keeps the group from being caught up.
                let lag = group.lag.filter(|lag| *lag > 0 || group.caught_up);
                group.rates =
                    group.offsets().and_then(|offsets| history.add(offsets, lag, Instant::now()));
            }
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
            (groups, last_round) = match self.measure(admin).await {
                Ok((groups, failures)) => (groups, failures.into_result()),
                Err(error) => (Vec::new(), Err(error)),
            };
            if last_round.is_err() {
                // Left out, they would look like groups with nothing to worry about.
                let is_missing = |name: &&String| groups.iter().all(|group| group.group != **name);
                let missing = Vec::from_iter(histories.keys().filter(is_missing).cloned());
                groups.extend(missing.into_iter().map(Group::unknown));
            }
        }
    }

    async fn measure(&self, admin: &Admin) -> Result<(Vec<Group>, Failures)> {
        let mut names = self.groups.clone();
        if names.is_empty() {
            let all = admin.list_groups().await?;
            let consumers = all.iter().filter(|group| {
                !matches!(group.group_type(), GroupType::Share | GroupType::Streams)
                    && matches!(group.protocol_type(), "consumer" | "")
            });
            names.extend(consumers.map(|group| group.id().to_owned()));
        }
        let mut failures = Failures::default();
        let groups = failures
            .successes(admin.lag(names).await)
            .map(|(_, lag)| Group::new(&lag, &mut failures))
            .collect();
        Ok((groups, failures))
    }
}
