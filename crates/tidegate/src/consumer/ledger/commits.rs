//! What has been committed, and waiting for it.

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::Ledger;
use crate::consumer::Ending;
use crate::error::{Error, ErrorKind, Result};
use crate::group::Commit;
use crate::position::Position;

/// The part of a ledger that can be awaited.
#[derive(Debug, Default)]
pub(in crate::consumer) struct Status {
    pub(in crate::consumer) ending: Option<Ending>,
    pub(super) closed: bool,
    pub(super) position: Option<Position>,
    pub(super) revision: u64,
    /// Why the latest attempt to commit failed.
    error: Option<Error>,
}

impl Status {
    fn is_refused(&self) -> bool {
        self.error.as_ref().is_some_and(|error| !error.is_retriable())
    }
}

impl Ledger {
    pub(in crate::consumer) fn watch(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub(in crate::consumer) fn committed(&self) -> Option<Position> {
        self.status.borrow().position
    }

    /// Whether the partition was given up for good, other than by the consumer's own stop.
    pub(in crate::consumer) fn has_moved_on(&self) -> bool {
        let status = self.status.borrow();
        status.closed && status.ending != Some(Ending::Stopped)
    }

    /// The finished prefix, for the group to commit, if it is later than `revision`.
    ///
    /// There is none while a transaction commits this partition, whose offset it could overwrite.
    pub(in crate::consumer) fn submit(&self, revision: u64) -> Option<Commit> {
        let mut state = self.state.lock();
        let known = revision.max(self.status.borrow().revision);
        let commit =
            state.to_commit().filter(|commit| commit.revision > known && !state.is_staged())?;
        state.submitted = commit.revision;
        Some(commit)
    }

    /// Makes the finished prefix due again, unless a transaction may have committed past it.
    /// One that is committing still holds it back until its verdict.
    pub(in crate::consumer) fn reaffirm(&self) {
        let mut state = self.state.lock();
        if state.doubt.is_none() {
            let revision = state.window.revise();
            state.transacted = state.transacted.map(|commit| Commit { revision, ..commit });
            if let Some(claim) = &mut state.claim {
                claim.owes_repair = claim.staged.is_some();
            }
        }
    }

    /// Asks for the finished prefix to be committed now, and returns its revision.
    pub(in crate::consumer) fn request_commit(&self) -> u64 {
        let mut state = self.state.lock();
        self.collect_oldest_deliveries(&mut state);
        let revision = state.to_commit().map_or(0, |commit| commit.revision);
        if self.status.borrow().revision < revision
            && !std::mem::replace(&mut state.commit_now, true)
        {
            self.forget_refusal();
            self.bell.wake_by_ref();
        }
        revision
    }

    /// Keeps an earlier commit's refusal from passing for the answer to the next.
    pub(in crate::consumer) fn forget_refusal(&self) {
        self.status.send_modify(|status| _ = status.error.take_if(|it| !it.is_retriable()));
    }

    pub(in crate::consumer) async fn await_commit(
        &self,
        revision: u64,
        deadline: Instant,
    ) -> Result<()> {
        let decided =
            |status: &Status| status.revision >= revision || status.closed || status.is_refused();
        let _ = timeout_at(deadline, self.watch().wait_for(decided)).await;
        self.check_commit(revision)
    }

    /// Succeeds if `revision` is committed, and otherwise says why it is not.
    pub(in crate::consumer) fn check_commit(&self, revision: u64) -> Result<()> {
        let (status, partition) = (self.status.borrow(), &self.partition);
        let (kind, why) = match &status.error {
            _ if status.revision >= revision => return Ok(()),
            Some(error) if status.is_refused() => return Err(error.clone()),
            _ if status.closed => (ErrorKind::Revoked, "before the partition was given up"),
            _ => (ErrorKind::Timeout, "in time"),
        };
        let error =
            Error::new(kind, format!("finished work on {partition} was not committed {why}"));
        Err(error.at_partition(partition.clone()).caused_by_any(status.error.clone()))
    }

    /// A commit that is refused for good fails the stream, which would otherwise read on for ever
    /// with nothing to show for it.
    pub(in crate::consumer) fn record_commit(&self, outcome: Result<Commit>) {
        match outcome {
            Ok(Commit { position, revision }) => self.status.send_modify(|status| {
                (status.position, status.revision, status.error) = (Some(position), revision, None);
            }),
            Err(error) => {
                if !error.is_retriable() {
                    self.fail(&mut self.state.lock(), error.clone());
                }
                self.status.send_modify(|status| status.error = Some(error));
            }
        }
    }
}
