//! A partition's log: batches as they came, leader epochs, and the fetches waiting for more.

mod batch;
mod producers;
mod record;

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use tokio::sync::Notify;

pub(crate) use self::batch::{Batch, Header, unpack};
use self::producers::ProducerStates;
pub use self::record::Record;

#[derive(Debug)]
pub(crate) struct Log {
    batches: VecDeque<StoredBatch>,
    size: usize,
    start: i64,
    end: i64,
    /// The offset at which each leader epoch began, indexed by epoch.
    epoch_starts: Vec<i64>,
    pub producers: ProducerStates,
    waiters: Vec<Weak<Notify>>,
}

#[derive(Debug)]
pub(crate) struct StoredBatch {
    /// The offset after its last.
    pub end: i64,
    pub bytes: Bytes,
}

impl StoredBatch {
    pub(crate) fn header(&self) -> Option<Header> {
        Header::parse(&self.bytes)
    }

    /// Its records; none if it is a control batch or malformed.
    pub(crate) fn records(&self) -> Vec<Record> {
        let header = self.header().filter(|header| !header.is_control());
        header.and_then(|header| unpack(&header, &self.bytes)).unwrap_or_default()
    }

    /// For a control batch that ends a transaction, whether it commits.
    fn is_commit_marker(&self) -> Option<bool> {
        match unpack(&self.header()?, &self.bytes)?.first()?.key()? {
            [_, _, 0, kind @ (0 | 1)] => Some(*kind == 1),
            _ => None,
        }
    }
}

impl Log {
    pub(crate) fn new() -> Self {
        Self {
            batches: VecDeque::new(),
            size: 0,
            start: 0,
            end: 0,
            epoch_starts: vec![0],
            producers: ProducerStates::default(),
            waiters: Vec::new(),
        }
    }

    pub(crate) fn start(&self) -> i64 {
        self.start
    }

    pub(crate) fn end(&self) -> i64 {
        self.end
    }

    /// Where a reader must stop: under read committed, at the first open transaction.
    pub(crate) fn visible_end(&self, read_committed: bool) -> i64 {
        let unstable = self.producers.first_unstable_offset().filter(|_| read_committed);
        unstable.map_or(self.end, |offset| offset.max(self.start))
    }

    /// The batches that hold the offsets from `start` up to `end`.
    pub(crate) fn read(&self, start: i64, end: i64) -> impl Iterator<Item = &StoredBatch> {
        let first = self.batches.partition_point(|batch| batch.end <= start);
        self.batches.range(first..).take_while(move |batch| batch.end <= end)
    }

    pub(crate) fn is_aborted(&self, batch: &Header) -> bool {
        let mut overlapping = self.producers.aborted(batch.base_offset, batch.base_offset + 1);
        batch.is_transactional()
            && !batch.is_control()
            && overlapping.any(|txn| txn.producer_id == batch.producer_id)
    }

    pub(crate) fn records(&self, read_committed: bool) -> Vec<Record> {
        self.read(self.start, self.visible_end(read_committed))
            .filter(|stored| {
                !(read_committed && stored.header().is_some_and(|h| self.is_aborted(&h)))
            })
            .flat_map(StoredBatch::records)
            .filter(|record| record.offset >= self.start)
            .collect()
    }

    /// Gives the batch its offsets, and returns the first.
    pub(crate) fn append(&mut self, Batch { mut header, mut bytes }: Batch) -> i64 {
        header.base_offset = self.end;
        header.leader_epoch = self.epoch();
        header.write(&mut bytes);
        self.append_verbatim(bytes.into(), i64::from(header.last_offset_delta) + 1)
    }

    pub(crate) fn append_verbatim(&mut self, bytes: Bytes, offsets: i64) -> i64 {
        let first = self.end;
        self.end += offsets.max(0);
        self.size += bytes.len();
        let stored = StoredBatch { end: self.end, bytes };
        self.producers.record(&stored);
        self.batches.push_back(stored);
        self.wake();
        first
    }

    /// Drops the oldest batches, though never the newest, until the log fits in `limit` bytes.
    pub(crate) fn retain_bytes(&mut self, limit: Option<usize>) {
        while limit.is_some_and(|limit| self.size > limit) && self.batches.len() > 1 {
            self.delete_before(self.batches[0].end);
        }
    }

    pub(crate) fn delete_before(&mut self, offset: i64) {
        self.start = offset.clamp(self.start, self.end);
        while let Some(old) = self.batches.pop_front_if(|batch| batch.end <= self.start) {
            self.size -= old.bytes.len();
        }
        self.producers.forget_aborts_before(self.start);
        self.wake();
    }

    /// Removes the records that `keep` rejects. Their batches stay, with the same offset range.
    pub(crate) fn compact(&mut self, mut keep: impl FnMut(&Record) -> bool) {
        for stored in &mut self.batches {
            let mut records = stored.records();
            let before = records.len();
            records.retain(&mut keep);
            if let Some(header) = stored.header().filter(|_| records.len() < before) {
                stored.bytes = Batch::pack(header, &records).bytes.into();
            }
        }
        self.recompute_size();
    }

    /// Removes `offset` and all after it, and with them what they said of their producers.
    pub(crate) fn truncate(&mut self, offset: i64) {
        let end = offset.clamp(self.start, self.end);
        let whole = self.batches.partition_point(|batch| batch.end <= end);
        if let Some(straddling) = self.batches.split_off(whole).front()
            && let Some(mut header) = straddling.header().filter(|h| h.base_offset < end)
        {
            let mut records = straddling.records();
            records.retain(|record| record.offset < end);
            header.last_offset_delta = (end - 1 - header.base_offset) as i32;
            self.batches
                .push_back(StoredBatch { end, bytes: Batch::pack(header, &records).bytes.into() });
        }
        self.end = end;
        for start in &mut self.epoch_starts {
            *start = end.min(*start);
        }
        self.producers = ProducerStates::default();
        for stored in &self.batches {
            self.producers.record(stored);
        }
        self.recompute_size();
    }

    fn recompute_size(&mut self) {
        self.size = self.batches.iter().map(|stored| stored.bytes.len()).sum();
    }

    pub(crate) fn epoch(&self) -> i32 {
        self.epoch_starts.len() as i32 - 1
    }

    pub(crate) fn begin_epoch(&mut self) {
        self.epoch_starts.push(self.end);
        self.wake();
    }

    pub(crate) fn epoch_at(&self, offset: i64) -> i32 {
        self.epoch_starts.partition_point(|start| *start <= offset) as i32 - 1
    }

    /// Where `epoch` ended, or `None` if there has been no such epoch.
    pub(crate) fn end_of_epoch(&self, epoch: i32) -> Option<i64> {
        let next = (0..=self.epoch()).contains(&epoch).then(|| epoch as usize + 1)?;
        Some(self.epoch_starts.get(next).map_or(self.end, |start| self.start.max(*start)))
    }

    /// Notifies `waiter` once, at the next change.
    pub(crate) fn watch(&mut self, waiter: &Arc<Notify>) {
        let waiter = Arc::downgrade(waiter);
        self.waiters.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&waiter));
        self.waiters.push(waiter);
    }

    pub(crate) fn wake(&mut self) {
        for waiter in self.waiters.drain(..) {
            if let Some(waiter) = waiter.upgrade() {
                waiter.notify_one();
            }
        }
    }
}
