use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use tokio::time::Instant;

use super::gathering::Gathering;
use super::merging::{self, Ended};
use super::stream::{PartitionStream, Received};
use super::{Ack, Chunk, ChunkAck, ChunkEnd, Consumer};
use crate::error::Result;
use crate::fetch::Merge;
use crate::message::{Batch, Limit, Message};
use crate::position::{Position, Start};
use crate::topic::TopicPartition;

/// The records of all of a consumer's partitions, as they come and go. It is also a [`Stream`].
///
/// Each partition keeps its order, and those that have data take turns. A partition that is revoked
/// is handed over as soon as its Acks have ended, whether or not this is being polled.
#[derive(Debug)]
pub struct Merged {
    streams: Streams,
    /// Dropped after the consumer, so that its Acks fail nothing.
    gathering: Gathering,
}

/// A consumer's partitions in a fair merge, which follows its assignment.
#[derive(Debug)]
pub(super) struct Streams {
    merge: Merge<PartitionStream>,
    ended: Ended,
    consumer: Consumer,
}

impl Merged {
    pub(super) fn new(consumer: Consumer) -> Self {
        Self { streams: Streams::new(consumer), gathering: Gathering::default() }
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
        let streams = self.streams_for_receive();
        if let Some(received) = streams.merge.try_next(PartitionStream::try_next) {
            return Ok(Some(received));
        }
        poll_fn(|cx| streams.poll(cx, PartitionStream::poll_next)).await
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
        let streams = self.streams_for_receive();
        poll_fn(|cx| streams.poll(cx, |stream, cx| stream.poll_batch(cx, limit))).await
    }

    /// Gathers records of all partitions, for a sink or a transaction that takes many at once.
    ///
    /// The chunk ends at `limit`, whose [wait](Limit::wait) counts from its first record and whose
    /// bytes it may pass by one record. It ends at once if one of its partitions must be handed over,
    /// or the client stops. [`Chunk::end`] says which. Its records are outside the budget, and count
    /// as one Ack of each partition, so the [window](super::ConsumerBuilder::ack_window) does not cap it.
    ///
    /// ```no_run
    /// # async fn upload(_: &tidegate::consumer::Chunk) -> tidegate::Result<()> { Ok(()) }
    /// # async fn run(mut input: tidegate::consumer::Merged) -> tidegate::Result<()> {
    /// # use std::time::Duration;
    /// let limit = tidegate::Limit::default().records(1_000_000).bytes(64 << 20).wait(Duration::from_secs(60));
    /// while let Some((chunk, ack)) = input.recv_chunk(limit).await? {
    ///     upload(&chunk).await?;
    ///     ack.done();
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv). What had been gathered is kept, as if it were cancelled.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record. The next call goes on with what had been gathered, and a receive of
    /// another kind fetches it again. Until one of them, a hand-over waits for those records.
    pub async fn recv_chunk(&mut self, limit: Limit) -> Result<Option<(Chunk, ChunkAck)>> {
        poll_fn(|cx| self.poll_chunk(cx, limit)).await
    }

    fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
        limit: Limit,
    ) -> Poll<Result<Option<(Chunk, ChunkAck)>>> {
        let Self { streams, gathering } = self;
        loop {
            let is_stopped = streams.consumer.shared().context.is_stopped();
            let end = match gathering.end(limit).filter(|_| !is_stopped) {
                Some(end) => end,
                None => match streams.poll(cx, |stream, cx| gathering.poll(stream, cx, limit))? {
                    Poll::Ready(Some((batch, ack))) => {
                        gathering.push(batch, ack, limit);
                        continue;
                    }
                    Poll::Ready(None) if gathering.is_empty() => return Poll::Ready(Ok(None)),
                    Poll::Ready(None) if streams.consumer.shared().context.is_stopped() => {
                        ChunkEnd::Stop
                    }
                    Poll::Ready(None) => ChunkEnd::Until,
                    Poll::Pending => ready!(gathering.poll_end(cx, limit)),
                },
            };
            if let Some(chunk) = gathering.take(end) {
                return Poll::Ready(Ok(Some(chunk)));
            }
        }
    }

    /// The streams, once they have back whatever a chunk had gathered.
    #[inline]
    fn streams_for_receive(&mut self) -> &mut Streams {
        if !self.gathering.is_empty() {
            self.gathering.give_back(&mut self.streams.merge);
        }
        &mut self.streams
    }

    /// Like [`Partition::seek`](super::Partition::seek), for one of the partitions.
    ///
    /// # Errors
    ///
    /// Fails with [`Revoked`](crate::ErrorKind::Revoked) if the partition is not being read.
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

    /// Hands out nothing of one partition before `until`, while the others go on. That is no stall, of
    /// the partition or of its Acks. It replaces any earlier hold, so a time that has passed ends one,
    /// and it ends with the assignment.
    ///
    /// A hand-over waits for an Ack that you keep meanwhile. To have its record again when the hold is
    /// over instead, [`rewind`](Self::rewind).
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
        self.stream_mut(partition).map(|stream| stream.hold_until(until.into()))
    }

    fn stream_mut(&mut self, partition: &TopicPartition) -> Result<&mut PartitionStream> {
        merging::being_read(self.streams.merge.get_mut(partition), partition)
    }

    /// The position of a partition's next record, if it is being read and that is known.
    pub fn position(&self, partition: &TopicPartition) -> Option<Position> {
        merging::position(self.streams.merge.get(partition)?)
    }

    /// The sum of the lags of the partitions that are being read, once all are known.
    ///
    /// It is `None` while none is being read, as before joining and after a stop, and while one has
    /// been assigned that no receive has taken up yet.
    pub fn lag(&self) -> Option<u64> {
        merging::lag(self.streams.merge.iter(), self.streams.consumer.shared())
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
        let Streams { merge, ended, consumer } = &self.streams;
        ended.commit_with(merge.iter(), consumer.shared()).await
    }
}

impl Streams {
    pub(super) fn new(consumer: Consumer) -> Self {
        Self { merge: Merge::new(&consumer.fetcher), ended: Ended::default(), consumer }
    }

    #[inline]
    pub(super) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut PartitionStream, &mut Context<'_>) -> Received<T>,
    ) -> Received<T> {
        let shared = self.consumer.shared();
        let ended = &mut self.ended;
        // A stream at its end stays in the merge, where a seek can find it.
        let mut poll = |stream: &mut PartitionStream, cx: &mut Context<'_>| match poll(stream, cx) {
            Poll::Ready(Ok(None)) if stream.at_end => Poll::Pending,
            Poll::Ready(Ok(None)) => {
                ended.push(stream);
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

impl Stream for Merged {
    type Item = Result<(Message, Ack)>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let streams = self.streams_for_receive();
        if let Some(received) = streams.merge.try_next(PartitionStream::try_next) {
            return Poll::Ready(Some(Ok(received)));
        }
        streams.poll(cx, PartitionStream::poll_next).map(Result::transpose)
    }
}
