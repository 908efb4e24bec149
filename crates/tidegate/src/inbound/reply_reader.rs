//! Takes a Fetch or ShareFetch reply off its connection, into buffers of one partition each.
//!
//! That is what keeps a stalled partition or a held message from pinning a whole reply. Most of a large batch is read
//! straight into a buffer of its own.

use bytes::Bytes;
use smallvec::SmallVec;
use tidegate_wire::batch::{PREFIX_SIZE, declared_size};
use tidegate_wire::protocol::FetchSplitter;
use tokio::sync::oneshot;

use super::pool::{Pool, PooledBuffer};
use crate::net::Room;

/// A batch of this size is worth a buffer of its own.
const LARGE_BATCH: usize = 8 << 10;

/// Smaller ones share a buffer of up to this size. With the spans of 512 records, a message then keeps under 64 KiB.
const SHARED_BUFFER: usize = 32 << 10;

/// Whole batches of one partition, unless it is the partition's last chunk, which may be cut short or malformed.
#[derive(Debug)]
pub(crate) struct Chunk {
    pub(crate) bytes: Bytes,
    pub(crate) capacity: usize,
}

/// The records of each partition of a reply, in order.
pub(crate) type ReplyChunks = Vec<SmallVec<[Chunk; 1]>>;

pub(crate) struct ReplyReader {
    splitter: FetchSplitter,
    chunker: Chunker,
    sender: oneshot::Sender<ReplyChunks>,
}

impl ReplyReader {
    /// The response will come without its records, which go to `sender` just before.
    pub(crate) fn new(
        splitter: FetchSplitter,
        pool: Pool,
        sender: oneshot::Sender<ReplyChunks>,
    ) -> Self {
        Self { splitter, chunker: Chunker::new(pool), sender }
    }
}

impl Room for ReplyReader {
    fn put(&mut self, mut bytes: &[u8]) {
        self.chunker.take(&mut bytes);
        while let Some(length) = self.splitter.split(&mut bytes) {
            self.chunker.begin(length);
            self.chunker.take(&mut bytes);
        }
    }

    fn opening(&mut self) -> Option<(&mut Vec<u8>, usize)> {
        let (buffer, size) = self.chunker.large.as_mut()?;
        let missing = *size - buffer.bytes.len();
        Some((&mut buffer.bytes, missing))
    }

    fn finish(mut self: Box<Self>) -> Bytes {
        self.chunker.take(&mut &[][..]);
        _ = self.sender.send(self.chunker.partitions);
        self.splitter.finish()
    }
}

/// Cuts the records of one partition after another into chunks.
struct Chunker {
    pool: Pool,
    partitions: ReplyChunks,
    /// Small batches that are to share a chunk, and then what has come of the next batch.
    small: Vec<u8>,
    /// The length of the complete batches in `small`.
    complete_len: usize,
    /// A chunk that is being filled, and the size that it will have.
    large: Option<(PooledBuffer, usize)>,
    /// The partition's bytes that are still to come, those for `large` aside.
    remaining: usize,
}

impl Chunker {
    fn new(pool: Pool) -> Self {
        Self {
            pool,
            partitions: Vec::new(),
            small: Vec::new(),
            complete_len: 0,
            large: None,
            remaining: 0,
        }
    }

    fn begin(&mut self, length: usize) {
        self.partitions.push(SmallVec::new());
        self.remaining = length;
    }

    /// Takes bytes off the front of `bytes`, until they or the partition's records end.
    fn take(&mut self, bytes: &mut &[u8]) {
        while self.fill_large(bytes) && self.fill_small(bytes) {}
    }

    /// Says whether no large chunk is left to fill.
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
        let begun = &self.small[self.complete_len..];
        let available = begun.len() + self.remaining;
        if available == 0 {
            self.flush_small();
            return false;
        }
        let declared = declared_size(begun).unwrap_or(Some(usize::MAX));
        let size = declared.unwrap_or(PREFIX_SIZE);
        // What is cut short or malformed is set apart too, so that it is freed at once.
        if size >= LARGE_BATCH || size > available {
            self.begin_large(size.min(available));
            return true;
        }
        if self.complete_len + size > SHARED_BUFFER {
            self.flush_small();
        }
        self.remaining -= fill(&mut self.small, self.complete_len + size, bytes);
        let is_filled = self.small.len() == self.complete_len + size;
        if is_filled && declared.is_some() {
            self.complete_len += size;
        }
        is_filled
    }

    /// Moves the next batch to a chunk of its own.
    fn begin_large(&mut self, size: usize) {
        self.flush_small();
        self.large = Some((self.pool.copy(&self.small, size), size));
        self.remaining -= size - self.small.len();
        self.small.clear();
    }

    /// Makes a chunk of the small batches that are whole.
    fn flush_small(&mut self) {
        if self.complete_len > 0 {
            self.add(self.pool.copy(&self.small[..self.complete_len], self.complete_len));
            self.small.drain(..std::mem::take(&mut self.complete_len));
        }
    }

    fn add(&mut self, buffer: PooledBuffer) {
        if let Some(chunks) = self.partitions.last_mut() {
            chunks.push(Chunk { capacity: buffer.bytes.capacity(), bytes: buffer.freeze() });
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

    fn batch(size: usize, rng: &mut fastrand::Rng) -> Vec<u8> {
        let mut batch = vec![rng.u8(..); size];
        batch[8..PREFIX_SIZE].copy_from_slice(&((size - PREFIX_SIZE) as u32).to_be_bytes());
        batch
    }

    fn records(rng: &mut fastrand::Rng) -> Vec<u8> {
        let largest = rng.choice([100, LARGE_BATCH + 100, 3 * SHARED_BUFFER]).unwrap();
        let batches = (0..rng.usize(..30)).map(|_| batch(rng.usize(61..largest), rng));
        let mut records = batches.collect::<Vec<_>>().concat();
        match rng.u8(..4) {
            0 => records.truncate(rng.usize(..=records.len())),
            1 => records.extend(&batch(100, rng)[..rng.usize(..=PREFIX_SIZE)]),
            2 => records.extend([0; 100]),
            _ => {}
        }
        records
    }

    fn is_whole(mut chunk: &[u8]) -> bool {
        while let Ok(Some(size)) = declared_size(chunk)
            && chunk.split_off(..size).is_some()
        {}
        chunk.is_empty()
    }

    #[test]
    fn however_bytes_arrive_each_partition_gets_tight_chunks_of_whole_batches() {
        for seed in 0..200 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let partitions = [(); 3].map(|()| records(rng));
            let stream = partitions.concat();
            let mut chunker = Chunker::new(Pool::new(1 << 20));
            let (mut at, mut end) = (0, 0);
            for records in &partitions {
                chunker.begin(records.len());
                end += records.len();
                while at < end {
                    let most = 1 << rng.u32(..18);
                    let arrived = stream.len().min(at + rng.usize(1..=most));
                    let mut bytes = &stream[at..arrived];
                    chunker.take(&mut bytes);
                    at = arrived - bytes.len();
                }
            }
            for (chunks, records) in chunker.partitions.iter().zip(&partitions) {
                let bytes: Vec<_> = chunks.iter().map(|chunk| &chunk.bytes[..]).collect();
                assert!(bytes.concat() == *records, "seed {seed}");
                assert!(bytes.iter().rev().skip(1).all(|chunk| is_whole(chunk)), "seed {seed}");
                let is_tight = |chunk: &Chunk| chunk.capacity <= chunk.bytes.len() * 9 / 7 + 36;
                assert!(chunks.iter().all(is_tight), "seed {seed}");
            }
        }
    }
}
