//! `tidegate groups delete-offsets`.

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;
use tidegate::TopicPartition;
use tidegate::admin::{Admin, GroupType};

use super::committed;
use crate::admin::plan::Plan;
use crate::admin::report::{Failures, OutputFormat, partition_fields};
use crate::admin::select::PartitionFilter;
use crate::admin::table::Row;

/// Make a group forget a topic; without --execute, only show the plan
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  tidegate groups delete-offsets billing -t old-orders --execute"
)]
pub(crate) struct DeleteOffsets {
    /// The group, none of whose members may read the topic
    group: String,
    /// The topic
    #[arg(short, long = "topic", value_name = "TOPIC", required = true)]
    topics: Vec<String>,
    #[command(flatten)]
    filter: PartitionFilter,
    #[command(flatten)]
    plan: Plan,
}

impl DeleteOffsets {
    pub(super) async fn run(self, admin: &Admin, format: OutputFormat) -> Result<()> {
        let group = admin.describe_groups([&self.group]).await.single()?;
        let is_share = group.group_type() == GroupType::Share;
        ensure!(!is_share || self.filter.is_empty(), "a share group forgets only whole topics");
        let selected = self.filter.select(admin, &self.topics).await?;
        let positions = committed::positions(admin, &self.group, is_share).await?.into_iter();
        let positions = positions.filter(|(name, _)| selected.contains_key(name));
        let mut rows =
            Vec::from_iter(positions.map(|(name, at)| Offset { name, offset: at.offset() }));

        let mut failures = Failures::default();
        if self.plan.execute && is_share {
            let topics = rows.iter().map(|row| row.name.topic());
            let done = failures.succeeded(admin.delete_share_offsets(&self.group, topics).await);
            rows.retain(|row| done.contains(row.name.topic()));
        } else if self.plan.execute {
            let partitions = rows.iter().map(|row| row.name.clone());
            let done = failures.succeeded(admin.delete_offsets(&self.group, partitions).await);
            rows.retain(|row| done.contains(&row.name));
        }
        let printed = self.plan.print(format, "partitions", &rows, "These offsets were deleted.");
        failures.into_result().and(printed)
    }
}

#[derive(Serialize)]
struct Offset {
    #[serde(flatten, with = "partition_fields")]
    name: TopicPartition,
    offset: i64,
}

impl Row<3> for Offset {
    const TITLES: [&'static str; 3] = ["TOPIC", ">PARTITION", ">COMMITTED"];

    fn cells(&self) -> [String; 3] {
        [self.name.topic().into(), self.name.partition().to_string(), self.offset.to_string()]
    }
}
