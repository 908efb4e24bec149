//! Producer ids, epochs and sequence numbers: what lets a broker drop a batch that it already has.
//!
//! A broker compares only the numbers, never the data. So no number is ever given to two batches: when a numbered
//! batch ends unwritten or in doubt, its partition starts again from zero under a new epoch. A transaction
//! cannot change its epoch, so there the numbers of a batch that is proven unwritten are used again.

use tidegate_wire::batch::Stamp;

use super::batch::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) id: i64,
    pub(crate) epoch: i16,
}

/// The identity under which a partition starts its sequence.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Identities {
    /// The producer is not idempotent.
    Unneeded,
    Missing,
    Requested,
    Current(Identity),
}

impl Identities {
    pub(super) fn new(idempotent: bool) -> Self {
        if idempotent { Self::Missing } else { Self::Unneeded }
    }

    pub(super) fn are_ready(&self) -> bool {
        matches!(self, Self::Unneeded | Self::Current(_))
    }

    pub(super) fn start_sequence(&self) -> Option<Sequence> {
        match *self {
            Self::Current(identity) => Some(Sequence { identity, next: 0, batches: 0, hole: None }),
            _ => None,
        }
    }

    /// Makes sure that no later sequence shares the identity of this one.
    ///
    /// A broker tracks epochs partition by partition, so the other partitions carry on under theirs.
    pub(super) fn retire(&mut self, sequence: Sequence) {
        if *self == Self::Current(sequence.identity) {
            // The highest epoch is the coordinator's, for fencing.
            *self = match sequence.identity.epoch.checked_add(1).filter(|&epoch| epoch < i16::MAX) {
                Some(epoch) => Self::Current(Identity { epoch, ..sequence.identity }),
                None => Self::Missing,
            };
        }
    }
}

/// One partition's numbering under one identity.
#[derive(Debug)]
pub(super) struct Sequence {
    pub(super) identity: Identity,
    pub(super) next: i32,
    batches: u64,
    /// The earliest number whose batch was withdrawn.
    hole: Option<Number>,
}

impl Sequence {
    pub(super) fn next_ordinal(&self) -> u64 {
        self.batches
    }

    pub(super) fn withdraw(&mut self, number: Number) {
        self.hole = self.hole.filter(|hole| hole.ordinal < number.ordinal).or(Some(number));
    }

    /// Goes back to the earliest number that was withdrawn.
    pub(super) fn close_hole(&mut self) {
        if let Some(hole) = self.hole.take() {
            (self.next, self.batches) = (hole.stamp.base_sequence, hole.ordinal);
        }
    }

    /// Numbers a batch of `count` records. After `i32::MAX` comes zero, even within a batch.
    pub(super) fn number(&mut self, count: u32) -> Number {
        let Identity { id, epoch } = self.identity;
        let stamp = Stamp {
            producer_id: id,
            producer_epoch: epoch,
            base_sequence: self.next,
            transactional: false,
        };
        let number = Number { stamp, ordinal: self.batches };
        self.next = self.next.wrapping_add_unsigned(count) & i32::MAX;
        self.batches += 1;
        number
    }
}
