use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_core::Stream;

use super::hub::Presence;
use super::lane::Lane;
use super::ledger::Ledger;
use super::{Ack, Lease};
use crate::error::Result;
use crate::message::{Batch, Limit, Message};
use crate::position::{Position, Start};
use crate::topic::TopicPartition;

/// A partition that a [`Consumer`](super::Consumer) offers. Nothing of it is fetched until it is
/// resumed or started. If it is dropped instead, it is offered again.
#[derive(Debug)]
#[must_use]
pub struct Assigned {
    lane: Lane,
    claim: Claim,
}

/// Makes a hand-over wait, and keeps the consumer in its group.
#[derive(Debug)]
struct Claim {
    ledger: Arc<Ledger>,
    _presence: Arc<Presence>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.ledger.drop_handle();
    }
}

impl Assigned {
    /// `None` if the assignment has ended since it was offered.
    pub(super) fn new(lane: Lane, presence: &Arc<Presence>) -> Option<Self> {
        lane.ledger.hold_handle().then(|| {
            let claim = Claim { ledger: Arc::clone(&lane.ledger), _presence: Arc::clone(presence) };
            Self { lane, claim }
        })
    }

    /// Which partition this is.
    pub fn topic_partition(&self) -> &TopicPartition {
        self.lane.partition()
    }

    /// The group's committed position, if it has one.
    pub fn committed(&self) -> Option<Position> {
        self.lane.ledger.committed()
    }

    /// Reads on from where the group's finished work ends, or, if it has never committed this
    /// partition, from the consumer's start for a first run.
    pub fn resume(self) -> Partition {
        Partition { lane: self.lane.opened(), _claim: self.claim }
    }

    /// Reads from `at`, whatever the group has committed: for offsets that are kept elsewhere.
    pub fn start(mut self, at: impl Into<Start>) -> Partition {
        self.lane.seek(at.into());
        self.resume()
    }
}

/// The records of one assignment of one partition, in order. It is also a [`Stream`] of them.
///
/// However slowly it is read, it holds up no other partition and costs no membership. When it has
/// returned `None`, finish what is in hand and drop it: a hand-over waits for that. If it is
/// dropped sooner, the partition is offered again, from the end of the finished work.
#[derive(Debug)]
pub struct Partition {
    lane: Lane,
    _claim: Claim,
}

impl Partition {
    /// Which partition this is.
    pub fn topic_partition(&self) -> &TopicPartition {
        self.lane.partition()
    }

    /// Waits for the next record, and for room in the [window](super::ConsumerBuilder::ack_window).
    /// Returns `None` when the [lease](Self::lease) has ended, or at the consumer's
    /// [end](super::ConsumerBuilder::until).
    ///
    /// It has no deadline: while no broker can be reached, it goes on waiting.
    ///
    /// # Errors
    ///
    /// Fails if an Ack was dropped or its output failed
    /// ([`Unacknowledged`](crate::ErrorKind::Unacknowledged), with the offset), if a commit was
    /// refused for good, or for the reasons that a [reader](crate::reader::Partition::recv) does.
    /// The error repeats until a [`rewind`](Self::rewind) or a [`seek`](Self::seek). It also gives the error of a
    /// [consumer that has failed](super::Consumer::next).
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record and drops no Ack.
    #[inline]
    pub async fn recv(&mut self) -> Result<Option<(Message, Ack)>> {
        poll_fn(|cx| self.lane.poll_next(cx)).await
    }

    /// Waits for the next records, up to `limit`, with one Ack for them all. Otherwise it is like
    /// [`recv`](Self::recv).
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record. What had been gathered goes to the next receive of either kind.
    pub async fn recv_batch(&mut self, limit: Limit) -> Result<Option<(Batch, Ack)>> {
        poll_fn(|cx| self.lane.poll_batch(cx, limit)).await
    }

    /// Moves the position, clears any error, and voids every outstanding Ack.
    ///
    /// The new position counts as the end of the finished work, so the commit follows it in either
    /// direction, even past records that were not finished. Once the lease has ended it does nothing.
    pub fn seek(&mut self, to: impl Into<Start>) {
        self.lane.seek(to.into());
    }

    /// Seeks to the oldest unfinished record. After a failure this reads everything again that has
    /// to be, whereas seeking to the failed record would skip earlier ones that are still in progress.
    pub fn rewind(&mut self) {
        self.lane.rewind();
    }

    /// The position of the next record, unless it is still being looked up.
    pub fn position(&self) -> Option<Position> {
        self.lane.source.position()
    }

    /// How many offsets lie between the position and the end of the log, once both are known.
    pub fn lag(&self) -> Option<u64> {
        self.lane.source.lag()
    }

    /// Whether every record that the broker is known to have has been received.
    pub fn is_caught_up(&self) -> bool {
        self.lane.source.is_caught_up()
    }

    /// This assignment of the partition, whose end can be awaited.
    pub fn lease(&self) -> Lease {
        Lease::new(&self.lane.ledger)
    }

    /// Commits the finished prefix now, and waits for the coordinator to confirm it. It does not
    /// wait for Acks or deliveries. Commits also happen in the background, so this is optional.
    ///
    /// # Errors
    ///
    /// Fails if the partition was [lost](crate::ErrorKind::Revoked) first, if the coordinator
    /// refuses, or after the [operation timeout](crate::Config::operation_timeout).
    ///
    /// # Cancel safety
    ///
    /// Once polled, the commit goes on in the background.
    pub async fn commit(&self) -> Result<()> {
        let ledger = &self.lane.ledger;
        let deadline = ledger.hub.context.cluster().operation_deadline();
        ledger.await_commit(ledger.request_commit(), deadline).await
    }
}

impl Stream for Partition {
    type Item = Result<(Message, Ack)>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.lane.poll_next(cx).map(Result::transpose)
    }
}
