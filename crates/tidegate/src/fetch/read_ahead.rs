//! Messages that the client has received for the application, and keeps until a handler is ready for them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::fetcher::Shared;
use crate::message::Message;

/// One partition's part of them. Those of all a fetcher's partitions may take an eighth of its budget.
#[derive(Debug)]
pub(crate) struct ReadAhead {
    shared: Arc<Shared>,
    bytes: usize,
}

impl ReadAhead {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, bytes: 0 }
    }

    /// A partition may have as much as is still free, so one that stalls leaves room for the others.
    pub(crate) fn has_room(&self) -> bool {
        self.bytes + self.shared.read_ahead_bytes.load(Ordering::Relaxed)
            < self.shared.settings.budget / 8
    }

    /// A copy of the message, which does not keep the rest of its batch. It counts until it is [released](Self::release).
    pub(crate) fn hold(&mut self, message: &Message) -> Message {
        let copy = message.copy(|bytes| {
            let buffer = self.shared.pool.copy(bytes, bytes.len());
            (buffer.bytes.capacity(), buffer.freeze())
        });
        self.bytes += copy.memory();
        self.shared.read_ahead_bytes.fetch_add(copy.memory(), Ordering::Relaxed);
        copy
    }

    pub(crate) fn release(&mut self, held: &Message) {
        self.bytes -= held.memory();
        self.shared.read_ahead_bytes.fetch_sub(held.memory(), Ordering::Relaxed);
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.shared.read_ahead_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
