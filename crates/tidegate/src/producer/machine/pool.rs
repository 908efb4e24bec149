//! Buffers of batches that have ended, kept for the next.

use std::collections::VecDeque;

/// Smaller buffers come cheaply from the allocator. Larger ones it maps afresh, at a page fault for every 4 KiB.
const MIN_POOLED: usize = 32 << 10;

#[derive(Debug, Default)]
pub(super) struct BufferPool {
    /// The most recent last.
    buffers: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl BufferPool {
    /// A buffer of exactly this capacity.
    pub(super) fn take(&mut self, capacity: usize) -> Vec<u8> {
        if capacity >= MIN_POOLED
            && let Some(at) = self.buffers.iter().rposition(|buffer| buffer.capacity() == capacity)
            && let Some(buffer) = self.buffers.remove(at)
        {
            self.bytes -= capacity;
            return buffer;
        }
        Vec::with_capacity(capacity)
    }

    pub(super) fn put(&mut self, buffer: Vec<u8>) {
        if buffer.capacity() >= MIN_POOLED {
            self.bytes += buffer.capacity();
            self.buffers.push_back(buffer);
        }
    }

    pub(super) fn trim(&mut self, limit: usize) {
        while self.bytes > limit
            && let Some(oldest) = self.buffers.pop_front()
        {
            self.bytes -= oldest.capacity();
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}
