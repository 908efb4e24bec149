//! Adding partitions to topics.

use tidegate_wire::protocol::messages::create_partitions::{
    CreatePartitionsAssignment, CreatePartitionsRequest, CreatePartitionsTopic,
};

use super::propagation::TopicChange;
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::Result;

/// Partitions to add to a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct NewPartitions {
    topic: String,
    total: i32,
    replicas: Option<Vec<Vec<i32>>>,
}

impl NewPartitions {
    /// As many as bring `topic` to this total.
    #[doc(alias = "increaseTo")]
    pub fn up_to(topic: impl Into<String>, total: i32) -> Self {
        Self { topic: topic.into(), total, replicas: None }
    }

    /// Each new partition's brokers, preferred leader first. By default the cluster chooses.
    pub fn replicas(self, partitions: impl IntoIterator<Item: IntoIterator<Item = i32>>) -> Self {
        Self { replicas: Some(partitions.into_iter().map(Vec::from_iter).collect()), ..self }
    }
}

#[derive(PartialEq)]
pub(super) struct CreatePartitions(pub(super) NewPartitions);

impl Item for CreatePartitions {
    type Key = String;
    type Value = TopicChange;
    const WRITES: bool = true;

    fn key(&self) -> String {
        self.0.topic.clone()
    }

    fn action(&self) -> String {
        format!("increase topic `{}` to {} partitions", self.0.topic, self.0.total)
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let request = CreatePartitionsRequest {
            topics: items.iter().map(|item| request_topic(item.0.clone())).collect(),
            timeout_ms: broker.timeout_ms(),
            validate_only: false,
        };
        let reply = broker.send(request).await?;
        let item_results = reply.results.into_iter().filter_map(|entry| {
            let total = items.iter().find(|item| item.0.topic == entry.name)?.0.total;
            let result = broker.check(entry.error_code, entry.error_message.as_deref());
            Some((
                entry.name,
                result.map(|()| TopicChange::PartitionsAdded(total.try_into().unwrap_or(0))),
            ))
        });
        Ok(item_results.collect())
    }
}

fn request_topic(new: NewPartitions) -> CreatePartitionsTopic {
    let assignment = |broker_ids| CreatePartitionsAssignment { broker_ids };
    CreatePartitionsTopic {
        name: new.topic,
        count: new.total,
        assignments: new.replicas.map(|all| all.into_iter().map(assignment).collect()),
    }
}
