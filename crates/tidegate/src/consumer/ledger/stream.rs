//! The ledger as the partition's stream sees it.

use std::sync::atomic::Ordering;
use std::task::Waker;

use super::{Handle, Ledger, State};
use crate::consumer::hub::remember;
use crate::consumer::window::Seq;
use crate::error::Error;
use crate::position::{Position, Start};
use crate::stats::InputWait;

/// Whether the stream may hand out a record.
#[derive(Debug)]
pub(in crate::consumer) enum Gate {
    Open,
    Full(InputWait),
    Failed(Error),
    /// A transaction was aborted, so the stream must go back to here. It is told once.
    Rewound(Position),
    Ended,
}

impl Ledger {
    #[inline]
    pub(in crate::consumer) fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed) || self.hub.context.is_stopped()
    }

    /// `waker` is woken when the answer changes.
    pub(in crate::consumer) fn gate(&self, waker: &Waker) -> Gate {
        self.gate_locked(&mut self.state.lock(), waker)
    }

    fn gate_locked(&self, state: &mut State, waker: &Waker) -> Gate {
        if state.ending.is_some() || self.hub.context.is_stopped() {
            return self.hub.failure().map_or(Gate::Ended, Gate::Failed);
        }
        if let Some(to) = state.rewind.take() {
            self.interrupted.store(state.failure.is_some(), Ordering::Relaxed);
            return Gate::Rewound(to);
        }
        if let Some(failure) = &mut state.failure {
            failure.heard = true;
            return Gate::Failed(failure.error.clone());
        }
        remember(&mut state.reader, waker);
        state.blocked = (state.window.len() >= self.capacity).then(|| state.window.obstacle());
        state.blocked.map_or(Gate::Open, Gate::Full)
    }

    /// Enters records that are about to be handed out, and says whether there is room for more.
    /// `None` if the assignment has just ended, been rewound or been cast into doubt: they must
    /// then be read again.
    #[inline]
    pub(in crate::consumer) fn issue(&self, offset: i64, next: Position) -> Option<(Seq, bool)> {
        let mut state = self.state.lock();
        // A seek clears the failure at once, and the doubt when it finds its place.
        let is_in_doubt = state.doubt.is_some() && state.failure.is_some();
        if state.ending.is_some() || state.rewind.is_some() || is_in_doubt {
            return None;
        }
        state.follow_seek();
        let seq = state.window.push(offset, next);
        self.list(&mut state);
        Some((seq, state.window.len() < self.capacity))
    }

    /// The stream has nothing to hand out before `cursor`, for now or, `at_end`, for good.
    pub(in crate::consumer) fn idle(
        &self,
        cursor: Option<Position>,
        at_end: bool,
        waker: &Waker,
    ) -> Gate {
        let mut state = self.state.lock();
        let gate = self.gate_locked(&mut state, waker);
        if matches!(gate, Gate::Open) {
            cursor.into_iter().for_each(|cursor| self.pass(&mut state, cursor));
            state.unread.take_if(|_| at_end);
        }
        gate
    }

    /// Once the assignment has ended there is nothing left to read, and its Acks still count.
    pub(in crate::consumer) fn seek(&self, to: Start) {
        let mut state = self.state.lock();
        if state.ending.is_none() && !self.hub.context.is_stopped() {
            self.restart(&mut state);
            if let Start::At(position) = to
                && position.offset() >= 0
            {
                self.pass(&mut state, position);
            }
        }
    }

    fn pass(&self, state: &mut State, cursor: Position) {
        let revision = state.window.revision();
        state.follow_seek();
        state.window.pass(cursor);
        if state.window.revision() != revision {
            self.list(state);
        }
    }

    /// Makes a hand-over wait for a handle. False if it is too late for that.
    pub(in crate::consumer) fn hold_handle(&self) -> bool {
        let mut state = self.state.lock();
        let open = state.ending.is_none();
        if open {
            state.handle = Handle::Held;
        }
        open
    }

    pub(in crate::consumer) fn drop_handle(&self) {
        self.state.lock().handle = Handle::Dropped;
        self.bell.wake_by_ref();
    }
}
