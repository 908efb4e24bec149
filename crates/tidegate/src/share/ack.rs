//! Saying what became of a record, and hearing that the broker has stored it.

use std::fmt;
use std::mem::take;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use tokio::sync::oneshot;

use super::machine::{AckOutcome, AckType, RecordId, ShareMachine};
use super::shared::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::log;
use crate::producer::Delivery;
use crate::runtime::shut_down;

/// The duty to say what became of one record of a share group. Until then the record is locked
/// for this member, and takes one of its `max_in_progress`.
///
/// Acks may finish in any order and on any task. **Dropping one releases its record.**
#[must_use = "a record is released, and delivered again, unless `accept` is called on its Ack"]
#[doc(alias("acknowledge", "AcknowledgeType"))]
pub struct Ack {
    shared: Arc<Shared>,
    id: RecordId,
    delivery_count: u16,
    is_finished: bool,
    deliveries: Vec<Delivery>,
}

impl Ack {
    #[inline]
    pub(super) fn new(shared: &Arc<Shared>, id: RecordId, delivery_count: u16) -> Self {
        let shared = Arc::clone(shared);
        Self { shared, id, delivery_count, is_finished: false, deliveries: Vec::new() }
    }

    /// How often the record has been delivered to the group, this time included.
    #[doc(alias = "deliveryCount")]
    pub fn delivery_count(&self) -> u16 {
        self.delivery_count
    }

    /// Makes [`accept`](Self::accept) take effect only once that record has been written as well,
    /// or its transaction has committed. It does not wait, and it may be called for any number of deliveries.
    ///
    /// If one fails, the record is released, and that is reported as a failed acknowledgement.
    pub fn after(&mut self, delivery: Delivery) {
        self.deliveries.push(delivery);
    }

    /// Says that the work is done. The record is not delivered again once that is confirmed.
    #[inline]
    #[doc(alias = "done")]
    pub fn accept(mut self) -> Confirmation {
        if self.deliveries.is_empty() { self.finish(AckType::Accept) } else { self.accept_later() }
    }

    /// Gives the record back, to be delivered again at once. After its last attempt the broker
    /// treats it as rejected.
    #[doc(alias = "nack")]
    pub fn release(mut self) -> Confirmation {
        self.fail(&"it was released")
    }

    /// Says that the record can never be handled. The broker discards it, or copies it to the
    /// group's dead-letter topic if there is one.
    pub fn reject(mut self) -> Confirmation {
        self.finish(AckType::Reject)
    }

    #[cold]
    fn accept_later(mut self) -> Confirmation {
        let stored = try_join_all(take(&mut self.deliveries).into_iter().map(Delivery::stored));
        let (sender, receiver) = oneshot::channel();
        self.shared.context.clone().spawn(async move {
            let outcome = match stored.await {
                // Nobody may be waiting for it, so it is not hurried.
                Ok(_) => Confirmation { to_hurry: None, ..self.finish(AckType::Accept) }.await,
                Err(cause) => {
                    let what = "the record is released, since a delivery that it waited for failed";
                    let error = Error::new(ErrorKind::Unacknowledged, what).caused_by(cause);
                    self.shared.with(|machine| machine.on_delivery_failed(self.id, &error));
                    self.fail(&error);
                    Err(error)
                }
            };
            _ = sender.send(outcome);
        });
        Confirmation { outcome: Ok(receiver.shared()), to_hurry: None }
    }

    /// Releases the record, and logs why if that was its last attempt.
    pub(super) fn fail(&mut self, why: &dyn fmt::Display) -> Confirmation {
        let (id, attempts) = (self.id, self.delivery_count);
        if let Some(partition) = self.shared.with(|machine| machine.count_failure(id, attempts)) {
            let (group, offset) = (&*self.shared.settings.group, id.offset);
            tracing::warn!(
                target: log::SHARE,
                group, %partition, offset, attempts, cause = %why,
                "a record failed its last attempt, and will not be delivered again"
            );
        }
        self.finish(AckType::Release)
    }

    #[inline]
    fn finish(&mut self, kind: AckType) -> Confirmation {
        self.is_finished = true;
        let outcome = self.shared.with(|machine| machine.acknowledge(self.id, kind));
        Confirmation { outcome, to_hurry: Some(Arc::downgrade(&self.shared)) }
    }
}

impl Drop for Ack {
    #[inline]
    fn drop(&mut self) {
        if !self.is_finished {
            self.fail(&"its Ack was dropped");
        }
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ack")
            .field("offset", &self.id.offset)
            .field("delivery_count", &self.delivery_count)
            .finish_non_exhaustive()
    }
}

/// Resolves when the broker has stored an acknowledgement, or that has failed.
///
/// Awaiting it is optional. The acknowledgement is then sent at once, and otherwise with the next
/// fetch or after 20 ms. Either way every failure is also
/// logged, counted, and given as an [event](crate::stats::Event::AcknowledgementFailed). Acks that
/// outlast a stop's grace are reported together, by `close`.
///
/// # Errors
///
/// After an error the record may be delivered again. The kind is [`Revoked`](ErrorKind::Revoked) if
/// its lock was lost first, [`OutcomeUnknown`](ErrorKind::OutcomeUnknown) if no reply came, and
/// [`Unacknowledged`](ErrorKind::Unacknowledged) if a delivery given to [`Ack::after`] failed.
///
/// # Cancel safety
///
/// Dropping it does not call the acknowledgement back.
#[doc(alias = "commitSync")]
pub struct Confirmation {
    outcome: Result<AckOutcome>,
    /// Taken by the first poll that has to wait.
    to_hurry: Option<Weak<Shared>>,
}

impl Future for Confirmation {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let outcome = self.outcome.as_mut().map_err(|error| error.clone())?.poll_unpin(cx);
        if outcome.is_pending()
            && let Some(shared) = self.to_hurry.take().and_then(|it| it.upgrade())
        {
            shared.with(ShareMachine::on_confirmation_awaited);
        }
        outcome.map(|outcome| outcome.unwrap_or_else(|_| Err(shut_down())))
    }
}

impl fmt::Debug for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Confirmation").finish_non_exhaustive()
    }
}
