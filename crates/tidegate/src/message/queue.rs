use std::collections::VecDeque;
use std::sync::Arc;

use tidegate_wire::batch::Span;

use super::{Batch, DecodedRecords, Limit, Message, payload_size};
use crate::position::Position;

/// Decoded records of one partition, in order, which are taken from the front.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecordQueue {
    pub(super) ranges: VecDeque<RecordRange>,
    len: usize,
    bytes: usize,
}

/// One or more of the records that were decoded together.
#[derive(Clone, Debug)]
pub(super) struct RecordRange {
    pub(super) records: Arc<DecodedRecords>,
    start: usize,
    end: usize,
}

impl RecordRange {
    #[inline]
    pub(super) fn spans(&self) -> &[Span] {
        &self.records.spans[self.start..self.end]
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

    /// About the memory that the records take.
    pub(crate) fn size(&self) -> usize {
        self.bytes + self.len * size_of::<Span>()
    }

    pub(crate) fn push(&mut self, records: DecodedRecords) {
        let end = records.spans.len();
        self.len += end;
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

    pub(crate) fn first_timestamp(&self) -> Option<i64> {
        Some(self.ranges.front()?.spans().first()?.timestamp)
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<Message> {
        let range = self.ranges.front_mut()?;
        let index = range.start;
        range.start += 1;
        self.len -= 1;
        self.bytes -= payload_size(&range.records.spans[index]);
        let records = if range.start < range.end {
            Arc::clone(&range.records)
        } else {
            self.ranges.pop_front()?.records
        };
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
            self.ranges.pop_front();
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
