//! The course of one assignment, from gaining the partition to giving it up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tidegate_wire::protocol::Uuid;
use tokio::time::Instant;

use super::Ending;
use super::lane::Lane;
use super::ledger::{Handle, Ledger, Review};
use crate::cluster::Metadata;
use crate::error::{Error, ErrorKind, Result};
use crate::fetch::{Control, Fetcher, Source};
use crate::group::Commit;
use crate::position::{End, Position, Start};
use crate::stats::InputWait;
use crate::time::after;
use crate::topic::TopicPartition;

/// How the consumer's partitions are read.
#[derive(Debug)]
pub(super) struct Plan {
    pub(super) fetcher: Fetcher,
    pub(super) first_run: Start,
    /// The cluster as it was when the consumer was built.
    pub(super) original: Arc<Metadata>,
    /// Where each partition of that time ends, if the consumer has an end.
    pub(super) ends: Option<BTreeMap<TopicPartition, Position>>,
    pub(super) revoke_timeout: Duration,
}

impl Plan {
    fn source(&self, ledger: &Arc<Ledger>) -> Source {
        let partition = &ledger.partition;
        let end = self.ends.as_ref().map(|ends| {
            let end = ends.get(partition).filter(|_| self.is_original(ledger));
            end.copied().unwrap_or(Position::new(0))
        });
        let source = self.fetcher.add(partition.clone(), end.map(End::At));
        let observed = Arc::downgrade(ledger);
        let progress = move || observed.upgrade().map(|it| it.progress()).unwrap_or_default();
        source.control().observe(Arc::new(progress));
        source
    }

    /// All of a partition that is newer than the consumer was written after it began.
    fn first_start(&self, ledger: &Ledger) -> Start {
        let applies = self.is_original(ledger) || matches!(self.first_run, Start::Time(_));
        if applies { self.first_run } else { Start::Earliest }
    }

    /// Whether the partition existed at the build, in this topic rather than an earlier one of its name.
    fn is_original(&self, ledger: &Ledger) -> bool {
        let (name, now) = (ledger.partition.topic(), ledger.hub.context.cluster().metadata());
        self.original.topic(name).is_some_and(|then| {
            let same = then.id == Uuid::ZERO || now.topic(name).is_none_or(|now| now.id == then.id);
            same && then.partition(ledger.partition.partition()).is_some()
        })
    }
}

/// The times by which an assignment that is ending must get on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Notice {
    pub(super) ending: Ending,
    /// When to stop waiting for Acks.
    pub(super) settle_by: Instant,
    /// When to stop waiting for the last commit.
    pub(super) release_by: Instant,
}

#[derive(Debug)]
enum Phase {
    /// Its committed position is being looked up.
    Locating(Box<Source>),
    Serving,
    /// Its handle was dropped. It is offered again once that handle's Acks have settled.
    Resting {
        not_before: Instant,
        at_the_latest: Instant,
    },
    Draining(Notice),
    Committing {
        release_by: Instant,
    },
}

#[derive(Debug)]
pub(super) struct Tenure {
    pub(super) ledger: Arc<Ledger>,
    control: Control,
    phase: Phase,
    /// The latest revision that was given to the group to commit.
    submitted: u64,
    /// A commit that went unanswered may yet arrive, and undo later ones. So the position is
    /// committed once more at `repair_at`, and again at the end.
    has_stray: bool,
    repair_at: Option<Instant>,
    /// Offers in a row that were dropped without progress, and the revision at the last.
    drops: (u32, u64),
    /// What was left unfinished when the wait for Acks ended.
    unfinished: Option<Error>,
}

/// What tending to an assignment calls for.
#[derive(Debug, Default)]
pub(super) struct Verdict {
    pub(super) commit: Option<Commit>,
    pub(super) release: bool,
}

impl Tenure {
    pub(super) fn new(ledger: Arc<Ledger>, plan: &Plan) -> Self {
        let source = plan.source(&ledger);
        let control = source.control();
        control.hold(Some(InputWait::Rebalance));
        let phase = Phase::Locating(Box::new(source));
        Self {
            ledger,
            control,
            phase,
            submitted: 0,
            has_stray: false,
            repair_at: None,
            drops: (0, 0),
            unfinished: None,
        }
    }

    pub(super) fn locate(&mut self, committed: Option<Position>, plan: &Plan) {
        if matches!(self.phase, Phase::Locating(_)) {
            self.ledger.locate(committed);
            self.offer(plan);
        }
    }

    fn offer(&mut self, plan: &Plan) {
        let mut source = match std::mem::replace(&mut self.phase, Phase::Serving) {
            Phase::Locating(source) => *source,
            _ => plan.source(&self.ledger),
        };
        let finished = self.ledger.reopen();
        source.seek(finished.map_or_else(|| plan.first_start(&self.ledger), Start::At));
        self.control = source.control();
        self.control.hold(None);
        self.ledger.hub.offer(Lane::new(source, Arc::clone(&self.ledger)));
    }

    /// Stops delivery. A second notice can only shorten the wait.
    pub(super) fn give_notice(&mut self, mut notice: Notice) {
        self.stop_delivery(notice.ending);
        match &mut self.phase {
            Phase::Committing { release_by } => *release_by = notice.release_by.min(*release_by),
            Phase::Draining(earlier) => {
                notice.settle_by = notice.settle_by.min(earlier.settle_by);
                notice.release_by = notice.release_by.min(earlier.release_by);
                *earlier = notice;
            }
            phase => *phase = Phase::Draining(notice),
        }
    }

    /// The ledger goes first, so that the stream never takes the end of its source for its own end.
    fn stop_delivery(&self, ending: Ending) {
        self.ledger.end(ending);
        self.ledger.hub.withdraw(&self.ledger.partition);
        self.control.end();
    }

    pub(super) fn tend(&mut self, plan: &Plan, now: Instant) -> Verdict {
        let review = self.ledger.review();
        let mut commit_now = review.commit_now;
        match self.phase {
            Phase::Serving if review.handle == Handle::Dropped && !review.at_end => {
                self.rest(plan, now)
            }
            Phase::Resting { not_before, at_the_latest }
                if now >= not_before && (review.settled || now >= at_the_latest) =>
            {
                self.offer(plan);
            }
            Phase::Serving if self.repair_at.is_some_and(|at| at <= now) => {
                (self.repair_at, commit_now) = (None, true);
                self.ledger.reaffirm();
            }
            Phase::Draining(notice) => commit_now |= self.drain(notice, review, now),
            _ => {}
        }
        let release = matches!(self.phase, Phase::Committing { release_by }
            if now >= release_by || !self.ledger.check_commit(self.revision()).is_err_and(|it| may_yet_succeed(&it)));
        Verdict { commit: commit_now.then(|| self.uncommitted()).flatten(), release }
    }

    fn rest(&mut self, plan: &Plan, now: Instant) {
        let revision = self.revision();
        let in_vain = if revision == self.drops.1 { self.drops.0 } else { 0 };
        self.drops = (in_vain.saturating_add(1), revision);
        let not_before = after(
            now,
            self.ledger.hub.context.config().backoff.delay(self.drops.0, &mut fastrand::Rng::new()),
        );
        self.phase =
            Phase::Resting { not_before, at_the_latest: after(not_before, plan.revoke_timeout) };
    }

    /// Says whether the wait for Acks is over.
    fn drain(&mut self, notice: Notice, review: Review, now: Instant) -> bool {
        let awaits_handle = review.handle == Handle::Held && !self.ledger.hub.is_stopping();
        let drained = review.settled && !awaits_handle;
        if !drained && now < notice.settle_by {
            return false;
        }
        self.unfinished = self.ledger.seal();
        if !drained {
            self.ledger.end(Ending::Lost);
        }
        if self.has_stray {
            self.ledger.reaffirm();
        }
        self.ledger.forget_refusal();
        self.phase = Phase::Committing { release_by: notice.release_by };
        true
    }

    /// When it must be tended to again, even if nothing happens.
    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        match self.phase {
            Phase::Locating(_) => None,
            Phase::Serving => self.repair_at,
            Phase::Resting { not_before, .. } if now < not_before => Some(not_before),
            Phase::Resting { at_the_latest, .. } => Some(at_the_latest),
            Phase::Draining(notice) => Some(notice.settle_by),
            Phase::Committing { release_by } => Some(release_by),
        }
    }

    /// The finished prefix, unless the group has it already.
    pub(super) fn uncommitted(&mut self) -> Option<Commit> {
        let commit = self.ledger.submit(self.submitted)?;
        self.submitted = commit.revision;
        Some(commit)
    }

    pub(super) fn committed(&mut self, outcome: Result<Commit>, now: Instant) {
        if outcome.as_ref().is_err_and(|error| error.code().is_none()) {
            let patience = self.ledger.hub.context.config().request_timeout;
            (self.has_stray, self.repair_at) = (true, Some(after(now, patience)));
        }
        if outcome.as_ref().is_err_and(|error| !error.is_retriable()) {
            self.submitted = 0;
        }
        self.ledger.record_commit(outcome);
    }

    pub(super) fn is_stalled(&self) -> bool {
        matches!(self.phase, Phase::Serving) && self.control.is_stalled()
    }

    /// Ends the assignment for good, and tells of any work that was not committed.
    pub(super) fn finish(mut self, lost: bool) -> Result<()> {
        if lost {
            self.stop_delivery(Ending::Lost);
        }
        let unfinished = self.unfinished.take().or(self.ledger.seal());
        self.ledger.close();
        self.ledger.check_commit(self.revision()).and(unfinished.map_or(Ok(()), Err))
    }

    fn revision(&self) -> u64 {
        self.ledger.to_commit().map_or(0, |commit| commit.revision)
    }
}

/// A topic that was deleted is not worth holding up a hand-over for.
fn may_yet_succeed(error: &Error) -> bool {
    let topic_is_gone = error.code().is_some_and(|code| code.kind() == ErrorKind::UnknownTopic);
    error.kind() == ErrorKind::Timeout && !topic_is_gone
}
