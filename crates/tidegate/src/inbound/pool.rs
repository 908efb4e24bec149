//! Buffers that are used again, because the first touch of a fresh page costs more than filling it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// What is lent and kept together stays within the limit, and near the most that was lent at once.
#[derive(Clone, Debug)]
pub(crate) struct Pool(Arc<Mutex<FreeLists>>);

#[derive(Debug, Default)]
struct FreeLists {
    /// No list is empty.
    by_capacity: BTreeMap<usize, Vec<Vec<u8>>>,
    kept: usize,
    lent: usize,
    peak_lent: usize,
    limit: usize,
    used_since_trim: bool,
}

/// A buffer that goes back to its pool when dropped. It may hold bytes from an earlier use.
#[derive(Debug)]
pub(crate) struct PooledBuffer {
    pub(crate) bytes: Vec<u8>,
    lent: usize,
    pool: Pool,
}

impl Pool {
    pub(crate) fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(FreeLists { limit, ..FreeLists::default() })))
    }

    /// A buffer with a capacity of at least `len`, and little more.
    pub(crate) fn take(&self, len: usize) -> PooledBuffer {
        self.take_within(size_class(len), size_class(len) / 8)
    }

    fn take_within(&self, capacity: usize, slack: usize) -> PooledBuffer {
        let (lent, kept) = self.0.lock().take(capacity, slack);
        let bytes = kept.unwrap_or_else(|| Vec::with_capacity(lent));
        PooledBuffer { bytes, lent, pool: self.clone() }
    }

    pub(crate) fn copy(&self, bytes: &[u8], capacity: usize) -> PooledBuffer {
        self.take(capacity).filled_with(bytes)
    }

    /// It takes no spare that is larger than a new buffer would be.
    pub(crate) fn copy_tightly(&self, bytes: &[u8]) -> PooledBuffer {
        self.take_within(size_class(bytes.len()), 0).filled_with(bytes)
    }

    /// An empty buffer that counts as `len` bytes, to stand for memory that was allocated elsewhere.
    pub(crate) fn placeholder(&self, len: usize) -> PooledBuffer {
        self.0.lock().on_lent(len);
        PooledBuffer { bytes: Vec::new(), lent: len, pool: self.clone() }
    }

    pub(crate) fn kept(&self) -> usize {
        self.0.lock().kept
    }

    /// Frees what is kept, unless a buffer was taken since the last call.
    pub(crate) fn trim(&self) {
        let mut free_lists = self.0.lock();
        if !std::mem::take(&mut free_lists.used_since_trim) {
            free_lists.peak_lent = free_lists.lent;
            free_lists.shrink_to(0);
        }
    }

    /// Frees what is kept, and keeps nothing from now on.
    pub(crate) fn close(&self) {
        let mut free_lists = self.0.lock();
        free_lists.limit = 0;
        free_lists.shrink_to(0);
    }
}

impl FreeLists {
    /// Lends a buffer of about this capacity. Gives its exact one, and the buffer if one was kept.
    fn take(&mut self, wanted: usize, slack: usize) -> (usize, Option<Vec<u8>>) {
        let near = self.by_capacity.range(wanted..=wanted + slack).next();
        let capacity = near.map_or(wanted, |(&capacity, _)| capacity);
        let kept = self.pop(capacity);
        self.used_since_trim = true;
        self.on_lent(capacity);
        (capacity, kept)
    }

    fn on_lent(&mut self, capacity: usize) {
        self.lent += capacity;
        self.peak_lent = self.peak_lent.max(self.lent);
        self.shrink_to(self.max_kept());
    }

    /// The most that may be kept now.
    fn max_kept(&self) -> usize {
        self.limit.min(self.peak_lent + self.peak_lent / 4).saturating_sub(self.lent)
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.kept > bytes
            && let Some((&smallest, _)) = self.by_capacity.first_key_value()
        {
            self.pop(smallest);
        }
    }

    fn pop(&mut self, capacity: usize) -> Option<Vec<u8>> {
        let list = self.by_capacity.get_mut(&capacity)?;
        let bytes = list.pop();
        if list.is_empty() {
            self.by_capacity.remove(&capacity);
        }
        self.kept -= capacity;
        bytes
    }
}

/// Rounds up to one of eight sizes per doubling.
fn size_class(len: usize) -> usize {
    len.max(1).next_multiple_of(class_step(len))
}

/// The most that can be [copied tightly](Pool::copy_tightly) into no more than `capacity`.
pub(crate) fn largest_size_within(capacity: usize) -> usize {
    capacity - capacity % class_step(capacity)
}

fn class_step(len: usize) -> usize {
    1 << len.max(256).ilog2().saturating_sub(3)
}

impl PooledBuffer {
    fn filled_with(mut self, bytes: &[u8]) -> Self {
        self.bytes.clear();
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub(crate) fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for PooledBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        let capacity = self.bytes.capacity();
        let mut free_lists = self.pool.0.lock();
        free_lists.lent -= self.lent;
        if capacity == self.lent && free_lists.kept + capacity <= free_lists.max_kept() {
            free_lists.kept += capacity;
            free_lists
                .by_capacity
                .entry(capacity)
                .or_default()
                .push(std::mem::take(&mut self.bytes));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_returned_buffer_serves_the_next_of_its_size() {
        let pool = Pool::new(1 << 20);
        let mut first = pool.take(10_000);
        first.bytes.push(7);
        drop(first.freeze());
        assert_eq!(pool.take(10_100).bytes, [7]);
    }

    #[test]
    fn kept_buffers_give_way_to_lent_ones() {
        let pool = Pool::new(4096);
        drop([1024; 4].map(|len| pool.take(len)));
        let _lent = pool.take(3072);
        assert_eq!(pool.0.lock().kept, 1024);
    }

    #[test]
    fn a_quiet_pool_frees_its_buffers() {
        let pool = Pool::new(4096);
        drop(pool.take(1024));
        pool.trim();
        assert_eq!(pool.0.lock().kept, 1024);
        pool.trim();
        assert_eq!(pool.0.lock().kept, 0);
    }
}
