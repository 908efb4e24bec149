//! The deliveries that a partition's Acks wait for.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use crate::consumer::machine::{AckId, Assignment};
use crate::error::Result;
use crate::producer::{Delivery, PendingDelivery, TxnPromise};

#[derive(Debug, Default)]
pub(super) struct Outputs {
    /// In the order in which they were added. Only the first is watched, so the driver is woken once for each batch.
    pending: VecDeque<Output>,
    /// The first to fail, while its Ack counts. Only one is kept, since each keeps its whole batch in memory.
    failed: Option<(AckId, PendingDelivery)>,
}

#[derive(Debug)]
struct Output {
    ack: AckId,
    delivery: PendingDelivery,
    /// A record of a transaction counts only once that has committed.
    txn: Option<Arc<TxnPromise>>,
}

/// Which deliveries to ask for their outcomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Check {
    /// Up to the first that is still to come.
    Oldest,
    /// This also finds a failure that hides behind a slower delivery.
    All,
}

impl Outputs {
    #[inline]
    pub(super) fn add(
        &mut self,
        ack: AckId,
        mut delivery: Delivery,
        assignment: &mut Assignment,
        driver: &Waker,
    ) {
        let is_first = self.pending.front().is_none_or(|first| assignment.is_void(first.ack));
        let txn = delivery.txn.take();
        self.pending.push_back(Output { ack, delivery: delivery.into_pending(), txn });
        if is_first {
            self.check(Check::Oldest, assignment, driver);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Tells the assignment of those that have ended, and forgets those behind void Acks: their inputs are read again.
    pub(super) fn check(&mut self, check: Check, assignment: &mut Assignment, driver: &Waker) {
        let Self { pending, failed } = self;
        failed.take_if(|(ack, _)| assignment.is_void(*ack));
        let mut cx = Context::from_waker(driver);
        let mut has_ended = |output: &mut Output| {
            if assignment.is_void(output.ack) {
                return true;
            }
            let Poll::Ready(outcome) = output.poll(&mut cx, assignment) else { return false };
            if outcome.is_err() {
                failed.get_or_insert_with(|| (output.ack, output.delivery.clone()));
            }
            assignment.on_delivery_ended(output.ack, output.txn.is_some(), outcome);
            true
        };
        while pending.pop_front_if(&mut has_ended).is_some() {}
        if check == Check::All {
            pending.retain_mut(|output| !has_ended(output));
            if pending.is_empty() {
                pending.shrink_to(64);
            }
        }
    }

    /// Takes those of whose failure the application has not heard, or would not hear if their Acks became void.
    pub(super) fn take_unreported(&mut self, assignment: &Assignment) -> Vec<PendingDelivery> {
        let failed = self.failed.take().filter(|_| assignment.has_unreported_failure());
        let pending = self.pending.drain(..).map(|output| (output.ack, output.delivery));
        let live = failed.into_iter().chain(pending).filter(|(ack, _)| !assignment.is_void(*ack));
        live.map(|(_, delivery)| delivery).collect()
    }
}

impl Output {
    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>, assignment: &mut Assignment) -> Poll<Result<()>> {
        // Not the `DeliveryError` itself, which would keep its whole batch in memory.
        ready!(self.delivery.poll(cx)).map_err(|failed| failed.error().clone())?;
        match &self.txn {
            Some(txn) if !assignment.commit_with(self.ack, txn.id) => txn.poll(cx),
            _ => Poll::Ready(Ok(())),
        }
    }
}
