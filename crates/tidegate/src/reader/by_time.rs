use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;

use super::{Reader, not_in_merge_error};
use crate::error::Result;
use crate::fetch::{PartitionSource, TimeMerge};
use crate::message::Message;
use crate::position::{Position, Start, total_lag};
use crate::topic::TopicPartition;

/// The records of all of a reader's partitions, by timestamp. It is also a [`Stream`] of them.
///
/// Each receive gives the earliest of the partitions' next records, and among equals that of the
/// first topic and partition. A partition keeps its own order even where its timestamps go back.
/// So the same logs always give the same sequence, however fast each broker is.
///
/// To know the earliest it must know every partition's next record. One that lags therefore holds
/// the others back, and so does one that is idle, unless it has an [end](super::ReaderBuilder::until)
/// or is [skipped](Self::skip_idle).
#[derive(Debug)]
pub struct ByTime {
    merge: TimeMerge<PartitionSource>,
    /// How long an idle partition is waited for, if not for ever.
    idle_timeout: Option<Duration>,
    reader: Reader,
}

impl ByTime {
    pub(super) fn new(mut reader: Reader) -> Self {
        let mut merge = TimeMerge::new(&reader.fetcher);
        for source in reader.open_offers() {
            merge.insert(source);
        }
        Self { merge, idle_timeout: None, reader }
    }

    /// Stops waiting for a partition once it has been at the end of its log for this long.
    ///
    /// The order then depends on timing: a record that comes to it later may be out of order.
    #[must_use]
    pub fn skip_idle(mut self, after: Duration) -> Self {
        self.idle_timeout = Some(after);
        self
    }

    /// Waits for the next record. Returns `None` when every partition has reached the reader's
    /// end, or once the client has stopped.
    ///
    /// # Errors
    ///
    /// As for [`Partition::recv`](super::Partition::recv). The error names its partition, and
    /// repeats until a [`seek`](Self::seek) there, since no order can be told without it.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record.
    #[doc(alias("poll", "PollFetches"))]
    pub async fn recv(&mut self) -> Result<Option<Message>> {
        poll_fn(|cx| self.poll(cx)).await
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

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Message>>> {
        self.reader.poll_merge(cx, &mut self.merge, TimeMerge::insert, |merge, cx| {
            merge.poll_next(cx, self.idle_timeout)
        })
    }
}

impl Stream for ByTime {
    type Item = Result<Message>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll(cx).map(Result::transpose)
    }
}
