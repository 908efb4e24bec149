//! One assignment of one partition, from gaining it to giving it up.
//!
//! A partition that is assigned again gets a new one, so an old Ack can never count towards it.

use std::mem::take;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::Timeouts;
use super::commits::Commits;
use super::offsets::{AckId, OffsetTracker};
use super::stalls::Delays;
use crate::consumer::Ending;
use crate::error::{Error, ErrorKind, Result};
use crate::group::Commit;
use crate::machine::Pacer;
use crate::position::Position;
use crate::stats::InputWait;
use crate::time::after;
use crate::topic::TopicPartition;

/// How long a hand-over or a stop waits for a commit that only refreshes an offset: enough to follow a coordinator
/// that has moved, and no reason to sit out an outage.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Assignment {
    pub(super) partition: TopicPartition,
    pub(super) phase: Phase,
    pub(super) offsets: OffsetTracker,
    pub(super) commits: Commits,
    pub(super) stream: Stream,
    pub(super) ack_window: usize,
    /// Whether the next round of commits includes this partition.
    pub(super) is_in_next_round: bool,
    /// Paces offers that are dropped without progress, which is told by the revision at the last drop.
    offers: (Pacer, u64),
    /// The oldest unfinished Ack, and when it was first seen to be so. Reading the clock for each record would cost
    /// more than all the rest.
    oldest: Option<(AckId, Instant)>,
    pub(super) delays: Delays,
    /// When it stopped handing out records.
    pub(super) ended_at: Option<Instant>,
    pub(crate) signals: Signals,
}

#[derive(Debug)]
pub(super) enum Phase {
    FetchingOffset,
    /// It is on offer, or being read.
    Reading(Handle),
    /// Its handle was dropped. It is offered again between these times, once that handle's Acks have ended.
    Pausing {
        earliest: Instant,
        latest: Instant,
    },
    /// No more records are handed out, and the Acks that are out may finish.
    Draining {
        ending: Ending,
        deadlines: Deadlines,
        awaits_handle: bool,
    },
    /// The Acks are void, and the last commit is under way. `unfinished` tells of work that it leaves out.
    Committing {
        ending: Ending,
        deadline: Instant,
        unfinished: Option<Error>,
    },
    Released(Ending),
}

/// What has become of the [`Partition`](crate::consumer::Partition). A merge has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handle {
    None,
    Held,
    Dropped,
}

/// When an assignment that is ending stops waiting for its Acks, and for its last commit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadlines {
    pub(super) acks: Instant,
    pub(super) commit: Instant,
}

/// What a seek or a rewind starts afresh.
#[derive(Debug, Default)]
pub(super) struct Stream {
    /// The error, and whether a receive has returned it.
    pub(super) failure: Option<(Error, bool)>,
    /// Why it is waiting for room in the window, if it is.
    pub(super) wait: Option<InputWait>,
    pub(super) is_at_end: bool,
}

/// Who must be told of a change, once the assignment is unlocked. Most records set none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signals {
    /// Wake the stream.
    pub(crate) stream: bool,
    /// Wake those who wait for a commit or for the end.
    pub(crate) waiters: bool,
    /// Have the consumer's machine visit the partition now.
    pub(crate) review: bool,
    /// Have it visit in the next round of commits.
    pub(crate) progress: bool,
}

impl Assignment {
    pub(crate) fn new(partition: TopicPartition, ack_window: usize) -> Self {
        Self {
            partition,
            phase: Phase::FetchingOffset,
            offsets: OffsetTracker::default(),
            commits: Commits::default(),
            stream: Stream::default(),
            ack_window,
            is_in_next_round: false,
            offers: (Pacer::default(), 0),
            oldest: None,
            delays: Delays::default(),
            ended_at: None,
            signals: Signals::default(),
        }
    }

    pub(super) fn on_offset_fetched(&mut self, committed: Option<Position>, now: Instant) {
        if matches!(self.phase, Phase::FetchingOffset) {
            self.offsets = OffsetTracker::starting_at(committed);
            self.commits.position = committed;
            self.phase = Phase::Pausing { earliest: now, latest: now };
        }
    }

    pub(super) fn on_commit_round(&mut self, now: Instant) {
        self.is_in_next_round = false;
        self.commits.is_due = true;
        self.offsets.shrink();
        self.oldest_unfinished(now);
    }

    /// A commit that is refused for good fails the stream, which would otherwise read on with nothing to show for it.
    pub(super) fn on_commit_answered(
        &mut self,
        outcome: Result<Commit>,
        timeouts: &Timeouts,
        now: Instant,
    ) {
        self.signals.waiters = true;
        match outcome {
            Ok(commit) => self.commits.on_confirmed(commit),
            Err(error) => {
                let is_last_refresh =
                    self.ending().is_some() && self.commits.refresh.is_all_of(self.revision());
                if !error.is_retriable() && !is_last_refresh {
                    self.fail(error.clone());
                }
                self.commits.on_error(error, timeouts.request, now);
            }
        }
    }

    /// Stops handing out records. The first ending stands, and a second can only shorten the waits.
    pub(super) fn end(&mut self, ending: Ending, new: Deadlines) {
        let is_revoked = ending == Ending::Revoked;
        match &mut self.phase {
            Phase::Draining { deadlines, awaits_handle, .. } => {
                deadlines.acks = deadlines.acks.min(new.acks);
                deadlines.commit = deadlines.commit.min(new.commit);
                *awaits_handle &= is_revoked;
            }
            Phase::Committing { deadline, .. } => *deadline = new.commit.min(*deadline),
            Phase::Released(_) => {}
            phase => {
                let awaits_handle = is_revoked && matches!(phase, Phase::Reading(Handle::Held));
                self.enter(Phase::Draining { ending, deadlines: new, awaits_handle });
            }
        }
    }

    /// Makes the changes of phase that are due, short of the release. True if the partition is to be offered.
    pub(super) fn advance(&mut self, timeouts: &Timeouts, rng: &mut Rng, now: Instant) -> bool {
        let is_drained = self.offsets.is_drained();
        match self.phase {
            Phase::Reading(Handle::Dropped) if !self.stream.is_at_end => {
                let revision = self.revision();
                let (pacer, last_revision) = &mut self.offers;
                if std::mem::replace(last_revision, revision) != revision {
                    pacer.reset_backoff();
                }
                let earliest = pacer.on_failure(now, timeouts.backoff, rng);
                self.phase = Phase::Pausing { earliest, latest: after(earliest, timeouts.revoke) };
            }
            Phase::Pausing { earliest, latest }
                if now >= latest || (now >= earliest && is_drained) =>
            {
                self.phase = Phase::Reading(Handle::None);
                return true;
            }
            Phase::Draining { ending, deadlines, awaits_handle } => {
                let is_in_time = is_drained && !awaits_handle;
                if is_in_time || now >= deadlines.acks {
                    if ending == Ending::Stopped {
                        self.commits.refresh.request();
                    }
                    let ending = if is_in_time { ending } else { Ending::Lost };
                    let unfinished = self.abandon_acks();
                    self.commits.finish(now);
                    self.enter(Phase::Committing {
                        ending,
                        deadline: deadlines.commit,
                        unfinished,
                    });
                }
            }
            _ => {}
        }
        false
    }

    /// The commit to send now.
    pub(super) fn poll_commit(&mut self, now: Instant) -> Option<Commit> {
        let commit = self.commits.poll(&mut self.offsets, now);
        let is_refresh = self.commits.refresh.is_all_of(self.revision());
        if is_refresh && let Phase::Committing { deadline, .. } = &mut self.phase {
            *deadline = after(now, REFRESH_TIMEOUT).min(*deadline);
        }
        commit
    }

    pub(super) fn may_release(&self, now: Instant) -> bool {
        let Phase::Committing { deadline, .. } = self.phase else { return false };
        now >= deadline || self.commits.is_finished(self.revision(), now)
    }

    /// After this nothing more is committed. The error tells of work that the next owner will repeat.
    pub(super) fn release(&mut self, is_lost: bool) -> Result<()> {
        let ending = self.ending().filter(|_| !is_lost).unwrap_or(Ending::Lost);
        let unfinished = match &mut self.phase {
            Phase::Committing { unfinished, .. } => unfinished.take(),
            _ => None,
        };
        let unfinished = unfinished.or(self.abandon_acks());
        self.enter(Phase::Released(ending));
        self.commit_outcome(self.work_revision()).transpose()?;
        unfinished.map_or(Ok(()), Err)
    }

    /// When to visit again, even if nothing happens.
    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let phase = match self.phase {
            Phase::FetchingOffset | Phase::Reading(_) | Phase::Released(_) => None,
            Phase::Pausing { earliest, latest } => {
                Some(if now < earliest { earliest } else { latest })
            }
            Phase::Draining { deadlines, .. } => Some(deadlines.acks),
            Phase::Committing { deadline, .. } => Some(deadline),
        };
        phase.into_iter().chain(self.commits.repair_at().filter(|&at| at > now)).min()
    }

    /// Stops waiting for Acks. The error is a failure that no receive has returned, or tells of an unfinished Ack.
    fn abandon_acks(&mut self) -> Option<Error> {
        let oldest = self.offsets.oldest_unfinished().filter(|_| !self.offsets.is_drained());
        let late = oldest.map(|(_, offset)| {
            match (self.offsets.waiting_for(), self.offsets.held_acks()) {
                (InputWait::Output, 0) => {
                    self.unfinished(offset, "its output was not delivered in time")
                }
                // Behind handlers that are still at work, the newest output is always on its way.
                (InputWait::Output, held) => self.unfinished(
                    offset,
                    &format!("time ran out with {held} later Acks still to come"),
                ),
                _ => self.unfinished(offset, "its Ack did not come in time"),
            }
        });
        self.offsets.void_acks();
        match take(&mut self.stream.failure) {
            Some((error, false)) => Some(error),
            _ => late,
        }
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.signals.stream = true;
        self.signals.waiters = true;
    }

    /// Asks for what is finished to be committed now, and gives its revision.
    pub(crate) fn request_commit(&mut self) -> u64 {
        let revision = self.work_revision();
        if revision > self.commits.confirmed && !self.commits.is_due && !self.is_released() {
            self.commits.is_due = true;
            self.signals.review = true;
        }
        revision
    }

    /// `None` while `revision` may yet be confirmed.
    pub(crate) fn commit_outcome(&self, revision: u64) -> Option<Result<()>> {
        let too_late =
            || Err(self.not_committed(ErrorKind::Revoked, "before the partition was given up"));
        let outcome = self.commits.outcome(revision, self.offsets.is_txn_committing());
        outcome.or_else(|| self.is_released().then(too_late))
    }

    pub(crate) fn not_committed(&self, kind: ErrorKind, when: &str) -> Error {
        let message = format!("finished work on {} was not committed {when}", self.partition);
        Error::new(kind, message)
            .at_partition(self.partition.clone())
            .caused_by_any(self.commits.error.clone())
    }

    pub(super) fn revision(&self) -> u64 {
        self.offsets.commit_point().map_or(0, |commit| commit.revision)
    }

    /// The revision that has to be confirmed for all finished work to be committed.
    fn work_revision(&self) -> u64 {
        let revision = self.revision();
        if self.commits.refresh.is_all_of(revision) { 0 } else { revision }
    }

    /// The revision of the consumer's own latest commit, which must land before a transaction's.
    pub(crate) fn sent_revision(&self) -> u64 {
        self.commits.sent
    }

    pub(crate) fn committed(&self) -> Option<Position> {
        self.commits.position
    }

    /// Why the stream has failed, or else why the latest commit did.
    pub(crate) fn last_error(&self) -> Option<Error> {
        self.failure().or_else(|| self.commits.error.clone())
    }

    /// What the stream fails with, until a seek or a rewind.
    pub(crate) fn failure(&self) -> Option<Error> {
        self.stream.failure.as_ref().map(|(error, _)| error.clone())
    }

    /// What it waits on once its stream has ended or been dropped, and since when, if that is known.
    pub(crate) fn wait_without_stream(&self) -> (InputWait, Option<Instant>) {
        let reason = match self.ending() {
            Some(Ending::Revoked | Ending::Lost) => InputWait::Rebalance,
            _ if self.offsets.waiting_for() == InputWait::Output => InputWait::Output,
            _ => InputWait::Application,
        };
        (reason, self.ended_at)
    }

    /// Its offset, and about when it was handed out.
    pub(crate) fn oldest_unfinished(&mut self, now: Instant) -> Option<(i64, Instant)> {
        let (id, offset) = self.offsets.oldest_unfinished()?;
        self.oldest.take_if(|(known, _)| *known != id);
        Some((offset, self.oldest.get_or_insert((id, now)).1))
    }

    #[inline]
    pub(crate) fn ending(&self) -> Option<Ending> {
        match self.phase {
            Phase::FetchingOffset | Phase::Reading(_) | Phase::Pausing { .. } => None,
            Phase::Draining { ending, .. }
            | Phase::Committing { ending, .. }
            | Phase::Released(ending) => Some(ending),
        }
    }

    pub(crate) fn is_reading(&self) -> bool {
        matches!(self.phase, Phase::Reading(_))
    }

    pub(crate) fn is_released(&self) -> bool {
        matches!(self.phase, Phase::Released(_))
    }
}
