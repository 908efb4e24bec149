//! Adding partitions to topics.

use tidegate_wire::protocol::messages::create_partitions::{
    CreatePartitionsAssignment, CreatePartitionsRequest, CreatePartitionsTopic,
};

use super::news::News;
use crate::admin::dispatch::{Answers, Exchange, Item, Route};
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
    pub fn up_to(topic: impl Into<String>, total: i32) -> Self {
        Self { topic: topic.into(), total, replicas: None }
    }

    /// Each new partition's brokers, preferred leader first. By default the cluster chooses.
    pub fn replicas(self, partitions: impl IntoIterator<Item: IntoIterator<Item = i32>>) -> Self {
        Self { replicas: Some(partitions.into_iter().map(Vec::from_iter).collect()), ..self }
    }
}

#[derive(PartialEq)]
pub(super) struct GrowTopic(pub(super) NewPartitions);

impl Item for GrowTopic {
    type Key = String;
    type Value = News;
    const WRITES: bool = true;

    fn key(&self) -> String {
        self.0.topic.clone()
    }

    fn action(&self) -> String {
        format!("grow topic `{}` to {} partitions", self.0.topic, self.0.total)
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    async fn ask(broker: &Exchange<'_>, items: &[&Self]) -> Result<Answers<Self>> {
        let request = CreatePartitionsRequest {
            topics: items.iter().map(|item| growth(item.0.clone())).collect(),
            timeout_ms: broker.patience_ms(),
            validate_only: false,
        };
        let reply = broker.send(request).await?;
        let answers = reply.results.into_iter().filter_map(|told| {
            let total = items.iter().find(|item| item.0.topic == told.name)?.0.total;
            let verdict = broker.check(told.error_code, told.error_message.as_deref());
            Some((told.name, verdict.map(|()| News::Grown(total.try_into().unwrap_or(0)))))
        });
        Ok(answers.collect())
    }
}

fn growth(new: NewPartitions) -> CreatePartitionsTopic {
    let assignment = |broker_ids| CreatePartitionsAssignment { broker_ids };
    CreatePartitionsTopic {
        name: new.topic,
        count: new.total,
        assignments: new.replicas.map(|all| all.into_iter().map(assignment).collect()),
    }
}
