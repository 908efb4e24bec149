use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use tokio::time::Instant;

use super::open_source;
use crate::error::Result;
use crate::fetch::PartitionSource;
use crate::message::{Batch, Limit, Message};
use crate::position::{Position, Start};
use crate::topic::TopicPartition;

/// A partition that a [`Reader`](super::Reader) offers. Nothing of it is fetched until it is
/// resumed or started, and if it is dropped instead, it is not read.
#[derive(Debug)]
#[must_use]
pub struct Assigned(PartitionSource);

impl Assigned {
    pub(super) fn new(source: PartitionSource) -> Self {
        Self(source)
    }

    /// Which partition this is.
    pub fn topic_partition(&self) -> &TopicPartition {
        self.0.partition()
    }

    /// Reads it from the start that the reader was built with.
    pub fn resume(self) -> Partition {
        Partition(open_source(self.0))
    }

    /// Reads it from `at` instead.
    pub fn start(mut self, at: impl Into<Start>) -> Partition {
        self.0.seek(at.into());
        self.resume()
    }
}

/// The records of one partition, in order. It is also a [`Stream`] of them.
///
/// It prefetches in the background, up to its high watermark. However slowly it is read, it holds
/// up no other partition. Dropping it frees what it had prefetched.
#[doc(alias("PartitionConsumer", "StreamPartitionQueue", "split_partition_queue", "pause"))]
#[derive(Debug)]
pub struct Partition(PartitionSource);

impl Partition {
    /// Which partition this is.
    pub fn topic_partition(&self) -> &TopicPartition {
        self.0.partition()
    }

    /// Waits for the next record. Returns `None` at the reader's end, or once the client has stopped.
    ///
    /// It has no deadline: while no broker can be reached, it goes on waiting.
    ///
    /// # Errors
    ///
    /// After every record before the error has been received, fails if the position is
    /// [out of range](crate::ErrorKind::OutOfRange), the log has [diverged](crate::ErrorKind::Diverged),
    /// the data is [corrupt](crate::ErrorKind::Corrupt), the topic is gone or the broker refuses for
    /// good. The error repeats until a [`seek`](Self::seek). It also fails if the runtime that the
    /// client ran on has shut down.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record.
    #[inline]
    #[doc(alias("poll", "PollFetches"))]
    pub async fn recv(&mut self) -> Result<Option<Message>> {
        poll_fn(|cx| self.0.poll_next(cx)).await
    }

    /// Waits for the next records, up to `limit`. Otherwise it is like [`recv`](Self::recv).
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record. What had been gathered goes to the next receive of either kind.
    #[doc(alias("poll", "max.poll.records", "PollRecords", "fetch_records"))]
    pub async fn recv_batch(&mut self, limit: Limit) -> Result<Option<Batch>> {
        poll_fn(|cx| self.0.poll_batch(cx, limit)).await
    }

    /// Like [`recv`](Self::recv), but returns `None` rather than wait at the end of the log.
    /// Receiving can go on afterwards. A stop also gives `None`:
    /// [`is_caught_up`](Self::is_caught_up) tells the two apart.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record.
    #[doc(alias("PartitionEOF", "enable.partition.eof"))]
    pub async fn recv_backlog(&mut self) -> Result<Option<Message>> {
        poll_fn(|cx| match self.0.poll_next(cx) {
            Poll::Pending if self.0.is_caught_up() => Poll::Ready(Ok(None)),
            received => received,
        })
        .await
    }

    /// Moves the position, and clears any error. No record from before the call is received after it.
    #[doc(alias("seekToBeginning", "seekToEnd", "SetOffsets"))]
    pub fn seek(&mut self, to: impl Into<Start>) {
        self.0.seek(to.into());
    }

    /// Waits until then on purpose, which is not a stall. Returns false, at once, if the client stops
    /// or the partition is [removed](super::Control::remove).
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the next receive waits instead. Another call replaces the hold.
    #[doc(alias = "pause")]
    pub async fn hold_until(&mut self, until: impl Into<Instant>) -> bool {
        self.0.hold_until(until.into());
        poll_fn(|cx| self.0.poll_hold(cx)).await;
        !self.0.has_ended()
    }

    /// The position of the next record, unless it is still being looked up.
    #[doc(alias = "offset")]
    pub fn position(&self) -> Option<Position> {
        self.0.position()
    }

    /// How many offsets lie between the position and the end of the log, once both are known.
    /// It is kept fresh even while the partition is not being fetched.
    ///
    /// While the broker cannot be reached it is the last backlog that was seen, or else `None`. It
    /// is `None` too once the client has stopped, and for a position beyond the log.
    #[doc(alias("currentLag", "records-lag"))]
    pub fn lag(&self) -> Option<u64> {
        self.0.lag()
    }

    /// Whether the reader's end has been reached, or every record received that the broker is known
    /// to have. Short of the end, it is false after a stop or an error, and while the broker cannot be
    /// reached.
    pub fn is_caught_up(&self) -> bool {
        self.0.is_caught_up()
    }
}

impl Stream for Partition {
    type Item = Result<Message>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next(cx).map(Result::transpose)
    }
}
