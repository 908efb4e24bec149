use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use tidegate_wire::batch::Span;

use super::{Batch, DecodedRecords, Limit, Message, payload_size};
use crate::position::Position;

/// Decoded records of one partition, in order, which are taken from the front.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecordQueue {
    pub(super) ranges: VecDeque<RecordRange>,
    len: usize,
    bytes: usize,
    memory: usize,
}

/// One or more of the records that were decoded together.
#[derive(Clone, Debug)]
pub(super) struct RecordRange {
    pub(super) records: Arc<DecodedRecords>,
    start: usize,
    end: usize,
}

/// The front range of a [`RecordQueue`] that somebody else has, and may drop at any time.
#[derive(Debug, Default)]
pub(crate) struct WeakRange {
    records: Weak<DecodedRecords>,
    start: usize,
    end: usize,
}

/// A record that has not been taken yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peeked {
    pub(crate) offset: i64,
    pub(crate) timestamp: i64,
}

impl Peeked {
    fn of(span: &Span) -> Self {
        Self { offset: span.offset, timestamp: span.timestamp }
    }
}

impl RecordRange {
    #[inline]
    pub(super) fn spans(&self) -> &[Span] {
        &self.records.spans[self.start..self.end]
    }
}

impl WeakRange {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.end - self.start
    }

    pub(crate) fn peek(&self) -> Option<Peeked> {
        self.records.upgrade()?.spans[self.start..self.end].first().map(Peeked::of)
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<Message> {
        if self.start == self.end {
            return None;
        }
        let message = Message { records: self.records.upgrade()?, index: self.start };
        self.start += 1;
        Some(message)
    }

    /// Takes as many records as `limit` allows, but only if that leaves some.
    pub(crate) fn take_part(&mut self, limit: Limit) -> Option<Batch> {
        if self.len() <= limit.records.max(1) {
            return None;
        }
        let mut range =
            RecordRange { records: self.records.upgrade()?, start: self.start, end: self.end };
        let mut taken = RecordQueue::default();
        range.end = self.start
            + range.spans().iter().take_while(|span| taken.try_count(span, limit)).count();
        self.start = range.end;
        taken.ranges.push_back(range);
        Batch::new(taken)
    }
}

impl RecordQueue {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The memory that the queue keeps. It is not kept up to date in one that was [taken](Self::take) from another.
    pub(crate) fn memory(&self) -> usize {
        self.memory + self.ranges.capacity() * size_of::<RecordRange>()
    }

    pub(crate) fn front(&self) -> WeakRange {
        let Some(RecordRange { records, start, end }) = self.ranges.front() else {
            return WeakRange::default();
        };
        WeakRange { records: Arc::downgrade(records), start: *start, end: *end }
    }

    /// Drops the records that have been taken from `front`, which is this queue's.
    pub(crate) fn catch_up_with(&mut self, front: &WeakRange) {
        let is_only_range = self.ranges.len() == 1;
        let Some(range) = self.ranges.front_mut() else { return };
        let taken = &range.records.spans[range.start..front.start];
        self.len -= taken.len();
        if is_only_range && self.len == 0 {
            self.bytes = 0;
        } else {
            self.bytes -= taken.iter().map(payload_size).sum::<usize>();
        }
        range.start = front.start;
        if range.start == range.end {
            self.pop_range();
        }
    }

    fn pop_range(&mut self) -> Option<Arc<DecodedRecords>> {
        let RecordRange { records, .. } = self.ranges.pop_front()?;
        self.memory = self.memory.saturating_sub(records.memory());
        Some(records)
    }

    pub(crate) fn push(&mut self, records: DecodedRecords) {
        let end = records.spans.len();
        self.len += end;
        self.memory += records.memory();
        self.bytes += records.spans.iter().map(payload_size).sum::<usize>();
        self.ranges.push_back(RecordRange { records: Arc::new(records), start: 0, end });
    }

    /// The position before the first record.
    pub(crate) fn position(&self) -> Option<Position> {
        let RecordRange { records, start, .. } = self.ranges.front()?;
        match start.checked_sub(1) {
            Some(previous) => Some(records.position_after(&records.spans[previous])),
            None => Some(records.from),
        }
    }

    pub(crate) fn peek(&self) -> Option<Peeked> {
        self.ranges.front()?.spans().first().map(Peeked::of)
    }

    /// The bytes that a [`Limit`] counts.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn append(&mut self, mut later: Self) {
        self.len += later.len;
        self.bytes += later.bytes;
        self.ranges.append(&mut later.ranges);
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<Message> {
        let range = self.ranges.front_mut()?;
        let index = range.start;
        range.start += 1;
        self.len -= 1;
        self.bytes -= payload_size(&range.records.spans[index]);
        let records =
            if range.start < range.end { Arc::clone(&range.records) } else { self.pop_range()? };
        Some(Message { records, index })
    }

    pub(crate) fn fills(&self, limit: Limit) -> bool {
        !self.is_empty() && (self.len >= limit.records || self.bytes >= limit.bytes)
    }

    /// Takes as many records as `limit` allows, and at least one if there is any.
    pub(crate) fn take(&mut self, limit: Limit) -> Option<Batch> {
        if self.len <= limit.records && self.bytes <= limit.bytes {
            return Batch::new(std::mem::take(self));
        }
        let mut taken = Self::default();
        while let Some(range) = self.ranges.front_mut() {
            let count =
                range.spans().iter().take_while(|span| taken.try_count(span, limit)).count();
            let (start, end) = (range.start, range.start + count);
            if count > 0 {
                taken.ranges.push_back(RecordRange {
                    records: Arc::clone(&range.records),
                    start,
                    end,
                });
            }
            if end < range.end {
                range.start = end;
                break;
            }
            self.pop_range();
        }
        self.len -= taken.len;
        self.bytes -= taken.bytes;
        Batch::new(taken)
    }

    /// Counts one more record, if it fits.
    #[inline]
    fn try_count(&mut self, span: &Span, limit: Limit) -> bool {
        let bytes = self.bytes + payload_size(span);
        let fits = self.len == 0 || (self.len < limit.records && bytes <= limit.bytes);
        if fits {
            self.len += 1;
            self.bytes = bytes;
        }
        fits
    }
}
