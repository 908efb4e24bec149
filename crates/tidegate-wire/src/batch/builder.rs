use std::{fmt, mem};

use super::new_record::Deltas;
use super::{BatchHeader, HEADER_SIZE, Header, MAX_BATCH_SIZE, NewRecord, Unstamped};

/// The unit in which memory reaches the processor.
const CACHE_LINE: usize = 64;

/// A copy longer than this is prefetched by the processor itself.
const MAX_PREFETCH: usize = 1024;

/// An open batch. It allocates only when told to, so its capacity can be charged to a budget.
pub struct Builder {
    /// Room for the header, then the records.
    buffer: Vec<u8>,
    count: u32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl Builder {
    /// Starts a batch in `buffer`, discarding what it holds. A buffer too small for
    /// [`HEADER_SIZE`] grows to just that.
    pub fn new(mut buffer: Vec<u8>) -> Self {
        buffer.clear();
        buffer.reserve_exact(HEADER_SIZE);
        buffer.resize(HEADER_SIZE, 0);
        Self { buffer, count: 0, base_timestamp: -1, max_timestamp: -1 }
    }

    /// How many records the batch holds.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The batch's size so far, with its header.
    #[inline]
    pub fn size(&self) -> usize {
        self.buffer.len()
    }

    /// The bytes allocated.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// Exactly what [`size`](Self::size) would be with `new_record` as the next record.
    #[inline]
    pub fn size_with<'a, H>(&self, new_record: &NewRecord<'a, H>) -> usize
    where
        H: Iterator<Item = Header<'a>> + Clone,
    {
        self.size().saturating_add(new_record.size(self.deltas(new_record.timestamp)))
    }

    /// Appends a record and returns its index. If it would take the batch past its capacity or
    /// [`MAX_BATCH_SIZE`], changes nothing and returns `None`.
    #[inline]
    #[must_use = "`None` means that the record was not added"]
    pub fn push<'a, H>(&mut self, new_record: &NewRecord<'a, H>) -> Option<u32>
    where
        H: Iterator<Item = Header<'a>> + Clone,
    {
        let deltas = self.deltas(new_record.timestamp);
        let size = new_record.size(deltas);
        if self.size().saturating_add(size) > self.capacity().min(MAX_BATCH_SIZE) {
            return None;
        }
        new_record.write(deltas, &mut self.buffer);
        self.prefetch(size);
        if self.count == 0 {
            self.base_timestamp = new_record.timestamp;
            self.max_timestamp = new_record.timestamp;
        }
        self.max_timestamp = self.max_timestamp.max(new_record.timestamp);
        self.count += 1;
        Some(deltas.offset)
    }

    /// Raises the capacity to exactly `capacity` (at most [`MAX_BATCH_SIZE`]), if it is lower.
    pub fn grow_to(&mut self, capacity: usize) {
        self.buffer.reserve_exact(capacity.min(MAX_BATCH_SIZE).saturating_sub(self.size()));
    }

    /// Carries on in `buffer`, which grows to [`size`](Self::size) if it must, and returns the
    /// old one for reuse.
    pub fn move_to(&mut self, buffer: Vec<u8>) -> Vec<u8> {
        move_buffer(&mut self.buffer, buffer)
    }

    /// Closes the batch. Brokers refuse one with no records.
    pub fn finish(self) -> Unstamped {
        let header = BatchHeader {
            count: self.count,
            last_offset_delta: self.count.saturating_sub(1),
            base_timestamp: self.base_timestamp,
            max_timestamp: self.max_timestamp,
            ..BatchHeader::EMPTY
        };
        Unstamped::new(header, self.buffer)
    }

    /// Abandons the batch and returns its buffer for reuse.
    pub fn into_buffer(self) -> Vec<u8> {
        self.buffer
    }

    /// Fetches the memory for a next record of `size` bytes. A backlog outgrows the cache, and the lock
    /// around a batch cannot be released until what was written under it has reached the cache.
    #[inline]
    fn prefetch(&self, size: usize) {
        let end = self.buffer.as_ptr_range().end;
        for line in 0..size.min(MAX_PREFETCH) / CACHE_LINE + 1 {
            branches::prefetch_write_data::<_, 0>(end.wrapping_add((line + 1) * CACHE_LINE));
        }
    }

    #[inline]
    fn deltas(&self, timestamp: i64) -> Deltas {
        match self.count {
            0 => Deltas::default(),
            // Readers add with the same wrap-around, so any two timestamps can share a batch.
            offset => Deltas { timestamp: timestamp.wrapping_sub(self.base_timestamp), offset },
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Builder({} records, {} of {} bytes)", self.count, self.size(), self.capacity())
    }
}

/// Copies `current` into `new`, puts that in its place, and returns the old allocation.
pub(super) fn move_buffer(current: &mut Vec<u8>, mut new: Vec<u8>) -> Vec<u8> {
    new.clear();
    new.reserve_exact(current.len());
    new.extend_from_slice(current);
    mem::replace(current, new)
}
