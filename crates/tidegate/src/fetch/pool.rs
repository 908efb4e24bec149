//! Buffers that are used again, because the first touch of a fresh page costs more than filling it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// Keeps a returned buffer only while everything lent and kept fits in the limit.
#[derive(Clone, Debug)]
pub(super) struct Pool(Arc<Mutex<Shelves>>);

#[derive(Debug, Default)]
struct Shelves {
    by_capacity: BTreeMap<usize, Vec<Vec<u8>>>,
    kept: usize,
    lent: usize,
    limit: usize,
    used_lately: bool,
}

/// A buffer that goes back to its pool when dropped. It may hold bytes from an earlier use.
#[derive(Debug)]
pub(super) struct Buffer {
    pub(super) bytes: Vec<u8>,
    lent: usize,
    pool: Pool,
}

impl Pool {
    pub(super) fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Shelves { limit, ..Shelves::default() })))
    }

    /// A buffer with a capacity of at least `len`, and at most an eighth more.
    pub(super) fn take(&self, len: usize) -> Buffer {
        let capacity = size_class(len);
        let kept = self.0.lock().take(capacity);
        let bytes = kept.unwrap_or_else(|| Vec::with_capacity(capacity));
        Buffer { bytes, lent: capacity, pool: self.clone() }
    }

    /// Frees what is kept, unless a buffer was taken since the last call.
    pub(super) fn trim(&self) {
        let mut shelves = self.0.lock();
        if !std::mem::take(&mut shelves.used_lately) {
            shelves.shrink_to(0);
        }
    }

    /// Frees what is kept, and keeps nothing from now on.
    pub(super) fn close(&self) {
        let mut shelves = self.0.lock();
        shelves.limit = 0;
        shelves.shrink_to(0);
    }
}

impl Shelves {
    fn take(&mut self, capacity: usize) -> Option<Vec<u8>> {
        self.used_lately = true;
        self.lent += capacity;
        let kept = self.pop(capacity);
        self.shrink_to(self.limit.saturating_sub(self.lent));
        kept
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.kept > bytes
            && let Some((&largest, _)) = self.by_capacity.last_key_value()
        {
            if self.pop(largest).is_none() {
                self.by_capacity.remove(&largest);
            }
        }
    }

    fn pop(&mut self, capacity: usize) -> Option<Vec<u8>> {
        let bytes = self.by_capacity.get_mut(&capacity)?.pop()?;
        self.kept -= capacity;
        Some(bytes)
    }
}

/// Rounds up to one of eight sizes per doubling.
fn size_class(len: usize) -> usize {
    let step = 1 << len.max(256).ilog2().saturating_sub(3);
    len.max(1).next_multiple_of(step)
}

impl Buffer {
    pub(super) fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let capacity = self.bytes.capacity();
        let mut shelves = self.pool.0.lock();
        shelves.lent -= self.lent;
        if capacity == self.lent && shelves.lent + shelves.kept + capacity <= shelves.limit {
            shelves.kept += capacity;
            shelves.by_capacity.entry(capacity).or_default().push(std::mem::take(&mut self.bytes));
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
        drop([pool.take(1024), pool.take(1024), pool.take(1024)]);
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
