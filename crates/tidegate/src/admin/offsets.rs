//! Looking up offsets in partitions, and deleting the records before one.

use std::collections::BTreeMap;

use tidegate_wire::protocol::messages::delete_records::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
};
use tidegate_wire::protocol::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic,
};

use super::dispatch::{Answers, Exchange, Item, Route, by_partition};
use super::{Admin, Operation, Outcomes};
use crate::error::{Error, ErrorKind, Result};
use crate::position::{Isolation, Position, Start};
use crate::topic::{TopicPartition, by_topic};

/// The timestamps that stand for the two ends of a log.
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

impl Admin {
    /// The position that each [`Start`] stands for now: where a reader given it would begin.
    ///
    /// The end of a log depends on the [isolation](Self::isolation).
    ///
    /// # Errors
    ///
    /// A missing topic or partition fails at once, as [`ErrorKind::UnknownTopic`], and a
    /// [`Start::At`] that is not in the log as [`ErrorKind::OutOfRange`].
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    pub fn list_offsets(
        &self,
        partitions: impl IntoIterator<Item = (TopicPartition, Start)>,
    ) -> Operation<Outcomes<TopicPartition, Position>> {
        self.each(partitions.into_iter().map(|(partition, start)| ListOffset(partition, start)))
    }

    /// Deletes each partition's records before a position, and gives the position at which its log
    /// now starts.
    ///
    /// # Errors
    ///
    /// A position past the end fails as [`ErrorKind::OutOfRange`]. Brokers refuse for a topic that
    /// is only compacted.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    pub fn delete_records(
        &self,
        partitions: impl IntoIterator<Item = (TopicPartition, Position)>,
    ) -> Operation<Outcomes<TopicPartition, Position>> {
        self.each(partitions.into_iter().map(|(from, before)| DeleteRecords(from, before.offset())))
    }
}

#[derive(PartialEq)]
pub(super) struct ListOffset(pub(super) TopicPartition, pub(super) Start);

impl Item for ListOffset {
    type Key = TopicPartition;
    type Value = Position;
    const WRITES: bool = false;

    fn key(&self) -> TopicPartition {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("look up an offset in {}", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::Leader(&self.0)
    }

    async fn ask(broker: &Exchange<'_>, items: &[&Self]) -> Result<Answers<Self>> {
        // The end comes first: were it asked for after a search by time that found nothing, it
        // could lie past a record that arrived between the two.
        let ends = Found::ask(broker, items, broker.isolation(), |start| {
            matches!(start, Start::Latest | Start::BeforeEnd(_) | Start::Time(_)).then_some(LATEST)
        });
        let ends = ends.await?;
        let firsts = Found::ask(broker, items, broker.isolation(), |start| match start {
            Start::Latest => None,
            Start::Time(time) => Some(time.max(0)),
            Start::Earliest | Start::BeforeEnd(_) | Start::At(_) => Some(EARLIEST),
        });
        let firsts = firsts.await?;
        // A given position may lie within an open transaction.
        let limits = Found::ask(broker, items, Isolation::ReadUncommitted, |start| {
            matches!(start, Start::At(_)).then_some(LATEST)
        });
        let limits = limits.await?;

        let resolve = |Self(partition, start): &Self| {
            let (first, end) = (|| firsts.get(partition), || ends.get(partition));
            Ok(Position::new(match *start {
                Start::Earliest => first()?,
                Start::Latest => end()?,
                Start::BeforeEnd(count) => end()?.saturating_sub_unsigned(count).max(first()?),
                Start::Time(_) => {
                    Some(first()?).filter(|found| *found >= 0).map_or_else(end, Ok)?
                }
                Start::At(position) => return within(position, first()?, limits.get(partition)?),
            }))
        };
        Ok(items.iter().map(|item| (item.key(), resolve(item))).collect())
    }
}

fn within(position: Position, first: i64, end: i64) -> Result<Position> {
    if (first..=end).contains(&position.offset()) {
        return Ok(position);
    }
    let why = format!("offset {position} is not in the log, which runs from {first} to {end}");
    Err(Error::new(ErrorKind::OutOfRange, why).at_offset(position.offset()))
}

/// The offsets that one request found.
struct Found {
    offsets: BTreeMap<TopicPartition, Result<i64>>,
    omission: Error,
}

impl Found {
    /// Asks about the items for which `timestamp` gives one.
    async fn ask(
        broker: &Exchange<'_>,
        items: &[&ListOffset],
        isolation: Isolation,
        timestamp: fn(Start) -> Option<i64>,
    ) -> Result<Self> {
        let request = ListOffsetsRequest {
            replica_id: -1,
            isolation_level: (isolation == Isolation::ReadCommitted).into(),
            topics: queries(items, timestamp),
            timeout_ms: broker.patience_ms(),
        };
        let topics =
            if request.topics.is_empty() { Vec::new() } else { broker.send(request).await?.topics };
        let topics = topics.into_iter().map(|topic| (topic.name, topic.partitions));
        let offsets = by_partition(topics, |told| {
            (told.partition_index, broker.check(told.error_code, None).map(|()| told.offset))
        });
        Ok(Self { offsets, omission: broker.omission() })
    }

    fn get(&self, partition: &TopicPartition) -> Result<i64> {
        self.offsets.get(partition).cloned().unwrap_or_else(|| Err(self.omission.clone()))
    }
}

fn queries(items: &[&ListOffset], timestamp: fn(Start) -> Option<i64>) -> Vec<ListOffsetsTopic> {
    let queries = items.iter().filter_map(|ListOffset(partition, start)| {
        let (partition_index, timestamp) = (partition.partition(), timestamp(*start)?);
        Some((partition, ListOffsetsPartition { partition_index, timestamp, ..Default::default() }))
    });
    by_topic(queries, |name, partitions| ListOffsetsTopic { name, partitions })
}

#[derive(PartialEq)]
struct DeleteRecords(TopicPartition, i64);

impl Item for DeleteRecords {
    type Key = TopicPartition;
    type Value = Position;
    const WRITES: bool = true;

    fn key(&self) -> TopicPartition {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("delete the records of {} before offset {}", self.0, self.1)
    }

    fn route(&self) -> Route<'_> {
        Route::Leader(&self.0)
    }

    /// A broker would take -1 to mean every record.
    fn flaw(&self) -> Option<&'static str> {
        (self.1 < 0).then_some("an offset cannot be negative")
    }

    async fn ask(broker: &Exchange<'_>, items: &[&Self]) -> Result<Answers<Self>> {
        let cuts = items.iter().map(|Self(from, offset)| {
            (from, DeleteRecordsPartition { partition_index: from.partition(), offset: *offset })
        });
        let request = DeleteRecordsRequest {
            topics: by_topic(cuts, |name, partitions| DeleteRecordsTopic { name, partitions }),
            timeout_ms: broker.patience_ms(),
        };
        let reply = broker.send(request).await?;
        let topics = reply.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        Ok(by_partition(topics, |told| {
            let start = Position::new(told.low_watermark);
            (told.partition_index, broker.check(told.error_code, None).map(|()| start))
        }))
    }
}
