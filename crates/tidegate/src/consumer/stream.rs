//! One partition's records, each entered in its assignment as it is handed out.

use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::time::Instant;

use super::Ack;
use super::machine::{Assignment, StreamState};
use super::shared::SharedPartition;
use crate::error::Result;
use crate::fetch::PartitionSource;
use crate::message::{Batch, Limit, Message, Peeked};
use crate::position::{Position, Start};
use crate::stats::InputWait;
use crate::topic::TopicPartition;

pub(super) type Received<T> = Poll<Result<Option<(T, Ack)>>>;

#[derive(Debug)]
pub(super) struct PartitionStream {
    /// Boxed, since a stream lies in map nodes and futures that are several times its size.
    pub(super) source: Box<PartitionSource>,
    pub(super) shared: Arc<SharedPartition>,
    /// Whether the window is known to have room. Only this stream can take it.
    has_room: bool,
    /// What the statistics were last told that the stream is waiting for.
    reported_wait: Option<InputWait>,
    /// Whether the last `None` was the consumer's end, after which a seek can still follow.
    pub(super) at_end: bool,
}

impl PartitionStream {
    pub(super) fn new(source: Box<PartitionSource>, shared: Arc<SharedPartition>) -> Self {
        Self { source, shared, has_room: true, reported_wait: None, at_end: false }
    }

    pub(super) fn partition(&self) -> &TopicPartition {
        &self.shared.partition
    }

    pub(super) fn opened(mut self) -> Self {
        self.source.control().set_wait_reason(None);
        self.source.open();
        self
    }

    pub(super) fn seek(&mut self, to: Start) {
        if !self.is_stopped() {
            self.shared.seek(to);
        }
        self.source.seek(to);
    }

    pub(super) fn rewind(&mut self) {
        if !self.is_stopped()
            && let Some(position) = self.shared.update(Assignment::rewind)
        {
            self.source.seek(Start::At(position));
        }
    }

    pub(super) fn hold_until(&mut self, until: Instant) {
        self.source.hold_until(until);
        self.shared.update(|assignment| assignment.hold_until(until.max(Instant::now())));
    }

    #[inline]
    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Received<Message> {
        self.poll(cx, PartitionSource::poll_next, |message| {
            (message.offset(), message.next_position())
        })
    }

    pub(super) fn poll_batch(&mut self, cx: &mut Context<'_>, limit: Limit) -> Received<Batch> {
        let range = |batch: &Batch| (batch.first_offset(), batch.next_position());
        self.poll(cx, |source, cx| source.poll_batch(cx, limit), range)
    }

    /// Looks at the next record. Whatever then interrupts the stream wakes `cx`.
    pub(super) fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Peeked>>> {
        if let Some(interruption) = self.check(cx, |_| {}) {
            return interruption;
        }
        match self.source.poll_peek(cx)? {
            Poll::Ready(Some(peeked)) => Poll::Ready(Ok(Some(peeked))),
            nothing => self.on_nothing(cx, nothing.is_ready()),
        }
    }

    /// The next record, if nothing needs polling for it or for the one after it.
    #[inline]
    pub(super) fn try_next(&mut self) -> Option<(Message, Ack)> {
        self.try_take(PartitionSource::try_next)
    }

    /// The record that `take` finds in the source, unless the stream must be polled first.
    #[inline]
    pub(super) fn try_take(
        &mut self,
        take: impl FnOnce(&mut PartitionSource) -> Option<Message>,
    ) -> Option<(Message, Ack)> {
        if !self.has_room || self.shared.is_interrupted() {
            return None;
        }
        let message = take(&mut self.source)?;
        let ack = self.hand_out(message.offset(), message.next_position())?;
        Some((message, ack))
    }

    #[inline]
    fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        read: impl FnOnce(&mut PartitionSource, &mut Context<'_>) -> Poll<Result<Option<T>>>,
        range: impl FnOnce(&T) -> (i64, Position),
    ) -> Received<T> {
        if (!self.has_room || self.shared.is_interrupted())
            && let Some(interruption) = self.check(cx, |_| {})
        {
            return interruption;
        }
        let at_end = match read(&mut self.source, cx)? {
            Poll::Ready(Some(item)) => {
                let (offset, next) = range(&item);
                if let Some(ack) = self.hand_out(offset, next) {
                    return Poll::Ready(Ok(Some((item, ack))));
                }
                // The check that follows says why not.
                true
            }
            Poll::Ready(None) => true,
            Poll::Pending => false,
        };
        self.on_nothing(cx, at_end)
    }

    /// The source has no record, for now or, `at_end`, for good.
    fn on_nothing<T>(&mut self, cx: &Context<'_>, at_end: bool) -> Poll<Result<Option<T>>> {
        let position = self.source.cursor();
        if let Some(interruption) =
            self.check(cx, |assignment| assignment.on_idle(position, at_end))
        {
            return interruption;
        }
        self.at_end = at_end;
        if at_end { Poll::Ready(Ok(None)) } else { Poll::Pending }
    }

    #[inline]
    fn hand_out(&mut self, offset: i64, next: Position) -> Option<Ack> {
        let entered = self.shared.update(|assignment| assignment.hand_out(offset, next));
        self.has_room = entered.is_some_and(|(_, has_room)| has_room);
        entered.map(|(id, _)| Ack::new(&self.shared, id))
    }

    /// What a receive must give instead of a record. If there is no such thing, `if_ready` is run under the same lock.
    fn check<T>(
        &mut self,
        cx: &Context<'_>,
        if_ready: impl FnOnce(&mut Assignment),
    ) -> Option<Poll<Result<Option<T>>>> {
        let state = if self.is_stopped() {
            StreamState::Ended
        } else {
            self.shared.update_stream(cx.waker(), |assignment| {
                let state = assignment.poll_stream();
                if matches!(state, StreamState::Ready) {
                    if_ready(assignment);
                }
                state
            })
        };
        self.has_room = matches!(state, StreamState::Ready);
        self.at_end = false;
        let wait = if let StreamState::WindowFull(wait) = state { Some(wait) } else { None };
        if std::mem::replace(&mut self.reported_wait, wait) != wait {
            self.source.control().set_wait_reason(wait);
        }
        match state {
            StreamState::Ready => None,
            StreamState::WindowFull(_) => Some(Poll::Pending),
            StreamState::Failed(error) => Some(Poll::Ready(Err(error))),
            StreamState::Rewound(position) => {
                self.source.seek(Start::At(position));
                cx.waker().wake_by_ref();
                Some(Poll::Pending)
            }
            StreamState::Ended => {
                Some(Poll::Ready(self.shared.consumer.outcome().unwrap_or(Ok(())).map(|()| None)))
            }
        }
    }

    /// The client's stop ends a stream at once, before the driver has ended its assignment.
    fn is_stopped(&self) -> bool {
        self.shared.consumer.context.is_stopped()
    }
}

impl AsMut<PartitionSource> for PartitionStream {
    #[inline]
    fn as_mut(&mut self) -> &mut PartitionSource {
        &mut self.source
    }
}
