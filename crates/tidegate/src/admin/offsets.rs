//! Looking up offsets in partitions, and deleting the records before one.

use std::collections::BTreeMap;

use tidegate_wire::protocol::messages::delete_records::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
};
use tidegate_wire::protocol::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic,
};

use super::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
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
    #[doc(alias = "listOffsets")]
    #[doc(alias = "fetch_watermarks")]
    #[doc(alias = "offsetsForTimes")]
    #[doc(alias = "offsets_for_times")]
    #[doc(alias = "beginningOffsets")]
    #[doc(alias = "endOffsets")]
    pub fn list_offsets(
        &self,
        partitions: impl IntoIterator<Item = (TopicPartition, Start)>,
    ) -> Operation<Outcomes<TopicPartition, Position>> {
        self.dispatch_all(
            partitions.into_iter().map(|(partition, start)| ListOffset(partition, start)),
        )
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
    #[doc(alias = "deleteRecords")]
    pub fn delete_records(
        &self,
        partitions: impl IntoIterator<Item = (TopicPartition, Position)>,
    ) -> Operation<Outcomes<TopicPartition, Position>> {
        self.dispatch_all(
            partitions
                .into_iter()
                .map(|(partition, before)| DeleteRecords(partition, before.offset())),
        )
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

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let list = |isolation, timestamp: fn(Start) -> Option<i64>| {
            let queries = items.iter().filter_map(|item| Some((&item.0, timestamp(item.1)?)));
            ListedOffsets::fetch(broker, isolation, queries.collect())
        };
        // The end comes first: were it asked for after a search by time that found nothing, it
        // could lie past a record that arrived between the two.
        let ends = list(broker.isolation(), |start| {
            matches!(start, Start::Latest | Start::BeforeEnd(_) | Start::Time(_)).then_some(LATEST)
        });
        let ends = ends.await?;
        let firsts = list(broker.isolation(), |start| match start {
            Start::Latest => None,
            Start::Time(time) => Some(time.max(0)),
            Start::Earliest | Start::BeforeEnd(_) | Start::At(_) => Some(EARLIEST),
        });
        let firsts = firsts.await?;
        // A given position may lie within an open transaction.
        let high_watermarks = list(Isolation::ReadUncommitted, |start| {
            matches!(start, Start::At(_)).then_some(LATEST)
        });
        let high_watermarks = high_watermarks.await?;

        let resolve = |Self(partition, start): &Self| {
            let first = || firsts.get(partition);
            let end = || ends.get(partition);
            Ok(Position::new(match *start {
                Start::Earliest => first()?,
                Start::Latest => end()?,
                Start::BeforeEnd(count) => end()?.saturating_sub_unsigned(count).max(first()?),
                Start::Time(_) => {
                    let found = first()?;
                    if found >= 0 { found } else { end()? }
                }
                Start::At(position) => {
                    return check_in_range(position, first()?, high_watermarks.get(partition)?);
                }
            }))
        };
        Ok(items.iter().map(|item| (item.key(), resolve(item))).collect())
    }
}

/// The offsets at which a partition's log starts and ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LogBounds {
    pub(super) start: i64,
    /// Under the call's isolation.
    pub(super) end: i64,
    pub(super) high_watermark: i64,
}

#[derive(PartialEq)]
pub(super) struct ListBounds(pub(super) TopicPartition);

impl Item for ListBounds {
    type Key = TopicPartition;
    type Value = LogBounds;
    const WRITES: bool = false;

    fn key(&self) -> TopicPartition {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("look up the offsets of {}", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::Leader(&self.0)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let all = |timestamp| items.iter().map(move |Self(partition)| (partition, timestamp));
        let list = |isolation, timestamp| {
            ListedOffsets::fetch(broker, isolation, all(timestamp).collect())
        };
        // The end comes last, or records written meanwhile would seem to wait behind a transaction.
        let starts = list(Isolation::ReadUncommitted, EARLIEST).await?;
        let high_watermarks = list(Isolation::ReadUncommitted, LATEST).await?;
        let ends = list(broker.isolation(), LATEST).await?;
        let bounds = |partition: &TopicPartition| {
            let end = ends.get(partition)?;
            let high_watermark = high_watermarks.get(partition)?.max(end);
            Ok(LogBounds { start: starts.get(partition)?, end, high_watermark })
        };
        Ok(items.iter().map(|item| (item.key(), bounds(&item.0))).collect())
    }
}

fn check_in_range(position: Position, first: i64, end: i64) -> Result<Position> {
    if (first..=end).contains(&position.offset()) {
        return Ok(position);
    }
    let reason = format!("offset {position} is not in the log, which runs from {first} to {end}");
    Err(Error::new(ErrorKind::OutOfRange, reason).at_offset(position.offset()))
}

/// The offsets that one request found.
pub(super) struct ListedOffsets {
    /// Each offset and the timestamp of its record. Either is -1 if there is none.
    offsets: BTreeMap<TopicPartition, Result<(i64, i64)>>,
    missing: Error,
}

impl ListedOffsets {
    /// Sends ListOffsets with a timestamp for each partition, unless there is none.
    pub(super) async fn fetch(
        broker: &BrokerConnection<'_>,
        isolation: Isolation,
        queries: Vec<(&TopicPartition, i64)>,
    ) -> Result<Self> {
        let request = ListOffsetsRequest {
            replica_id: -1,
            isolation_level: (isolation == Isolation::ReadCommitted).into(),
            topics: request_topics(queries),
            timeout_ms: broker.timeout_ms(),
        };
        let topics =
            if request.topics.is_empty() { Vec::new() } else { broker.send(request).await?.topics };
        let topics = topics.into_iter().map(|topic| (topic.name, topic.partitions));
        let offsets = by_partition(topics, |entry| {
            let found = (entry.offset, entry.timestamp);
            (entry.partition_index, broker.check(entry.error_code, None).map(|()| found))
        });
        Ok(Self { offsets, missing: broker.missing_from_reply() })
    }

    fn get(&self, partition: &TopicPartition) -> Result<i64> {
        self.get_with_timestamp(partition).map(|(offset, _)| offset)
    }

    pub(super) fn get_with_timestamp(&self, partition: &TopicPartition) -> Result<(i64, i64)> {
        self.offsets.get(partition).cloned().unwrap_or_else(|| Err(self.missing.clone()))
    }
}

fn request_topics(queries: Vec<(&TopicPartition, i64)>) -> Vec<ListOffsetsTopic> {
    let queries = queries.into_iter().map(|(partition, timestamp)| {
        let partition_index = partition.partition();
        (partition, ListOffsetsPartition { partition_index, timestamp, ..Default::default() })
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
    fn problem(&self) -> Option<&'static str> {
        (self.1 < 0).then_some("an offset cannot be negative")
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let partitions = items.iter().map(|Self(partition, offset)| {
            (
                partition,
                DeleteRecordsPartition { partition_index: partition.partition(), offset: *offset },
            )
        });
        let request = DeleteRecordsRequest {
            topics: by_topic(partitions, |name, partitions| DeleteRecordsTopic {
                name,
                partitions,
            }),
            timeout_ms: broker.timeout_ms(),
        };
        let reply = broker.send(request).await?;
        let topics = reply.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        Ok(by_partition(topics, |entry| {
            let start = Position::new(entry.low_watermark);
            (entry.partition_index, broker.check(entry.error_code, None).map(|()| start))
        }))
    }
}
