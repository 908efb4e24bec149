//! The ledger as transactions see it.
//!
//! One transaction at a time has a claim on a ledger, from its first Ack until its verdict.

use super::{Handle, Ledger, State};
use crate::consumer::Settlement;
use crate::consumer::window::{Release, Seq};
use crate::error::{Error, ErrorKind, Result};
use crate::group::Commit;
use crate::position::Position;

/// Tells apart the transactions of this process.
pub(in crate::consumer) type TransactionId = u64;

#[derive(Debug)]
pub(super) struct Claim {
    by: TransactionId,
    /// The position that the transaction commits, once that is fixed.
    pub(super) staged: Option<Position>,
    /// Another transaction was given a later Ack. The stream cannot go back for it before the verdict.
    contested: bool,
    /// A stray commit may land on top of this transaction's, whose offset must then be sent again.
    pub(super) owes_repair: bool,
}

impl Ledger {
    /// Leaves an Ack to a transaction, and says whether that began its claim.
    #[inline]
    pub(in crate::consumer) fn pledge(&self, seq: Seq, by: TransactionId) -> Result<bool> {
        let mut state = self.state.lock();
        let is_taken = state.claim.as_ref().is_some_and(|claim| claim.by != by);
        let how = if is_taken { Release::Failed } else { Release::Pledged };
        let offset = self.release(&mut state, seq, how).ok_or_else(|| self.void_ack(&state))?;
        let is_first = state.claim.is_none();
        let fresh = Claim { by, staged: None, contested: false, owes_repair: false };
        let claim = state.claim.get_or_insert(fresh);
        if is_taken {
            claim.contested = true;
            return Err(self.unfinished(offset, "another transaction has Acks of that partition"));
        }
        Ok(is_first)
    }

    /// Fixes the position that the transaction commits, and holds the group's own commits back.
    /// Fails, at every call, if the transaction must not commit.
    pub(in crate::consumer) fn stage(&self, by: TransactionId) -> Result<Position> {
        let mut state = self.state.lock();
        self.collect_all_deliveries(&mut state);
        if let Some(offset) = state.window.strander() {
            return Err(self.unfinished(offset, "a transaction must not commit past it"));
        }
        match (state.window.whole_pledge(), &mut state.claim) {
            (Some(pledge), Some(claim)) if claim.by == by => {
                Ok(*claim.staged.get_or_insert(pledge.next))
            }
            _ => Err(self.void_ack(&state)),
        }
    }

    /// The revision of the group's own latest commit, which must land before a transaction's.
    pub(in crate::consumer) fn submitted(&self) -> u64 {
        self.state.lock().submitted
    }

    /// Ends a transaction's claim, if it still has one.
    pub(in crate::consumer) fn settle(&self, by: TransactionId, settlement: &Settlement) {
        let mut state = self.state.lock();
        let Some(claim) = state.claim.take_if(|claim| claim.by == by) else { return };
        match settlement {
            Settlement::Committed => self.redeem(&mut state, &claim),
            Settlement::Aborted if state.window.has_pledges() => self.rewind(&mut state),
            Settlement::Aborted => {}
            Settlement::Unknown(cause) => self.cast_doubt(&mut state, cause),
        }
        if claim.contested && state.doubt.is_none() {
            self.rewind(&mut state);
        }
        state.window.forget_pledges();
        self.list(&mut state);
        // The last commit of a hand-over may have been held back for this verdict.
        state.commit_now |= state.ending.is_some();
        if state.ending.is_some() || state.handle == Handle::Dropped {
            self.bell.wake_by_ref();
        }
    }

    fn redeem(&self, state: &mut State, claim: &Claim) {
        let Some((pledge, position)) = state.window.redeem().zip(claim.staged) else { return };
        self.status.send_modify(|status| status.position = Some(position));
        state.transacted = None;
        if pledge.next == position || !pledge.has_tail {
            let revision = state.window.revision();
            state.transacted = Some(Commit { position, revision });
            if !claim.owes_repair {
                self.status.send_modify(|status| status.revision = revision);
            }
        }
    }

    /// Voids every Ack, and has the stream read on from the finished prefix, unless it has ended.
    fn rewind(&self, state: &mut State) {
        let finished = state.window.finished();
        if state.ending.is_some() {
            state.deliveries.clear();
            return state.window.void();
        }
        self.restart(state);
        state.window.resume(finished);
        state.rewind = finished;
        self.interrupt(state);
    }

    /// Neither reading on nor reading again is safe, and nor is any commit.
    fn cast_doubt(&self, state: &mut State, cause: &Error) {
        let message = format!(
            "only the group knows where {} stands; build the transactional producer anew, and then the consumer",
            self.partition
        );
        let error = Error::new(ErrorKind::OutcomeUnknown, message)
            .at_partition(self.partition.clone())
            .caused_by(cause.clone());
        state.deliveries.clear();
        state.window.void();
        state.transacted = state.window.commit().map(|commit| Commit { revision: 0, ..commit });
        state.doubt = Some(error.clone());
        self.fail(state, error);
    }

    fn void_ack(&self, state: &State) -> Error {
        let (kind, why) = match state.ending {
            Some(_) => (ErrorKind::Revoked, "its assignment has ended"),
            None => (ErrorKind::InvalidInput, "a seek or an abort has come since it was received"),
        };
        Error::new(kind, format!("an Ack of {} is void: {why}", self.partition))
            .at_partition(self.partition.clone())
    }
}
