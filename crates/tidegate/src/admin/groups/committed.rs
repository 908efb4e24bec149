//! Reading and setting a group's offsets from outside the group.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate_wire::protocol::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use tidegate_wire::protocol::messages::offset_fetch::OffsetFetchRequest;

use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route, by_partition};
use crate::error::{ErrorCode, Result};
use crate::position::Position;
use crate::topic::{TopicPartition, by_topic};

/// The last version of OffsetFetch that asks about one group. Later ones add nothing for a non-member.
const MAX_OFFSET_FETCH_VERSION: i16 = 7;

/// The last version of OffsetCommit that names topics rather than giving their ids.
const MAX_OFFSET_COMMIT_VERSION: i16 = 9;

/// Where a group resumes in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "OffsetAndMetadata")]
pub struct CommittedOffset {
    position: Position,
    metadata: String,
}

impl CommittedOffset {
    /// The next record that the group reads.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The text that was committed with it, which is usually empty.
    pub fn metadata(&self) -> &str {
        &self.metadata
    }

    /// Sets the text to commit with it.
    #[must_use]
    pub fn with_metadata(self, metadata: impl Into<String>) -> Self {
        Self { metadata: metadata.into(), ..self }
    }
}

impl From<Position> for CommittedOffset {
    fn from(position: Position) -> Self {
        Self { position, metadata: String::new() }
    }
}

#[derive(PartialEq)]
pub(super) struct OffsetFetch(pub(super) String);

impl Item for OffsetFetch {
    type Key = ();
    type Value = BTreeMap<TopicPartition, CommittedOffset>;
    const WRITES: bool = false;

    fn key(&self) {}

    fn action(&self) -> String {
        format!("read the offsets of group `{}`", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::coordinator(&self.0)
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let request =
            OffsetFetchRequest { group_id: items[0].0.clone(), topics: None, ..Default::default() };
        let reply = broker.send_up_to(MAX_OFFSET_FETCH_VERSION, request).await?;
        // Kafka answers with no offsets, but some other servers refuse.
        if reply.error_code == ErrorCode::GROUP_ID_NOT_FOUND.get() {
            return Ok(vec![((), Ok(BTreeMap::new()))]);
        }
        broker.check(reply.error_code, None)?;

        let topics = reply.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        let partitions: Vec<_> = by_partition(topics, |entry| (entry.partition_index, entry));
        let mut offsets = BTreeMap::new();
        for (partition, entry) in partitions {
            // Java leaves out a partition with an error, which then seems never to have been committed.
            broker.check(entry.error_code, None)?;
            if entry.committed_offset >= 0 {
                let position = Position::new(entry.committed_offset)
                    .with_leader_epoch(entry.committed_leader_epoch);
                let metadata = entry.metadata.unwrap_or_default();
                offsets.insert(partition, CommittedOffset { position, metadata });
            }
        }
        Ok(vec![((), Ok(offsets))])
    }
}

/// The items of one call all have the same group.
#[derive(PartialEq)]
pub(super) struct OffsetCommit {
    pub(super) group: Arc<str>,
    pub(super) partition: TopicPartition,
    pub(super) offset: CommittedOffset,
}

impl Item for OffsetCommit {
    type Key = TopicPartition;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> TopicPartition {
        self.partition.clone()
    }

    fn action(&self) -> String {
        format!("set the offset of group `{}` in {}", self.group, self.partition)
    }

    fn route(&self) -> Route<'_> {
        Route::coordinator(&self.group)
    }

    fn problem(&self) -> Option<&'static str> {
        (self.offset.position.offset() < 0).then_some("an offset cannot be negative")
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let offsets = items.iter().map(|item| (&item.partition, item.entry()));
        let request = OffsetCommitRequest {
            group_id: items[0].group.to_string(),
            topics: by_topic(offsets, |name, partitions| OffsetCommitRequestTopic {
                name,
                partitions,
                ..Default::default()
            }),
            ..Default::default()
        };
        let reply = broker.send_up_to(MAX_OFFSET_COMMIT_VERSION, request).await?;
        let topics = reply.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        Ok(by_partition(topics, |entry| {
            let result = broker.check(entry.error_code, None).map_err(|error| match error.code() {
                // A rebalance may be that of the last member leaving.
                Some(code @ (ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::REBALANCE_IN_PROGRESS)) => {
                    error
                        .context("the group has members, which must stop first")
                        .retriable(code == ErrorCode::REBALANCE_IN_PROGRESS)
                }
                _ => error,
            });
            (entry.partition_index, result)
        }))
    }
}

impl OffsetCommit {
    fn entry(&self) -> OffsetCommitRequestPartition {
        OffsetCommitRequestPartition {
            partition_index: self.partition.partition(),
            committed_offset: self.offset.position.offset(),
            committed_leader_epoch: self.offset.position.leader_epoch().unwrap_or(-1),
            committed_metadata: Some(self.offset.metadata.clone()),
        }
    }
}
