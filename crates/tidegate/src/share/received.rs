//! Records that are decoded, on the task that receives, and not yet given out.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Ack;
use super::machine::{AcquiredBatch, Offsets, RecordId};
use super::shared::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::inbound::{LentBatch, cannot_read};
use crate::message::{Limit, Message, RecordQueue};

#[derive(Debug, Default)]
pub(super) struct Received {
    records: VecDeque<Record>,
    /// As a [`Limit`] counts them.
    bytes: usize,
}

#[derive(Debug)]
struct Record {
    message: Message,
    id: RecordId,
    delivery_count: u16,
}

impl Received {
    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub(super) fn fills(&self, limit: Limit) -> bool {
        !self.is_empty() && (self.len() >= limit.records || self.bytes >= limit.bytes)
    }

    /// Adds the acquired records of a batch. Its offsets that have none are gaps, and those that cannot be read are
    /// released.
    pub(super) fn open(&mut self, batch: AcquiredBatch, shared: &Shared) -> Result<()> {
        let mut decoded = RecordQueue::default();
        let outcome = decode(&batch, &mut decoded, shared);
        let (mut gaps, mut unreadable) = (Vec::new(), Vec::new());
        for &(Offsets { first, last }, delivery_count) in &batch.ranges {
            let mut next = first;
            while decoded.peek().is_some_and(|record| record.offset <= last)
                && let Some(message) = decoded.pop()
            {
                let offset = message.offset();
                if offset < next {
                    continue;
                }
                gaps.extend(Offsets::new(next, offset - 1));
                next = offset + 1;
                self.bytes += message.payload_size();
                let id = RecordId { acquisition: batch.acquisition, offset };
                self.records.push_back(Record { message, id, delivery_count });
            }
            match Offsets::new(next, last) {
                Some(rest) if outcome.is_ok() => gaps.push(rest),
                Some(rest) => unreadable.push((rest, delivery_count)),
                None => {}
            }
        }
        if !gaps.is_empty() || !unreadable.is_empty() {
            shared.with(|machine| machine.on_no_records(batch.acquisition, &gaps, &unreadable));
        }
        outcome.map_err(|error| {
            // A reader's advice to seek is of no use here.
            let what = cannot_read(&batch.partition, Some(batch.packed.from));
            let cause = error.last_cause().map(ToString::to_string).unwrap_or_default();
            let is_too_large = error.kind() == ErrorKind::TooLarge;
            let limit = if is_too_large { " within max_unpacked_bytes" } else { "" };
            let error = Error::new(
                error.kind(),
                format!("{what}{limit}, so its records are released: {cause}"),
            )
            .at_partition(batch.partition.clone())
            .at_offset(batch.packed.from.offset());
            // The records are sound, and going on would use up their attempts.
            if is_too_large {
                shared.with(|machine| machine.fail(error.clone()));
            }
            error
        })
    }

    /// Passes over records whose locks are lost.
    #[inline]
    pub(super) fn take_one(&mut self, shared: &Arc<Shared>) -> Option<(Message, Ack)> {
        while let Some(Record { message, id, delivery_count }) = self.pop() {
            if shared.with(|machine| machine.try_hand_out(id)) {
                return Some((message, Ack::new(shared, id, delivery_count)));
            }
        }
        None
    }

    /// Passes over records whose locks are lost, and so may give none.
    pub(super) fn take(&mut self, limit: Limit, shared: &Arc<Shared>) -> Vec<(Message, Ack)> {
        let mut taken = Vec::with_capacity(self.len().min(limit.records));
        let mut bytes = 0;
        shared.with(|machine| {
            while let Some(next) = self.records.front() {
                bytes += next.message.payload_size();
                if !taken.is_empty() && (taken.len() == limit.records || bytes > limit.bytes) {
                    break;
                }
                if let Some(Record { message, id, delivery_count }) = self.pop()
                    && machine.try_hand_out(id)
                {
                    taken.push((message, Ack::new(shared, id, delivery_count)));
                }
            }
        });
        taken
    }

    pub(super) fn take_ids(&mut self) -> Vec<RecordId> {
        std::mem::take(self).records.into_iter().map(|record| record.id).collect()
    }

    #[inline]
    fn pop(&mut self) -> Option<Record> {
        let record = self.records.pop_front()?;
        self.bytes -= record.message.payload_size();
        Some(record)
    }
}

/// What comes before a malformed record is kept.
fn decode(batch: &AcquiredBatch, into: &mut RecordQueue, shared: &Shared) -> Result<()> {
    let AcquiredBatch { packed, partition, .. } = batch;
    let mut from = packed.from;
    // A copy of the wanted records ends before one that is malformed, which then fails the next round.
    while from != packed.next {
        let rest = LentBatch { bytes: packed.bytes.clone(), from, ..*packed };
        let mut decoder = shared.unpackers.open_wanted(&rest, partition)?;
        while !decoder.is_done() {
            if let Some(records) = decoder.next_records(partition)? {
                into.push(records);
            }
        }
        from = decoder.next();
    }
    Ok(())
}
