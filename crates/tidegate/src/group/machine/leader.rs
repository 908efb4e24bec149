//! The extra duties of the member that leads a classic group.

use std::collections::BTreeSet;
use std::sync::Arc;

use tidegate_wire::protocol::messages::join_group::JoinGroupResponse;
use tidegate_wire::protocol::messages::sync_group::SyncGroupRequestAssignment;

use super::logs::log_later;
use super::member::MemberState;
use crate::error::{Error, ErrorKind, Result};
use crate::group::Assignor;
use crate::group::assignor::{Counts, Subscriber, wire};
use crate::group::topics::SubscriptionMetadata;

#[derive(Debug)]
pub(super) struct Leader {
    /// `None` for a static leader that has returned to an assignment that still stands.
    assignor: Option<Assignor>,
    member_ids: Vec<String>,
    members: Vec<Subscriber>,
    topics: BTreeSet<Arc<str>>,
    /// What the assignment was made from, once it is.
    counts: Counts,
}

impl Leader {
    /// `None` if another member leads.
    pub(super) fn if_elected(
        member: &mut MemberState,
        mut reply: JoinGroupResponse,
        offered: &[Assignor],
    ) -> Result<Option<Self>> {
        if reply.leader != reply.member_id {
            return Ok(None);
        }
        let chosen = reply.protocol_name.unwrap_or_default();
        let assignor = offered.iter().copied().find(|it| it.name() == chosen).ok_or_else(|| {
            let message =
                format!("the coordinator chose `{chosen}`, an assignor that was not offered");
            Error::new(ErrorKind::Protocol, message)
        })?;

        // Instance ids outlast member ids, so static members get the same partitions each time.
        reply.members.sort_by_cached_key(|it| {
            let instance = it.group_instance_id.clone();
            (instance.is_none(), instance, it.member_id.clone())
        });
        for unreadable in reply.members.iter().filter(|it| !Subscriber::is_readable(&it.metadata)) {
            let member_id = unreadable.member_id.clone();
            log_later!(
                member, WARN, %member_id,
                "a member's subscription is unreadable, so it is assigned nothing"
            );
        }
        let (member_ids, members): (_, Vec<_>) = reply
            .members
            .into_iter()
            .map(|it| (it.member_id, Subscriber::decode(&it.metadata)))
            .unzip();
        Ok(Some(Self {
            assignor: (!reply.skip_assignment).then_some(assignor),
            topics: members.iter().flat_map(|member| member.topics.iter().cloned()).collect(),
            member_ids,
            members,
            counts: Counts::new(),
        }))
    }

    /// Every topic that any member subscribes to.
    pub(super) fn topics(&self) -> &BTreeSet<Arc<str>> {
        &self.topics
    }

    pub(super) fn assign(
        &mut self,
        metadata: &SubscriptionMetadata,
    ) -> Result<Vec<SyncGroupRequestAssignment>> {
        self.counts =
            self.topics.iter().map(|it| (Arc::clone(it), metadata.partition_count(it))).collect();
        let (member_ids, members) =
            (std::mem::take(&mut self.member_ids), std::mem::take(&mut self.members));
        let assignments =
            self.assignor.map(|it| it.assign(&members, &self.counts)).unwrap_or_default();
        member_ids
            .into_iter()
            .zip(assignments)
            .map(|(member_id, partitions)| {
                Ok(SyncGroupRequestAssignment {
                    member_id,
                    assignment: wire::encode_assignment(&partitions)?,
                })
            })
            .collect()
    }

    /// Only the leader can notice that a topic has grown, and only by rejoining can it say so.
    pub(super) fn is_outdated(&self, metadata: &SubscriptionMetadata) -> bool {
        self.counts.iter().any(|(topic, &count)| metadata.partition_count(topic) != count)
    }
}
