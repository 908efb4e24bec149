//! Finding the partitions and brokers that a command names.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tidegate::TopicPartition;
use tidegate::admin::{Admin, Broker, PartitionDescription};

use super::table::comma_separated;

pub(super) type Partitions = BTreeMap<TopicPartition, PartitionDescription>;

/// The flag `-p`, for a command that has an argument `topics`.
#[derive(Debug, Default, Args)]
pub(crate) struct PartitionFilter {
    /// Only this partition
    #[arg(short, long = "partition", value_name = "N", requires = "topics")]
    partitions: Vec<i32>,
}

impl PartitionFilter {
    pub(super) fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    /// The chosen partitions of these topics, or of every topic if none is named.
    pub(super) async fn select(&self, admin: &Admin, topics: &[String]) -> Result<Partitions> {
        let topics = if topics.is_empty() {
            admin.list_topics().await?
        } else {
            admin.describe_topics(topics).await.all()?.into_iter().map(|(_, it)| it).collect()
        };
        let mut selected = Partitions::new();
        for topic in &topics {
            let all = topic.partitions();
            for &wanted in &self.partitions {
                let exists = all.iter().any(|partition| partition.partition() == wanted);
                ensure!(exists, "topic `{}` has no partition {wanted}", topic.name());
            }
            let chosen = all.iter().filter(|partition| {
                self.is_empty() || self.partitions.contains(&partition.partition())
            });
            selected.extend(chosen.map(|it| (it.topic_partition().clone(), it.clone())));
        }
        Ok(selected)
    }
}

/// These brokers, or all that are live if none is named. A request to one that is down would only
/// fail at the timeout.
pub(super) async fn live_brokers(admin: &Admin, ids: &[i32]) -> Result<Vec<Broker>> {
    let cluster = admin.describe_cluster().await?;
    let live = cluster.brokers();
    if ids.is_empty() {
        return Ok(live.to_vec());
    }
    let find = |&id: &i32| {
        live.iter().find(|broker| broker.id() == id).cloned().with_context(|| {
            let live = comma_separated(live.iter().map(Broker::id));
            format!("broker {id} is down or does not exist; the live ones are {live}")
        })
    };
    ids.iter().map(find).collect()
}
