//! Compressing and checksumming the batches of one request, away from the producer's lock.

use tidegate_wire::batch::{Compression, Compressor, Sealed, Stamp};

use super::batch::{BatchKey, Payload};
use crate::log;
use crate::topic::BrokerId;

/// The batches of a request. It must come back to the machine, even if it was never run.
#[derive(Debug)]
pub(in crate::producer) struct SealJob {
    pub(in crate::producer) broker: BrokerId,
    pub(super) items: Vec<SealItem>,
    /// Buffers that compression has made needless.
    pub(super) spare: Vec<Vec<u8>>,
}

#[derive(Debug)]
pub(super) struct SealItem {
    pub(super) key: BatchKey,
    pub(super) stamp: Stamp,
    pub(super) payload: Payload,
}

impl SealJob {
    /// The bytes that have yet to go through the codec.
    pub(in crate::producer) fn raw_bytes(&self) -> usize {
        let raw = self.items.iter().filter(|item| matches!(item.payload, Payload::Building(_)));
        raw.map(|item| item.payload.size()).sum()
    }

    pub(in crate::producer) fn run(
        &mut self,
        compression: Compression,
        compressor: &mut Compressor,
    ) {
        let items =
            std::mem::take(&mut self.items).into_iter().map(|SealItem { key, stamp, payload }| {
                let sealed = seal(payload, stamp, compression, compressor, &mut self.spare);
                SealItem { key, stamp, payload: Payload::Sealed(sealed) }
            });
        self.items = items.collect();
    }
}

fn seal(
    payload: Payload,
    stamp: Stamp,
    compression: Compression,
    codec: &mut Compressor,
    spare: &mut Vec<Vec<u8>>,
) -> Sealed {
    match payload {
        Payload::Sealed(sealed) if has_stamp(&sealed, stamp) => sealed,
        Payload::Sealed(sealed) => sealed.unstamp().stamp(stamp),
        Payload::Building(builder) => {
            let mut batch = builder.finish();
            let raw_size = batch.size();
            if let Err(error) = batch.compress(compression, codec) {
                tracing::warn!(target: log::PRODUCER, %error, "a batch is sent uncompressed");
            }
            if batch.size() < raw_size {
                spare.push(batch.move_to(Vec::new()));
            }
            batch.stamp(stamp)
        }
    }
}

fn has_stamp(sealed: &Sealed, stamp: Stamp) -> bool {
    let header = sealed.header();
    (header.producer_id, header.producer_epoch, header.base_sequence)
        == (stamp.producer_id, stamp.producer_epoch, stamp.base_sequence)
}
