//! Values that compress at about a given ratio.

use fastrand::Rng;

use crate::shape::{MAX_RECORD, Shape};

/// Random bytes in each block, which zeros fill up to the ratio. Fewer would cost a codec more to
/// describe than they take.
const RANDOM_BYTES: usize = 32;

pub(crate) struct Payload(Vec<u8>);

impl Payload {
    pub(crate) fn new(shape: &Shape) -> Self {
        let mut rng = Rng::with_seed(shape.seed);
        // Longer than a batch, so that a codec does not find it repeated.
        let mut bytes = vec![0; shape.batch.min(8 * MAX_RECORD) + 2 * shape.record];
        for block in bytes.chunks_mut(RANDOM_BYTES * shape.ratio) {
            let random = RANDOM_BYTES.min(block.len());
            rng.fill(&mut block[..random]);
        }
        Self(bytes)
    }

    pub(crate) fn value(&self, number: usize, size: usize) -> &[u8] {
        &self.0[number * size % (self.0.len() - size)..][..size]
    }
}
