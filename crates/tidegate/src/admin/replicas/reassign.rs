//! Moving partitions between brokers.

use std::collections::BTreeMap;

use tidegate_wire::protocol::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use tidegate_wire::protocol::messages::list_partition_reassignments::ListPartitionReassignmentsRequest;

use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
use crate::error::Result;
use crate::topic::{TopicPartition, by_topic};

/// A move of one partition that is in progress. Brokers are given by id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "PartitionReassignment")]
pub struct Reassignment {
    replicas: Vec<i32>,
    adding: Vec<i32>,
    removing: Vec<i32>,
}

impl Reassignment {
    /// Its replicas for now, which include those being added and those being removed.
    pub fn replicas(&self) -> &[i32] {
        &self.replicas
    }

    /// The replicas that it gains.
    pub fn adding_replicas(&self) -> &[i32] {
        &self.adding
    }

    /// The replicas that it loses once the new ones are in sync.
    pub fn removing_replicas(&self) -> &[i32] {
        &self.removing
    }
}

#[derive(PartialEq)]
pub(super) struct AlterReassignment {
    pub(super) partition: TopicPartition,
    /// `None` cancels the move.
    pub(super) replicas: Option<Vec<i32>>,
}

impl Item for AlterReassignment {
    type Key = TopicPartition;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> TopicPartition {
        self.partition.clone()
    }

    fn action(&self) -> String {
        match &self.replicas {
            Some(replicas) => format!("reassign {} to brokers {replicas:?}", self.partition),
            None => format!("cancel the reassignment of {}", self.partition),
        }
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    fn problem(&self) -> Option<&'static str> {
        self.replicas.as_ref().is_some_and(Vec::is_empty).then_some("it needs at least one replica")
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let entries = items.iter().map(|Self { partition, replicas }| {
            let partition_index = partition.partition();
            (partition, ReassignablePartition { partition_index, replicas: replicas.clone() })
        });
        let request = AlterPartitionReassignmentsRequest {
            timeout_ms: broker.timeout_ms(),
            allow_replication_factor_change: true,
            topics: by_topic(entries, |name, partitions| ReassignableTopic { name, partitions }),
        };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, reply.error_message.as_deref())?;
        let topics = reply.responses.into_iter().map(|topic| (topic.name, topic.partitions));
        Ok(by_partition(topics, |entry| {
            (entry.partition_index, broker.check(entry.error_code, entry.error_message.as_deref()))
        }))
    }
}

#[derive(PartialEq)]
pub(super) struct ListReassignments;

impl Item for ListReassignments {
    type Key = ();
    type Value = BTreeMap<TopicPartition, Reassignment>;
    const WRITES: bool = false;

    fn key(&self) {}

    fn action(&self) -> String {
        "list reassignments".into()
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    async fn send(broker: &BrokerConnection<'_>, _: &[&Self]) -> Result<ItemResults<Self>> {
        let request =
            ListPartitionReassignmentsRequest { timeout_ms: broker.timeout_ms(), topics: None };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, reply.error_message.as_deref())?;
        let topics = reply.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        let reassignments = by_partition(topics, |entry| {
            let reassignment = Reassignment {
                replicas: entry.replicas,
                adding: entry.adding_replicas,
                removing: entry.removing_replicas,
            };
            (entry.partition_index, reassignment)
        });
        Ok(vec![((), Ok(reassignments))])
    }
}
