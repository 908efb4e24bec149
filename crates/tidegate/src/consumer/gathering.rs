//! A chunk while it fills.

use std::collections::BTreeMap;
use std::mem::take;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

use super::stream::{PartitionStream, Received};
use super::{Ack, Chunk, ChunkAck, ChunkEnd};
use crate::fetch::{Merge, StreamTimer};
use crate::message::{Batch, Limit};
use crate::position::{Position, Start};
use crate::time::after;
use crate::topic::TopicPartition;

#[derive(Debug, Default)]
pub(super) struct Gathering {
    /// A part whose Ack has become void is left out in the end, since its records are read again.
    parts: BTreeMap<TopicPartition, (Batch, Ack)>,
    records: usize,
    bytes: usize,
    /// When its first record came.
    since: Option<Instant>,
    /// Whether the stream of one of the parts has ended.
    has_hand_over: bool,
    timer: StreamTimer,
}

impl Gathering {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Receives as much of a stream as there is room for.
    pub(super) fn poll(
        &mut self,
        stream: &mut PartitionStream,
        cx: &mut Context<'_>,
        limit: Limit,
    ) -> Received<Batch> {
        let room = Limit {
            records: limit.records.saturating_sub(self.records),
            bytes: limit.bytes.saturating_sub(self.bytes),
            wait: Duration::ZERO,
        };
        let received = stream.poll_batch(cx, room);
        if matches!(received, Poll::Ready(Ok(None))) && !stream.at_end {
            self.has_hand_over |= self.parts.contains_key(stream.partition());
        }
        received
    }

    pub(super) fn push(&mut self, batch: Batch, ack: Ack, limit: Limit) {
        let since = *self.since.get_or_insert_with(Instant::now);
        self.records += batch.len();
        self.bytes += batch.bytes();
        let partition = batch.topic_partition().clone();
        if let Some(ack) = ack.gather() {
            ack.delay_until(after(since, limit.wait));
            if let Some((void, _)) = self.parts.insert(partition, (batch, ack)) {
                self.records -= void.len();
                self.bytes -= void.bytes();
            }
        } else if let Some((earlier, _)) = self.parts.get_mut(&partition) {
            earlier.append(batch);
        }
    }

    /// Why it must end, though there may be more records at hand.
    pub(super) fn end(&self, limit: Limit) -> Option<ChunkEnd> {
        let since = self.since?;
        if self.has_hand_over {
            Some(ChunkEnd::HandOver)
        } else if self.records >= limit.records {
            Some(ChunkEnd::Records)
        } else if self.bytes >= limit.bytes {
            Some(ChunkEnd::Bytes)
        } else {
            (!limit.wait.is_zero() && since.elapsed() >= limit.wait).then_some(ChunkEnd::Time)
        }
    }

    /// Resolves when it must end, now that no record is at hand.
    pub(super) fn poll_end(&mut self, cx: &mut Context<'_>, limit: Limit) -> Poll<ChunkEnd> {
        match (self.end(limit), self.since) {
            (Some(end), _) => Poll::Ready(end),
            (None, Some(since)) => {
                self.timer.poll_until(after(since, limit.wait), cx).map(|()| ChunkEnd::Time)
            }
            (None, None) => Poll::Pending,
        }
    }

    /// `None` if every part is void.
    pub(super) fn take(&mut self, end: ChunkEnd) -> Option<(Chunk, ChunkAck)> {
        let now = Instant::now();
        let parts = take(self).parts.into_values().filter(|(_, ack)| ack.end_gathering(now));
        let (batches, acks): (Vec<_>, _) = parts.unzip();
        (!batches.is_empty()).then_some((Chunk { batches, end }, ChunkAck(acks)))
    }

    /// Has the streams read its records again.
    #[cold]
    pub(super) fn give_back(&mut self, merge: &mut Merge<PartitionStream>) {
        for (partition, (batch, ack)) in take(self).parts {
            if ack.undo_gathering()
                && let Some(stream) = merge.get_mut(&partition)
            {
                stream.source.seek(Start::At(Position::new(batch.first_offset())));
            }
        }
    }
}
