//! Which of a partition's commits have been sent, and which confirmed.

use std::mem::take;
use std::time::Duration;

use tokio::time::Instant;

use super::offsets::OffsetTracker;
use crate::error::{Error, ErrorKind, Result};
use crate::group::Commit;
use crate::position::Position;
use crate::time::after;

#[derive(Debug, Default)]
pub(super) struct Commits {
    /// The latest revision that was given to the group, which retries it until it is confirmed or refused.
    pub(super) sent: u64,
    pub(super) confirmed: u64,
    /// The group's position, as of `confirmed`.
    pub(super) position: Option<Position>,
    /// Why the latest attempt failed.
    pub(super) error: Option<Error>,
    /// Whether to commit as soon as no transaction stands in the way.
    pub(super) is_due: bool,
    repair: Repair,
    pub(super) refresh: Refresh,
}

/// A coordinator counts an offset's retention from its commit, so that of a quiet partition would be deleted as soon
/// as no member subscribed to its topic. It is therefore committed again, in rounds and when the consumer stops.
#[derive(Debug, Default)]
pub(super) struct Refresh {
    /// Whether work has been committed since the last round, which makes a refresh needless.
    is_fresh: bool,
    /// Whether to refresh as soon as no transaction has Acks of the partition.
    pub(super) is_due: bool,
    /// The latest revision that only repeats a confirmed offset.
    revision: Option<u64>,
}

impl Refresh {
    pub(super) fn request(&mut self) {
        self.is_due |= !take(&mut self.is_fresh);
    }

    /// Whether nothing would be repeated if `revision` were never confirmed.
    pub(super) fn is_all_of(&self, revision: u64) -> bool {
        self.revision == Some(revision)
    }
}

/// A commit that went unanswered may yet arrive, and undo later ones. So the offset is committed again once that
/// request has surely timed out, and a last time when the partition is given up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Repair {
    #[default]
    NotNeeded,
    At(Instant),
    AtTheEnd,
}

impl Commits {
    /// The commit to send now. There is none while a transaction is committing, whose offset it could overwrite.
    pub(super) fn poll(&mut self, offsets: &mut OffsetTracker, now: Instant) -> Option<Commit> {
        if offsets.is_txn_committing() {
            return None;
        }
        if self.is_repair_due(now) {
            self.repair = Repair::AtTheEnd;
            self.is_due = true;
            let was_refresh = self.refresh.is_all_of(offsets.revision());
            offsets.recommit();
            self.refresh.revision = was_refresh.then_some(offsets.revision());
        }
        if offsets.txn_id().is_none() && take(&mut self.refresh.is_due) {
            self.is_due = true;
            if offsets.commit_point().is_some_and(|commit| commit.revision <= self.confirmed) {
                offsets.recommit();
                self.refresh.revision = Some(offsets.revision());
            }
        }
        if !take(&mut self.is_due) {
            return None;
        }
        let commit = offsets.commit_point().filter(|commit| commit.revision > self.confirmed)?;
        let was_refused = self.error.take_if(|error| !error.is_retriable()).is_some();
        if commit.revision == self.sent && !was_refused {
            return None;
        }
        self.sent = commit.revision;
        Some(commit)
    }

    pub(super) fn on_confirmed(&mut self, commit: Commit) {
        if commit.revision >= self.confirmed {
            self.confirmed = commit.revision;
            self.position = Some(commit.position);
            self.error = None;
            self.refresh.is_fresh = !self.refresh.is_all_of(commit.revision);
            self.refresh.is_due &= !self.refresh.is_fresh;
        }
    }

    pub(super) fn on_error(&mut self, error: Error, request_timeout: Duration, now: Instant) {
        if error.code().is_none() {
            self.repair = Repair::At(after(now, request_timeout));
        }
        self.error = Some(error);
    }

    /// Makes the last commit due.
    pub(super) fn finish(&mut self, now: Instant) {
        self.is_due = true;
        if self.repair != Repair::NotNeeded {
            self.repair = Repair::At(now);
        }
    }

    /// Whether the wait for the last commit is over. A topic that was deleted is not worth waiting for.
    pub(super) fn is_finished(&self, revision: u64, now: Instant) -> bool {
        let code = self.error.as_ref().and_then(Error::code);
        let topic_is_gone = code.is_some_and(|code| code.kind() == ErrorKind::UnknownTopic);
        topic_is_gone || (self.outcome(revision, false).is_some() && !self.is_repair_due(now))
    }

    /// `None` while `revision` may yet be confirmed. A refusal does not stand for a commit that is still due, unless
    /// that is held back by a transaction, which is itself waiting for the outcome of the last one sent.
    pub(super) fn outcome(&self, revision: u64, is_txn_committing: bool) -> Option<Result<()>> {
        if self.confirmed >= revision {
            return Some(Ok(()));
        }
        let will_retry = self.is_due && !(is_txn_committing && revision <= self.sent);
        self.error.clone().filter(|error| !error.is_retriable() && !will_retry).map(Err)
    }

    pub(super) fn repair_at(&self) -> Option<Instant> {
        if let Repair::At(at) = self.repair { Some(at) } else { None }
    }

    fn is_repair_due(&self, now: Instant) -> bool {
        self.repair_at().is_some_and(|at| at <= now)
    }
}
