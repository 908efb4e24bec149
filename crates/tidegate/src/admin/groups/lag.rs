//! How far groups are behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::{join_all, try_join};

use super::committed::OffsetFetch;
use super::describe::DescribeGroup;
use super::{GroupDescription, Member};
use crate::admin::Outcomes;
use crate::admin::dispatch::Dispatcher;
use crate::admin::offsets::ListOffset;
use crate::error::{Error, Result};
use crate::position::{self, Position, Start};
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

    /// Each partition that the group is assigned or has committed in, in order.
    pub fn partitions(&self) -> &Outcomes<TopicPartition, PartitionLag> {
        &self.partitions
    }

    /// The sum of the lag in the partitions that have a committed offset.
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
}

/// How far a group is behind in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionLag {
    committed: Option<Position>,
    end: Position,
    member: Option<Arc<Member>>,
}

impl PartitionLag {
    /// The group's committed position, if it has one.
    pub fn committed(&self) -> Option<Position> {
        self.committed
    }

    /// The end of the log.
    pub fn end(&self) -> Position {
        self.end
    }

    /// The offsets from the committed position to the end, if one is committed. Transaction markers
    /// and records that were compacted or deleted count too.
    pub fn lag(&self) -> Option<u64> {
        Some(position::lag(self.committed?.offset(), self.end.offset()))
    }

    /// The member that owns the partition, if any does.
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
    let description = dispatcher.dispatch_one(DescribeGroup(group.to_owned()));
    let committed = dispatcher.dispatch_one(OffsetFetch(group.to_owned()));
    let (group, committed) = try_join(description, committed).await?;

    // The ends are read last, so that a busy group's commits do not overtake them.
    let owners = owners(&group);
    let partitions = BTreeSet::from_iter(committed.keys().chain(owners.keys()).cloned());
    let ends = Vec::from_iter(partitions.into_iter().map(|p| ListOffset(p, Start::Latest)));
    let partitions = dispatcher.dispatch_all(ends).await.map(|partition, end| PartitionLag {
        committed: committed.get(partition).map(|offset| offset.position()),
        end,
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
