//! Finding out whether the group is stable, with every partition assigned.
//!
//! A member's own assignment does not show that. It is just as empty when there is nothing for it
//! as when its partitions are still held by another member, which may be slow or dead.

use std::time::Duration;

use tokio::time::Instant;

use super::logs::log_later;
use super::member::MemberState;
use super::{Action, GroupEvent, GroupSnapshot};
use crate::error::{Error, ErrorCode, Result};
use crate::group::Protocol;
use crate::machine::Pacer;
use crate::time::after;

/// Rebalances take seconds, so asking more often would gain little.
const INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct StabilityCheck {
    pub(super) pacer: Pacer,
    /// The assignment versions of the request in flight, and of the last `Stable`.
    sent_version: u64,
    stable_version: Option<u64>,
    /// A classic member is not told when its group runs KIP-848, so it asks both ways.
    suspects_kip_848: bool,
    /// Since when every request has been refused, in the assignment version that was last sent.
    refused_since: Option<Instant>,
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
        if self.sent_version != member.assignment_version {
            self.refused_since = None;
        }
        self.sent_version = member.assignment_version;
        if member.metadata.partitions().all(|partition| member.owned.contains(&partition)) {
            self.on_stable(member, now);
            return None;
        }
        Some(Action::DescribeGroup(if self.suspects_kip_848 {
            Protocol::Consumer
        } else {
            protocol
        }))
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
            Ok(_) => {
                self.refused_since = None;
                self.pacer.on_success(after(now, INTERVAL));
            }
            Err(error) if error.is_passing() => {
                let retry_at = self.pacer.on_failure(now, member.backoff, &mut member.rng);
                member.on_error(error.clone());
                member.log_retry("DescribeGroups or ConsumerGroupDescribe", error, retry_at, now);
            }
            Err(error) => self.on_refused(member, error, now),
        }
    }

    /// Without a description, only time shows that no dead member holds partitions.
    fn on_refused(&mut self, member: &mut MemberState, error: Error, now: Instant) {
        self.suspects_kip_848 = !self.suspects_kip_848;
        if error.code() != Some(ErrorCode::GROUP_ID_NOT_FOUND) {
            member.record_error(&error);
        }
        let waited = now - *self.refused_since.get_or_insert(now);
        if waited > member.longest_session().saturating_add(member.settings.longest_silence()) {
            log_later!(member, WARN, %error, "taking this member's present assignment to be final");
            self.on_stable(member, now);
        } else {
            let retry_at = self.pacer.on_failure(now, member.backoff, &mut member.rng);
            member.log_retry("DescribeGroups or ConsumerGroupDescribe", error, retry_at, now);
        }
    }

    fn on_stable(&mut self, member: &mut MemberState, now: Instant) {
        self.pacer.on_success(now);
        self.stable_version = Some(member.assignment_version);
        log_later!(member, DEBUG, "the group is stable");
        member.events.push_back(GroupEvent::Stable);
    }
}
