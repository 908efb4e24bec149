//! Topics as they are printed.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use tidegate::Start;
use tidegate::admin::{
    Admin, ConfigResource, ConfigSource, PartitionDescription, TopicDescription,
};

use crate::admin::report::Failures;
use crate::admin::table::{Table, comma_separated, escaped, or_dash};
use crate::open_transactions::{self, offsets_between};

#[derive(Serialize)]
pub(in crate::admin) struct Summary<'a> {
    name: &'a str,
    internal: bool,
    // These are unknown for a topic that the broker named but could not describe.
    partitions: Option<usize>,
    replication_factor: Option<usize>,
    pub(in crate::admin) under_replicated: Option<usize>,
    pub(in crate::admin) offline: Option<usize>,
}

impl<'a> Summary<'a> {
    pub(in crate::admin) fn new(topic: &'a TopicDescription) -> Self {
        let partitions = topic.partitions();
        let count = |counts: fn(&&PartitionDescription) -> bool| {
            (!partitions.is_empty()).then(|| partitions.iter().filter(counts).count())
        };
        Self {
            name: topic.name(),
            internal: topic.is_internal(),
            partitions: count(|_| true),
            replication_factor: partitions.iter().map(|p| p.replicas().len()).max(),
            under_replicated: count(|p| p.in_sync_replicas().len() < p.replicas().len()),
            offline: count(|p| p.leader().is_none()),
        }
    }
}

pub(super) fn table(topics: &[Summary<'_>]) -> Table<5> {
    let mut table = Table::new(["TOPIC", ">PARTITIONS", ">REPLICAS", ">OUT OF SYNC", ">OFFLINE"]);
    for topic in topics {
        table.row([
            &topic.name,
            &or_dash(topic.partitions),
            &or_dash(topic.replication_factor),
            &or_dash(topic.under_replicated),
            &or_dash(topic.offline),
        ]);
    }
    table
}

#[derive(Serialize)]
pub(super) struct Details {
    name: String,
    id: Option<String>,
    /// Those set on the topic itself.
    configs: Option<BTreeMap<String, Option<String>>>,
    partitions: Vec<Partition>,
}

#[derive(Serialize)]
struct Partition {
    partition: i32,
    leader: Option<i32>,
    replicas: Vec<i32>,
    in_sync_replicas: Vec<i32>,
    start_offset: Option<i64>,
    end_offset: Option<i64>,
    high_watermark: Option<i64>,
    behind_transaction: Option<u64>,
}

impl Details {
    /// Whatever cannot be learnt is left blank, and its error kept.
    pub(super) async fn fetch(
        admin: &Admin,
        topic: &TopicDescription,
        failures: &mut Failures,
    ) -> Self {
        // A partition without a leader would only keep the others waiting.
        let with_leader =
            topic.partitions().iter().filter(|partition| partition.leader().is_some());
        let names =
            Vec::from_iter(with_leader.map(|partition| partition.topic_partition().clone()));
        let (starts, (ends, high_watermarks), configs) = tokio::join!(
            admin.list_offsets(names.iter().map(|name| (name.clone(), Start::Earliest))),
            open_transactions::ends(admin, &names),
            admin.describe_configs([ConfigResource::topic(topic.name())])
        );
        let [starts, ends, high_watermarks] = [starts, ends, high_watermarks].map(|offsets| {
            BTreeMap::from_iter(failures.successes(offsets).map(|(name, at)| (name, at.offset())))
        });
        let partitions = topic.partitions().iter().map(|partition| {
            let name = partition.topic_partition();
            let end = ends.get(name).copied();
            // It was asked for before the end, which may have passed it since.
            let high_watermark =
                high_watermarks.get(name).map(|&high| high.max(end.unwrap_or(high)));
            Partition {
                partition: partition.partition(),
                leader: partition.leader(),
                replicas: partition.replicas().into(),
                in_sync_replicas: partition.in_sync_replicas().into(),
                start_offset: starts.get(name).copied(),
                end_offset: end,
                high_watermark,
                behind_transaction: end
                    .zip(high_watermark)
                    .map(|(end, high)| offsets_between(end, high)),
            }
        });
        let configs = failures.success(configs.single()).map(|configs| {
            let own =
                configs.into_iter().filter(|(_, entry)| entry.source() == ConfigSource::TOPIC);
            own.map(|(name, entry)| (name, entry.value().map(str::to_owned))).collect()
        });
        Self {
            name: topic.name().to_owned(),
            id: topic.id().map(|id| id.to_string()),
            configs,
            partitions: partitions.collect(),
        }
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "topic {}", escaped(&self.name))?;
        for (name, value) in self.configs.iter().flatten() {
            writeln!(f, "  {}={}", escaped(name), escaped(or_dash(value.as_ref())))?;
        }
        let mut table =
            Table::new([">PARTITION", ">LEADER", "REPLICAS", "IN SYNC", ">START", ">END", ""]);
        for row in &self.partitions {
            let replicas = comma_separated(&row.replicas);
            let in_sync = comma_separated(&row.in_sync_replicas);
            let start = or_dash(row.start_offset);
            let end = or_dash(row.end_offset);
            let note = match row.behind_transaction {
                None | Some(0) => String::new(),
                Some(count) => format!("{count} more behind an open transaction"),
            };
            table.row([
                &row.partition,
                &or_dash(row.leader),
                &replicas,
                &in_sync,
                &start,
                &end,
                &note,
            ]);
        }
        write!(f, "\n{table}")
    }
}
