//! One Ack for all the batches that a chunk takes from a partition.

use super::{AckId, OffsetTracker};

impl OffsetTracker {
    /// Takes the latest Ack into a chunk. True if the chunk's earlier Ack now covers its records, and it is no more.
    pub(crate) fn gather(&mut self, id: AckId) -> bool {
        if self.is_void(id) {
            return false;
        }
        let Some(earlier) = self.gathering else {
            self.gathering = Some(id);
            return false;
        };
        if let Some(latest) = self.window.pop_back()
            && let Some(entry) = self.entry(earlier)
        {
            entry.next = latest.next;
            self.pending -= 1;
        }
        true
    }

    /// The chunk's Ack is an ordinary one from now on. False if it is void.
    pub(crate) fn end_gathering(&mut self, id: AckId) -> bool {
        self.gathering.take_if(|gathering| *gathering == id).is_some()
    }

    /// Makes it as if the chunk's Ack had never been. False if it is void.
    pub(crate) fn undo_gathering(&mut self, id: AckId) -> bool {
        let is_live = self.end_gathering(id);
        if is_live {
            self.window.pop_back();
            self.pending -= 1;
        }
        is_live
    }
}
