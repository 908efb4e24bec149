//! Aborting another producer's transaction, through its coordinator or in one partition.

use tidegate_wire::protocol::messages::init_producer_id::InitProducerIdRequest;
use tidegate_wire::protocol::messages::write_txn_markers::{
    WritableTxnMarker, WritableTxnMarkerTopic, WriteTxnMarkersRequest,
};

use super::producers::DescribeProducers;
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::{Error, ErrorKind, Result};
use crate::topic::TopicPartition;

/// No transaction will have this timeout, so it need only be one that every broker allows.
const UNUSED_TRANSACTION_TIMEOUT_MS: i32 = 1000;

#[derive(PartialEq)]
pub(super) struct FenceProducer(pub(super) String);

impl Item for FenceProducer {
    type Key = String;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> String {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("fence the producer of transactional id `{}`", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::transaction_coordinator(&self.0)
    }

    /// The coordinator answers CONCURRENT_TRANSACTIONS until an open transaction has been aborted.
    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let mut item_results = Vec::new();
        for item in items {
            let request = InitProducerIdRequest {
                transactional_id: Some(item.key()),
                transaction_timeout_ms: UNUSED_TRANSACTION_TIMEOUT_MS,
                ..Default::default()
            };
            let reply = broker.send(request).await;
            let result = reply.and_then(|reply| broker.check(reply.error_code, None));
            item_results.push((item.key(), result));
        }
        Ok(item_results)
    }
}

#[derive(PartialEq)]
pub(super) struct AbortTransaction {
    pub(super) partition: TopicPartition,
    pub(super) start_offset: i64,
}

impl Item for AbortTransaction {
    type Key = (TopicPartition, i64);
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> Self::Key {
        (self.partition.clone(), self.start_offset)
    }

    fn action(&self) -> String {
        format!("abort the transaction at offset {} of {}", self.start_offset, self.partition)
    }

    fn route(&self) -> Route<'_> {
        Route::Leader(&self.partition)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let mut item_results = Vec::new();
        for item in items {
            item_results.push((item.key(), item.apply(broker).await));
        }
        Ok(item_results)
    }
}

impl AbortTransaction {
    async fn apply(&self, broker: &BrokerConnection<'_>) -> Result<()> {
        let marker = self.marker(broker).await.map_err(Error::unsent)?;
        let reply = broker.send(WriteTxnMarkersRequest { markers: vec![marker] }).await?;
        let topics = reply.markers.into_iter().flat_map(|marker| marker.topics);
        let entry = topics.flat_map(|topic| topic.partitions).next();
        broker.check(entry.ok_or_else(|| broker.missing_from_reply())?.error_code, None)
    }

    /// A marker ends whichever transaction its producer has open. So each attempt looks again, or a
    /// retry could abort a later one.
    async fn marker(&self, broker: &BrokerConnection<'_>) -> Result<WritableTxnMarker> {
        let describe = DescribeProducers(self.partition.clone());
        let described = DescribeProducers::send(broker, &[&describe]).await?.pop();
        let producers = described.ok_or_else(|| broker.missing_from_reply())?.1?;
        let producer = producers
            .iter()
            .find(|producer| producer.transaction_start_offset() == Some(self.start_offset))
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "no open one starts there"))?;
        let producer_epoch = i16::try_from(producer.producer_epoch())
            .map_err(|_| Error::new(ErrorKind::Protocol, "its producer's epoch is out of range"))?;
        Ok(WritableTxnMarker {
            producer_id: producer.producer_id(),
            producer_epoch,
            transaction_result: false,
            topics: vec![WritableTxnMarkerTopic {
                name: self.partition.topic().to_owned(),
                partition_indexes: vec![self.partition.partition()],
            }],
            // A higher epoch would fence the real coordinator.
            coordinator_epoch: producer.coordinator_epoch().unwrap_or(0),
            // Under version 2 a marker must raise the producer's epoch, which only a coordinator may.
            transaction_version: 0,
        })
    }
}
