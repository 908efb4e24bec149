//! One partition's records, each entered in the ledger as it is handed out.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::Ack;
use super::ledger::{Gate, Ledger};
use crate::error::Result;
use crate::fetch::Source;
use crate::message::{Batch, Limit, Message};
use crate::position::{Position, Start};
use crate::stats::InputWait;
use crate::topic::TopicPartition;

pub(super) type Received<T> = Poll<Result<Option<(T, Ack)>>>;

#[derive(Debug)]
pub(super) struct Lane {
    pub(super) source: Source,
    pub(super) ledger: Arc<Ledger>,
    /// Whether the window is known to have room. Only this lane can take it.
    has_room: bool,
    /// What the statistics were last told that the lane is waiting for.
    held: Option<InputWait>,
    /// Whether the last `None` was the consumer's end, after which a seek can still follow.
    pub(super) at_end: bool,
}

impl Lane {
    pub(super) fn new(source: Source, ledger: Arc<Ledger>) -> Self {
        Self { source, ledger, has_room: true, held: None, at_end: false }
    }

    pub(super) fn partition(&self) -> &TopicPartition {
        &self.ledger.partition
    }

    pub(super) fn opened(mut self) -> Self {
        self.source.open();
        self
    }

    pub(super) fn seek(&mut self, to: Start) {
        self.ledger.seek(to);
        self.source.seek(to);
    }

    pub(super) fn rewind(&mut self) {
        if let Some(finished) = self.ledger.retrace() {
            self.source.seek(Start::At(finished));
        }
    }

    #[inline]
    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Received<Message> {
        self.poll(cx, Source::poll_next, |message| (message.offset(), message.next_position()))
    }

    /// The next record, if nothing needs polling for it.
    #[inline]
    pub(super) fn at_hand(&mut self) -> Option<(Message, Ack)> {
        if !self.has_room || self.ledger.is_interrupted() {
            return None;
        }
        let message = self.source.at_hand()?;
        let issued = self.ledger.issue(message.offset(), message.next_position());
        // A refusal sends the next poll to the gate, which says why.
        self.has_room = issued.is_some_and(|(_, has_room)| has_room);
        issued.map(|(seq, _)| (message, Ack::new(&self.ledger, seq)))
    }

    pub(super) fn poll_batch(&mut self, cx: &mut Context<'_>, limit: Limit) -> Received<Batch> {
        let span = |batch: &Batch| (batch.first_offset(), batch.next_position());
        self.poll(cx, |source, cx| source.poll_batch(cx, limit), span)
    }

    #[inline]
    fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        read: impl FnOnce(&mut Source, &mut Context<'_>) -> Poll<Result<Option<T>>>,
        span: impl FnOnce(&T) -> (i64, Position),
    ) -> Received<T> {
        if !self.has_room || self.ledger.is_interrupted() {
            let gate = self.ledger.gate(cx.waker());
            if let Some(barred) = self.obey(gate, cx) {
                return barred;
            }
        }
        let at_end = match read(&mut self.source, cx)? {
            Poll::Ready(Some(item)) => {
                let (offset, next) = span(&item);
                if let Some((seq, has_room)) = self.ledger.issue(offset, next) {
                    self.has_room = has_room;
                    return Poll::Ready(Ok(Some((item, Ack::new(&self.ledger, seq)))));
                }
                true
            }
            nothing => nothing.is_ready(),
        };
        let gate = self.ledger.idle(self.source.cursor(), at_end, cx.waker());
        self.obey(gate, cx).unwrap_or_else(|| {
            self.at_end = at_end;
            if at_end { Poll::Ready(Ok(None)) } else { Poll::Pending }
        })
    }

    /// What a receive must give instead of a record, unless the gate is open.
    fn obey<T>(&mut self, gate: Gate, cx: &Context<'_>) -> Option<Received<T>> {
        (self.has_room, self.at_end) = (matches!(gate, Gate::Open), false);
        let (held, barred) = match gate {
            Gate::Open => (None, None),
            Gate::Full(obstacle) => (Some(obstacle), Some(Poll::Pending)),
            Gate::Failed(error) => (None, Some(Poll::Ready(Err(error)))),
            Gate::Rewound(to) => {
                self.source.seek(Start::At(to));
                cx.waker().wake_by_ref();
                (None, Some(Poll::Pending))
            }
            Gate::Ended => (None, Some(Poll::Ready(Ok(None)))),
        };
        if std::mem::replace(&mut self.held, held) != held {
            self.source.control().hold(held);
        }
        barred
    }
}

impl AsMut<Source> for Lane {
    #[inline]
    fn as_mut(&mut self) -> &mut Source {
        &mut self.source
    }
}
