//! Groups and their committed offsets.

mod committed;
mod delete;
mod describe;
mod description;
mod lag;
mod list;
mod remove_members;
mod share_offsets;
mod state;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use committed::CommittedOffset;
pub use description::{GroupDescription, Member};
pub use lag::{GroupLag, PartitionLag};
pub use list::GroupListing;
pub use share_offsets::ShareOffset;
pub use state::{GroupState, GroupType};

use super::{Admin, Operation, Outcomes, from_names};
use crate::error::Result;
use crate::topic::TopicPartition;

impl Admin {
    /// Every group that the login may describe, by id.
    ///
    /// # Errors
    ///
    /// Each broker knows only its own groups, so this fails, naming the broker, if a live one does
    /// not answer in time. It never gives part of the list.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "listGroups")]
    #[doc(alias = "listConsumerGroups")]
    #[doc(alias = "fetch_group_list")]
    pub fn list_groups(&self) -> Operation<Result<Vec<GroupListing>>> {
        self.dispatch_one(list::ListGroups)
    }

    /// The state, members and assignments of classic, consumer and share groups.
    ///
    /// # Errors
    ///
    /// A missing group has the code [`GROUP_ID_NOT_FOUND`](crate::ErrorCode::GROUP_ID_NOT_FOUND),
    /// on every version of Kafka.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "describeConsumerGroups")]
    pub fn describe_groups(
        &self,
        groups: impl IntoIterator<Item: AsRef<str>>,
    ) -> Operation<Outcomes<String, GroupDescription>> {
        self.dispatch_all(from_names(groups, describe::DescribeGroup))
    }

    /// Deletes groups with their committed offsets.
    ///
    /// # Errors
    ///
    /// A group with members has the code [`NON_EMPTY_GROUP`](crate::ErrorCode::NON_EMPTY_GROUP),
    /// and a missing one [`GROUP_ID_NOT_FOUND`](crate::ErrorCode::GROUP_ID_NOT_FOUND).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "deleteConsumerGroups")]
    pub fn delete_groups(
        &self,
        groups: impl IntoIterator<Item: AsRef<str>>,
    ) -> Operation<Outcomes<String, ()>> {
        self.dispatch_all(from_names(groups, delete::DeleteGroup))
    }

    /// Removes static members from a group by their `group.instance.id`, so that their partitions
    /// move at once, and not when their sessions time out. It takes Kafka 2.4 or later.
    ///
    /// This is for members that have stopped: one that still runs joins again.
    ///
    /// # Errors
    ///
    /// An instance that is no member has the code
    /// [`UNKNOWN_MEMBER_ID`](crate::ErrorCode::UNKNOWN_MEMBER_ID).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "removeMembersFromConsumerGroup", alias = "LeaveGroup")]
    pub fn remove_members(
        &self,
        group: &str,
        instance_ids: impl IntoIterator<Item: AsRef<str>>,
    ) -> Operation<Outcomes<String, ()>> {
        let group = Arc::<str>::from(group);
        self.dispatch_all(instance_ids.into_iter().map(|id| remove_members::RemoveMember {
            group: Arc::clone(&group),
            instance_id: id.as_ref().to_owned(),
        }))
    }

    /// Every offset that a group has committed. A missing group has none.
    ///
    /// # Errors
    ///
    /// Fails if the group's coordinator refuses, or does not answer in time.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "listConsumerGroupOffsets")]
    #[doc(alias = "OffsetFetch")]
    #[doc(alias = "FetchOffsets")]
    pub fn committed_offsets(
        &self,
        group: &str,
    ) -> Operation<Result<BTreeMap<TopicPartition, CommittedOffset>>> {
        self.dispatch_one(committed::OffsetFetch(group.to_owned()))
    }

    /// Sets a group's offsets, given as [`Position`](crate::Position)s or [`CommittedOffset`]s. A
    /// missing group is created. [`list_offsets`](Self::list_offsets) finds the positions for a reset.
    ///
    /// # Errors
    ///
    /// Fails while the group has members, and for a partition that does not exist.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "alterConsumerGroupOffsets")]
    #[doc(alias = "OffsetCommit")]
    #[doc(alias = "reset-offsets")]
    pub fn commit_offsets(
        &self,
        group: &str,
        offsets: impl IntoIterator<Item = (TopicPartition, impl Into<CommittedOffset>)>,
    ) -> Operation<Outcomes<TopicPartition, ()>> {
        let group = Arc::<str>::from(group);
        self.dispatch_all(offsets.into_iter().map(|(partition, offset)| committed::OffsetCommit {
            group: Arc::clone(&group),
            partition,
            offset: offset.into(),
        }))
    }

    /// Makes a group forget its offsets in these partitions. It takes Kafka 2.4 or later.
    ///
    /// # Errors
    ///
    /// A topic that a member reads has the code
    /// [`GROUP_SUBSCRIBED_TO_TOPIC`](crate::ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "deleteConsumerGroupOffsets", alias = "OffsetDelete")]
    pub fn delete_offsets(
        &self,
        group: &str,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Operation<Outcomes<TopicPartition, ()>> {
        let group = Arc::<str>::from(group);
        let item = |partition| delete::OffsetDelete { group: Arc::clone(&group), partition };
        self.dispatch_all(partitions.into_iter().map(item))
    }

    /// How far groups are behind, in each partition of the topics that they are assigned or have
    /// committed in.
    ///
    /// The end of a log depends on the [isolation](Self::isolation).
    ///
    /// # Errors
    ///
    /// A group fails as in [`describe_groups`](Self::describe_groups). A partition whose end cannot
    /// be found fails by itself, within [`GroupLag::partitions`].
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "CalculateGroupLag")]
    pub fn lag(
        &self,
        groups: impl IntoIterator<Item: AsRef<str>>,
    ) -> Operation<Outcomes<String, GroupLag>> {
        let groups = from_names(groups, |group| group);
        self.operation(|dispatcher| async move { lag::of_groups(&dispatcher, groups).await })
    }
}
