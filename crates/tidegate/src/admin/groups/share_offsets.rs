//! Reading, setting and deleting where a share group starts in each partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate_wire::protocol::messages::alter_share_group_offsets::{
    AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsRequestPartition,
    AlterShareGroupOffsetsRequestTopic,
};
use tidegate_wire::protocol::messages::delete_share_group_offsets::{
    DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsRequestTopic,
};
use tidegate_wire::protocol::messages::describe_share_group_offsets::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequestGroup,
};

use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
use crate::admin::{Admin, Operation, Outcomes};
use crate::error::Result;
use crate::position::Position;
use crate::topic::{TopicPartition, by_topic};

impl Admin {
    /// Where a share group stands in each partition that it has begun to read. It takes Kafka 4.2.
    ///
    /// # Errors
    ///
    /// Fails if the group's coordinator refuses, or does not answer in time.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "listShareGroupOffsets")]
    pub fn share_offsets(
        &self,
        group: &str,
    ) -> Operation<Result<BTreeMap<TopicPartition, ShareOffset>>> {
        self.dispatch_one(DescribeShareOffsets(group.to_owned()))
    }

    /// Makes a share group start at these positions, and forget what it has delivered after them.
    /// A missing group is created.
    ///
    /// # Errors
    ///
    /// A group with members has the code [`NON_EMPTY_GROUP`](crate::ErrorCode::NON_EMPTY_GROUP).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "alterShareGroupOffsets")]
    pub fn alter_share_offsets(
        &self,
        group: &str,
        offsets: impl IntoIterator<Item = (TopicPartition, Position)>,
    ) -> Operation<Outcomes<TopicPartition, ()>> {
        let group = Arc::<str>::from(group);
        self.dispatch_all(offsets.into_iter().map(|(partition, start)| AlterShareOffset {
            group: Arc::clone(&group),
            partition,
            start,
        }))
    }

    /// Makes a share group forget these topics. It then starts in them as a new group would.
    ///
    /// # Errors
    ///
    /// A group with members has the code [`NON_EMPTY_GROUP`](crate::ErrorCode::NON_EMPTY_GROUP).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "deleteShareGroupOffsets")]
    pub fn delete_share_offsets(
        &self,
        group: &str,
        topics: impl IntoIterator<Item: AsRef<str>>,
    ) -> Operation<Outcomes<String, ()>> {
        let group = Arc::<str>::from(group);
        self.dispatch_all(topics.into_iter().map(|topic| DeleteShareOffsets {
            group: Arc::clone(&group),
            topic: topic.as_ref().to_owned(),
        }))
    }
}

/// Where a share group stands in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "SharePartitionOffsetInfo")]
pub struct ShareOffset {
    start: Position,
    lag: Option<u64>,
}

impl ShareOffset {
    /// Every record before this is finished. It can trail the latest acknowledgements.
    pub fn start(&self) -> Position {
        self.start
    }

    /// The offsets from there to the end of the log that are not finished, if the broker says.
    pub fn lag(&self) -> Option<u64> {
        self.lag
    }
}

#[derive(PartialEq)]
pub(super) struct DescribeShareOffsets(pub(super) String);

impl Item for DescribeShareOffsets {
    type Key = ();
    type Value = BTreeMap<TopicPartition, ShareOffset>;
    const WRITES: bool = false;

    fn key(&self) {}

    fn action(&self) -> String {
        format!("read the offsets of share group `{}`", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::coordinator(&self.0)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let group =
            DescribeShareGroupOffsetsRequestGroup { group_id: items[0].0.clone(), topics: None };
        let mut reply =
            broker.send(DescribeShareGroupOffsetsRequest { groups: vec![group] }).await?;
        let group = reply.groups.pop().ok_or_else(|| broker.missing_from_reply())?;
        broker.check(group.error_code, group.error_message.as_deref())?;

        let topics = group.topics.into_iter().map(|topic| (topic.topic_name, topic.partitions));
        let partitions: Vec<_> = by_partition(topics, |entry| (entry.partition_index, entry));
        let mut offsets = BTreeMap::new();
        for (partition, entry) in partitions {
            broker.check(entry.error_code, entry.error_message.as_deref())?;
            if entry.start_offset >= 0 {
                let start = Position::new(entry.start_offset);
                offsets.insert(partition, ShareOffset { start, lag: entry.lag.try_into().ok() });
            }
        }
        Ok(vec![((), Ok(offsets))])
    }
}

/// The items of one call all have the same group.
#[derive(PartialEq)]
struct AlterShareOffset {
    group: Arc<str>,
    partition: TopicPartition,
    start: Position,
}

impl Item for AlterShareOffset {
    type Key = TopicPartition;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> TopicPartition {
        self.partition.clone()
    }

    fn action(&self) -> String {
        format!("set the offset of share group `{}` in {}", self.group, self.partition)
    }

    fn route(&self) -> Route<'_> {
        Route::coordinator(&self.group)
    }

    fn problem(&self) -> Option<&'static str> {
        (self.start.offset() < 0).then_some("an offset cannot be negative")
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let offsets = items.iter().map(|Self { partition, start, .. }| {
            let (partition_index, start_offset) = (partition.partition(), start.offset());
            (partition, AlterShareGroupOffsetsRequestPartition { partition_index, start_offset })
        });
        let request = AlterShareGroupOffsetsRequest {
            group_id: items[0].group.to_string(),
            topics: by_topic(offsets, |topic_name, partitions| {
                AlterShareGroupOffsetsRequestTopic { topic_name, partitions }
            }),
        };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, reply.error_message.as_deref())?;
        let topics = reply.responses.into_iter().map(|topic| (topic.topic_name, topic.partitions));
        Ok(by_partition(topics, |entry| {
            (entry.partition_index, broker.check(entry.error_code, entry.error_message.as_deref()))
        }))
    }
}

/// The items of one call all have the same group.
#[derive(PartialEq)]
struct DeleteShareOffsets {
    group: Arc<str>,
    topic: String,
}

impl Item for DeleteShareOffsets {
    type Key = String;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> String {
        self.topic.clone()
    }

    fn action(&self) -> String {
        format!("delete the offsets of share group `{}` in `{}`", self.group, self.topic)
    }

    fn route(&self) -> Route<'_> {
        Route::coordinator(&self.group)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let topic = |topic_name| DeleteShareGroupOffsetsRequestTopic { topic_name };
        let request = DeleteShareGroupOffsetsRequest {
            group_id: items[0].group.to_string(),
            topics: Self::keys(items).into_iter().map(topic).collect(),
        };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, reply.error_message.as_deref())?;
        let results = reply.responses.into_iter().map(|topic| {
            (topic.topic_name, broker.check(topic.error_code, topic.error_message.as_deref()))
        });
        Ok(results.collect())
    }
}
