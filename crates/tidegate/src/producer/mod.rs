//! Writing records.
//!
//! Senders encode straight into batches under one short lock, which guards the [`machine`]. A [`driver`] task
//! carries the machine's requests to the network and the answers back.

mod blocking;
mod builder;
mod delivery;
mod driver;
mod encoding;
mod failures;
mod limits;
mod machine;
mod metadata;
mod outcome;
mod promise;
mod request;
mod sealer;
mod send;
mod sends;
mod shared;
mod transactional;
mod txn_promise;

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, ready};

pub use self::builder::ProducerBuilder;
pub use self::delivery::Delivery;
pub(crate) use self::delivery::PendingDelivery;
pub use self::failures::Failures;
pub(crate) use self::machine::{ProducerIdAndEpoch, TxnIdentity, TxnProgress};
pub use self::outcome::{DeliveryError, Outcome, Receipt};
use self::send::PendingSend;
pub use self::send::SendAll;
pub(crate) use self::sends::Sends;
use self::shared::Shared;
pub(crate) use self::transactional::TxnProducer;
pub(crate) use self::txn_promise::TxnPromise;
pub use crate::config::{Acks, Compression, KeyHash, Partitioner};
use crate::error::{Error, ErrorKind, Result};
use crate::record::Record;

/// Writes records to any topics. Made by [`Client::producer`](crate::Client::producer).
///
/// A send has two stages. Awaiting [`send`](Self::send) waits for room in the buffer, so a slow broker slows the
/// sender. Awaiting the [`Delivery`] that it returns, which is optional, waits for the broker.
///
/// ```no_run
/// # async fn run(client: tidegate::Client) -> tidegate::Result<()> {
/// use tidegate::Record;
///
/// let producer = client.producer().build().await?;
/// for order in 0..1000 {
///     producer.send(Record::to("orders").key("customer-7").value(order.to_string())).await?;
/// }
/// producer.flush().await?; // fails if any of them did
///
/// let receipt = producer.send(Record::to("orders").value("last")).await?.await?;
/// println!("written at offset {:?}", receipt.offset());
/// # Ok(()) }
/// ```
///
/// Clones share one buffer. Dropping the last neither blocks nor discards anything: what was admitted is still
/// sent, for as long as the runtime lives. [`Client::close`](crate::Client::close) waits for that.
#[derive(Clone)]
#[doc(alias("KafkaProducer", "FutureProducer", "BaseProducer", "ThreadedProducer"))]
pub struct Producer(Arc<HandleGuard>);

/// Closes the producer when it is dropped.
struct HandleGuard(Arc<Shared>);

impl Producer {
    /// Waits until there is room for the record, and puts it in the buffer.
    ///
    /// Senders that wait for one partition are served in order, and one that keeps sending gets a turn of many
    /// records. Others pass a send that has been woken and is not polled within 100 ms. The wait has no deadline of
    /// its own, since whatever holds the room ends within the delivery timeout.
    ///
    /// # Errors
    ///
    /// Fails at once if the record can never fit, if its topic or partition cannot exist, if the partitioner
    /// fails, or if the client is closed. Whatever goes wrong later is told by the [`Delivery`].
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the record has not been admitted and will not be sent.
    #[inline]
    #[doc(alias("produce", "producev", "ProduceSync", "max.block.ms"))]
    pub async fn send(&self, record: Record<'_>) -> Result<Delivery> {
        let mut sender = PendingSend::new(self);
        poll_fn(|cx| {
            ready!(sender.poll_fairness(cx));
            sender.admit(&record, Some(cx.waker()))
        })
        .await
    }

    /// Puts the record in the buffer if there is room now and no sender is waiting for it. Needs no runtime.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Full`] where [`send`](Self::send) would have waited, and otherwise as `send`.
    #[doc(alias("TryProduce", "send_result", "QueueFull"))]
    pub fn try_send(&self, record: &Record<'_>) -> Result<Delivery> {
        match PendingSend::new(self).admit(record, None) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => {
                let message = format!(
                    "the producer has no room for this record to `{}` now",
                    record.get_topic()
                );
                Err(Error::new(ErrorKind::Full, message))
            }
        }
    }

    /// Sends each record in turn, waiting for room as it goes, and yields how many there were.
    ///
    /// It takes up to 32 records from the iterator at a time. So if it fails or is cancelled, the count of those
    /// admitted tells where to go on, and the iterator does not.
    ///
    /// It is not atomic, and makes no [`Delivery`]: failures go to [`failures`](Self::failures) or fail the next
    /// [`flush`](Self::flush).
    ///
    /// # Errors
    ///
    /// Stops at the first record that [`send`](Self::send) would refuse. [`Error::admitted`] tells how many came
    /// before it, and those are still sent.
    ///
    /// # Cancel safety
    ///
    /// The records that were [admitted](SendAll::admitted) are still sent, and no others.
    #[doc(alias = "produce_batch")]
    pub fn send_all<'a, I>(&self, records: I) -> SendAll<'a>
    where
        I: IntoIterator<Item = Record<'a>, IntoIter: Send + 'a>,
    {
        SendAll::new(self.clone(), records.into_iter())
    }

    /// Sends every record admitted so far without lingering, and waits until each has been written or has failed.
    /// That takes no longer than the delivery timeout.
    ///
    /// # Errors
    ///
    /// Fails if a record has failed since the last such error and nobody has heard of it: nobody awaited its
    /// [`Delivery`], and no [`Failures`] can yield it. The error tells how many did, and why one of them did.
    ///
    /// # Cancel safety
    ///
    /// Cancelling only ends the wait. Failures are left for the next flush.
    pub async fn flush(&self) -> Result<()> {
        let shared = self.shared();
        let began = shared.deliveries.failures.lock().period();
        let mark = shared.update(|machine, now| machine.flush(now));
        loop {
            let progress = shared.progress.notified();
            if shared.state.lock().machine.has_flushed(mark) {
                return shared.deliveries.failures.lock().report(began);
            }
            progress.await;
        }
    }

    /// The failures that nobody awaits, each with its record. It begins with the earliest that are still kept.
    #[doc(alias("poll", "delivery_callback"))]
    pub fn failures(&self) -> Failures {
        Failures::new(Arc::clone(&self.shared().deliveries))
    }

    #[inline]
    fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }
}

impl Drop for HandleGuard {
    fn drop(&mut self) {
        self.0.update(|machine, now| machine.close(Error::closed(), now));
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").finish_non_exhaustive()
    }
}
