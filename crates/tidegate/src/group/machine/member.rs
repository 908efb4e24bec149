//! What a member is and owns, under either protocol.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::co_partitioning::Parted;
use super::logs::log_later;
use super::{Commit, GroupEvent};
use crate::config::GroupSettings;
use crate::error::Error;
use crate::group::topics::SubscriptionMetadata;
use crate::machine::{Effects, Pacer};
use crate::stats::GroupStats;
use crate::time::{Backoff, after};
use crate::topic::TopicPartition;

/// Under KIP-848 the broker sets the session timeout, and does not disclose it. This is its default for
/// `group.consumer.max.session.timeout.ms`.
const MAX_BROKER_SESSION: Duration = Duration::from_secs(60);

/// What the coordinator checks a request against.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Identity {
    pub(super) member_id: String,
    /// The member epoch or the generation. It is positive while the member is in the group.
    pub(super) epoch: i32,
}

impl Identity {
    /// `None` while the member is not in the group.
    pub(super) fn joined_epoch(&self) -> Option<i32> {
        Some(self.epoch).filter(|&epoch| epoch > 0)
    }
}

#[derive(Debug)]
pub(super) struct MemberState {
    pub(super) settings: GroupSettings,
    pub(super) backoff: Backoff,
    pub(super) metadata: SubscriptionMetadata,
    pub(super) identity: Identity,
    /// The member id is being given up, so nothing more is taken under it.
    pub(super) is_retiring: bool,
    /// The partitions that the member owns, including those that are being revoked.
    pub(super) owned: BTreeSet<TopicPartition>,
    revoking: BTreeSet<TopicPartition>,
    revoking_since: Option<Instant>,
    /// Owned partitions whose committed offset is not known yet.
    pub(super) missing_offsets: BTreeSet<TopicPartition>,
    /// The latest commit asked for on each owned partition, until it is confirmed.
    pub(super) uncommitted: BTreeMap<TopicPartition, Commit>,
    /// Goes up whenever partitions are assigned, revoked or lost, to tell which responses are out of date.
    pub(super) assignment_version: u64,
    /// The version in which each owned partition was assigned.
    assigned_in: BTreeMap<TopicPartition, u64>,
    pub(super) heartbeat: Pacer,
    /// When the coordinator may give the partitions away, unless it accepts a heartbeat first.
    pub(super) session_deadline: Option<Instant>,
    /// When the coordinator last restarted the session.
    pub(super) renewed_at: Option<Instant>,
    pub(super) events: VecDeque<GroupEvent>,
    /// A failure that may mean that the coordinator has moved, or that a topic has gone.
    pub(super) routing_error: Option<Error>,
    pub(super) fatal_error: Option<Error>,
    /// Set while heartbeats are refused because the login may not describe a topic.
    pub(super) topic_refusal: Option<Error>,
    pub(super) parted: Option<Parted>,
    pub(super) stats: GroupStats,
    pub(super) rng: Rng,
    pub(super) effects: Effects,
}

impl MemberState {
    pub(super) fn new(
        settings: GroupSettings,
        backoff: Backoff,
        metadata: SubscriptionMetadata,
        rng: Rng,
    ) -> Self {
        Self {
            stats: GroupStats::new(&settings.group),
            settings,
            backoff,
            metadata,
            identity: Identity::default(),
            is_retiring: false,
            owned: BTreeSet::new(),
            revoking: BTreeSet::new(),
            revoking_since: None,
            missing_offsets: BTreeSet::new(),
            uncommitted: BTreeMap::new(),
            assignment_version: 0,
            assigned_in: BTreeMap::new(),
            heartbeat: Pacer::default(),
            session_deadline: None,
            renewed_at: None,
            events: VecDeque::new(),
            routing_error: None,
            fatal_error: None,
            topic_refusal: None,
            parted: None,
            rng,
            effects: Effects::default(),
        }
    }

    /// Takes the partitions that `target` adds, and starts to revoke those that it lacks.
    pub(super) fn reconcile(&mut self, target: &BTreeSet<TopicPartition>, now: Instant) {
        let epoch = self.identity.epoch;
        let surplus = self.owned.difference(target).filter(|it| !self.revoking.contains(it));
        let revoked = Vec::from_iter(surplus.cloned());
        if !revoked.is_empty() {
            self.assignment_version += 1;
            self.revoking.extend(revoked.iter().cloned());
            self.revoking_since.get_or_insert(now);
            let partitions = revoked.clone();
            log_later!(self, DEBUG, epoch, ?partitions, "partitions revoked");
            self.events.push_back(GroupEvent::Revoked(revoked));
        }
        let assigned = Vec::from_iter(target.difference(&self.owned).cloned());
        if !assigned.is_empty() && !self.is_retiring {
            self.assignment_version += 1;
            self.owned.extend(assigned.iter().cloned());
            self.missing_offsets.extend(assigned.iter().cloned());
            self.assigned_in
                .extend(assigned.iter().map(|it| (it.clone(), self.assignment_version)));
            let partitions = assigned.clone();
            log_later!(self, DEBUG, epoch, ?partitions, "partitions assigned");
            self.events.push_back(GroupEvent::Assigned(assigned));
        }
    }

    /// Cheap to repeat while the revocation lasts.
    pub(super) fn revoke_all(&mut self, now: Instant) {
        if self.revoking.len() < self.owned.len() {
            self.reconcile(&BTreeSet::new(), now);
        }
    }

    /// Starts to revoke the partitions of topics that it no longer subscribes to.
    pub(super) fn revoke_unsubscribed(&mut self, now: Instant) {
        let is_subscribed = |it: &&TopicPartition| self.metadata.subscribed.contains(it.topic());
        let kept = BTreeSet::from_iter(self.owned.iter().filter(is_subscribed).cloned());
        self.reconcile(&kept, now);
    }

    /// Gives up a revoked partition. Says whether that completed the revocation.
    pub(super) fn release(&mut self, partition: &TopicPartition, now: Instant) -> bool {
        if !self.revoking.remove(partition) {
            return false;
        }
        self.owned.remove(partition);
        self.missing_offsets.remove(partition);
        self.uncommitted.remove(partition);
        self.assigned_in.remove(partition);
        if self.revoking.is_empty()
            && let Some(since) = self.revoking_since.take()
        {
            let elapsed = now - since;
            self.stats.handed_over(elapsed);
            log_later!(self, DEBUG, ?elapsed, "revocation complete");
            return true;
        }
        false
    }

    /// Forgets every partition at once. Another member may have them already.
    pub(super) fn lose_assignment(&mut self) {
        self.assignment_version += 1;
        self.session_deadline = None;
        self.revoking_since = None;
        self.parted = None;
        self.revoking.clear();
        self.missing_offsets.clear();
        self.uncommitted.clear();
        self.assigned_in.clear();
        let partitions = Vec::from_iter(take(&mut self.owned));
        if !partitions.is_empty() {
            log_later!(self, DEBUG, ?partitions, "partitions lost");
            self.stats.losses += 1;
            self.events.push_back(GroupEvent::Lost);
        }
    }

    pub(super) fn is_revoking(&self) -> bool {
        !self.revoking.is_empty()
    }

    /// Whether the partition has been owned without a break since `assignment_version`.
    pub(super) fn has_owned_since(
        &self,
        partition: &TopicPartition,
        assignment_version: u64,
    ) -> bool {
        self.assigned_in.get(partition).is_some_and(|&assigned| assigned <= assignment_version)
    }

    pub(super) fn set_epoch(&mut self, epoch: i32) {
        if epoch != self.identity.epoch {
            let member_id = self.identity.member_id.clone();
            let old_epoch = self.identity.joined_epoch();
            log_later!(self, DEBUG, %member_id, old_epoch, epoch, "entered a new epoch");
            self.stats.rebalances += 1;
            self.identity.epoch = epoch;
        }
    }

    /// Notes that the coordinator restarted the session no earlier than `at`.
    pub(super) fn renew_session(&mut self, at: Instant) {
        self.renewed_at = self.renewed_at.max(Some(at));
        self.session_deadline =
            self.session_deadline.max(Some(after(at, self.settings.session_timeout)));
    }

    /// How long the coordinator may keep a member that has crashed.
    pub(super) fn longest_session(&self) -> Duration {
        self.settings.session_timeout.max(MAX_BROKER_SESSION)
    }

    /// Handles an error that needs no special treatment: it is retried, or else the member fails.
    pub(super) fn on_error(&mut self, error: Error) {
        self.record_error(&error);
        if error.is_passing() {
            self.routing_error = Some(error);
        } else {
            self.fatal_error.get_or_insert(error);
        }
    }

    pub(super) fn record_error(&mut self, error: &Error) {
        self.stats.last_error = Some(error.to_string());
    }
}
