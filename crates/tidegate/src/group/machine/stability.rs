//! Finding out whether the group is stable, with every partition assigned.
//!
//! A member's own assignment does not show that. It is just as empty when there is nothing for it
//! as when its partitions are still held by another member, which may be slow or dead.

use std::collections::BTreeSet;
use std::time::Duration;

use tidegate_wire::protocol::messages::consumer_group_describe::ConsumerGroupDescribeResponse;
use tidegate_wire::protocol::messages::describe_groups::DescribeGroupsResponse;
use tokio::time::Instant;

use super::logs::log_later;
use super::member::MemberState;
use super::{Action, GroupEvent};
use crate::error::{Error, ErrorCode, Result};
use crate::group::Protocol;
use crate::group::assignor::wire;
use crate::group::topics::named;
use crate::machine::Pacer;
use crate::time::after;
use crate::topic::TopicPartition;

/// Rebalances take seconds, so asking more often would gain little.
const INTERVAL: Duration = Duration::from_millis(250);

/// The coordinator's view of the group.
#[derive(Debug, Default)]
pub(in crate::group) struct GroupSnapshot {
    is_stable: bool,
    members: Vec<(String, BTreeSet<TopicPartition>)>,
}

impl GroupSnapshot {
    pub(in crate::group) fn from_consumer_group(
        reply: ConsumerGroupDescribeResponse,
    ) -> Result<Self> {
        let Some(group) = reply.groups.into_iter().next() else { return Ok(Self::default()) };
        let members = group.members.into_iter().map(|member| {
            let topics = member.assignment.topic_partitions.into_iter();
            let assigned = topics.flat_map(|it| named(&it.topic_name.into(), it.partitions));
            (member.member_id, assigned.collect())
        });
        Self::new(group.error_code, &group.group_state, members.collect())
    }

    pub(in crate::group) fn from_classic_group(reply: DescribeGroupsResponse) -> Result<Self> {
        let Some(group) = reply.groups.into_iter().next() else { return Ok(Self::default()) };
        let members = group.members.into_iter().map(|member| {
            (
                member.member_id,
                wire::decode_assignment(&member.member_assignment).unwrap_or_default(),
            )
        });
        Self::new(group.error_code, &group.group_state, members.collect())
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
        Ok(Self { is_stable: state == "Stable", members })
    }

    fn is_stable_for(&self, member: &MemberState) -> bool {
        let assigned: BTreeSet<_> =
            self.members.iter().flat_map(|(_, partitions)| partitions).collect();
        let own = self.members.iter().find(|(id, _)| *id == member.identity.member_id);
        self.is_stable
            && own.is_some_and(|(_, partitions)| *partitions == member.owned)
            && member.metadata.partitions().all(|partition| assigned.contains(&partition))
    }
}

#[derive(Debug, Default)]
pub(super) struct StabilityCheck {
    pub(super) pacer: Pacer,
    /// The assignment versions of the request in flight, and of the last `Stable`.
    sent_version: u64,
    stable_version: Option<u64>,
}

impl StabilityCheck {
    /// To be called only while the member itself is steady.
    pub(super) fn poll(
        &mut self,
        member: &mut MemberState,
        protocol: Protocol,
        now: Instant,
    ) -> Option<Action> {
        if self.stable_version == Some(member.assignment_version) || !self.pacer.try_start(now) {
            return None;
        }
        self.sent_version = member.assignment_version;
        if member.metadata.partitions().all(|partition| member.owned.contains(&partition)) {
            self.on_stable(member, now);
            return None;
        }
        Some(Action::DescribeGroup(protocol))
    }

    pub(super) fn on_response(
        &mut self,
        member: &mut MemberState,
        response: Result<GroupSnapshot>,
        now: Instant,
    ) {
        match response {
            _ if self.sent_version != member.assignment_version => self.pacer.on_success(now),
            Ok(group) if group.is_stable_for(member) => self.on_stable(member, now),
            Ok(_) => self.pacer.on_success(after(now, INTERVAL)),
            Err(error) if error.is_passing() => {
                let retry_at = self.pacer.on_failure(now, member.backoff, &mut member.rng);
                member.on_error(error.clone());
                member.log_retry("DescribeGroups or ConsumerGroupDescribe", error, retry_at, now);
            }
            Err(error) => {
                log_later!(member, WARN, %error, "taking this member's present assignment to be final");
                self.on_stable(member, now);
            }
        }
    }

    fn on_stable(&mut self, member: &mut MemberState, now: Instant) {
        self.pacer.on_success(now);
        self.stable_version = Some(member.assignment_version);
        log_later!(member, DEBUG, "the group is stable");
        member.events.push_back(GroupEvent::Stable);
    }
}
