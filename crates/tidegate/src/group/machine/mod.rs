//! Every decision of a group member. Responses and the time go in; requests, events and the next
//! deadline come out.

mod classic_protocol;
mod co_partitioning;
mod consumer_protocol;
mod leader;
mod leave;
mod logs;
mod member;
mod messages;
mod offsets;
mod snapshot;
mod stability;
#[cfg(test)]
mod tests;
mod topic_errors;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tidegate_wire::protocol::Uuid;
use tokio::time::Instant;

use classic_protocol::ClassicProtocol;
use consumer_protocol::ConsumerProtocol;
use logs::log_later;
use member::MemberState;
pub(super) use messages::{Action, Response};
pub(crate) use messages::{Commit, GroupEvent};
use offsets::{OffsetCommits, OffsetFetches};
pub(super) use snapshot::GroupSnapshot;
use stability::StabilityCheck;
use topic_errors::TopicErrors;

use super::topics::SubscriptionMetadata;
use super::{GroupMetadata, Protocol};
use crate::config::GroupSettings;
use crate::error::{Error, ErrorKind};
use crate::machine::{Effects, Machine, Pacer};
use crate::stats::GroupStats;
use crate::time::Backoff;
use crate::topic::TopicPartition;

#[derive(Debug)]
pub(super) struct GroupMachine {
    member: MemberState,
    membership: Membership,
    offset_fetches: OffsetFetches,
    offset_commits: OffsetCommits,
    stability: StabilityCheck,
    topic_errors: TopicErrors,
    lifecycle: Lifecycle,
}

#[derive(Debug)]
enum Membership {
    Consumer(ConsumerProtocol),
    Classic(ClassicProtocol),
}

#[derive(Debug)]
enum Lifecycle {
    Active,
    /// With `then_rejoin`, only the member id leaves, and the member joins again under a new one.
    Leaving {
        for_good: bool,
        then_rejoin: bool,
        pacer: Pacer,
    },
    Left,
}

impl GroupMachine {
    pub(super) fn new(
        settings: GroupSettings,
        backoff: Backoff,
        operation_timeout: Duration,
        metadata: SubscriptionMetadata,
        rng: Rng,
    ) -> Self {
        let mut member = MemberState::new(settings, backoff, metadata, rng);
        let membership = match member.settings.required() {
            Some(Protocol::Classic) => Membership::Classic(ClassicProtocol::new(&mut member)),
            _ => Membership::Consumer(ConsumerProtocol::new(&mut member)),
        };
        Self {
            member,
            membership,
            offset_fetches: OffsetFetches::default(),
            offset_commits: OffsetCommits::default(),
            stability: StabilityCheck::default(),
            topic_errors: TopicErrors::new(operation_timeout),
            lifecycle: Lifecycle::Active,
        }
    }

    fn is_active(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Active)
    }

    fn fail(&mut self, error: Error) {
        self.member.log_error("the member cannot go on", &error);
        let what = format!("cannot take part in group `{}`", self.member.settings.group);
        self.member.events.push_back(GroupEvent::Failed(error.context(what)));
        self.member.lose_assignment();
        self.leave(false);
    }

    fn poll_active(&mut self, now: Instant) -> Option<Action> {
        let kind = self.protocol();
        let member = &mut self.member;
        member.fail_if_parted(now);
        if member.fatal_error.is_some() {
            return None;
        }
        self.topic_errors.poll(member, now);
        let (action, may_commit, is_steady) = match &mut self.membership {
            Membership::Consumer(protocol) => {
                (protocol.poll(member, now), true, protocol.is_steady(member))
            }
            Membership::Classic(protocol) => {
                (protocol.poll(member, now), protocol.may_commit(), protocol.is_steady())
            }
        };
        if action.is_some() {
            return action;
        }
        if may_commit && let Some(action) = self.offset_commits.poll(member, now) {
            return Some(action);
        }
        if let Some(action) = self.offset_fetches.poll(member, now) {
            return Some(action);
        }
        if member.settings.report_stable && is_steady && !member.is_revoking() {
            return self.stability.poll(member, kind, now);
        }
        None
    }

    fn check_session(&mut self, now: Instant) {
        if self.member.session_deadline.is_some_and(|at| at <= now) {
            let timeout = self.member.settings.session_timeout;
            let message = format!("the coordinator accepted no heartbeat for {timeout:?}");
            let error = Error::new(ErrorKind::Timeout, message);
            self.member.record_error(&error);
            self.member.log_error("the session has expired", &error);
            self.lose_assignment();
        }
    }

    fn lose_assignment(&mut self) {
        match &mut self.membership {
            Membership::Consumer(protocol) => protocol.lose_assignment(&mut self.member),
            Membership::Classic(protocol) => protocol.lose_assignment(&mut self.member),
        }
    }

    pub(super) fn on_response(&mut self, response: Response, now: Instant) {
        // A process that was frozen finds old responses waiting, which must not revive its session.
        self.check_session(now);
        let is_active = self.is_active();
        let member = &mut self.member;
        match (response, &mut self.membership) {
            (Response::LeaveGroup(response), _) => self.on_leave(response, now),
            (Response::ConsumerGroupHeartbeat(_) | Response::Heartbeat(_), _) if !is_active => {
                member.heartbeat.on_success(now);
            }
            (Response::ConsumerGroupHeartbeat(response), Membership::Consumer(protocol)) => {
                let epoch = member.identity.epoch;
                match protocol.on_heartbeat(member, response, now) {
                    Ok(()) if member.identity.epoch != epoch => {
                        self.offset_commits.pacer.reset_backoff()
                    }
                    Ok(()) => {}
                    Err(error) => self.fall_back_to_classic(error, now),
                }
            }
            (Response::JoinGroup(response), Membership::Classic(protocol)) => {
                protocol.on_join_group(member, response, now)
            }
            (Response::Metadata, Membership::Classic(protocol)) => protocol.on_metadata_refreshed(),
            (Response::SyncGroup(response), Membership::Classic(protocol)) => {
                protocol.on_sync_group(member, response, now);
                self.offset_commits.pacer.reset_backoff();
            }
            (Response::Heartbeat(response), Membership::Classic(protocol)) => {
                protocol.on_heartbeat(member, response, now)
            }
            (Response::OffsetFetch(response), _) => {
                self.offset_fetches.on_response(member, response, now)
            }
            (Response::OffsetCommit(response), membership) => {
                match (self.offset_commits.on_response(member, response, now), membership) {
                    (Some(error), Membership::Consumer(protocol)) => {
                        protocol.on_fenced(member, &error)
                    }
                    (Some(error), Membership::Classic(protocol))
                        if !protocol.awaits_generation(&error) =>
                    {
                        protocol.on_fenced(member, &error);
                    }
                    _ => {}
                }
            }
            (Response::DescribeGroup(response), _) => {
                self.stability.on_response(member, response, now)
            }
            (Response::DescribeTakeover(response), Membership::Classic(protocol)) => {
                protocol.on_described(member, response, now)
            }
            // The protocol changes only while nothing of the other one is in flight.
            _ => {}
        }
    }

    fn fall_back_to_classic(&mut self, error: Error, now: Instant) {
        if self.member.settings.required().is_some() {
            self.member.heartbeat.on_success(now);
            let what = "the cluster or the group does not allow KIP-848; use the classic protocol";
            self.member.on_error(error.context(what));
        } else {
            self.member.log_error("falling back to the classic protocol", &error);
            self.membership = Membership::Classic(ClassicProtocol::new(&mut self.member));
        }
    }

    /// Each comes once for each of its partitions.
    pub(super) fn owned_topics(&self) -> impl Iterator<Item = &str> {
        self.member.owned.iter().map(TopicPartition::topic)
    }

    pub(super) fn on_metadata(&mut self, mut metadata: SubscriptionMetadata) {
        for partition in &self.member.owned {
            metadata.keep_deleted(partition.topic(), &self.member.metadata);
        }
        if metadata == self.member.metadata {
            return;
        }
        let old = std::mem::replace(&mut self.member.metadata, metadata);
        let new = &self.member.metadata;
        let resubscribed = old.subscribed != new.subscribed;
        let recreated = self.member.owned.iter().any(|partition| {
            let old_id = old.topic_id(partition.topic());
            let new_id = new.topic_id(partition.topic());
            old_id != new_id && old_id != Uuid::ZERO && new_id != Uuid::ZERO
        });
        if resubscribed {
            let topics = new.subscribed.clone();
            log_later!(self.member, DEBUG, ?topics, "the subscription has changed");
        }
        if recreated {
            log_later!(self.member, DEBUG, "an assigned topic was created anew");
        }
        match &mut self.membership {
            // The offsets of the old topic mean nothing in the new.
            _ if recreated => self.lose_assignment(),
            Membership::Consumer(protocol) if resubscribed || protocol.lacks_metadata() => {
                protocol.on_change()
            }
            Membership::Consumer(_) => {}
            Membership::Classic(protocol) => {
                protocol.on_metadata_change(&mut self.member, resubscribed)
            }
        }
    }

    /// Replaces any earlier commit of the partition that has not been sent.
    pub(super) fn commit(&mut self, partition: TopicPartition, commit: Commit) {
        if self.member.owned.contains(&partition) {
            self.member.uncommitted.insert(partition, commit);
        }
    }

    /// Stops owning a partition, if it was revoked. An unconfirmed commit is given up.
    pub(super) fn release(&mut self, partition: &TopicPartition, now: Instant) {
        if self.member.release(partition, now)
            && let Membership::Consumer(protocol) = &mut self.membership
        {
            protocol.on_change();
        }
    }

    pub(super) fn next_event(&mut self) -> Option<GroupEvent> {
        self.member.events.pop_front()
    }

    /// A failure after which the coordinator, or a topic, should be looked up again.
    pub(super) fn take_routing_error(&mut self) -> Option<Error> {
        self.member.routing_error.take()
    }

    /// Whether an assignment names a topic that the metadata lacks.
    pub(super) fn lacks_metadata(&self) -> bool {
        matches!(&self.membership, Membership::Consumer(protocol) if protocol.lacks_metadata())
    }

    fn protocol(&self) -> Protocol {
        match self.membership {
            Membership::Consumer(_) => Protocol::Consumer,
            Membership::Classic(_) => Protocol::Classic,
        }
    }

    pub(super) fn group_metadata(&self) -> GroupMetadata {
        let MemberState { settings, identity, .. } = &self.member;
        GroupMetadata {
            group: Arc::clone(&settings.group),
            member_id: identity.member_id.clone(),
            instance_id: settings.instance_id.clone(),
            epoch: identity.joined_epoch(),
        }
    }

    /// The partitions for which a commit under the present member id may still be on its way.
    pub(super) fn unanswered_commits(&self) -> Option<Arc<BTreeSet<TopicPartition>>> {
        self.offset_commits.unanswered(&self.member)
    }

    pub(super) fn stats(&self) -> GroupStats {
        let MemberState { identity, owned, stats, .. } = &self.member;
        GroupStats {
            classic: self.protocol() == Protocol::Classic,
            member_id: identity.member_id.clone(),
            epoch: identity.joined_epoch(),
            partitions: owned.len(),
            session_deadline: self.member.session_deadline,
            renewed_at: self.member.renewed_at,
            ..stats.clone()
        }
    }
}

impl Machine for GroupMachine {
    type Action = Action;

    fn poll(&mut self, now: Instant) -> Option<Action> {
        self.check_session(now);
        self.leave_if_retired();
        if let Some(action) = self.poll_leave(now) {
            return Some(action);
        }
        if !self.is_active() {
            return None;
        }
        let action = self.poll_active(now);
        if let Some(error) = self.member.fatal_error.take() {
            self.fail(error);
        }
        action.or_else(|| self.poll_leave(now))
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        let rebalance = match &self.membership {
            Membership::Classic(protocol) => protocol.deadline(now),
            Membership::Consumer(_) => None,
        };
        let leave = match &self.lifecycle {
            Lifecycle::Leaving { pacer, .. } => Some(pacer),
            Lifecycle::Active | Lifecycle::Left => None,
        };
        let others = [
            &self.member.heartbeat,
            &self.offset_fetches.pacer,
            &self.offset_commits.pacer,
            &self.stability.pacer,
        ];
        let pacers = others.into_iter().chain(leave);
        let parted = self.member.parted.as_ref().map(|parted| parted.fails_at);
        let timers = [self.member.session_deadline, self.topic_errors.report_at, parted];
        let timers = timers.into_iter().flatten().filter(|&at| at > now);
        pacers.filter_map(|pacer| pacer.deadline(now)).chain(rebalance).chain(timers).min()
    }

    fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.member.effects)
    }
}
