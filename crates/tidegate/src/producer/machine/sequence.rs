//! Producer ids, epochs and sequence numbers: what lets a broker drop a batch that it already has.
//!
//! A broker compares only the numbers, never the data. So no number is ever given to two batches: when a numbered
//! batch ends unwritten or in doubt, its partition starts again from zero under a new epoch. A transaction
//! cannot change its epoch, so there the numbers of a batch that is proven unwritten are used again.

use tidegate_wire::batch::Stamp;

use super::batch::BatchSequence;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProducerIdAndEpoch {
    pub(crate) id: i64,
    pub(crate) epoch: i16,
}

/// The producer id and epoch under which a partition starts its sequence.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum ProducerIdState {
    /// The producer is not idempotent.
    NotIdempotent,
    /// There is none, and no record needs one.
    Missing,
    /// Records need one. InitProducerId is in flight, or backing off.
    Requested,
    Current(ProducerIdAndEpoch),
}

impl ProducerIdState {
    pub(super) fn new(idempotent: bool) -> Self {
        if idempotent { Self::Missing } else { Self::NotIdempotent }
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self, Self::NotIdempotent | Self::Current(_))
    }

    pub(super) fn start_sequence(&self) -> Option<Sequence> {
        match *self {
            Self::Current(producer) => {
                Some(Sequence { producer, next: 0, batches: 0, first_withdrawn: None })
            }
            _ => None,
        }
    }

    /// Makes sure that no later sequence shares the producer id and epoch of this one.
    ///
    /// A broker tracks epochs partition by partition, so the other partitions carry on under theirs.
    pub(super) fn retire(&mut self, sequence: Sequence) {
        if *self == Self::Current(sequence.producer) {
            // The highest epoch is the coordinator's, for fencing.
            *self = match sequence.producer.epoch.checked_add(1).filter(|&epoch| epoch < i16::MAX) {
                Some(epoch) => Self::Current(ProducerIdAndEpoch { epoch, ..sequence.producer }),
                None => Self::Missing,
            };
        }
    }
}

/// One partition's numbering under one producer id and epoch.
#[derive(Debug)]
pub(super) struct Sequence {
    pub(super) producer: ProducerIdAndEpoch,
    pub(super) next: i32,
    batches: u64,
    /// The earliest number whose batch was withdrawn.
    first_withdrawn: Option<BatchSequence>,
}

impl Sequence {
    pub(super) fn next_ordinal(&self) -> u64 {
        self.batches
    }

    pub(super) fn withdraw(&mut self, number: BatchSequence) {
        if self.first_withdrawn.is_none_or(|first| number.ordinal <= first.ordinal) {
            self.first_withdrawn = Some(number);
        }
    }

    /// Goes back to the earliest number that was withdrawn.
    pub(super) fn rewind(&mut self) {
        if let Some(first_withdrawn) = self.first_withdrawn.take() {
            self.next = first_withdrawn.stamp.base_sequence;
            self.batches = first_withdrawn.ordinal;
        }
    }

    /// Numbers a batch of `count` records. After `i32::MAX` comes zero, even within a batch.
    pub(super) fn assign(&mut self, count: u32) -> BatchSequence {
        let ProducerIdAndEpoch { id, epoch } = self.producer;
        let stamp = Stamp {
            producer_id: id,
            producer_epoch: epoch,
            base_sequence: self.next,
            transactional: false,
        };
        let number = BatchSequence { stamp, ordinal: self.batches };
        self.next = self.next.wrapping_add_unsigned(count) & i32::MAX;
        self.batches += 1;
        number
    }
}
