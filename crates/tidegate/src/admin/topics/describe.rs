//! Topics as brokers describe them.

use std::fmt;
use std::sync::Arc;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::metadata::MetadataResponseTopic;

use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::Result;
use crate::topic::TopicPartition;

/// A topic and its partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "MetadataTopic", alias = "TopicListing")]
pub struct TopicDescription {
    name: Arc<str>,
    id: Option<TopicId>,
    internal: bool,
    partitions: Vec<PartitionDescription>,
}

impl TopicDescription {
    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The topic's id, which brokers have given since Kafka 2.8.
    pub fn id(&self) -> Option<TopicId> {
        self.id
    }

    /// Whether Kafka keeps its own state in it, as in `__consumer_offsets`.
    pub fn is_internal(&self) -> bool {
        self.internal
    }

    /// Its partitions, by number.
    pub fn partitions(&self) -> &[PartitionDescription] {
        &self.partitions
    }

    pub(in crate::admin) fn partition(&self, number: i32) -> Option<&PartitionDescription> {
        let index = self.partitions.binary_search_by_key(&number, PartitionDescription::partition);
        self.partitions.get(index.ok()?)
    }

    fn new(topic: MetadataResponseTopic) -> Self {
        let name = Arc::<str>::from(topic.name.unwrap_or_default());
        let partitions = topic.partitions.into_iter().map(|entry| PartitionDescription {
            partition: TopicPartition::new(Arc::clone(&name), entry.partition_index),
            leader: Some(entry.leader_id).filter(|id| *id >= 0),
            leader_epoch: Some(entry.leader_epoch).filter(|epoch| *epoch >= 0),
            replicas: entry.replica_nodes,
            in_sync: entry.isr_nodes,
            offline: entry.offline_replicas,
        });
        let mut partitions = Vec::from_iter(partitions);
        partitions.sort_by_key(PartitionDescription::partition);
        Self { name, id: TopicId::new(topic.topic_id), internal: topic.is_internal, partitions }
    }
}

/// Where one partition lives. Brokers are given by id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "TopicPartitionInfo", alias = "PartitionInfo")]
pub struct PartitionDescription {
    partition: TopicPartition,
    leader: Option<i32>,
    leader_epoch: Option<i32>,
    replicas: Vec<i32>,
    in_sync: Vec<i32>,
    offline: Vec<i32>,
}

impl PartitionDescription {
    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.partition.partition()
    }

    /// The partition's topic and number.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// Its leader, unless it is offline.
    pub fn leader(&self) -> Option<i32> {
        self.leader
    }

    /// A number that rises with each change of leader, if the broker gives it.
    pub fn leader_epoch(&self) -> Option<i32> {
        self.leader_epoch
    }

    /// Its replicas, with the preferred leader first.
    pub fn replicas(&self) -> &[i32] {
        &self.replicas
    }

    /// The replicas that keep up with the leader.
    #[doc(alias = "isr")]
    pub fn in_sync_replicas(&self) -> &[i32] {
        &self.in_sync
    }

    /// The replicas whose broker or disk is down.
    pub fn offline_replicas(&self) -> &[i32] {
        &self.offline
    }
}

/// Tells a topic from an earlier one of the same name. It displays as in Kafka's tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "Uuid")]
pub struct TopicId(Uuid);

impl TopicId {
    pub(super) fn new(id: Uuid) -> Option<Self> {
        (id != Uuid::ZERO).then_some(Self(id))
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl BrokerConnection<'_> {
    pub(in crate::admin) async fn describe_topics(
        &self,
        names: Vec<String>,
    ) -> Result<Vec<(String, Result<TopicDescription>)>> {
        let topics = self.metadata(Some(names)).await?.topics.into_iter().map(|entry| {
            let name = entry.name.clone().unwrap_or_default();
            (name, self.check(entry.error_code, None).map(|()| TopicDescription::new(entry)))
        });
        Ok(topics.collect())
    }
}

#[derive(PartialEq)]
pub(in crate::admin) struct DescribeTopic(pub(in crate::admin) String);

impl Item for DescribeTopic {
    type Key = String;
    type Value = TopicDescription;
    const WRITES: bool = false;

    fn key(&self) -> String {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("describe topic `{}`", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::ANY
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        broker.describe_topics(Self::keys(items)).await
    }
}

#[derive(PartialEq)]
pub(super) struct ListTopics;

impl Item for ListTopics {
    type Key = ();
    type Value = Vec<TopicDescription>;
    const WRITES: bool = false;

    fn key(&self) {}

    fn action(&self) -> String {
        "list topics".into()
    }

    fn route(&self) -> Route<'_> {
        Route::ANY
    }

    async fn send(broker: &BrokerConnection<'_>, _: &[&Self]) -> Result<ItemResults<Self>> {
        let topics = broker.metadata(None).await?.topics;
        let mut topics = Vec::from_iter(topics.into_iter().map(TopicDescription::new));
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(vec![((), Ok(topics))])
    }
}
