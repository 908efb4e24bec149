//! `tidegate topics offsets`.

use anyhow::{Context, Result, anyhow};
use clap::Args;
use serde::Serialize;
use tidegate::admin::{Admin, OffsetSpec};
use tidegate::{Start, TopicPartition};

use crate::admin::report::{Failures, OutputFormat, partition_fields};
use crate::admin::select::PartitionFilter;
use crate::admin::table::{Row, or_dash};
use crate::admin::units;
use crate::parse;

const EXAMPLES: &str = "\
Examples:
  tidegate topics offsets orders --at 2h
  tidegate topics offsets orders --at max-timestamp";

/// Look up an offset in each partition
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Offsets {
    /// The topics
    #[arg(required = true)]
    topics: Vec<String>,
    #[command(flatten)]
    filter: PartitionFilter,
    /// beginning, end, -N, s@MS, an RFC 3339 time, a duration ago, max-timestamp, earliest-local,
    /// latest-tiered or earliest-pending-upload
    #[arg(long, value_name = "WHERE", default_value = "end")]
    #[arg(allow_hyphen_values = true, value_parser = parse_query)]
    at: Query,
}

#[derive(Clone, Copy, Debug)]
enum Query {
    Start(Start),
    Spec(OffsetSpec),
}

impl Offsets {
    pub(super) async fn run(self, admin: &Admin, format: OutputFormat) -> Result<()> {
        let partitions = self.filter.select(admin, &self.topics).await?.into_keys();
        let mut failures = Failures::default();
        let rows: Vec<_> = match self.at {
            Query::Start(start) => {
                let found = admin.list_offsets(partitions.map(|name| (name, start))).await;
                let rows = failures.successes(found);
                rows.map(|(name, at)| Offset { name, offset: Some(at.offset()), timestamp: None })
                    .collect()
            }
            Query::Spec(spec) => {
                let rows = failures.successes(admin.find_offsets(spec, partitions).await);
                Vec::from_iter(rows.map(|(name, found)| Offset {
                    name,
                    offset: found.map(|found| found.offset()),
                    timestamp: found.and_then(|found| found.timestamp()),
                }))
            }
        };
        let printed = format.print_rows(&rows);
        failures.into_result().and(printed)
    }
}

fn parse_query(text: &str) -> Result<Query> {
    Ok(Query::Spec(match text {
        "max-timestamp" => OffsetSpec::MaxTimestamp,
        "earliest-local" => OffsetSpec::EarliestLocal,
        "latest-tiered" => OffsetSpec::LatestTiered,
        "earliest-pending-upload" => OffsetSpec::EarliestPendingUpload,
        _ => {
            let others = "max-timestamp, earliest-local, latest-tiered or earliest-pending-upload";
            return parse_start(text)
                .map(Query::Start)
                .map_err(|error| anyhow!("{error}; or {others}"));
        }
    }))
}

pub(super) fn parse_start(text: &str) -> Result<Start> {
    parse::start(text).or_else(|| parse::time(text).ok().map(Start::Time)).context(
        "expected beginning, end, OFFSET, -N, s@MS, a time with its zone, or a duration such as 2h",
    )
}

#[derive(Serialize)]
struct Offset {
    #[serde(flatten, with = "partition_fields")]
    name: TopicPartition,
    offset: Option<i64>,
    timestamp: Option<i64>,
}

impl Row<4> for Offset {
    const TITLES: [&'static str; 4] = ["TOPIC", ">PARTITION", ">OFFSET", ""];

    fn cells(&self) -> [String; 4] {
        let stamp = self.timestamp.map(|time| format!("stamped {}", units::time(Some(time))));
        [
            self.name.topic().into(),
            self.name.partition().to_string(),
            or_dash(self.offset),
            stamp.unwrap_or_default(),
        ]
    }
}
