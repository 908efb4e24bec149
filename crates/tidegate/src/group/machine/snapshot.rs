//! A group as DescribeGroups or ConsumerGroupDescribe shows it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tidegate_wire::protocol::messages::consumer_group_describe::ConsumerGroupDescribeResponse;
use tidegate_wire::protocol::messages::describe_groups::DescribeGroupsResponse;

use super::member::MemberState;
use crate::cluster::Metadata;
use crate::error::{Error, ErrorCode, Result};
use crate::group::assignor::{Subscriber, wire};
use crate::group::topics::{SubscriptionMetadata, named};
use crate::topic::TopicPartition;

/// The coordinator's view of the group.
#[derive(Debug, Default)]
pub(in crate::group) struct GroupSnapshot {
    is_stable: bool,
    members: Vec<(String, BTreeSet<TopicPartition>)>,
    /// Every topic that a member of a classic group subscribes to.
    topics: BTreeSet<Arc<str>>,
}

impl GroupSnapshot {
    pub(in crate::group) fn from_consumer_group(
        reply: ConsumerGroupDescribeResponse,
        metadata: &Metadata,
    ) -> Result<Self> {
        let Some(group) = reply.groups.into_iter().next() else { return Ok(Self::default()) };
        let members = group.members.into_iter().map(|member| {
            let topics = member.assignment.topic_partitions.into_iter();
            let assigned = topics.flat_map(|it| {
                // Kafka names the topics, but some other servers give only their ids.
                let name = metadata.topic_name(it.topic_id).unwrap_or_else(|| it.topic_name.into());
                named(&name, it.partitions)
            });
            (member.member_id, assigned.collect())
        });
        Self::new(group.error_code, &group.group_state, members.collect())
    }

    pub(in crate::group) fn from_classic_group(reply: DescribeGroupsResponse) -> Result<Self> {
        let Some(group) = reply.groups.into_iter().next() else { return Ok(Self::default()) };
        let subscribers = group.members.iter().map(|it| Subscriber::decode(&it.member_metadata));
        let topics = subscribers.flat_map(|subscriber| subscriber.topics).collect();
        let members = group.members.into_iter().map(|member| {
            (
                member.member_id,
                wire::decode_assignment(&member.member_assignment).unwrap_or_default(),
            )
        });
        Ok(Self { topics, ..Self::new(group.error_code, &group.group_state, members.collect())? })
    }

    fn new(
        code: i16,
        state: &str,
        members: Vec<(String, BTreeSet<TopicPartition>)>,
    ) -> Result<Self> {
        // Older brokers call a group "dead" when it runs the other protocol.
        let code =
            if code == 0 && state == "Dead" { ErrorCode::GROUP_ID_NOT_FOUND.get() } else { code };
        Error::check(code, None, "cannot describe the group")?;
        Ok(Self { is_stable: state == "Stable", members, topics: BTreeSet::new() })
    }

    pub(super) fn topics(&self) -> &BTreeSet<Arc<str>> {
        &self.topics
    }

    pub(super) fn is_stable_with(&self, member_id: &str) -> bool {
        self.is_stable && self.members.iter().any(|(id, _)| id == member_id)
    }

    pub(super) fn first_unowned(&self, metadata: &SubscriptionMetadata) -> Option<TopicPartition> {
        let assigned: BTreeSet<_> =
            self.members.iter().flat_map(|(_, partitions)| partitions).collect();
        let topics = self.topics.difference(&metadata.deleted);
        let mut partitions =
            topics.flat_map(|topic| named(topic, 0..metadata.partition_count(topic)));
        partitions.find(|partition| !assigned.contains(partition))
    }

    pub(super) fn is_stable_for(&self, member: &MemberState) -> bool {
        let assigned: BTreeSet<_> =
            self.members.iter().flat_map(|(_, partitions)| partitions).collect();
        let own = self.members.iter().find(|(id, _)| *id == member.identity.member_id);
        self.is_stable
            && own.is_some_and(|(_, partitions)| *partitions == member.owned)
            && member.metadata.partitions().all(|partition| assigned.contains(&partition))
    }
}
