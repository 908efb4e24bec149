use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use tokio::time::Instant;

use super::{Reader, not_in_merge_error};
use crate::error::Result;
use crate::fetch::{Merge, PartitionSource};
use crate::message::{Batch, Limit, Message};
use crate::position::{Position, Start, total_lag};
use crate::topic::TopicPartition;

/// The records of all of a reader's partitions. It is also a [`Stream`] of them.
///
/// Each partition keeps its order. Those that have data take turns: a stored batch each, or some
/// 16 KiB of small ones.
#[derive(Debug)]
pub struct Merged {
    merge: Merge<PartitionSource>,
    reader: Reader,
}

impl Merged {
    pub(super) fn new(mut reader: Reader) -> Self {
        let mut merge = Merge::new(&reader.fetcher);
        for source in reader.open_offers() {
            merge.insert(source);
        }
        Self { merge, reader }
    }

    /// Waits for the next record. Returns `None` when every partition has reached the reader's
    /// end, or once the client has stopped.
    ///
    /// # Errors
    ///
    /// As for [`Partition::recv`](super::Partition::recv). The error names its partition, and comes
    /// up at each of that partition's turns until a [`seek`](Self::seek). The others go on.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record.
    #[inline]
    #[doc(alias("poll", "PollFetches"))]
    pub async fn recv(&mut self) -> Result<Option<Message>> {
        if let Some(message) = self.merge.try_next(PartitionSource::try_next) {
            return Ok(Some(message));
        }
        poll_fn(|cx| self.poll(cx, PartitionSource::poll_next)).await
    }

    /// Waits for the next records of any one partition, up to `limit`.
    ///
    /// With a [wait](Limit::wait), each partition gathers a batch of its own meanwhile. Once those
    /// take half of the budget, further batches are handed over without waiting.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record. What had been gathered goes to later receives of either kind.
    #[doc(alias("poll", "max.poll.records", "PollRecords", "fetch_records"))]
    pub async fn recv_batch(&mut self, limit: Limit) -> Result<Option<Batch>> {
        poll_fn(|cx| self.poll(cx, |source, cx| source.poll_batch(cx, limit))).await
    }

    /// Like [`recv`](Self::recv), but returns `None` rather than wait when every partition is at
    /// the end of its log. Receiving can go on afterwards. A stop also gives `None`:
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
        poll_fn(|cx| match self.poll(cx, PartitionSource::poll_next) {
            Poll::Pending if self.merge.all(PartitionSource::is_caught_up) => Poll::Ready(Ok(None)),
            received => received,
        })
        .await
    }

    /// Moves one partition's position, and clears its error if it has one.
    ///
    /// # Errors
    ///
    /// Fails if the partition is not being read, which includes having reached its end.
    #[doc(alias("seekToBeginning", "seekToEnd", "SetOffsets"))]
    pub fn seek(&mut self, partition: &TopicPartition, to: impl Into<Start>) -> Result<()> {
        let source = self.merge.get_mut(partition).ok_or_else(|| not_in_merge_error(partition))?;
        source.seek(to.into());
        Ok(())
    }

    /// Hands out nothing of one partition before `until`, while the others go on. That is not a
    /// stall. It replaces any earlier hold, so a time that has passed ends one.
    ///
    /// # Errors
    ///
    /// As for [`seek`](Self::seek).
    #[doc(alias("pause", "resume"))]
    pub fn hold_until(
        &mut self,
        partition: &TopicPartition,
        until: impl Into<Instant>,
    ) -> Result<()> {
        let source = self.merge.get_mut(partition).ok_or_else(|| not_in_merge_error(partition))?;
        source.hold_until(until.into());
        Ok(())
    }

    /// The position of a partition's next record, if it is being read and that is known.
    #[doc(alias = "offset")]
    pub fn position(&self, partition: &TopicPartition) -> Option<Position> {
        self.merge.get(partition)?.position()
    }

    /// The sum of the partitions' [lags](super::Partition::lag), once all are known.
    #[doc(alias("currentLag", "records-lag"))]
    pub fn lag(&self) -> Option<u64> {
        total_lag(self.merge.iter().map(PartitionSource::lag))
            .filter(|_| !self.reader.is_incomplete())
    }

    /// Whether every partition [is caught up](super::Partition::is_caught_up).
    pub fn is_caught_up(&self) -> bool {
        !self.reader.is_incomplete() && self.merge.iter().all(PartitionSource::is_caught_up)
    }

    #[inline]
    fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl Fn(&mut PartitionSource, &mut Context<'_>) -> Poll<Result<Option<T>>>,
    ) -> Poll<Result<Option<T>>> {
        self.reader
            .poll_merge(cx, &mut self.merge, Merge::insert, |merge, cx| merge.poll_next(cx, &poll))
    }
}

impl Stream for Merged {
    type Item = Result<Message>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(message) = self.merge.try_next(PartitionSource::try_next) {
            return Poll::Ready(Some(Ok(message)));
        }
        self.poll(cx, PartitionSource::poll_next).map(Result::transpose)
    }
}
