//! How far groups are behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;

use super::committed::OffsetFetch;
use super::describe::DescribeGroup;
use super::share_offsets::DescribeShareOffsets;
use super::{GroupDescription, GroupType, Member, ShareOffset};
use crate::admin::Outcomes;
use crate::admin::dispatch::Dispatcher;
use crate::admin::offsets::{ListBounds, LogBounds};
use crate::admin::topics::DescribeTopic;
use crate::error::{Error, Result};
use crate::position::{self, Position};
use crate::topic::TopicPartition;

/// How far a group is behind.
#[derive(Clone, Debug)]
pub struct GroupLag {
    group: GroupDescription,
    partitions: Outcomes<TopicPartition, PartitionLag>,
}

impl GroupLag {
    /// The group and its members.
    pub fn group(&self) -> &GroupDescription {
        &self.group
    }

    /// Each partition of the topics that the group is assigned or has committed in, in order.
    pub fn partitions(&self) -> &Outcomes<TopicPartition, PartitionLag> {
        &self.partitions
    }

    /// The sum of the lag in the partitions where it is [known](PartitionLag::lag). Zero does not
    /// show that the group has read everything: ask [`is_caught_up`](Self::is_caught_up).
    ///
    /// # Errors
    ///
    /// Fails if the end of any partition could not be found, since the sum would be too low.
    pub fn total(&self) -> Result<u64> {
        self.partitions.iter().try_fold(0u64, |total, (_, partition)| {
            let lag = partition.as_ref().map_err(Error::clone)?.lag();
            Ok(total.saturating_add(lag.unwrap_or(0)))
        })
    }

    /// Whether the group has partitions, and each is known to have nothing left to read: it is
    /// committed at its high watermark, or is empty and has no commit.
    pub fn is_caught_up(&self) -> bool {
        let is_read = |PartitionLag { committed, share_lag, log, .. }: &PartitionLag| {
            let offset = committed.map_or(log.start, Position::offset);
            offset == log.high_watermark || (offset < log.high_watermark && *share_lag == Some(0))
        };
        !self.partitions.is_empty()
            && self.partitions.iter().all(|(_, partition)| partition.as_ref().is_ok_and(is_read))
    }
}

/// How far a group is behind in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionLag {
    committed: Option<Position>,
    /// As the broker counts it, without the finished records after the committed position.
    share_lag: Option<u64>,
    log: LogBounds,
    member: Option<Arc<Member>>,
}

impl PartitionLag {
    /// The group's committed position, if it has one. That of a share group is its [start](ShareOffset::start).
    pub fn committed(&self) -> Option<Position> {
        self.committed
    }

    /// The start of the log. If the committed position is before it, records were deleted unread.
    pub fn start(&self) -> Position {
        Position::new(self.log.start)
    }

    /// The end of the log, under the [isolation](crate::admin::Admin::isolation).
    pub fn end(&self) -> Position {
        Position::new(self.log.end)
    }

    /// The end of the log under any isolation. The offsets from [`end`](Self::end) up to it wait
    /// behind an open transaction, and are not in the lag.
    pub fn high_watermark(&self) -> Position {
        Position::new(self.log.high_watermark)
    }

    /// The offsets from the committed position to the end. Transaction markers and records that
    /// were compacted or deleted count too. Records that a share group has finished do not.
    ///
    /// It is unknown if nothing is committed, or if the committed position is past the high
    /// watermark, as it can be after the log has lost records.
    pub fn lag(&self) -> Option<u64> {
        let committed = self.committed?.offset();
        let lag = self.share_lag.unwrap_or_else(|| position::lag(committed, self.log.end));
        (committed <= self.log.high_watermark).then_some(lag)
    }

    /// The member that owns the partition, if any does. In a share group it is one of those that read it.
    pub fn member(&self) -> Option<&Member> {
        self.member.as_deref()
    }
}

/// Each group is looked up by itself, or one dead coordinator would use up the time of all.
pub(super) async fn of_groups(
    dispatcher: &Dispatcher,
    mut groups: Vec<String>,
) -> Outcomes<String, GroupLag> {
    let mut seen = BTreeSet::new();
    groups.retain(|group| seen.insert(group.clone()));
    let lags = groups.into_iter().map(|group| async move {
        let lag = of_group(dispatcher, &group).await;
        (group, lag)
    });
    Outcomes(join_all(lags).await)
}

async fn of_group(dispatcher: &Dispatcher, group: &str) -> Result<GroupLag> {
    let group = dispatcher.dispatch_one(DescribeGroup(group.to_owned())).await?;
    let mut shares = BTreeMap::new();
    let committed: BTreeMap<_, _> = if group.group_type() == GroupType::Share {
        shares = dispatcher.dispatch_one(DescribeShareOffsets(group.id.clone())).await?;
        shares.iter().map(|(partition, offset)| (partition.clone(), offset.start())).collect()
    } else {
        let offsets = dispatcher.dispatch_one(OffsetFetch(group.id.clone())).await?;
        offsets.into_iter().map(|(partition, offset)| (partition, offset.position())).collect()
    };

    let owners = owners(&group);
    let mut partitions = BTreeSet::from_iter(committed.keys().chain(owners.keys()).cloned());
    let topics = partitions.iter().map(|partition| DescribeTopic(partition.topic().to_owned()));
    let topics = Vec::from_iter(topics);
    // A topic that cannot be described fails below, in the partitions that are known of it.
    for topic in
        dispatcher.dispatch_all(topics).await.into_iter().filter_map(|(_, topic)| topic.ok())
    {
        partitions.extend(topic.partitions().iter().map(|each| each.topic_partition().clone()));
    }

    // The ends are read last, so that a busy group's commits do not overtake them.
    let logs = Vec::from_iter(partitions.into_iter().map(ListBounds));
    let partitions = dispatcher.dispatch_all(logs).await.map(|partition, log| PartitionLag {
        committed: committed.get(partition).copied(),
        share_lag: shares.get(partition).and_then(ShareOffset::lag),
        log,
        member: owners.get(partition).cloned(),
    });
    Ok(GroupLag { group, partitions })
}

fn owners(group: &GroupDescription) -> BTreeMap<TopicPartition, Arc<Member>> {
    let mut owners = BTreeMap::new();
    for member in group.members() {
        let owner = Arc::new(member.clone());
        owners.extend(member.assignment().iter().map(|owned| (owned.clone(), Arc::clone(&owner))));
    }
    owners
}
