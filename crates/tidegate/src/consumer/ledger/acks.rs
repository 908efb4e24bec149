//! The ledger as Acks and their deliveries see it.

use std::task::{Context, Poll, Waker};

use super::{Handle, Ledger, State};
use crate::consumer::window::{Release, Seq};
use crate::producer::{Delivery, DeliveryError};

impl Ledger {
    #[inline]
    pub(in crate::consumer) fn done(&self, seq: Seq) {
        self.release(&mut self.state.lock(), seq, Release::Acked);
    }

    pub(in crate::consumer) fn dropped(&self, seq: Seq) {
        let mut state = self.state.lock();
        let Some(offset) = self.release(&mut state, seq, Release::Failed) else { return };
        if state.ending.is_none() && !self.hub.is_stopping() {
            let why = "its Ack was dropped; call `done` on every Ack, or `rewind` to read it again";
            self.fail(&mut state, self.unfinished(offset, why));
        }
    }

    /// Behind a void Ack the delivery is just dropped, so its failure goes to the producer.
    #[inline]
    pub(in crate::consumer) fn attach(&self, seq: Seq, delivery: Delivery) {
        let mut state = self.state.lock();
        if state.window.hold(seq) {
            state.deliveries.push_back((seq, delivery.into_ticket()));
            if state.deliveries.len() == 1 {
                self.collect_oldest_deliveries(&mut state);
                self.list(&mut state);
            }
        }
    }

    /// Collects outcomes in order, up to the first that is still to come, and watches that one.
    /// So the steward is woken once for each batch at most.
    pub(super) fn collect_oldest_deliveries(&self, state: &mut State) {
        let mut cx = Context::from_waker(&self.bell);
        while let Some((seq, ticket)) = state.deliveries.front_mut() {
            let (seq, Poll::Ready(outcome)) = (*seq, ticket.poll(&mut cx)) else { return };
            state.deliveries.pop_front();
            self.delivered(state, seq, outcome);
        }
    }

    /// Also finds a failure that hides behind a slower delivery.
    pub(super) fn collect_all_deliveries(&self, state: &mut State) {
        let mut cx = Context::from_waker(&self.bell);
        let mut deliveries = std::mem::take(&mut state.deliveries);
        deliveries.retain_mut(|(seq, ticket)| {
            ticket.poll(&mut cx).map(|outcome| self.delivered(state, *seq, outcome)).is_pending()
        });
        state.deliveries = deliveries;
    }

    fn delivered(&self, state: &mut State, seq: Seq, outcome: Result<(), DeliveryError>) {
        let how = if outcome.is_ok() { Release::Delivered } else { Release::Failed };
        if let (Some(offset), Err(cause)) = (self.release(state, seq, how), outcome) {
            // Not the `DeliveryError` itself, which would keep its whole batch in memory.
            let error =
                self.unfinished(offset, "its output failed").caused_by(cause.error().clone());
            self.fail(state, error);
        }
    }

    #[inline]
    pub(super) fn release(&self, state: &mut State, seq: Seq, how: Release) -> Option<i64> {
        let offset = state.window.release(seq, how)?;
        if matches!(how, Release::Acked | Release::Delivered) {
            state.transacted = None;
        }
        self.list(state);
        if let Some(obstacle) = state.blocked
            && (state.window.len() < self.capacity || state.window.obstacle() != obstacle)
        {
            state.blocked = None;
            state.reader.take().into_iter().for_each(Waker::wake);
        }
        if state.window.is_settled() && (state.ending.is_some() || state.handle == Handle::Dropped)
        {
            self.bell.wake_by_ref();
        }
        Some(offset)
    }
}
