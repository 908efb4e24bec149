//! `tidegate topics sizes`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tidegate::TopicPartition;
use tidegate::admin::Admin;

use crate::admin::report::{Failures, OutputFormat, partition_fields};
use crate::admin::select::PartitionFilter;
use crate::admin::table::{Row, comma_separated};
use crate::admin::{log_dirs, units};

/// Show topics' sizes on disk, largest first
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  tidegate topics sizes\n  tidegate topics sizes orders --partitions"
)]
pub(crate) struct Sizes {
    /// The topics [default: all]
    topics: Vec<String>,
    /// Show each partition
    #[arg(long)]
    partitions: bool,
}

impl Sizes {
    pub(super) async fn run(self, admin: &Admin, format: OutputFormat) -> Result<()> {
        let selected = PartitionFilter::default().select(admin, &self.topics).await?;
        let mut failures = Failures::default();
        let sizes = ReplicaSizes::fetch(admin, &mut failures).await?;
        let mut partitions = Vec::from_iter(selected.into_iter().map(|(name, partition)| {
            let replicas = partition.replicas().iter().map(|&id| (id, sizes.on(&name, id)));
            let replicas = BTreeMap::from_iter(replicas);
            let total_bytes =
                replicas.values().flatten().fold(0, |sum: u64, n| sum.saturating_add(*n));
            Partition { bytes: sizes.largest(&name), total_bytes, replicas, name }
        }));
        let printed = if self.partitions {
            partitions.sort_by_key(|row| Reverse(row.total_bytes));
            format.print_rows(&partitions)
        } else {
            let topics = partitions.chunk_by(|a, b| a.name.topic() == b.name.topic());
            let mut topics = Vec::from_iter(topics.map(Topic::new));
            topics.sort_by_key(|row| Reverse(row.total_bytes));
            format.print_rows(&topics)
        };
        failures.into_result().and(printed)
    }
}

/// The size of each partition on each live broker that answered.
#[derive(Default)]
pub(super) struct ReplicaSizes(BTreeMap<TopicPartition, BTreeMap<i32, u64>>);

impl ReplicaSizes {
    pub(super) async fn fetch(admin: &Admin, failures: &mut Failures) -> Result<Self> {
        let mut sizes = Self::default();
        for (broker, dir) in log_dirs::describe(admin, &[], failures).await? {
            for replica in dir.replicas().iter().filter(|replica| !replica.is_future()) {
                let brokers = sizes.0.entry(replica.topic_partition().clone()).or_default();
                brokers.insert(broker, replica.bytes());
            }
        }
        Ok(sizes)
    }

    pub(super) fn on(&self, partition: &TopicPartition, broker: i32) -> Option<u64> {
        self.0.get(partition)?.get(&broker).copied()
    }

    pub(super) fn largest(&self, partition: &TopicPartition) -> Option<u64> {
        self.0.get(partition)?.values().max().copied()
    }
}

#[derive(Serialize)]
struct Partition {
    #[serde(flatten, with = "partition_fields")]
    name: TopicPartition,
    bytes: Option<u64>,
    total_bytes: u64,
    replicas: BTreeMap<i32, Option<u64>>,
}

impl Row<5> for Partition {
    const TITLES: [&'static str; 5] = ["TOPIC", ">PARTITION", ">SIZE", ">WITH REPLICAS", "BROKERS"];

    fn cells(&self) -> [String; 5] {
        let brokers = self.replicas.iter().map(|(id, size)| match size {
            Some(_) => id.to_string(),
            None => format!("{id} (not counted)"),
        });
        [
            self.name.topic().into(),
            self.name.partition().to_string(),
            units::bytes(self.bytes),
            units::bytes(Some(self.total_bytes)),
            comma_separated(brokers),
        ]
    }
}

#[derive(Serialize)]
struct Topic<'a> {
    name: &'a str,
    /// Unknown if no replica of some partition could be measured.
    bytes: Option<u64>,
    total_bytes: u64,
    uncounted_replicas: usize,
}

impl<'a> Topic<'a> {
    fn new(partitions: &'a [Partition]) -> Self {
        let replicas = partitions.iter().flat_map(|partition| partition.replicas.values());
        Self {
            name: partitions[0].name.topic(),
            bytes: partitions
                .iter()
                .try_fold(0, |sum: u64, it| Some(sum.saturating_add(it.bytes?))),
            total_bytes: partitions.iter().map(|it| it.total_bytes).fold(0, u64::saturating_add),
            uncounted_replicas: replicas.filter(|size| size.is_none()).count(),
        }
    }
}

impl Row<4> for Topic<'_> {
    const TITLES: [&'static str; 4] = ["TOPIC", ">SIZE", ">WITH REPLICAS", ""];

    fn cells(&self) -> [String; 4] {
        let note = match self.uncounted_replicas {
            0 => String::new(),
            count => format!("{count} not counted"),
        };
        [self.name.into(), units::bytes(self.bytes), units::bytes(Some(self.total_bytes)), note]
    }
}
