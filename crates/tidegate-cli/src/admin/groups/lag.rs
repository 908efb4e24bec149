//! `tidegate groups lag`.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tidegate::admin::{Admin, GroupLag, GroupType};

use super::rates::{History, Offsets, Rates};
use crate::admin::report::{Failures, OutputFormat};
use crate::admin::table::{Table, or_dash};
use crate::interrupt::Signals;
use crate::output::{self, escaped};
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
            format.print_each(groups)?;
            return failures.into_result();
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
                group.rates =
                    group.lag.and_then(|lag| history.add(group.offsets(), lag, Instant::now()));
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

#[derive(Serialize)]
struct Group {
    group: String,
    state: String,
    /// Unknown if any partition could not be measured.
    lag: Option<u64>,
    #[serde(flatten)]
    rates: Option<Rates>,
    partitions: Vec<Partition>,
}

#[derive(Serialize)]
struct Partition {
    topic: String,
    partition: i32,
    committed_offset: Option<i64>,
    end_offset: i64,
    lag: Option<u64>,
    client_id: Option<String>,
}

impl Group {
    fn new(lag: &GroupLag, failures: &mut Failures) -> Self {
        let partitions =
            lag.partitions().iter().map(|(name, lag)| (name, lag.as_ref().map_err(Clone::clone)));
        let partitions = failures.successes(partitions).map(|(name, lag)| Partition {
            topic: name.topic().to_owned(),
            partition: name.partition(),
            committed_offset: lag.committed().map(|committed| committed.offset()),
            end_offset: lag.end().offset(),
            lag: lag.lag(),
            client_id: lag.member().map(|member| member.client_id().to_owned()),
        });
        let group = lag.group().id().to_owned();
        let state = lag.group().state().to_string();
        Self { group, state, lag: lag.total().ok(), rates: None, partitions: partitions.collect() }
    }

    fn offsets(&self) -> Offsets {
        let offsets = |row: &Partition| {
            Some(((row.topic.clone(), row.partition), (row.committed_offset?, row.end_offset)))
        };
        self.partitions.iter().filter_map(offsets).collect()
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "group {}: {}, lag {}", escaped(&self.group), self.state, or_dash(self.lag))?;
        if let Some(rates) = &self.rates {
            writeln!(f, "  {rates}")?;
        }
        let mut table = Table::new(["TOPIC", ">PARTITION", ">COMMITTED", ">END", ">LAG", "CLIENT"]);
        for row in &self.partitions {
            let client = or_dash(row.client_id.as_ref());
            table.row([
                &row.topic,
                &row.partition,
                &or_dash(row.committed_offset),
                &row.end_offset,
                &or_dash(row.lag),
                &client,
            ]);
        }
        write!(f, "\n{table}")
    }
}
