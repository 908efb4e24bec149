use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_core::Stream;

use super::machine::Assignment;
use super::shared::{Check, SharedPartition};
use super::stream::{PartitionStream, Received};
use super::{Ack, Consumer, Ending};
use crate::error::{Error, ErrorKind, Result};
use crate::fetch::{Merge, PartitionSource};
use crate::message::{Batch, Limit, Message};
use crate::position::{Position, Start, total_lag};
use crate::topic::TopicPartition;

/// The records of all of a consumer's partitions, as they come and go. It is also a [`Stream`].
///
/// Each partition keeps its order, and those that have data take turns. A partition that is revoked
/// is handed over as soon as its Acks have ended, whether or not this is being polled.
#[derive(Debug)]
pub struct Merged {
    merge: Merge<PartitionStream>,
    /// Of the streams that have left the merge. Their Acks may still finish, and be committed.
    ended: Vec<Arc<SharedPartition>>,
    consumer: Consumer,
}

impl Merged {
    pub(super) fn new(consumer: Consumer) -> Self {
        Self { merge: Merge::new(&consumer.fetcher), ended: Vec::new(), consumer }
    }

    /// Waits for the next record of any partition whose window has room. Returns `None` only once
    /// the client has stopped, or at the consumer's [end](super::ConsumerBuilder::until).
    ///
    /// # Errors
    ///
    /// As for [`Partition::recv`](super::Partition::recv). A partition's error names it, and comes
    /// up at each of its turns until a [`seek`](Self::seek). The others go on.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record and drops no Ack.
    #[inline]
    #[doc(alias("poll", "PollFetches"))]
    pub async fn recv(&mut self) -> Result<Option<(Message, Ack)>> {
        if let Some(received) = self.merge.try_next(PartitionStream::try_next) {
            return Ok(Some(received));
        }
        poll_fn(|cx| self.poll(cx, PartitionStream::poll_next)).await
    }

    /// Waits for the next records of any one partition, up to `limit`, with one Ack for them all.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record. What had been gathered goes to later receives of either kind.
    #[doc(alias("poll", "max.poll.records", "PollRecords"))]
    pub async fn recv_batch(&mut self, limit: Limit) -> Result<Option<(Batch, Ack)>> {
        poll_fn(|cx| self.poll(cx, |stream, cx| stream.poll_batch(cx, limit))).await
    }

    /// Like [`Partition::seek`](super::Partition::seek), for one of the partitions.
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::Revoked`] if the partition is not being read.
    pub fn seek(&mut self, partition: &TopicPartition, to: impl Into<Start>) -> Result<()> {
        self.stream_mut(partition).map(|stream| stream.seek(to.into()))
    }

    /// Like [`Partition::rewind`](super::Partition::rewind), for one of the partitions.
    ///
    /// # Errors
    ///
    /// As for [`seek`](Self::seek).
    pub fn rewind(&mut self, partition: &TopicPartition) -> Result<()> {
        self.stream_mut(partition).map(PartitionStream::rewind)
    }

    fn stream_mut(&mut self, partition: &TopicPartition) -> Result<&mut PartitionStream> {
        self.merge.get_mut(partition).filter(|stream| !stream.source.has_ended()).ok_or_else(|| {
            let message = format!("cannot seek in {partition}: this consumer is not reading it");
            Error::new(ErrorKind::Revoked, message).at_partition(partition.clone())
        })
    }

    /// The position of a partition's next record, if it is being read and that is known.
    pub fn position(&self, partition: &TopicPartition) -> Option<Position> {
        Some(&self.merge.get(partition)?.source).filter(|source| !source.has_ended())?.position()
    }

    /// The sum of the lags of the partitions that are being read, once all are known.
    ///
    /// It is `None` while none is being read, as before joining and after a stop, and while one has
    /// been assigned that no receive has taken up yet.
    pub fn lag(&self) -> Option<u64> {
        let sources = self.merge.iter().map(|stream| &*stream.source);
        let mut sources = sources.filter(|source| !source.has_ended()).peekable();
        if sources.peek().is_none() || self.consumer.shared().has_untaken_partitions() {
            return None;
        }
        total_lag(sources.map(PartitionSource::lag))
    }

    /// Like [`Partition::commit`](super::Partition::commit), for all the partitions, including those
    /// that are being handed over or have been stopped. It leaves out one that was lost or handed
    /// over before the last receive: its next owner repeats what was not committed.
    ///
    /// # Errors
    ///
    /// Gives the first partition's error that it meets. The others are committed all the same.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the commit goes on in the background.
    #[doc(alias("commitSync", "commitAsync", "commit_consumer_state", "CommitUncommittedOffsets"))]
    pub async fn commit(&self) -> Result<()> {
        let deadline = self.consumer.shared().context.cluster().operation_deadline();
        let ended = self.ended.iter().filter(|shared| !was_handed_over(shared));
        let mut requests = Vec::new();
        for shared in self.merge.iter().map(|stream| &stream.shared).chain(ended) {
            requests.push((shared, shared.update_after(Check::Oldest, Assignment::request_commit)));
        }
        for (shared, revision) in requests {
            shared.wait_for_commit(revision, deadline).await?;
        }
        Ok(())
    }

    #[inline]
    fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl Fn(&mut PartitionStream, &mut Context<'_>) -> Received<T>,
    ) -> Received<T> {
        let shared = self.consumer.shared();
        let ended = &mut self.ended;
        // A stream at its end stays in the merge, where a seek can find it.
        let mut poll = |stream: &mut PartitionStream, cx: &mut Context<'_>| match poll(stream, cx) {
            Poll::Ready(Ok(None)) if stream.at_end => Poll::Pending,
            Poll::Ready(Ok(None)) => {
                keep_ended(stream, ended);
                Poll::Ready(Ok(None))
            }
            received => received,
        };
        let mut idle = false;
        loop {
            if idle || shared.has_offers() {
                match shared.poll_offer(cx)? {
                    Poll::Ready(Some(stream)) => {
                        self.merge.insert(stream.opened());
                        idle = false;
                        continue;
                    }
                    nothing if idle => return nothing.map(|_| Ok(None)),
                    _ => {}
                }
            }
            match self.merge.poll_next(cx, &mut poll) {
                Poll::Pending | Poll::Ready(Ok(None)) => idle = true,
                received => return received,
            }
        }
    }
}

/// Pruning only when the list would grow keeps a large hand-over linear.
#[cold]
fn keep_ended(stream: &PartitionStream, ended: &mut Vec<Arc<SharedPartition>>) {
    if ended.len() == ended.capacity() {
        ended.retain(|shared| !was_handed_over(shared));
    }
    ended.push(Arc::clone(&stream.shared));
}

/// Whether the partition was given up, other than by the consumer's own stop.
fn was_handed_over(shared: &SharedPartition) -> bool {
    shared.update(|assignment| {
        assignment.is_released() && assignment.ending() != Some(Ending::Stopped)
    })
}

impl Stream for Merged {
    type Item = Result<(Message, Ack)>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll(cx, PartitionStream::poll_next).map(Result::transpose)
    }
}
