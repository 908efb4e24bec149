//! What a member is and owns, under either protocol.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;

use tokio::time::Instant;

use super::pace::Pace;
use super::{Commit, News};
use crate::error::Error;
use crate::group::Settings;
use crate::group::topics::Catalog;
use crate::stats::GroupStats;
use crate::time::{Backoff, after};
use crate::topic::TopicPartition;

/// What the coordinator checks a request against.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Identity {
    pub(super) member_id: String,
    /// The member epoch or the generation. It is positive while the member is in the group.
    pub(super) epoch: i32,
}

#[derive(Debug)]
pub(super) struct Seat {
    pub(super) settings: Settings,
    pub(super) backoff: Backoff,
    pub(super) catalog: Catalog,
    pub(super) identity: Identity,
    /// All that the member claims, which includes what it is handing over.
    pub(super) owned: BTreeSet<TopicPartition>,
    revoking: BTreeSet<TopicPartition>,
    revoking_since: Option<Instant>,
    /// Owned partitions whose committed offset is not known yet.
    pub(super) unlocated: BTreeSet<TopicPartition>,
    /// The latest commit asked for on each owned partition, until it is confirmed.
    pub(super) uncommitted: BTreeMap<TopicPartition, Commit>,
    /// Counts the times that partitions came or went, and so dates what a request was about.
    pub(super) term: u64,
    gained_in: BTreeMap<TopicPartition, u64>,
    pub(super) heartbeat: Pace,
    /// When the coordinator may give the partitions away, unless it is heard from first.
    pub(super) expires: Option<Instant>,
    pub(super) news: VecDeque<News>,
    /// A failure that may mean that the coordinator has moved, or that a topic has gone.
    pub(super) doubt: Option<Error>,
    pub(super) fatal: Option<Error>,
    pub(super) stats: GroupStats,
}

impl Seat {
    pub(super) fn new(settings: Settings, backoff: Backoff, catalog: Catalog) -> Self {
        Self {
            stats: GroupStats::new(&settings.group),
            settings,
            backoff,
            catalog,
            identity: Identity::default(),
            owned: BTreeSet::new(),
            revoking: BTreeSet::new(),
            revoking_since: None,
            unlocated: BTreeSet::new(),
            uncommitted: BTreeMap::new(),
            term: 0,
            gained_in: BTreeMap::new(),
            heartbeat: Pace::default(),
            expires: None,
            news: VecDeque::new(),
            doubt: None,
            fatal: None,
        }
    }

    /// Takes up what `target` adds, and starts to hand over what it lacks.
    pub(super) fn reconcile(&mut self, target: &BTreeSet<TopicPartition>, now: Instant) {
        let surplus = self.owned.difference(target).filter(|it| !self.revoking.contains(it));
        let revoked = Vec::from_iter(surplus.cloned());
        if !revoked.is_empty() {
            self.term += 1;
            self.revoking.extend(revoked.iter().cloned());
            self.revoking_since.get_or_insert(now);
            self.news.push_back(News::Revoked(revoked));
        }
        let gained = Vec::from_iter(target.difference(&self.owned).cloned());
        if !gained.is_empty() {
            self.term += 1;
            self.owned.extend(gained.iter().cloned());
            self.unlocated.extend(gained.iter().cloned());
            self.gained_in.extend(gained.iter().map(|it| (it.clone(), self.term)));
            self.news.push_back(News::Gained(gained));
        }
    }

    /// Cheap to repeat while the hand-over lasts.
    pub(super) fn revoke_all(&mut self, now: Instant) {
        if self.revoking.len() < self.owned.len() {
            self.reconcile(&BTreeSet::new(), now);
        }
    }

    /// Gives up a revoked partition. Says whether that completed the hand-over.
    pub(super) fn release(&mut self, partition: &TopicPartition, now: Instant) -> bool {
        if !self.revoking.remove(partition) {
            return false;
        }
        self.owned.remove(partition);
        self.unlocated.remove(partition);
        self.uncommitted.remove(partition);
        self.gained_in.remove(partition);
        let complete = self.revoking_since.take_if(|_| self.revoking.is_empty());
        complete.inspect(|&since| self.stats.handed_over(now - since)).is_some()
    }

    /// Forgets every partition at once. Another member may have them already.
    pub(super) fn lose(&mut self) {
        self.term += 1;
        (self.expires, self.revoking_since) = (None, None);
        self.revoking.clear();
        self.unlocated.clear();
        self.uncommitted.clear();
        self.gained_in.clear();
        if !take(&mut self.owned).is_empty() {
            self.stats.losses += 1;
            self.news.push_back(News::Lost);
        }
    }

    pub(super) fn is_revoking(&self) -> bool {
        !self.revoking.is_empty()
    }

    /// Whether the partition has been owned without a break since `term`.
    pub(super) fn has_kept(&self, partition: &TopicPartition, term: u64) -> bool {
        self.gained_in.get(partition).is_some_and(|&gained| gained <= term)
    }

    pub(super) fn enter(&mut self, epoch: i32) {
        self.stats.rebalances += u64::from(epoch != self.identity.epoch);
        self.identity.epoch = epoch;
    }

    /// Notes that the coordinator restarted the session no earlier than `at`.
    pub(super) fn renew(&mut self, at: Instant) {
        self.expires = self.expires.max(Some(after(at, self.settings.session_timeout)));
    }

    /// Handles a failure that has no remedy of its own: it is either tried again or the end.
    pub(super) fn suffer(&mut self, error: Error) {
        self.note(&error);
        if error.is_passing() {
            self.doubt = Some(error);
        } else {
            self.fatal.get_or_insert(error);
        }
    }

    pub(super) fn note(&mut self, error: &Error) {
        tracing::debug!(group = &*self.settings.group, %error, "a group request failed");
        self.stats.last_error = Some(error.to_string());
    }
}
