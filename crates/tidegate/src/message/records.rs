use std::collections::VecDeque;
use std::sync::Arc;

use tidegate_wire::batch::Span;

use super::{Batch, Limit, Message, Run, payload_size};
use crate::position::Position;

/// Decoded records of one partition, in order, which are taken from the front.
#[derive(Clone, Debug, Default)]
pub(crate) struct Records {
    pub(super) slices: VecDeque<Slice>,
    len: usize,
    bytes: usize,
}

/// Some of a run's records, and at least one.
#[derive(Clone, Debug)]
pub(super) struct Slice {
    pub(super) run: Arc<Run>,
    start: usize,
    end: usize,
}

impl Slice {
    #[inline]
    pub(super) fn spans(&self) -> &[Span] {
        &self.run.spans[self.start..self.end]
    }
}

impl Records {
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

    pub(crate) fn push(&mut self, run: Run) {
        let end = run.spans.len();
        self.len += end;
        self.bytes += run.spans.iter().map(payload_size).sum::<usize>();
        self.slices.push_back(Slice { run: Arc::new(run), start: 0, end });
    }

    /// The position before the first record.
    pub(crate) fn position(&self) -> Option<Position> {
        let Slice { run, start, .. } = self.slices.front()?;
        Some(start.checked_sub(1).map_or(run.from, |before| run.position_after(&run.spans[before])))
    }

    pub(crate) fn first_timestamp(&self) -> Option<i64> {
        Some(self.slices.front()?.spans().first()?.timestamp)
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<Message> {
        let slice = self.slices.front_mut()?;
        let index = slice.start;
        slice.start += 1;
        self.len -= 1;
        self.bytes -= payload_size(&slice.run.spans[index]);
        let run = if slice.start < slice.end {
            Arc::clone(&slice.run)
        } else {
            self.slices.pop_front()?.run
        };
        Some(Message { run, index })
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
        while let Some(slice) = self.slices.front_mut() {
            let count = slice.spans().iter().take_while(|span| taken.admit(span, limit)).count();
            let (start, end) = (slice.start, slice.start + count);
            if count > 0 {
                taken.slices.push_back(Slice { run: Arc::clone(&slice.run), start, end });
            }
            if end < slice.end {
                slice.start = end;
                break;
            }
            self.slices.pop_front();
        }
        self.len -= taken.len;
        self.bytes -= taken.bytes;
        Batch::new(taken)
    }

    /// Counts one more record, if it fits.
    #[inline]
    fn admit(&mut self, span: &Span, limit: Limit) -> bool {
        let bytes = self.bytes + payload_size(span);
        let fits = self.len == 0 || (self.len < limit.records && bytes <= limit.bytes);
        if fits {
            (self.len, self.bytes) = (self.len + 1, bytes);
        }
        fits
    }
}
