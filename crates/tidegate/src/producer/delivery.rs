//! The second stage of a send: waiting for the broker.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::outcome::{DeliveryError, Receipt};
use super::slot::{Claim, Fate, Handle, Slot};

/// Resolves when a record has been written or has failed, which is within the delivery timeout.
///
/// Awaiting it is optional: the record is sent either way, and a failure that nobody awaits goes to
/// [`Producer::failures`](crate::Producer::failures) or fails the next flush. It resolves even after the producer
/// is dropped or the client is closed.
///
/// # Cancel safety
///
/// Dropping it does not call the record back.
pub struct Delivery {
    ticket: Ticket,
    /// The claim that was last made on the record.
    claim: Claim,
    /// Whether the outcome has found its way to somebody.
    told: bool,
}

impl Delivery {
    #[inline]
    pub(super) fn new(batch: &Handle, index: u32) -> Self {
        Self {
            ticket: Ticket { slot: batch.share(), index, seat: 0 },
            claim: Claim::Held,
            told: false,
        }
    }

    /// Takes on the duty of reporting a failure, so that it does not go to the failure log.
    pub(crate) fn into_ticket(mut self) -> Ticket {
        self.claim(Claim::Awaited);
        self.told = true;
        self.ticket.clone()
    }

    fn claim(&mut self, claim: Claim) {
        // Nobody needs to be told of a success, so that is not worth a lock.
        if self.claim != claim && !matches!(self.ticket.slot.fate(), Some(Fate::Written(_))) {
            self.claim = claim;
            self.ticket.slot.claim(self.ticket.index, claim);
        }
    }
}

impl Future for Delivery {
    type Output = Result<Receipt, DeliveryError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.claim(Claim::Awaited);
        let outcome =
            self.ticket.poll_fate(cx).map(|(fate, index)| fate.map(|first| first.nth(index)));
        match outcome {
            Poll::Ready(_) => self.told = true,
            Poll::Pending => self.ticket.slot.hurry(),
        }
        outcome
    }
}

impl Drop for Delivery {
    #[inline]
    fn drop(&mut self) {
        let Ticket { slot, index, .. } = &self.ticket;
        if !(self.told || self.claim == Claim::Held && slot.count_unseen(*index)) {
            self.claim(Claim::Abandoned);
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}

/// A record's place in a batch. Unlike a [`Delivery`], polling it does not cut the batch's linger short.
#[derive(Clone, Debug)]
pub(crate) struct Ticket {
    slot: Arc<Slot>,
    index: u32,
    seat: u32,
}

impl Ticket {
    /// Whether the record was written. It allocates nothing, and costs one load once the batch has ended.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), DeliveryError>> {
        self.poll_fate(cx).map(|(fate, _)| fate.map(drop))
    }

    /// Follows the record from batch to batch. Yields the receipt of its batch's first record, and its own index.
    fn poll_fate(&mut self, cx: &mut Context<'_>) -> Poll<(Result<&Receipt, DeliveryError>, u32)> {
        loop {
            match self.slot.watch(cx.waker(), &mut self.seat) {
                None => return Poll::Pending,
                Some(Fate::Moved(places)) => {
                    (self.slot, self.index) = places[self.index as usize].clone()
                }
                Some(_) => break,
            }
        }
        let index = self.index;
        match self.slot.fate() {
            Some(Fate::Written(first)) => Poll::Ready((Ok(first), index)),
            Some(Fate::Failed(failure)) => {
                Poll::Ready((Err(DeliveryError { failure: Arc::clone(failure), index }), index))
            }
            Some(Fate::Moved(_)) | None => Poll::Pending,
        }
    }
}
