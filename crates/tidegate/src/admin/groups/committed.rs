//! Reading and setting a group's offsets from outside the group.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate_wire::protocol::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use tidegate_wire::protocol::messages::offset_fetch::OffsetFetchRequest;

use crate::admin::dispatch::{Answers, Exchange, Item, Route, by_partition};
use crate::error::{ErrorCode, Result};
use crate::position::Position;
use crate::topic::{TopicPartition, by_topic};

/// The last version of OffsetFetch that asks about one group. Later ones add nothing for an outsider.
const FETCH_ONE_GROUP: i16 = 7;

/// The last version of OffsetCommit that names topics rather than giving their ids.
const COMMIT_BY_NAME: i16 = 9;

/// Where a group resumes in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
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
pub(super) struct FetchOffsets(pub(super) String);

impl Item for FetchOffsets {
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

    async fn ask(broker: &Exchange<'_>, items: &[&Self]) -> Result<Answers<Self>> {
        let request =
            OffsetFetchRequest { group_id: items[0].0.clone(), topics: None, ..Default::default() };
        let reply = broker.send_up_to(FETCH_ONE_GROUP, request).await?;
        broker.check(reply.error_code, None)?;

        let topics = reply.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        let partitions: Vec<_> = by_partition(topics, |told| (told.partition_index, told));
        let mut offsets = BTreeMap::new();
        for (partition, told) in partitions {
            broker.check(told.error_code, None)?;
            if told.committed_offset >= 0 {
                let position = Position::new(told.committed_offset)
                    .with_leader_epoch(told.committed_leader_epoch);
                let metadata = told.metadata.unwrap_or_default();
                offsets.insert(partition, CommittedOffset { position, metadata });
            }
        }
        Ok(vec![((), Ok(offsets))])
    }
}

/// The items of one call all have the same group.
#[derive(PartialEq)]
pub(super) struct CommitOffset {
    pub(super) group: Arc<str>,
    pub(super) partition: TopicPartition,
    pub(super) offset: CommittedOffset,
}

impl Item for CommitOffset {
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

    fn flaw(&self) -> Option<&'static str> {
        (self.offset.position.offset() < 0).then_some("an offset cannot be negative")
    }

    async fn ask(broker: &Exchange<'_>, items: &[&Self]) -> Result<Answers<Self>> {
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
        let reply = broker.send_up_to(COMMIT_BY_NAME, request).await?;
        let topics = reply.topics.into_iter().map(|topic| (topic.name, topic.partitions));
        Ok(by_partition(topics, |told| {
            let verdict = broker.check(told.error_code, None).map_err(|error| match error.code() {
                Some(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::REBALANCE_IN_PROGRESS) => {
                    error.context("the group has members, which must stop first")
                }
                _ => error,
            });
            (told.partition_index, verdict)
        }))
    }
}

impl CommitOffset {
    fn entry(&self) -> OffsetCommitRequestPartition {
        OffsetCommitRequestPartition {
            partition_index: self.partition.partition(),
            committed_offset: self.offset.position.offset(),
            committed_leader_epoch: self.offset.position.leader_epoch().unwrap_or(-1),
            committed_metadata: Some(self.offset.metadata.clone()),
        }
    }
}
