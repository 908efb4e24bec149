//! Kafka as a work queue: members of a share group take records from the same partitions, and
//! acknowledge each one.
//!
//! Start at [`ShareConsumer`].

mod ack;
mod builder;
mod driver;
mod for_each;
mod machine;
mod read_ahead;
mod received;
mod requests;
mod shared;
mod split;

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::time::Instant;

pub use self::ack::{Ack, Confirmation};
pub use self::builder::ShareConsumerBuilder;
use self::machine::{Next, ShareMachine};
use self::read_ahead::ReadAhead;
use self::received::Received;
use self::shared::Shared;
use crate::error::Result;
use crate::message::{Limit, Message};
use crate::time::{Timer, after};

/// One member of a share group, from [`Client::share_consumer`](crate::Client::share_consumer).
///
/// It acquires records only while a receive is waiting, and renews their locks until their [`Ack`]s
/// have finished. Records come in no order, and at least once.
///
/// **The broker gives up on a record after five deliveries**, by default, and delivers a released
/// one again at once. So wait before you release, as [`for_each`](Self::for_each) does. **A new
/// group starts at the end of each partition**, unless its config `share.auto.offset.reset` says otherwise.
///
/// ```no_run
/// # async fn run(client: tidegate::Client) -> tidegate::Result<()> {
/// let mut jobs = client.share_consumer("workers", ["jobs"]).max_in_progress(64).build().await?;
/// while let Some((job, ack)) = jobs.recv().await? {
///     println!("{:?}, attempt {}", job.value(), ack.delivery_count());
///     ack.accept();
/// }
/// # Ok(()) }
/// ```
///
/// Dropping it releases what it has not given out. The member leaves once its Acks have finished.
#[doc(alias("KafkaShareConsumer", "queue"))]
pub struct ShareConsumer {
    shared: Arc<Shared>,
    received: Received,
    read_ahead: ReadAhead,
    timer: Timer,
}

impl ShareConsumer {
    /// Waits for a record. Once the client has stopped, it gives those that were acquired already,
    /// and then `None`.
    ///
    /// To save round trips it acquires as many as you took in a quarter of a second, at your latest pace.
    ///
    /// # Errors
    ///
    /// After an error that concerns one partition or broker, such as a damaged batch or a missing
    /// ACL, the next call goes on. One that concerns the membership, or a batch over `max_unpacked_bytes`,
    /// is final, and is given again.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses nothing. Records that were on their way wait for the next call.
    #[doc(alias = "poll")]
    pub async fn recv(&mut self) -> Result<Option<(Message, Ack)>> {
        loop {
            if let Some(record) = self.received.take_one(&self.shared) {
                self.read_ahead.on_taken();
                return Ok(Some(record));
            }
            if !self.fill(Limit::default().records(1), true).await? {
                return Ok(None);
            }
        }
    }

    /// Like [`recv`](Self::recv), for up to `limit` records of any partitions, and at least one. It
    /// acquires no more than that, nor more than `max_in_progress` leaves room for.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses nothing. Records that were gathered wait for the next call.
    pub async fn recv_batch(&mut self, limit: Limit) -> Result<Option<Vec<(Message, Ack)>>> {
        let limit = limit.records(limit.records.clamp(1, self.shared.settings.max_in_progress));
        while self.fill(limit, false).await? {
            let records = self.received.take(limit, &self.shared);
            if !records.is_empty() {
                return Ok(Some(records));
            }
        }
        Ok(None)
    }

    /// Waits until records are ready to be taken. False if none will come.
    async fn fill(&mut self, limit: Limit, reads_ahead: bool) -> Result<bool> {
        let _demand = DemandGuard(Arc::clone(&self.shared));
        let mut deadline = None;
        poll_fn(|cx| self.poll_fill(limit, reads_ahead, &mut deadline, cx)).await
    }

    fn poll_fill(
        &mut self,
        limit: Limit,
        reads_ahead: bool,
        deadline: &mut Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<bool>> {
        while !self.received.fills(limit) {
            match self.shared.with(ShareMachine::next) {
                Next::Batch(batch) => self.received.open(batch, &self.shared)?,
                Next::Failed(error) if self.received.is_empty() => {
                    self.shared.with(ShareMachine::on_error_reported);
                    return Poll::Ready(Err(error));
                }
                Next::Ended | Next::Failed(_) => break,
                Next::Nothing => {
                    if !self.received.is_empty() {
                        let at = *deadline.get_or_insert_with(|| after(Instant::now(), limit.wait));
                        if limit.wait.is_zero() || self.timer.poll_until(at, cx).is_ready() {
                            break;
                        }
                    }
                    let wanted = if reads_ahead {
                        self.read_ahead.on_waiting(Instant::now())
                    } else {
                        limit.records - self.received.len()
                    };
                    ready!(self.shared.with(|machine| machine.poll_next(wanted, cx.waker())));
                }
            }
        }
        if reads_ahead {
            self.read_ahead.on_ready(Instant::now);
        }
        Poll::Ready(Ok(!self.received.is_empty()))
    }
}

impl Drop for ShareConsumer {
    fn drop(&mut self) {
        let unreceived = self.received.take_ids();
        self.shared.with(|machine| machine.on_consumer_dropped(&unreceived));
    }
}

impl fmt::Debug for ShareConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = &self.shared.settings.group;
        f.debug_struct("ShareConsumer").field("group", group).finish_non_exhaustive()
    }
}

/// Nothing more is acquired for a receive that has ended or was cancelled.
struct DemandGuard(Arc<Shared>);

impl Drop for DemandGuard {
    fn drop(&mut self) {
        self.0.with(ShareMachine::on_receive_ended);
    }
}
