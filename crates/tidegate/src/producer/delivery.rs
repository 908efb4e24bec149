//! The second stage of a send: waiting for the broker.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::outcome::{DeliveryError, Receipt};
use super::promise::{BatchPromise, BatchResult, BatchState, DeliveryStatus};
use super::{Sends, TxnPromise};
use crate::error::{Error, ErrorKind};
use crate::machine::Effects;

/// Resolves when a record has been written or has failed, which is within the delivery timeout.
///
/// Awaiting it is optional: the record is sent either way, and a failure that nobody awaits goes to
/// [`Producer::failures`](crate::Producer::failures) or fails the next flush. It resolves even after the producer
/// is dropped or the client is closed.
///
/// # Cancel safety
///
/// Dropping it does not call the record back.
#[doc(alias("DeliveryFuture", "FutureRecordMetadata", "Callback", "promise"))]
pub struct Delivery {
    pending: PendingDelivery,
    /// The status that the batch was last told.
    status: DeliveryStatus,
    /// Whether somebody has received the outcome, or has taken over reporting it.
    reported: bool,
    /// The transaction that the record is part of.
    pub(crate) txn: Option<Arc<TxnPromise>>,
}

impl Delivery {
    #[inline]
    pub(super) fn new(promise: &BatchPromise, index: u32) -> Self {
        Self {
            pending: PendingDelivery { batch: promise.share(), index, waker_index: 0 },
            status: DeliveryStatus::Held,
            reported: false,
            txn: None,
        }
    }

    /// Takes on the duty of reporting a failure, so that it does not go to the failure log.
    ///
    /// It wakes nobody, so it may be called under a consumer's lock.
    pub(crate) fn into_pending(mut self) -> PendingDelivery {
        self.set_status(DeliveryStatus::Awaited);
        self.reported = true;
        self.pending.clone()
    }

    /// Resolves once the record is written and, if it is part of a transaction, committed. The caller takes on the duty
    /// of reporting a failure. It does not cut the batch's linger short.
    pub(crate) fn stored(mut self) -> impl Future<Output = Result<(), Error>> {
        let txn = self.txn.take();
        let mut pending = self.into_pending();
        poll_fn(move |cx| {
            ready!(pending.poll(cx)).map_err(|failed| failed.error().clone())?;
            txn.as_ref().map_or(Poll::Ready(Ok(())), |txn| txn.poll(cx))
        })
    }

    #[cold]
    fn leave_to(&mut self, sends: &mut Sends) {
        let (pending, txn) = (self.pending.clone(), self.txn.take());
        sends.unawaited.push(Self { pending, status: self.status, reported: false, txn });
    }

    fn set_status(&mut self, status: DeliveryStatus) {
        // Nobody needs to be told of a success, so that is not worth a lock.
        if self.status != status
            && !matches!(self.pending.batch.result(), Some(BatchResult::Written(_)))
        {
            self.status = status;
            let mut effects = Effects::default();
            self.pending.batch.set_status(self.pending.index, status, &mut effects);
            effects.run();
        }
    }
}

impl Future for Delivery {
    type Output = Result<Receipt, DeliveryError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.set_status(DeliveryStatus::Awaited);
        let outcome = self
            .pending
            .poll_result(cx)
            .map(|(result, index)| result.map(|first| first.nth(index)));
        if let Poll::Ready(Err(failed)) = &outcome
            && failed.error().kind() == ErrorKind::Timeout
        {
            Sends::update(|sends| sends.has_timed_out = true);
        }
        match outcome {
            Poll::Ready(_) => self.reported = true,
            Poll::Pending => self.pending.batch.mark_awaited(),
        }
        outcome
    }
}

impl Drop for Delivery {
    #[inline]
    fn drop(&mut self) {
        if self.reported || Sends::update(|sends| self.leave_to(sends)).is_some() {
            return;
        }
        let PendingDelivery { batch, index, .. } = &self.pending;
        let is_counted = self.status == DeliveryStatus::Held && batch.try_count_dropped(*index);
        if !is_counted {
            self.set_status(DeliveryStatus::Dropped);
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}

/// Tells whether a record was written. Unlike a [`Delivery`], polling it does not cut the batch's linger short.
///
/// Polling it only clones the waker, and dropping it wakes nobody, so both may be done under a consumer's lock.
#[derive(Clone, Debug)]
pub(crate) struct PendingDelivery {
    batch: Arc<BatchState>,
    index: u32,
    waker_index: u32,
}

impl PendingDelivery {
    /// Whether the record was written. It allocates nothing, and costs one load once the batch has ended.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), DeliveryError>> {
        self.poll_result(cx).map(|(result, _)| result.map(drop))
    }

    /// Hands the duty of reporting a failure back to the failure log. The caller must hold no lock.
    pub(crate) fn abandon(self) {
        let mut effects = Effects::default();
        self.batch.set_status(self.index, DeliveryStatus::Dropped, &mut effects);
        effects.run();
    }

    /// Follows the record from batch to batch. Yields the receipt of its batch's first record, and its own index.
    fn poll_result(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<(Result<&Receipt, DeliveryError>, u32)> {
        loop {
            match self.batch.result_or_register(cx.waker(), &mut self.waker_index) {
                None => return Poll::Pending,
                Some(BatchResult::Moved(locations)) => {
                    let (batch, index) = locations[self.index as usize].clone();
                    self.batch = batch;
                    self.index = index;
                }
                Some(_) => break,
            }
        }
        let index = self.index;
        match self.batch.result() {
            Some(BatchResult::Written(first)) => Poll::Ready((Ok(first), index)),
            Some(BatchResult::Failed(failure)) => {
                Poll::Ready((Err(DeliveryError { failure: Arc::clone(failure), index }), index))
            }
            Some(BatchResult::Moved(_)) | None => Poll::Pending,
        }
    }
}
