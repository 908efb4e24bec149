//! Compressing and checksumming the batches of one request, away from the producer's lock.

use tidegate_wire::batch::{Compression, Compressor, Sealed, Stamp};

use super::batch::{BatchKey, Payload};
use crate::topic::BrokerId;

/// The batches of a request. It must come back to the machine, even if it was never run.
#[derive(Debug)]
pub(in crate::producer) struct Job {
    pub(in crate::producer) broker: BrokerId,
    pub(super) parts: Vec<Part>,
    /// Buffers that compression has made needless.
    pub(super) spare: Vec<Vec<u8>>,
}

#[derive(Debug)]
pub(super) struct Part {
    pub(super) key: BatchKey,
    pub(super) stamp: Stamp,
    pub(super) payload: Payload,
}

impl Job {
    /// The bytes that have yet to go through the codec.
    pub(in crate::producer) fn raw_bytes(&self) -> usize {
        let raw = self.parts.iter().filter(|part| matches!(part.payload, Payload::Building(_)));
        raw.map(|part| part.payload.size()).sum()
    }

    pub(in crate::producer) fn run(&mut self, how: Compression, compressor: &mut Compressor) {
        let parts =
            std::mem::take(&mut self.parts).into_iter().map(|Part { key, stamp, payload }| {
                let sealed = seal(payload, stamp, how, compressor, &mut self.spare);
                Part { key, stamp, payload: Payload::Sealed(sealed) }
            });
        self.parts = parts.collect();
    }
}

fn seal(
    payload: Payload,
    stamp: Stamp,
    how: Compression,
    codec: &mut Compressor,
    spare: &mut Vec<Vec<u8>>,
) -> Sealed {
    match payload {
        Payload::Sealed(sealed) if bears(&sealed, stamp) => sealed,
        Payload::Sealed(sealed) => sealed.unstamp().stamp(stamp),
        Payload::Building(builder) => {
            let mut batch = builder.finish();
            let raw_size = batch.size();
            if let Err(error) = batch.compress(how, codec) {
                tracing::warn!(%error, "a batch is sent uncompressed");
            }
            if batch.size() < raw_size {
                spare.push(batch.move_to(Vec::new()));
            }
            batch.stamp(stamp)
        }
    }
}

fn bears(sealed: &Sealed, stamp: Stamp) -> bool {
    let header = sealed.header();
    (header.producer_id, header.producer_epoch, header.base_sequence)
        == (stamp.producer_id, stamp.producer_epoch, stamp.base_sequence)
}
