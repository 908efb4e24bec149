use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_core::Stream;
use tokio::time::Instant;

use super::machine::Assignment;
use super::shared::{Check, HandleGuard, SharedPartition};
use super::stream::PartitionStream;
use super::{Ack, Lease};
use crate::error::Result;
use crate::message::{Batch, Limit, Message};
use crate::position::{Position, Start};
use crate::topic::TopicPartition;

/// A partition that a [`Consumer`](super::Consumer) offers. Nothing of it is fetched until it is
/// resumed or started, and it counts as stalled if that takes the whole
/// [stall timeout](super::ConsumerBuilder::stall_timeout). If it is dropped instead, it is offered again.
#[derive(Debug)]
#[must_use]
#[doc(alias("assignment", "onPartitionsAssigned", "post_rebalance"))]
pub struct Assigned {
    stream: PartitionStream,
    guard: PartitionGuard,
}

/// Makes a hand-over wait, and keeps the consumer in its group.
#[derive(Debug)]
struct PartitionGuard {
    shared: Arc<SharedPartition>,
    _consumer: Arc<HandleGuard>,
}

impl Drop for PartitionGuard {
    fn drop(&mut self) {
        self.shared.update(Assignment::on_handle_dropped);
    }
}

impl Assigned {
    /// `None` if the assignment has ended since it was offered.
    pub(super) fn new(stream: PartitionStream, consumer: &Arc<HandleGuard>) -> Option<Self> {
        stream.shared.update(Assignment::on_handle_created).then(|| {
            let guard = PartitionGuard {
                shared: Arc::clone(&stream.shared),
                _consumer: Arc::clone(consumer),
            };
            Self { stream, guard }
        })
    }

    /// Which partition this is.
    pub fn topic_partition(&self) -> &TopicPartition {
        self.stream.partition()
    }

    /// The group's committed position, if it has one.
    pub fn committed(&self) -> Option<Position> {
        self.stream.shared.update(|assignment| assignment.committed())
    }

    /// Reads on from where the group's finished work ends, or, if it has never committed this
    /// partition, from the consumer's start for a first run.
    pub fn resume(self) -> Partition {
        Partition { stream: self.stream.opened(), _guard: self.guard }
    }

    /// Reads from `at`, whatever the group has committed: for offsets that are kept elsewhere.
    pub fn start(mut self, at: impl Into<Start>) -> Partition {
        self.stream.seek(at.into());
        self.resume()
    }
}

/// The records of one assignment of one partition, in order. It is also a [`Stream`] of them.
///
/// However slowly it is read, it holds up no other partition and costs no membership. When it has
/// returned `None`, finish what is in hand and drop it: a hand-over waits for that. If it is
/// dropped sooner, the partition is offered again, from the end of the finished work.
#[derive(Debug)]
#[doc(alias("split_partition_queue", "StreamPartitionQueue", "pause"))]
pub struct Partition {
    pub(super) stream: PartitionStream,
    _guard: PartitionGuard,
}

impl Partition {
    /// Which partition this is.
    pub fn topic_partition(&self) -> &TopicPartition {
        self.stream.partition()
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
    #[doc(alias = "poll")]
    pub async fn recv(&mut self) -> Result<Option<(Message, Ack)>> {
        poll_fn(|cx| self.stream.poll_next(cx)).await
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
    #[doc(alias("poll", "max.poll.records"))]
    pub async fn recv_batch(&mut self, limit: Limit) -> Result<Option<(Batch, Ack)>> {
        poll_fn(|cx| self.stream.poll_batch(cx, limit)).await
    }

    /// Moves the position, clears any error, and voids every outstanding Ack.
    ///
    /// The new position counts as the end of the finished work, so the commit follows it in either
    /// direction, even past records that were not finished. Once the lease has ended it does nothing.
    ///
    /// If a delivery behind one of those Acks fails, its producer's next flush reports that.
    #[doc(alias("seekToBeginning", "seekToEnd", "SetOffsets"))]
    pub fn seek(&mut self, to: impl Into<Start>) {
        self.stream.seek(to.into());
    }

    /// Seeks to the oldest unfinished record. After a failure this reads everything again that has
    /// to be, whereas seeking to the failed record would skip earlier ones that are still in progress.
    pub fn rewind(&mut self) {
        self.stream.rewind();
    }

    /// Waits until then on purpose, as a delay queue does with a record in hand. That is no stall, of
    /// the partition or of its Acks.
    ///
    /// Returns false, at once, if the [lease](Self::lease) ends first. Drop the Acks of what is not yet
    /// due then, so that the hand-over need not wait.
    ///
    /// ```no_run
    /// # fn due(_: &tidegate::Message) -> std::time::Instant { std::time::Instant::now() }
    /// # async fn run(mut partition: tidegate::consumer::Partition, output: tidegate::Producer) -> tidegate::Result<()> {
    /// while let Some((message, mut ack)) = partition.recv().await? {
    ///     if partition.hold_until(due(&message)).await {
    ///         ack.after(output.send(message.to_record("due")).await?);
    ///         ack.done();
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the next receive waits instead. Another call replaces the hold.
    #[doc(alias("pause", "delay"))]
    pub async fn hold_until(&mut self, until: impl Into<Instant>) -> bool {
        let until = until.into();
        self.stream.hold_until(until);
        poll_fn(|cx| self.stream.source.poll_hold(cx)).await;
        // A record that is due can still be finished in a hand-over.
        until <= Instant::now()
    }

    /// The position of the next record, unless it is still being looked up.
    pub fn position(&self) -> Option<Position> {
        self.stream.source.position()
    }

    /// How many offsets lie between the position and the end of the log, once both are known and
    /// until the lease ends.
    #[doc(alias = "currentLag")]
    pub fn lag(&self) -> Option<u64> {
        self.stream.source.lag()
    }

    /// Whether every record that the broker is known to have has been received. It is false once the
    /// lease has ended, while the broker cannot be reached or an error stands, and when an abort has
    /// sent the partition back.
    pub fn is_caught_up(&self) -> bool {
        !self.stream.shared.is_interrupted() && self.stream.source.is_caught_up()
    }

    /// This assignment of the partition, whose end can be awaited.
    pub fn lease(&self) -> Lease {
        self.stream.shared.lease.clone()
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
    #[doc(alias("commitSync", "commitAsync"))]
    pub async fn commit(&self) -> Result<()> {
        let shared = &self.stream.shared;
        let deadline = shared.consumer.context.cluster().operation_deadline();
        let revision = shared.update_after(Check::Oldest, Assignment::request_commit);
        shared.wait_for_commit(revision, deadline).await
    }
}

impl Stream for Partition {
    type Item = Result<(Message, Ack)>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.stream.poll_next(cx).map(Result::transpose)
    }
}
