//! Creating topics.

use std::collections::BTreeMap;

use tidegate_wire::protocol::messages::create_topics::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig, CreateTopicsRequest,
};

use super::propagation::TopicChange;
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::Result;

/// From this version of CreateTopics, -1 asks for the cluster's default. Before it, some services hang up on -1.
const FIRST_VERSION_WITH_DEFAULTS: i16 = 4;

/// A topic to create. Whatever is not set is left to the cluster, which takes Kafka 2.4 or later.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct NewTopic {
    name: String,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
    replicas: Vec<Vec<i32>>,
    configs: BTreeMap<String, String>,
}

impl NewTopic {
    /// A topic with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            partitions: None,
            replication_factor: None,
            replicas: Vec::new(),
            configs: BTreeMap::new(),
        }
    }

    /// The number of partitions.
    #[doc(alias = "num.partitions")]
    pub fn partitions(self, partitions: i32) -> Self {
        Self { partitions: Some(partitions), ..self }
    }

    /// The number of replicas of each partition.
    pub fn replication_factor(self, replicas: i16) -> Self {
        Self { replication_factor: Some(replicas), ..self }
    }

    /// Each partition's brokers, preferred leader first, in place of the two numbers.
    #[doc(alias = "replicasAssignments")]
    pub fn replicas(self, partitions: impl IntoIterator<Item: IntoIterator<Item = i32>>) -> Self {
        Self { replicas: partitions.into_iter().map(Vec::from_iter).collect(), ..self }
    }

    /// Sets a topic config, such as `cleanup.policy`.
    pub fn config(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.configs.insert(name.into(), value.into());
        self
    }

    fn needs_defaults(&self) -> bool {
        self.replicas.is_empty() && (self.partitions.is_none() || self.replication_factor.is_none())
    }
}

#[derive(PartialEq)]
pub(super) struct CreateTopic(pub(super) NewTopic);

impl Item for CreateTopic {
    type Key = String;
    type Value = TopicChange;
    const WRITES: bool = true;

    fn key(&self) -> String {
        self.0.name.clone()
    }

    fn action(&self) -> String {
        format!("create topic `{}`", self.0.name)
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    fn problem(&self) -> Option<&'static str> {
        let NewTopic { partitions, replication_factor, replicas, .. } = &self.0;
        let mut numbers = partitions.iter().copied().chain(replication_factor.map(i32::from));
        if replicas.is_empty() {
            numbers.any(|n| n < 1).then_some("it needs at least one partition and one replica")
        } else {
            numbers.next().map(|_| "give either each partition's replicas or their numbers")
        }
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let lacks_defaults = broker
            .version::<CreateTopicsRequest>()
            .is_some_and(|v| v < FIRST_VERSION_WITH_DEFAULTS);
        let mut item_results = Vec::new();
        let mut topics = Vec::new();
        for item in items {
            if lacks_defaults && item.0.needs_defaults() {
                let reason = "has no defaults to offer; set the partitions and replication factor";
                item_results.push((item.key(), Err(broker.unsupported(reason))));
            } else {
                topics.push(request_topic(item.0.clone()));
            }
        }
        if topics.is_empty() {
            return Ok(item_results);
        }
        let request =
            CreateTopicsRequest { topics, timeout_ms: broker.timeout_ms(), validate_only: false };
        for entry in broker.send(request).await?.topics {
            let result = broker.check(entry.error_code, entry.error_message.as_deref());
            item_results.push((entry.name, result.map(|()| TopicChange::Created(entry.topic_id))));
        }
        Ok(item_results)
    }
}

fn request_topic(topic: NewTopic) -> CreatableTopic {
    let assignments = (0..).zip(topic.replicas).map(|(partition_index, broker_ids)| {
        CreatableReplicaAssignment { partition_index, broker_ids }
    });
    let configs = topic.configs.into_iter();
    CreatableTopic {
        name: topic.name,
        num_partitions: topic.partitions.unwrap_or(-1),
        replication_factor: topic.replication_factor.unwrap_or(-1),
        assignments: assignments.collect(),
        configs: configs
            .map(|(name, value)| CreatableTopicConfig { name, value: Some(value) })
            .collect(),
    }
}
