//! One partition's unfinished records, the offset to commit, and the transaction that has Acks of it.

mod chunk;
mod txn;

use std::collections::VecDeque;
use std::mem::take;

use crate::error::Error;
use crate::group::Commit;
use crate::position::Position;
use crate::stats::InputWait;

/// Numbers the Acks of one assignment in the order in which they were handed out.
pub(crate) type AckId = u64;
/// Tells apart the transactions of this process.
pub(crate) type TxnId = u64;

/// In the log's order come the finished records, then the [`Span`] of a transaction, then the window.
#[derive(Debug, Default)]
pub(super) struct OffsetTracker {
    finished: Option<Position>,
    /// What a transaction committed, while only markers have been finished since. Those are not worth a commit,
    /// because one that arrived late would undo later transactions.
    txn_commit: Option<Position>,
    /// Grows whenever there is something new to commit. Offsets cannot tell, since a seek may go back.
    revision: u64,
    txn: Txn,
    /// From the oldest unfinished Ack on. Acks with an id below `first_id` are finished or void.
    window: VecDeque<Entry>,
    first_id: AckId,
    /// The highest id that has been given to a transaction.
    last_included: AckId,
    /// The Acks and deliveries that the window is waiting for.
    pending: usize,
    /// Those of the deliveries that are a transaction's. It ends only when the application has received enough, so
    /// their Acks must not close the window.
    txn_deliveries: usize,
    /// The Ack that a chunk is gathering records under, unless it is void. It takes no room in the window either.
    gathering: Option<AckId>,
    cursor: Cursor,
}

/// One transaction at a time has Acks of a partition, from its first until its outcome.
#[derive(Debug, Default)]
enum Txn {
    #[default]
    None,
    /// It has no span while an unfinished Ack comes before all of its own.
    Open {
        id: TxnId,
        span: Option<Span>,
    },
    /// Its Acks became void while it was open, so it can only abort.
    Void {
        id: TxnId,
    },
    Committing {
        id: TxnId,
        position: Position,
        span: Span,
    },
    /// Its Acks became void, but it may commit all the same. It keeps its span until the stream reads elsewhere.
    Detached {
        id: TxnId,
        position: Position,
        span: Option<Span>,
    },
    /// Its outcome will never be learned, so only a seek makes it safe to read or commit again.
    Unknown(Error),
}

/// Records that are finished if the transaction commits. They take no room in the window.
#[derive(Clone, Copy, Debug)]
struct Span {
    first: (AckId, i64),
    next: Position,
    /// Whether its last Ack was finished outside the transaction.
    ends_outside: bool,
}

/// How the stream stands to the tracker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Cursor {
    /// It is looking up a new position, which will count as the end of the finished records.
    #[default]
    Seeking,
    /// It reads on from the end of the window.
    Reading,
    /// It has yet to go back to here.
    Rewinding(Position),
}

#[derive(Debug)]
struct Entry {
    offset: i64,
    /// Where the next entry begins, which may be past markers and gaps.
    next: Position,
    ack: AckState,
    /// Those that have not succeeded. One that fails is counted for good.
    deliveries: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AckState {
    Held,
    Done,
    Dropped,
    Included,
    /// It was given to a transaction that cannot have it, and is read again once [`Txn`] has ended.
    Refused,
}

/// Why a transaction must not commit.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TxnError {
    VoidAck,
    OtherTxn { offset: i64 },
    Unfinished { offset: i64 },
}

impl OffsetTracker {
    pub(super) fn starting_at(committed: Option<Position>) -> Self {
        Self { finished: committed, ..Self::default() }
    }

    /// Enters records that are about to be handed out, unless the stream is not where it should be.
    #[inline]
    pub(super) fn push(&mut self, offset: i64, next: Position) -> Option<AckId> {
        match (self.cursor, &self.txn) {
            (Cursor::Seeking, _) => self.skip_to(Position::new(offset)),
            (Cursor::Rewinding(_), _) | (_, Txn::Unknown(_)) => return None,
            // A reset has taken the stream back, so what lies between is no longer finished.
            (Cursor::Reading, Txn::None)
                if self.window.is_empty()
                    && self.finished.is_some_and(|at| at.offset() > offset) =>
            {
                self.finish_at(Position::new(offset))
            }
            (Cursor::Reading, _) => {}
        }
        self.window.push_back(Entry { offset, next, ack: AckState::Held, deliveries: 0 });
        self.pending += 1;
        Some(self.first_id + self.window.len() as AckId - 1)
    }

    /// Notes that there is nothing to hand out before `position`. That also makes a start such as "latest"
    /// committable before any record has come, so that the next owner does not start later still.
    pub(super) fn skip_to(&mut self, position: Position) {
        if self.cursor == Cursor::Seeking {
            self.cursor = Cursor::Reading;
            match &mut self.txn {
                Txn::Detached { span, .. } => *span = None,
                Txn::Unknown(_) => {
                    self.txn = Txn::None;
                    self.recommit();
                }
                _ => {}
            }
            self.finish_at(position);
        } else if let Some(entry) = self.window.back_mut() {
            entry.next = position;
        } else if let Txn::Open { span: Some(span), .. } | Txn::Committing { span, .. } =
            &mut self.txn
        {
            span.next = position;
        } else if self.txn_commit.is_some() {
            self.finished = Some(position);
        } else {
            self.finish_at(position);
        }
    }

    /// False if the Ack is void.
    #[inline]
    pub(super) fn add_delivery(&mut self, id: AckId, in_txn: bool) -> bool {
        let Some(entry) = self.entry(id) else { return false };
        entry.deliveries += 1;
        self.pending += 1;
        self.txn_deliveries += usize::from(in_txn);
        true
    }

    /// Gives the Ack's offset, unless it is void.
    #[inline]
    pub(super) fn end_delivery(&mut self, id: AckId, in_txn: bool, succeeded: bool) -> Option<i64> {
        let offset = self.end_wait(id, |entry| entry.deliveries -= u32::from(succeeded))?;
        self.txn_deliveries -= usize::from(in_txn);
        Some(offset)
    }

    /// Gives the Ack's offset, unless it is void.
    #[inline]
    pub(super) fn end_ack(&mut self, id: AckId, state: AckState) -> Option<i64> {
        self.end_wait(id, |entry| entry.ack = state)
    }

    #[inline]
    fn end_wait(&mut self, id: AckId, change: impl FnOnce(&mut Entry)) -> Option<i64> {
        let entry = self.entry(id)?;
        change(entry);
        let offset = entry.offset;
        self.pending -= 1;
        while let Some(entry) = self.window.pop_front_if(|entry| entry.is_finished()) {
            let ends_outside = entry.ack == AckState::Done;
            let next = entry.next;
            match &mut self.txn {
                Txn::Open { span: Some(span), .. } | Txn::Committing { span, .. } => {
                    *span = Span { next, ends_outside, ..*span };
                }
                Txn::Open { span, .. } if !ends_outside => {
                    *span = Some(Span { first: (self.first_id, entry.offset), next, ends_outside });
                }
                _ => self.finish_at(next),
            }
            self.first_id += 1;
        }
        Some(offset)
    }

    /// Makes every Ack that is out count for nothing, as a seek does.
    pub(super) fn void_acks(&mut self) {
        self.txn = match take(&mut self.txn) {
            Txn::Open { id, .. } => Txn::Void { id },
            Txn::Committing { id, position, span } => {
                Txn::Detached { id, position, span: Some(span) }
            }
            other => other,
        };
        self.clear_window(Cursor::Seeking);
    }

    /// Voids the window, and says where to read again. A transaction that can still commit keeps its records.
    pub(super) fn rewind(&mut self) -> Option<Position> {
        self.txn = match take(&mut self.txn) {
            Txn::Open { id, .. } if self.has_ack(AckState::Included) => Txn::Void { id },
            Txn::Detached { id, position, span: Some(span) } => {
                Txn::Committing { id, position, span }
            }
            other => other,
        };
        self.clear_window(if self.finished.is_some() { Cursor::Reading } else { Cursor::Seeking });
        self.span().map(|span| span.next).or(self.finished)
    }

    /// Where the stream must go back to after an abort. It is told once.
    pub(super) fn take_rewind(&mut self) -> Option<Position> {
        let Cursor::Rewinding(position) = self.cursor else { return None };
        self.cursor = Cursor::Reading;
        Some(position)
    }

    /// Makes the commit point count as new, though it has not moved.
    pub(super) fn recommit(&mut self) {
        self.revision += 1;
    }

    /// Gives back the memory of a burst that has passed.
    pub(super) fn shrink(&mut self) {
        if self.window.is_empty() {
            self.window.shrink_to(64);
        }
    }

    fn clear_window(&mut self, cursor: Cursor) {
        self.first_id += self.window.len() as AckId;
        self.window = VecDeque::new();
        self.pending = 0;
        self.txn_deliveries = 0;
        self.gathering = None;
        self.cursor = cursor;
    }

    #[inline]
    fn finish_at(&mut self, position: Position) {
        let is_here = |other: Option<Position>| {
            other.is_some_and(|other| other.offset() == position.offset())
        };
        if !is_here(self.txn_commit.take().or(self.finished)) {
            self.revision += 1;
        }
        // At the same offset, the position that is known may have a leader epoch that this one lacks.
        if !is_here(self.finished) {
            self.finished = Some(position);
        }
    }

    #[inline]
    fn entry(&mut self, id: AckId) -> Option<&mut Entry> {
        self.window.get_mut(usize::try_from(id.checked_sub(self.first_id)?).ok()?)
    }

    fn has_ack(&self, state: AckState) -> bool {
        self.window.iter().any(|entry| entry.ack == state)
    }

    #[inline]
    fn span(&self) -> Option<Span> {
        match self.txn {
            Txn::Open { span, .. } => span,
            Txn::Committing { span, .. } => Some(span),
            _ => None,
        }
    }

    pub(super) fn revision(&self) -> u64 {
        self.revision
    }

    /// What the group should have as this partition's offset, if that is known.
    pub(super) fn commit_point(&self) -> Option<Commit> {
        let position = self.txn_commit.or(self.finished)?;
        self.unknown_outcome().is_none().then_some(Commit { position, revision: self.revision })
    }

    pub(super) fn is_rewinding(&self) -> bool {
        matches!(self.cursor, Cursor::Rewinding(_))
    }

    /// Whether nothing more can finish: each Ack has either finished or failed.
    #[inline]
    pub(super) fn is_drained(&self) -> bool {
        self.pending == 0 && !matches!(self.txn, Txn::Open { .. } | Txn::Committing { .. })
    }

    #[inline]
    pub(super) fn is_void(&self, id: AckId) -> bool {
        id < self.first_id
    }

    /// The Acks that count against the window's size.
    #[inline]
    pub(super) fn window_len(&self) -> usize {
        self.window
            .len()
            .saturating_sub(self.txn_deliveries + usize::from(self.gathering.is_some()))
    }

    /// The id and offset of the oldest unfinished Ack.
    pub(super) fn oldest_unfinished(&self) -> Option<(AckId, i64)> {
        let first_in_window = self.window.front().map(|entry| (self.first_id, entry.offset));
        self.span().map(|span| span.first).or(first_in_window)
    }

    /// What the window's first Ack is waiting for.
    pub(super) fn waiting_for(&self) -> InputWait {
        match self.window.front() {
            Some(Entry { ack: AckState::Done, .. }) => InputWait::Output,
            _ => InputWait::AckWindow,
        }
    }

    /// How many Acks the application still has.
    pub(super) fn held_acks(&self) -> usize {
        self.window.iter().filter(|entry| entry.ack == AckState::Held).count()
    }
}

impl Entry {
    #[inline]
    fn is_finished(&self) -> bool {
        self.deliveries == 0 && matches!(self.ack, AckState::Done | AckState::Included)
    }
}
