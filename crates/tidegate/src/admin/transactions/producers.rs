//! The producers that a partition's leader remembers.

use tidegate_wire::protocol::messages::describe_producers::{
    self, DescribeProducersRequest, TopicRequest,
};

use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
use crate::error::Result;
use crate::topic::{TopicPartition, by_topic};

/// What one partition knows of one producer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProducerState {
    producer_id: i64,
    producer_epoch: i32,
    last_sequence: Option<i32>,
    last_timestamp: Option<i64>,
    coordinator_epoch: Option<i32>,
    transaction_start_offset: Option<i64>,
}

impl ProducerState {
    /// The number that the cluster gave the producer.
    pub fn producer_id(&self) -> i64 {
        self.producer_id
    }

    /// The epoch of its latest batch or marker.
    pub fn producer_epoch(&self) -> i32 {
        self.producer_epoch
    }

    /// The sequence number of its latest record, if it has written one in this epoch.
    pub fn last_sequence(&self) -> Option<i32> {
        self.last_sequence
    }

    /// The timestamp of its latest batch or marker, in milliseconds since the Unix epoch.
    pub fn last_timestamp(&self) -> Option<i64> {
        self.last_timestamp
    }

    /// The epoch of the coordinator that last ended a transaction of its here, if any has.
    pub fn coordinator_epoch(&self) -> Option<i32> {
        self.coordinator_epoch
    }

    /// The first offset of its open transaction, if it has one. Readers of committed records stop there.
    #[doc(alias = "currentTransactionStartOffset")]
    pub fn transaction_start_offset(&self) -> Option<i64> {
        self.transaction_start_offset
    }

    fn new(entry: describe_producers::ProducerState) -> Self {
        Self {
            producer_id: entry.producer_id,
            producer_epoch: entry.producer_epoch,
            last_sequence: Some(entry.last_sequence).filter(|sequence| *sequence >= 0),
            last_timestamp: Some(entry.last_timestamp).filter(|time| *time >= 0),
            coordinator_epoch: Some(entry.coordinator_epoch).filter(|epoch| *epoch >= 0),
            transaction_start_offset: Some(entry.current_txn_start_offset).filter(|at| *at >= 0),
        }
    }
}

#[derive(PartialEq)]
pub(super) struct DescribeProducers(pub(super) TopicPartition);

impl Item for DescribeProducers {
    type Key = TopicPartition;
    type Value = Vec<ProducerState>;
    const WRITES: bool = false;

    fn key(&self) -> TopicPartition {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("describe the producers of {}", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::Leader(&self.0)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let entries = items.iter().map(|Self(partition)| (partition, partition.partition()));
        let topics =
            by_topic(entries, |name, partition_indexes| TopicRequest { name, partition_indexes });
        let reply = broker.send(DescribeProducersRequest { topics }).await?;
        let topics = reply.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        Ok(by_partition(topics, |entry| {
            let result = broker.check(entry.error_code, entry.error_message.as_deref());
            let producers = entry.active_producers.into_iter().map(ProducerState::new);
            let mut producers = Vec::from_iter(producers);
            producers.sort_by_key(ProducerState::producer_id);
            (entry.partition_index, result.map(|()| producers))
        }))
    }
}
