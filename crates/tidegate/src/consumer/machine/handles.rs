//! What a partition's stream, its Acks and transactions do to its [`Assignment`], each on its own task.

use super::assignment::{Assignment, Handle, Phase, Stream};
use super::offsets::{AckId, AckState, TxnError, TxnId};
use crate::consumer::TxnOutcome;
use crate::error::{Error, ErrorKind, Result};
use crate::position::{Position, Start};
use crate::stats::InputWait;

/// Whether the stream may hand out a record.
#[derive(Debug)]
pub(crate) enum StreamState {
    Ready,
    WindowFull(InputWait),
    Failed(Error),
    /// A transaction was aborted, so the stream must go back to here. It is told once.
    Rewound(Position),
    Ended,
}

impl Assignment {
    pub(crate) fn poll_stream(&mut self) -> StreamState {
        if self.ending().is_some() {
            return StreamState::Ended;
        }
        if let Some(position) = self.offsets.take_rewind() {
            self.signals.waiters = true;
            return StreamState::Rewound(position);
        }
        if let Some((error, is_reported)) = &mut self.stream.failure {
            *is_reported = true;
            return StreamState::Failed(error.clone());
        }
        self.stream.wait = self.window_wait();
        self.stream.wait.map_or(StreamState::Ready, StreamState::WindowFull)
    }

    /// Enters records that are about to be handed out, and says whether there is room for more. `None` if the stream
    /// has just been interrupted: they must not be handed out, and will be read again.
    #[inline]
    pub(crate) fn hand_out(&mut self, offset: i64, next: Position) -> Option<(AckId, bool)> {
        if self.ending().is_some() {
            return None;
        }
        let id = self.offsets.push(offset, next)?;
        self.note_progress();
        Some((id, self.offsets.window_len() < self.ack_window))
    }

    /// A stream that is [ready](StreamState::Ready) has nothing before `position`, for now or, `is_at_end`, for good.
    pub(crate) fn on_idle(&mut self, position: Option<Position>, is_at_end: bool) {
        if let Some(position) = position {
            let revision = self.revision();
            self.offsets.skip_to(position);
            if self.revision() != revision {
                self.note_progress();
            }
        }
        if is_at_end && !self.stream.is_at_end {
            self.stream.is_at_end = true;
            self.signals.waiters = true;
        }
    }

    /// Once the assignment has ended there is nothing left to read, and its Acks still count.
    pub(crate) fn seek(&mut self, to: Start) {
        if self.ending().is_none() {
            self.offsets.void_acks();
            self.restart_stream();
            if let Start::At(position) = to {
                self.on_idle(Some(position).filter(|position| position.offset() >= 0), false);
            }
        }
    }

    /// Readies the stream to read what is unfinished again, and says from where, if that is known.
    pub(crate) fn rewind(&mut self) -> Option<Position> {
        if self.ending().is_some() {
            return None;
        }
        let position = self.offsets.rewind();
        self.restart_stream();
        if let Some(error) = self.offsets.unknown_outcome() {
            self.fail(error.clone());
        }
        position
    }

    /// Makes a hand-over wait for the handle. False if it is too late for that.
    pub(crate) fn on_handle_created(&mut self) -> bool {
        let Phase::Reading(handle) = &mut self.phase else { return false };
        *handle = Handle::Held;
        true
    }

    pub(crate) fn on_handle_dropped(&mut self) {
        match &mut self.phase {
            Phase::Reading(handle) => *handle = Handle::Dropped,
            Phase::Draining { awaits_handle, .. } => *awaits_handle = false,
            _ => return,
        }
        self.signals.review = true;
    }

    #[inline]
    pub(crate) fn on_ack_done(&mut self, id: AckId) {
        if self.offsets.end_ack(id, AckState::Done).is_some() {
            self.on_window_changed();
        }
    }

    /// At the end of an assignment or of the consumer, that only leaves the record to the next owner.
    pub(crate) fn on_ack_failed(&mut self, id: AckId, why: &str, is_stopping: bool) {
        let Some(offset) = self.offsets.end_ack(id, AckState::Dropped) else { return };
        self.on_window_changed();
        if self.ending().is_none() && !is_stopping {
            self.fail(self.unfinished(offset, why));
        }
    }

    /// Takes the latest Ack into a chunk. True if the chunk's earlier Ack now covers its records.
    pub(crate) fn gather(&mut self, id: AckId) -> bool {
        let is_covered = self.offsets.gather(id);
        self.on_window_changed();
        is_covered
    }

    /// False if the chunk's Ack is void.
    pub(crate) fn end_gathering(&mut self, id: AckId) -> bool {
        self.offsets.end_gathering(id)
    }

    /// Forgets a chunk's Ack. True if the stream must go back to read its records again.
    pub(crate) fn undo_gathering(&mut self, id: AckId) -> bool {
        let is_live = self.offsets.undo_gathering(id);
        if is_live {
            self.stream.is_at_end = false;
            self.signals.waiters = true;
            self.on_window_changed();
        }
        is_live
    }

    /// False if the Ack is void.
    #[inline]
    pub(crate) fn on_delivery_added(&mut self, id: AckId, in_txn: bool) -> bool {
        let is_live = self.offsets.add_delivery(id, in_txn);
        self.on_window_changed();
        is_live
    }

    #[inline]
    pub(crate) fn on_delivery_ended(&mut self, id: AckId, in_txn: bool, outcome: Result<()>) {
        let Some(offset) = self.offsets.end_delivery(id, in_txn, outcome.is_ok()) else { return };
        self.on_window_changed();
        if let Err(cause) = outcome {
            self.fail(self.unfinished(offset, "its output failed").caused_by(cause));
        }
    }

    /// Leaves an Ack to a transaction, and says whether it is that transaction's first of this partition.
    #[inline]
    pub(crate) fn include(&mut self, ack: AckId, txn: TxnId) -> Result<bool> {
        let outcome = self.offsets.include(ack, txn);
        self.on_window_changed();
        outcome.map_err(|error| self.txn_error(error))
    }

    /// Whether the transaction commits this Ack's offset, so that the Ack must not wait for its outcome.
    pub(crate) fn commit_with(&mut self, ack: AckId, txn: TxnId) -> bool {
        self.offsets.commit_with(ack, txn)
    }

    /// Fixes the position that the transaction commits, and holds the consumer's own commits back until it ends.
    /// Fails, at every call, if the transaction must not commit.
    pub(crate) fn prepare_txn(&mut self, txn: TxnId) -> Result<Position> {
        self.offsets.prepare_txn(txn).map_err(|error| self.txn_error(error))
    }

    pub(crate) fn on_txn_ended(&mut self, txn: TxnId, outcome: &TxnOutcome) {
        if self.offsets.txn_id() != Some(txn) {
            return;
        }
        if let TxnOutcome::Unknown(cause) = outcome {
            let message = format!(
                "the transaction's outcome is unknown, so the committed offset of {} is too; \
                 recreate the producer, then the consumer",
                self.partition
            );
            let error = Error::new(ErrorKind::OutcomeUnknown, message);
            let error = error.at_partition(self.partition.clone()).caused_by(cause.clone());
            self.offsets.mark_unknown(error.clone());
            self.fail(error);
        } else if let Some(commit) = self.offsets.end_txn(matches!(outcome, TxnOutcome::Committed))
        {
            self.commits.on_confirmed(commit);
            self.signals.waiters = true;
        }
        if self.offsets.is_rewinding() && self.ending().is_none() {
            self.restart_stream();
            self.signals.stream = true;
        }
        self.note_progress();
        // Commits that the transaction has held back can go now.
        self.commits.is_due |= self.ending().is_some();
        self.signals.review |= self.commits.is_due
            || self.commits.refresh.is_due
            || self.commits.repair_at().is_some()
            || self.awaits_acks();
    }

    #[inline]
    fn on_window_changed(&mut self) {
        self.note_progress();
        if self.stream.wait.is_some() && self.stream.wait != self.window_wait() {
            self.stream.wait = None;
            self.signals.stream = true;
        }
        if self.awaits_acks() && self.offsets.is_drained() {
            self.signals.review = true;
        }
    }

    #[inline]
    pub(crate) fn note_progress(&mut self) {
        if !self.is_in_next_round {
            self.is_in_next_round = true;
            self.signals.progress = true;
        }
    }

    fn restart_stream(&mut self) {
        self.stream = Stream::default();
        self.signals.waiters = true;
    }

    /// Of several failures the stream returns the earliest, which is where the commit is held.
    pub(super) fn fail(&mut self, error: Error) {
        if self.stream.failure.as_ref().is_none_or(|(known, _)| error.offset() < known.offset()) {
            self.stream.failure = Some((error, false));
        }
        self.signals.stream = true;
    }

    pub(super) fn unfinished(&self, offset: i64, why: &str) -> Error {
        let message = format!("offset {offset} of {} is unfinished: {why}", self.partition);
        Error::new(ErrorKind::Unacknowledged, message)
            .at_partition(self.partition.clone())
            .at_offset(offset)
    }

    #[cold]
    fn txn_error(&self, error: TxnError) -> Error {
        let (kind, why) = match error {
            TxnError::OtherTxn { offset } => {
                return self.unfinished(offset, "another transaction has Acks of that partition");
            }
            TxnError::Unfinished { offset } => {
                return self.unfinished(offset, "a transaction must not commit past it");
            }
            TxnError::VoidAck if self.ending().is_some() => {
                (ErrorKind::Revoked, "its assignment has ended")
            }
            TxnError::VoidAck => {
                (ErrorKind::InvalidInput, "a seek or an abort has come since it was received")
            }
        };
        Error::new(kind, format!("an Ack of {} is void: {why}", self.partition))
            .at_partition(self.partition.clone())
    }

    #[inline]
    fn awaits_acks(&self) -> bool {
        matches!(
            self.phase,
            Phase::Reading(Handle::Dropped) | Phase::Pausing { .. } | Phase::Draining { .. }
        )
    }

    fn window_wait(&self) -> Option<InputWait> {
        (self.offsets.window_len() >= self.ack_window).then(|| self.offsets.waiting_for())
    }

    /// Whether the stream must [poll](Self::poll_stream) before it reads on.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.ending().is_some() || self.stream.failure.is_some() || self.offsets.is_rewinding()
    }

    /// Whether the stream has failed, and no receive has returned that.
    pub(crate) fn has_unreported_failure(&self) -> bool {
        matches!(self.stream.failure, Some((_, false)))
    }

    /// Whether this partition keeps a consumer that has an end from ending.
    pub(crate) fn has_more_to_read(&self) -> bool {
        !self.stream.is_at_end && !self.is_released()
    }

    #[inline]
    pub(crate) fn is_void(&self, id: AckId) -> bool {
        self.offsets.is_void(id)
    }
}
