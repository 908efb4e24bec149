//! What is left of the batches that a reader has unpacked.

use crate::inbound::Decoder;
use crate::message::RecordQueue;
use crate::position::Position;

/// Between receives the machine has it, so that it counts in the budget and can be evicted however long the
/// application stays away.
#[derive(Debug, Default)]
pub(super) struct Remainder {
    pub(super) ready: RecordQueue,
    /// The batch that more records are still to be decoded from.
    pub(super) decoder: Option<Decoder>,
    /// The position after the records in `ready`.
    pub(super) decoded: Option<Position>,
    /// The capacity of a buffer that the latest batch shares with prefetched ones, which are charged for it.
    pub(super) shared_capacity: usize,
    /// Whether the latest batch was cut to a slice.
    pub(super) is_slice: bool,
    /// Whether `ready` is a batch that waits to fill.
    pub(super) is_filling: bool,
}

impl Remainder {
    pub(super) fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.decoder.is_none()
    }

    /// The position of its first record.
    pub(super) fn position(&self) -> Option<Position> {
        self.ready.position().or(self.decoded)
    }

    pub(super) fn memory(&self) -> usize {
        self.ready.memory() + self.decoder.as_ref().map_or(0, Decoder::memory)
    }
}
