//! `tidegate topics elect`.

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tidegate::TopicPartition;
use tidegate::admin::{Admin, Election, PartitionDescription};

use crate::admin::plan::Plan;
use crate::admin::report::{Failures, OutputFormat, partition_fields};
use crate::admin::select::PartitionFilter;
use crate::admin::table::{Row, or_dash};

const EXAMPLES: &str = "\
Examples:
  tidegate topics elect --execute
  tidegate topics elect orders -p 3 --unclean";

/// Make preferred replicas lead; without --execute, only show the plan
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Elect {
    /// The topics [default: all]
    topics: Vec<String>,
    #[command(flatten)]
    filter: PartitionFilter,
    /// Instead give partitions without a leader any live replica, and lose the records that it lacks
    #[arg(long, requires = "topics")]
    unclean: bool,
    #[command(flatten)]
    plan: Plan,
}

impl Elect {
    pub(super) async fn run(self, admin: &Admin, format: OutputFormat) -> Result<()> {
        let partitions = self.filter.select(admin, &self.topics).await?;
        let mut changes = Vec::from_iter(partitions.values().filter_map(|it| self.change(it)));
        let mut failures = Failures::default();
        if self.plan.execute {
            let election = if self.unclean { Election::Unclean } else { Election::Preferred };
            let outcomes = admin.elect_leaders(election, changes.iter().map(|it| it.name.clone()));
            let done = failures.succeeded(outcomes.await);
            changes.retain(|change| done.contains(&change.name));
        }
        let printed =
            self.plan.print(format, "partitions", &changes, "These leaders were elected.");
        failures.into_result().and(printed)
    }

    fn change(&self, partition: &PartitionDescription) -> Option<LeaderChange> {
        let from = partition.leader();
        let to = partition.replicas().first().copied().filter(|_| !self.unclean);
        let is_needed = if self.unclean { from.is_none() } else { from != to };
        is_needed.then(|| LeaderChange {
            name: partition.topic_partition().clone(),
            from,
            to,
            // An offline partition goes on listing the replica that was last in sync.
            in_sync: from.and(to).is_some_and(|to| partition.in_sync_replicas().contains(&to)),
        })
    }
}

#[derive(Serialize)]
struct LeaderChange {
    #[serde(flatten, with = "partition_fields")]
    name: TopicPartition,
    from: Option<i32>,
    /// Unknown in an unclean election.
    to: Option<i32>,
    in_sync: bool,
}

impl Row<5> for LeaderChange {
    const TITLES: [&'static str; 5] = ["TOPIC", ">PARTITION", ">FROM", ">TO", ""];

    fn cells(&self) -> [String; 5] {
        let note = match self.to {
            None => "any live replica; the records that it lacks are lost",
            Some(_) if self.in_sync => "",
            Some(_) => "out of sync, so it cannot lead yet",
        };
        [
            self.name.topic().into(),
            self.name.partition().to_string(),
            or_dash(self.from),
            or_dash(self.to),
            note.into(),
        ]
    }
}
