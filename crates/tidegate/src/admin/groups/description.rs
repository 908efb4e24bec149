//! A group and its members, whichever protocol they speak.

use super::{GroupState, GroupType};
use crate::topic::TopicPartition;

/// A group and its members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "ConsumerGroupDescription", alias = "GroupInfo")]
pub struct GroupDescription {
    pub(super) id: String,
    pub(super) group_type: GroupType,
    pub(super) protocol_type: String,
    pub(super) state: GroupState,
    pub(super) assignor: String,
    pub(super) coordinator: i32,
    pub(super) members: Vec<Member>,
}

impl GroupDescription {
    /// The group's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The group's protocol.
    pub fn group_type(&self) -> GroupType {
        self.group_type
    }

    /// What its members are, such as `consumer` or `connect`. Empty if it only holds offsets.
    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    /// What it is doing.
    pub fn state(&self) -> GroupState {
        self.state
    }

    /// The assignor in use, such as `range` or `uniform`, if one has been chosen.
    pub fn assignor(&self) -> Option<&str> {
        Some(self.assignor.as_str()).filter(|name| !name.is_empty())
    }

    /// The id of the broker that coordinates it.
    pub fn coordinator(&self) -> i32 {
        self.coordinator
    }

    /// Its members, by id.
    pub fn members(&self) -> &[Member] {
        &self.members
    }
}

/// One member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "MemberDescription", alias = "GroupMemberInfo")]
pub struct Member {
    pub(super) id: String,
    pub(super) instance_id: Option<String>,
    pub(super) client_id: String,
    pub(super) host: String,
    pub(super) assignment: Vec<TopicPartition>,
    pub(super) target_assignment: Option<Vec<TopicPartition>>,
}

impl Member {
    /// The id that it has while it is in the group.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its `group.instance.id`, if it is a static member.
    pub fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }

    /// Its `client.id`.
    pub fn client_id(&self) -> &str {
        &self.client_id
    }

    /// The address that it connected from, as the coordinator saw it.
    pub fn host(&self) -> &str {
        // Brokers put a slash before it.
        self.host.trim_start_matches('/')
    }

    /// The partitions that it owns, in order. A classic group shows none while it rebalances, or if
    /// its members are not consumers.
    pub fn assignment(&self) -> &[TopicPartition] {
        &self.assignment
    }

    /// Under the consumer protocol, the partitions that it will own once the group is stable.
    pub fn target_assignment(&self) -> Option<&[TopicPartition]> {
        self.target_assignment.as_deref()
    }
}
