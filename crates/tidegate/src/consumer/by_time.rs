use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::log_ends::{LogEnds, TimedStream};
use super::merging::{self, Ended};
use super::stream::{PartitionStream, Received};
use super::{Ack, Consumer};
use crate::error::Result;
use crate::fetch::{Heads, PartitionSource, TimeMerge};
use crate::message::Message;
use crate::position::{Position, Start};
use crate::topic::TopicPartition;

/// The records of all of a consumer's partitions, by timestamp. It is also a [`Stream`].
///
/// The order is that of a [reader's](crate::reader::ByTime), and a partition that lags holds the
/// others back in the same way. One that is at the end of its log does not. Before it is passed over
/// its broker is asked where that end is, which takes up to about 200 ms. So no record comes before an
/// earlier one that was already stored when it was, and none comes while a broker cannot say.
#[derive(Debug)]
#[doc(alias("max.task.idle.ms", "skip_idle"))]
pub struct ByTime {
    merge: TimeMerge<TimedStream>,
    ended: Ended,
    /// Whether a stream has come or gone, and others of the same rebalance may have yet to.
    is_changing: bool,
    log_ends: LogEnds,
    consumer: Consumer,
}

impl ByTime {
    pub(super) fn new(consumer: Consumer) -> Self {
        Self {
            merge: TimeMerge::new(&consumer.fetcher),
            ended: Ended::default(),
            is_changing: false,
            log_ends: LogEnds::new(&consumer),
            consumer,
        }
    }

    /// Waits for the earliest record, and for room in its partition's window. Returns `None` only once
    /// the client has stopped, or at the consumer's [end](super::ConsumerBuilder::until).
    ///
    /// # Errors
    ///
    /// As for [`Partition::recv`](super::Partition::recv). A partition's error names it, and repeats
    /// until a [`seek`](Self::seek) or a [`rewind`](Self::rewind) there.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses no record and drops no Ack.
    pub async fn recv(&mut self) -> Result<Option<(Message, Ack)>> {
        poll_fn(|cx| self.poll(cx)).await
    }

    /// Like [`Merged::seek`](super::Merged::seek).
    ///
    /// # Errors
    ///
    /// Fails with [`Revoked`](crate::ErrorKind::Revoked) if the partition is not being read.
    pub fn seek(&mut self, partition: &TopicPartition, to: impl Into<Start>) -> Result<()> {
        self.stream_mut(partition).map(|stream| stream.seek(to.into()))
    }

    /// Like [`Merged::rewind`](super::Merged::rewind).
    ///
    /// # Errors
    ///
    /// As for [`seek`](Self::seek).
    pub fn rewind(&mut self, partition: &TopicPartition) -> Result<()> {
        self.stream_mut(partition).map(PartitionStream::rewind)
    }

    /// The position of a partition's next record, if it is being read and that is known.
    pub fn position(&self, partition: &TopicPartition) -> Option<Position> {
        merging::position(&self.merge.get(partition)?.stream)
    }

    /// Like [`Merged::lag`](super::Merged::lag).
    pub fn lag(&self) -> Option<u64> {
        merging::lag(self.streams(), self.consumer.shared())
    }

    /// Like [`Merged::commit`](super::Merged::commit).
    ///
    /// # Errors
    ///
    /// Gives the first partition's error that it meets. The others are committed all the same.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the commit goes on in the background.
    pub async fn commit(&self) -> Result<()> {
        self.ended.commit_with(self.streams(), self.consumer.shared()).await
    }

    fn streams(&self) -> impl Iterator<Item = &PartitionStream> {
        self.merge.iter().map(|input| &input.stream)
    }

    fn stream_mut(&mut self, partition: &TopicPartition) -> Result<&mut PartitionStream> {
        merging::being_read(self.merge.get_mut(partition).map(|it| &mut it.stream), partition)
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Received<Message> {
        let mut is_idle = false;
        loop {
            if is_idle || self.is_changing || self.consumer.shared().has_offers() {
                match self.consumer.shared().poll_offer(cx)? {
                    Poll::Ready(Some(stream)) => {
                        self.merge.insert(TimedStream::new(stream.opened()));
                        self.is_changing = true;
                        is_idle = false;
                        continue;
                    }
                    nothing if is_idle || self.consumer.shared().outcome().is_some() => {
                        return nothing.map(|_| Ok(None));
                    }
                    _ => {}
                }
            }
            if self.is_changing {
                ready!(self.consumer.shared().poll_settled(cx));
                self.is_changing = false;
            }
            match self.poll_earliest(cx)? {
                Poll::Ready(Some(received)) => return Poll::Ready(Ok(Some(received))),
                Poll::Ready(None) => {}
                Poll::Pending => is_idle = true,
            }
        }
    }

    /// `None` means that something has changed, and it must be asked again.
    fn poll_earliest(&mut self, cx: &mut Context<'_>) -> Received<Message> {
        let heads = ready!(self.merge.poll_heads(cx, |input| {
            self.ended.push(&input.stream);
            self.is_changing = true;
        }))?;
        match heads {
            // Otherwise one side of a join could go on for a moment without the other.
            _ if self.is_changing => return Poll::Ready(Ok(None)),
            Heads::Finished => return Poll::Pending,
            Heads::Unknown => {
                return self.log_ends.poll_recheck(cx, &mut self.merge).map(|()| Ok(None));
            }
            Heads::KnownButIdle(_) if !LogEnds::clears_earliest(&mut self.merge) => {
                return self.log_ends.poll_refresh(cx, &mut self.merge).map(|()| Ok(None));
            }
            Heads::KnownButIdle(_) | Heads::Known => {}
        }
        let earliest = self.merge.pop_earliest();
        Poll::Ready(
            Ok(earliest.and_then(|it| it.stream.try_take(PartitionSource::next_if_decoded))),
        )
    }
}

impl Stream for ByTime {
    type Item = Result<(Message, Ack)>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll(cx).map(Result::transpose)
    }
}
