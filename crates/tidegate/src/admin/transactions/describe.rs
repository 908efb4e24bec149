//! A transactional id as its coordinator describes it.

use std::time::Duration;

use tidegate_wire::protocol::messages::describe_transactions::{self, DescribeTransactionsRequest};

use super::TransactionState;
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
use crate::error::Result;
use crate::time::from_millis;
use crate::topic::TopicPartition;

/// A transactional id and its latest transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionDescription {
    id: String,
    state: TransactionState,
    coordinator: i32,
    producer_id: i64,
    producer_epoch: i32,
    timeout: Duration,
    start_time: Option<i64>,
    partitions: Vec<TopicPartition>,
}

impl TransactionDescription {
    /// The transactional id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// How far its latest transaction has got.
    pub fn state(&self) -> TransactionState {
        self.state
    }

    /// The id of the broker that coordinates it.
    pub fn coordinator(&self) -> i32 {
        self.coordinator
    }

    /// The number by which partitions know its producer.
    pub fn producer_id(&self) -> i64 {
        self.producer_id
    }

    /// Its producer's epoch. One with an earlier epoch is fenced.
    pub fn producer_epoch(&self) -> i32 {
        self.producer_epoch
    }

    /// How long a transaction may be open before the coordinator aborts it.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// When its latest transaction began, in milliseconds since the Unix epoch, if it has had one.
    pub fn start_time(&self) -> Option<i64> {
        self.start_time
    }

    /// The partitions in which the transaction has not ended, in order. Those that the login may not
    /// describe are left out.
    pub fn partitions(&self) -> &[TopicPartition] {
        &self.partitions
    }

    fn new(entry: describe_transactions::TransactionState, coordinator: i32) -> Self {
        let topics = entry.topics.into_iter().map(|topic| (topic.topic, topic.partitions));
        let entries: Vec<_> = by_partition(topics, |index| (index, ()));
        let mut partitions = Vec::from_iter(entries.into_iter().map(|(partition, ())| partition));
        partitions.sort();
        Self {
            id: entry.transactional_id,
            state: TransactionState::parse(&entry.transaction_state),
            coordinator,
            producer_id: entry.producer_id,
            producer_epoch: entry.producer_epoch.into(),
            timeout: from_millis(entry.transaction_timeout_ms),
            start_time: Some(entry.transaction_start_time_ms).filter(|time| *time >= 0),
            partitions,
        }
    }
}

#[derive(PartialEq)]
pub(super) struct DescribeTransaction(pub(super) String);

impl Item for DescribeTransaction {
    type Key = String;
    type Value = TransactionDescription;
    const WRITES: bool = false;

    fn key(&self) -> String {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("describe transactional id `{}`", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::transaction_coordinator(&self.0)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let request = DescribeTransactionsRequest { transactional_ids: Self::keys(items) };
        let entries = broker.send(request).await?.transaction_states;
        let item_results = entries.into_iter().map(|entry| {
            let id = entry.transactional_id.clone();
            let result = broker.check(entry.error_code, None);
            (id, result.map(|()| TransactionDescription::new(entry, broker.id())))
        });
        Ok(item_results.collect())
    }
}
