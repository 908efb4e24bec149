//! What a member receives with one Ack: a batch, a single record, or its part of a chunk.

use std::collections::BTreeMap;

use tidegate::consumer::{Ack, Chunk, ChunkAck, Lease};
use tidegate::{Batch, Message};

use crate::history::{Event, Journal, Log, RecordRun};

pub(super) struct Received {
    pub(super) log: Log,
    /// Empty if there were only fillers.
    pub(super) runs: Vec<RecordRun>,
    pub(super) ack: Ack,
}

impl Received {
    pub(super) fn batch(received: Option<(Batch, Ack)>) -> Option<Self> {
        let (batch, ack) = received?;
        let partition = batch.topic_partition();
        Some(Self { log: Log::named(partition), runs: RecordRun::all_in(partition, &batch), ack })
    }

    pub(super) fn chunk(received: Option<(Chunk, ChunkAck)>) -> Vec<Self> {
        let Some((chunk, ack)) = received else { return Vec::new() };
        chunk
            .batches()
            .iter()
            .cloned()
            .zip(ack)
            .filter_map(|part| Self::batch(Some(part)))
            .collect()
    }

    pub(super) fn record(received: Option<(Message, Ack)>) -> Option<Self> {
        let (message, ack) = received?;
        let partition = message.topic_partition();
        let runs = RecordRun::all_in(partition, [message.view()]);
        Some(Self { log: Log::named(partition), runs, ack })
    }
}

/// The assignment under which a merge last read each partition.
#[derive(Default)]
pub(super) struct Leases(BTreeMap<Log, Lease>);

impl Leases {
    /// A new assignment need not go on where the last one ended.
    pub(super) fn note(&mut self, ack: &Ack, journal: &Journal) {
        let log = Log::named(ack.topic_partition());
        if self.0.insert(log, ack.lease()).is_none_or(|last| last.ending().is_some()) {
            journal.record(Event::Restart { log, at: None });
        }
    }
}
