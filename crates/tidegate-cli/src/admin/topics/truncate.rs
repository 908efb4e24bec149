//! `tidegate topics truncate`.

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tidegate::admin::Admin;
use tidegate::{Position, Start, TopicPartition};

use super::offsets::parse_start;
use crate::admin::plan::Plan;
use crate::admin::report::{Failures, OutputFormat, partition_fields};
use crate::admin::select::PartitionFilter;
use crate::admin::table::Row;
use crate::open_transactions::offsets_between;

const EXAMPLES: &str = "\
Examples:
  tidegate topics truncate orders --before 7d
  tidegate topics truncate orders -p 3 --before 1042 --execute";

/// Delete topics' oldest records; without --execute, only show the plan
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Truncate {
    /// The topics
    #[arg(required = true)]
    topics: Vec<String>,
    #[command(flatten)]
    filter: PartitionFilter,
    /// The first record to keep: end, OFFSET, -N (before the end), s@MS, an RFC 3339 time, or a
    /// duration ago
    #[arg(long, value_name = "WHERE", allow_hyphen_values = true, value_parser = parse_start)]
    before: Start,
    #[command(flatten)]
    plan: Plan,
}

impl Truncate {
    pub(super) async fn run(self, admin: &Admin, format: OutputFormat) -> Result<()> {
        let partitions = self.filter.select(admin, &self.topics).await?;
        let list = async |start| {
            admin.list_offsets(partitions.keys().map(|name| (name.clone(), start))).await.all()
        };
        let starts = list(Start::Earliest).await?;
        let kept = list(self.before).await?;
        let mut cuts =
            Vec::from_iter(starts.into_iter().zip(kept).map(|((name, from), (_, to))| Cut {
                name,
                from: from.offset(),
                to: to.offset(),
            }));
        cuts.retain(|cut| cut.to > cut.from);

        let mut failures = Failures::default();
        if self.plan.execute {
            let before = cuts.iter().map(|cut| (cut.name.clone(), Position::new(cut.to)));
            let done = failures.succeeded(admin.delete_records(before).await);
            cuts.retain(|cut| done.contains(&cut.name));
        }
        let printed = self.plan.print(format, "partitions", &cuts, "These records were deleted.");
        failures.into_result().and(printed)
    }
}

/// How the start of one log moves.
#[derive(Serialize)]
struct Cut {
    #[serde(flatten, with = "partition_fields")]
    name: TopicPartition,
    from: i64,
    to: i64,
}

impl Row<5> for Cut {
    const TITLES: [&'static str; 5] = ["TOPIC", ">PARTITION", ">START", ">NEW START", "EFFECT"];

    fn cells(&self) -> [String; 5] {
        let effect = format!("deletes {}", offsets_between(self.from, self.to));
        [
            self.name.topic().into(),
            self.name.partition().to_string(),
            self.from.to_string(),
            self.to.to_string(),
            effect,
        ]
    }
}
