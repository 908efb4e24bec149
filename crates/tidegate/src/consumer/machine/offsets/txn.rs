//! How a transaction takes a partition's Acks, and what its outcome does to them.

use std::mem::take;

use super::{AckId, AckState, Cursor, OffsetTracker, Span, Txn, TxnError, TxnId};
use crate::error::Error;
use crate::group::Commit;
use crate::position::Position;

impl OffsetTracker {
    /// Leaves an Ack to a transaction, and says whether it is that transaction's first.
    #[inline]
    pub(crate) fn include(&mut self, ack: AckId, txn: TxnId) -> Result<bool, TxnError> {
        let offset = self.entry(ack).ok_or(TxnError::VoidAck)?.offset;
        let outcome = match self.txn {
            Txn::Open { id, .. } if id == txn => Ok(false),
            Txn::None => {
                self.txn = Txn::Open { id: txn, span: None };
                Ok(true)
            }
            Txn::Void { id } if id == txn => Err(TxnError::VoidAck),
            _ => Err(TxnError::OtherTxn { offset }),
        };
        if outcome.is_ok() {
            self.last_included = self.last_included.max(ack);
        }
        self.end_ack(ack, if outcome.is_ok() { AckState::Included } else { AckState::Refused });
        outcome
    }

    /// For an Ack that waits for a record of `txn`: whether it is included in that transaction. One that is done is
    /// included now if a later one is, which it would otherwise keep from committing.
    pub(crate) fn commit_with(&mut self, ack: AckId, txn: TxnId) -> bool {
        if !matches!(self.txn, Txn::Open { id, .. } if id == txn) || ack > self.last_included {
            return false;
        }
        let Some(entry) = self.entry(ack) else { return false };
        if entry.ack == AckState::Done {
            entry.ack = AckState::Included;
        }
        entry.ack == AckState::Included
    }

    /// Fixes the position that the transaction commits. A later call says whether it still may.
    pub(crate) fn prepare_txn(&mut self, txn: TxnId) -> Result<Position, TxnError> {
        match self.txn {
            _ if self.has_ack(AckState::Included) => {
                Err(TxnError::Unfinished { offset: self.window[0].offset })
            }
            Txn::Open { id, span: Some(span) } if id == txn => {
                self.txn = Txn::Committing { id, position: span.next, span };
                Ok(span.next)
            }
            Txn::Committing { id, position, .. } if id == txn => Ok(position),
            _ => Err(TxnError::VoidAck),
        }
    }

    /// Gives what the transaction has committed, if it has.
    pub(crate) fn end_txn(&mut self, is_committed: bool) -> Option<Commit> {
        let mut must_rewind = self.has_ack(AckState::Refused);
        let commit = match take(&mut self.txn) {
            Txn::Committing { position, span, .. } if is_committed => {
                Some(self.on_txn_committed(position, Some(span)))
            }
            Txn::Detached { position, span, .. } if is_committed => {
                Some(self.on_txn_committed(position, span))
            }
            Txn::Open { .. } | Txn::Committing { .. } => {
                must_rewind = true;
                None
            }
            _ => None,
        };
        if must_rewind {
            self.clear_window(self.finished.map_or(Cursor::Seeking, Cursor::Rewinding));
        }
        commit
    }

    fn on_txn_committed(&mut self, position: Position, span: Option<Span>) -> Commit {
        self.revision += 1;
        let commit = Commit { position, revision: self.revision };
        self.finished = span.map(|span| span.next).or(self.finished);
        if span.is_some_and(|span| span.next == position || !span.ends_outside) {
            self.txn_commit = Some(position);
        } else {
            // A seek or later Acks have moved on from it.
            self.txn_commit = None;
            self.recommit();
        }
        commit
    }

    pub(crate) fn mark_unknown(&mut self, error: Error) {
        self.txn = Txn::Unknown(error);
        self.clear_window(Cursor::Reading);
    }

    pub(crate) fn txn_id(&self) -> Option<TxnId> {
        match self.txn {
            Txn::Open { id, .. }
            | Txn::Void { id }
            | Txn::Committing { id, .. }
            | Txn::Detached { id, .. } => Some(id),
            Txn::None | Txn::Unknown(_) => None,
        }
    }

    pub(crate) fn is_txn_committing(&self) -> bool {
        matches!(self.txn, Txn::Committing { .. } | Txn::Detached { .. })
    }

    pub(crate) fn unknown_outcome(&self) -> Option<&Error> {
        if let Txn::Unknown(error) = &self.txn { Some(error) } else { None }
    }
}
