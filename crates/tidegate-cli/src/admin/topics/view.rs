//! Topics as they are printed.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use tidegate::Start;
use tidegate::admin::{Admin, ConfigResource, ConfigSource, TopicDescription};

use crate::admin::report::Failures;
use crate::admin::table::{Table, comma_separated, or_dash};
use crate::output::escaped;

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    name: &'a str,
    internal: bool,
    partitions: usize,
    replication_factor: usize,
    under_replicated: usize,
    offline: usize,
}

impl<'a> Summary<'a> {
    pub(super) fn new(topic: &'a TopicDescription) -> Self {
        let partitions = topic.partitions().iter();
        Self {
            name: topic.name(),
            internal: topic.is_internal(),
            partitions: partitions.len(),
            replication_factor: partitions.clone().map(|p| p.replicas().len()).max().unwrap_or(0),
            under_replicated: partitions
                .clone()
                .filter(|p| p.in_sync_replicas().len() < p.replicas().len())
                .count(),
            offline: partitions.filter(|p| p.leader().is_none()).count(),
        }
    }
}

pub(super) fn table(topics: &[Summary<'_>]) -> Table<5> {
    let mut table = Table::new(["TOPIC", ">PARTITIONS", ">REPLICAS", ">OUT OF SYNC", ">OFFLINE"]);
    for topic in topics {
        table.row([
            &topic.name,
            &topic.partitions,
            &topic.replication_factor,
            &topic.under_replicated,
            &topic.offline,
        ]);
    }
    table
}

#[derive(Serialize)]
pub(super) struct Details {
    name: String,
    id: Option<String>,
    /// Those set on the topic itself.
    configs: BTreeMap<String, Option<String>>,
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
        let offsets = |at| {
            admin.list_offsets(
                with_leader.clone().map(|partition| (partition.topic_partition().clone(), at)),
            )
        };
        let configs = admin.describe_configs([ConfigResource::topic(topic.name())]);
        let (starts, ends, configs) =
            tokio::join!(offsets(Start::Earliest), offsets(Start::Latest), configs);

        let [starts, ends] =
            [starts, ends].map(|offsets| BTreeMap::from_iter(failures.successes(offsets)));
        let partitions = topic.partitions().iter().map(|partition| Partition {
            partition: partition.partition(),
            leader: partition.leader(),
            replicas: partition.replicas().into(),
            in_sync_replicas: partition.in_sync_replicas().into(),
            start_offset: starts.get(partition.topic_partition()).map(|start| start.offset()),
            end_offset: ends.get(partition.topic_partition()).map(|end| end.offset()),
        });
        let configs = failures.success(configs.single()).into_iter().flatten();
        let overrides = configs.filter(|(_, entry)| entry.source() == ConfigSource::TOPIC);
        Self {
            name: topic.name().to_owned(),
            id: topic.id().map(|id| id.to_string()),
            configs: overrides
                .map(|(name, entry)| (name, entry.value().map(str::to_owned)))
                .collect(),
            partitions: partitions.collect(),
        }
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "topic {}", escaped(&self.name))?;
        for (name, value) in &self.configs {
            writeln!(f, "  {}={}", escaped(name), escaped(or_dash(value.as_ref())))?;
        }
        let mut table =
            Table::new([">PARTITION", ">LEADER", "REPLICAS", "IN SYNC", ">START", ">END"]);
        for row in &self.partitions {
            let replicas = comma_separated(&row.replicas);
            let in_sync = comma_separated(&row.in_sync_replicas);
            let start = or_dash(row.start_offset);
            let end = or_dash(row.end_offset);
            table.row([&row.partition, &or_dash(row.leader), &replicas, &in_sync, &start, &end]);
        }
        write!(f, "\n{table}")
    }
}
