//! Takes a Fetch reply off its connection, into buffers of one partition each.
//!
//! That is what keeps a stalled partition or a held message from pinning a whole reply. Most of a large batch is read
//! straight into a buffer of its own.

use bytes::Bytes;
use smallvec::SmallVec;
use tidegate_wire::batch::{PREFIX_SIZE, declared_size};
use tidegate_wire::protocol::Sieve;
use tokio::sync::oneshot;

use super::pool::{Buffer, Pool};
use crate::net::Room;

/// A batch of this size is worth a buffer of its own.
const LARGE_BATCH: usize = 8 << 10;

/// Smaller ones share a buffer of up to this size.
const SHARED_BUFFER: usize = 64 << 10;

/// Whole batches of one partition, unless it is the partition's last piece, which may be cut short or malformed.
#[derive(Debug)]
pub(super) struct Piece {
    pub(super) bytes: Bytes,
    pub(super) capacity: usize,
}

/// The records of each partition of a reply, in order.
pub(super) type Landed = Vec<SmallVec<[Piece; 1]>>;

pub(super) struct Landing {
    sieve: Sieve,
    cutter: Cutter,
    deliver: oneshot::Sender<Landed>,
}

impl Landing {
    /// The response will come without its records, which go to `deliver` just before.
    pub(super) fn new(
        version: i16,
        length: usize,
        pool: Pool,
        deliver: oneshot::Sender<Landed>,
    ) -> Self {
        Self { sieve: Sieve::new(version, length), cutter: Cutter::new(pool), deliver }
    }
}

impl Room for Landing {
    fn put(&mut self, mut bytes: &[u8]) {
        self.cutter.take(&mut bytes);
        while let Some(length) = self.sieve.sift(&mut bytes) {
            self.cutter.begin(length);
            self.cutter.take(&mut bytes);
        }
    }

    fn opening(&mut self) -> Option<(&mut Vec<u8>, usize)> {
        let (buffer, size) = self.cutter.large.as_mut()?;
        let missing = *size - buffer.bytes.len();
        Some((&mut buffer.bytes, missing))
    }

    fn finish(mut self: Box<Self>) -> Bytes {
        self.cutter.take(&mut &[][..]);
        _ = self.deliver.send(self.cutter.landed);
        self.sieve.finish()
    }
}

/// Cuts the records of one partition after another into pieces.
struct Cutter {
    pool: Pool,
    landed: Landed,
    /// Small batches that are to share a piece, and then what has come of the next batch.
    small: Vec<u8>,
    /// Where that next batch starts.
    whole: usize,
    /// A piece that is being filled, and the size that it will have.
    large: Option<(Buffer, usize)>,
    /// The partition's bytes that are still to come, those for `large` aside.
    owed: usize,
}

impl Cutter {
    fn new(pool: Pool) -> Self {
        Self { pool, landed: Vec::new(), small: Vec::new(), whole: 0, large: None, owed: 0 }
    }

    fn begin(&mut self, length: usize) {
        self.landed.push(SmallVec::new());
        self.owed = length;
    }

    /// Takes bytes off the front of `bytes`, until they or the partition's records end.
    fn take(&mut self, bytes: &mut &[u8]) {
        while self.fill_large(bytes) && self.fill_small(bytes) {}
    }

    /// Says whether no large piece is left to fill.
    fn fill_large(&mut self, bytes: &mut &[u8]) -> bool {
        if let Some((buffer, size)) = &mut self.large {
            fill(&mut buffer.bytes, *size, bytes);
        }
        if let Some((full, _)) = self.large.take_if(|(buffer, size)| buffer.bytes.len() == *size) {
            self.add(full);
        }
        self.large.is_none()
    }

    /// Gets on with the next batch, and says whether there may be more to do.
    fn fill_small(&mut self, bytes: &mut &[u8]) -> bool {
        let begun = &self.small[self.whole..];
        let available = begun.len() + self.owed;
        if available == 0 {
            self.share();
            return false;
        }
        let declared = declared_size(begun).unwrap_or(Some(usize::MAX));
        let size = declared.unwrap_or(PREFIX_SIZE);
        // What is cut short or malformed is set apart too, so that it is freed at once.
        if size >= LARGE_BATCH || size > available {
            self.set_apart(size.min(available));
            return true;
        }
        if self.whole + size > SHARED_BUFFER {
            self.share();
        }
        self.owed -= fill(&mut self.small, self.whole + size, bytes);
        let is_filled = self.small.len() == self.whole + size;
        if is_filled && declared.is_some() {
            self.whole += size;
        }
        is_filled
    }

    /// Moves the next batch to a piece of its own.
    fn set_apart(&mut self, size: usize) {
        self.share();
        self.large = Some((self.copy(&self.small, size), size));
        self.owed -= size - self.small.len();
        self.small.clear();
    }

    /// Makes a piece of the small batches that are whole.
    fn share(&mut self) {
        if self.whole > 0 {
            self.add(self.copy(&self.small[..self.whole], self.whole));
            self.small.drain(..std::mem::take(&mut self.whole));
        }
    }

    fn copy(&self, bytes: &[u8], capacity: usize) -> Buffer {
        let mut buffer = self.pool.take(capacity);
        buffer.bytes.clear();
        buffer.bytes.extend_from_slice(bytes);
        buffer
    }

    fn add(&mut self, buffer: Buffer) {
        if let Some(pieces) = self.landed.last_mut() {
            pieces.push(Piece { capacity: buffer.bytes.capacity(), bytes: buffer.freeze() });
        }
    }
}

/// Moves bytes off the front of `from` until `buffer` has `size`, and says how many.
fn fill(buffer: &mut Vec<u8>, size: usize, from: &mut &[u8]) -> usize {
    let (taken, rest) = from.split_at(from.len().min(size - buffer.len()));
    buffer.extend_from_slice(taken);
    *from = rest;
    taken.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(size: usize, random: &mut fastrand::Rng) -> Vec<u8> {
        let mut batch = vec![random.u8(..); size];
        batch[8..PREFIX_SIZE].copy_from_slice(&((size - PREFIX_SIZE) as u32).to_be_bytes());
        batch
    }

    fn records(random: &mut fastrand::Rng) -> Vec<u8> {
        let largest = random.choice([100, LARGE_BATCH + 100, 3 * SHARED_BUFFER]).unwrap();
        let batches = (0..random.usize(..30)).map(|_| batch(random.usize(61..largest), random));
        let mut records = batches.collect::<Vec<_>>().concat();
        match random.u8(..4) {
            0 => records.truncate(random.usize(..=records.len())),
            1 => records.extend(&batch(100, random)[..random.usize(..=PREFIX_SIZE)]),
            2 => records.extend([0; 100]),
            _ => {}
        }
        records
    }

    fn is_whole(mut piece: &[u8]) -> bool {
        while let Ok(Some(size)) = declared_size(piece)
            && piece.split_off(..size).is_some()
        {}
        piece.is_empty()
    }

    #[test]
    fn however_bytes_arrive_each_partition_gets_its_own_in_snug_pieces_of_whole_batches() {
        for seed in 0..200 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let partitions = [(); 3].map(|()| records(random));
            let (stream, mut cutter) = (partitions.concat(), Cutter::new(Pool::new(1 << 20)));
            let (mut at, mut end) = (0, 0);
            for records in &partitions {
                cutter.begin(records.len());
                end += records.len();
                while at < end {
                    let most = 1 << random.u32(..18);
                    let arrived = stream.len().min(at + random.usize(1..=most));
                    let mut bytes = &stream[at..arrived];
                    cutter.take(&mut bytes);
                    at = arrived - bytes.len();
                }
            }
            for (pieces, records) in cutter.landed.iter().zip(&partitions) {
                let bytes: Vec<_> = pieces.iter().map(|piece| &piece.bytes[..]).collect();
                assert!(bytes.concat() == *records, "seed {seed}");
                assert!(bytes.iter().rev().skip(1).all(|piece| is_whole(piece)), "seed {seed}");
                let is_snug = |piece: &Piece| piece.capacity <= piece.bytes.len() * 9 / 7 + 36;
                assert!(pieces.iter().all(is_snug), "seed {seed}");
            }
        }
    }
}
