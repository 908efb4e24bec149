//! Writing to, rewriting and reading a partition's log without a client.

use bytes::Bytes;

use super::{Cluster, or_panic};
use crate::Record;
use crate::log::{Batch, Header};

impl Cluster {
    /// Appends the records as one uncompressed batch, and returns the offset of the first.
    ///
    /// # Panics
    /// If there is no such partition.
    #[doc(alias("produce", "addRecord"))]
    #[track_caller]
    pub fn append(
        &self,
        topic: &str,
        partition: i32,
        records: impl IntoIterator<Item = Record>,
    ) -> i64 {
        self.append_records(topic, partition, None, records.into_iter().collect())
    }

    /// Like [`append`](Self::append), inside a transaction of `producer_id`. That stays open until
    /// [`append_commit`](Self::append_commit) or [`append_abort`](Self::append_abort).
    /// Choose an id from 0 to 1,000,000, which no client is given.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn append_transactional(
        &self,
        topic: &str,
        partition: i32,
        producer_id: i64,
        records: impl IntoIterator<Item = Record>,
    ) -> i64 {
        self.append_records(topic, partition, Some((producer_id, 0)), records.into_iter().collect())
    }

    /// Appends a commit marker for `producer_id`, and returns its offset.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn append_commit(&self, topic: &str, partition: i32, producer_id: i64) -> i64 {
        self.store(topic, partition, Batch::marker((producer_id, 0), true, self.now_ms()))
    }

    /// Appends an abort marker for `producer_id`, and returns its offset.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn append_abort(&self, topic: &str, partition: i32, producer_id: i64) -> i64 {
        self.store(topic, partition, Batch::marker((producer_id, 0), false, self.now_ms()))
    }

    /// Appends one encoded batch in format 2, and returns its first offset. Its offset and leader
    /// epoch are filled in and nothing is verified, so it may be compressed or corrupt.
    ///
    /// # Panics
    /// If `batch` does not start with a format 2 header.
    #[doc(hidden)]
    #[track_caller]
    pub fn append_batch(&self, topic: &str, partition: i32, batch: &[u8]) -> i64 {
        let header = Header::parse(batch).ok_or("it is not in format 2; try `append_verbatim`");
        let header = or_panic(format_args!("this batch"), header);
        self.store(topic, partition, Batch { header, bytes: batch.to_vec() })
    }

    /// Appends any bytes, to be served unchanged to whoever fetches one of the next `offsets`
    /// offsets, and returns the first of those. This is the way to store old formats or garbage.
    #[doc(hidden)]
    #[track_caller]
    pub fn append_verbatim(&self, topic: &str, partition: i32, bytes: &[u8], offsets: u32) -> i64 {
        self.append_shared(topic, partition, Bytes::copy_from_slice(bytes), offsets)
    }

    /// Like [`append_verbatim`](Self::append_verbatim), without a copy, so that many partitions
    /// can hold the same bytes.
    #[doc(hidden)]
    #[track_caller]
    pub fn append_shared(&self, topic: &str, partition: i32, bytes: Bytes, offsets: u32) -> i64 {
        self.change_partition(topic, partition, |p| p.log.append_verbatim(bytes, offsets.into()))
    }

    /// Moves the start of the log up to `offset`, as retention does.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) {
        self.change_partition(topic, partition, |partition| partition.log.delete_before(offset));
    }

    /// Loses `offset` and all after it, and starts a new leader epoch, as an unclean election does.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn truncate(&self, topic: &str, partition: i32, offset: i64) {
        self.change_partition(topic, partition, |partition| {
            partition.log.truncate(offset);
            partition.log.begin_epoch();
        });
    }

    /// Removes the records that `keep` rejects, as compaction does: offsets do not change, and a
    /// batch stays even when it is emptied. `keep` must not call the cluster, which is locked.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn compact(&self, topic: &str, partition: i32, keep: impl FnMut(&Record) -> bool) {
        self.change_partition(topic, partition, |partition| partition.log.compact(keep));
    }

    /// Makes a partition forget its producers' epochs and sequences, as it does after a day idle.
    #[doc(hidden)]
    #[track_caller]
    pub fn forget_producers(&self, topic: &str, partition: i32) {
        self.change_partition(topic, partition, |partition| {
            partition.log.producers.forget_sequences()
        });
    }

    /// A partition's records, including those of open and aborted transactions. Markers and
    /// malformed batches are left out.
    ///
    /// # Panics
    /// If there is no such partition.
    #[doc(alias("history", "consume"))]
    #[track_caller]
    pub fn records(&self, topic: &str, partition: i32) -> Vec<Record> {
        self.read_partition(topic, partition, |partition| partition.log.records(false))
    }

    /// The records that a reader sees under read committed.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn committed_records(&self, topic: &str, partition: i32) -> Vec<Record> {
        self.read_partition(topic, partition, |partition| partition.log.records(true))
    }

    /// A partition's batches, as they are stored.
    #[doc(hidden)]
    #[track_caller]
    pub fn batches(&self, topic: &str, partition: i32) -> Vec<Bytes> {
        self.read_partition(topic, partition, |partition| {
            partition.log.read(0, i64::MAX).map(|batch| batch.bytes.clone()).collect()
        })
    }

    /// The first offset that a partition still holds.
    ///
    /// # Panics
    /// If there is no such partition.
    #[doc(alias("log_start_offset", "low_watermark"))]
    #[track_caller]
    pub fn start_offset(&self, topic: &str, partition: i32) -> i64 {
        self.read_partition(topic, partition, |partition| partition.log.start())
    }

    /// The offset that a partition's next record will get.
    ///
    /// # Panics
    /// If there is no such partition.
    #[doc(alias("high_watermark", "log_end_offset"))]
    #[track_caller]
    pub fn end_offset(&self, topic: &str, partition: i32) -> i64 {
        self.read_partition(topic, partition, |partition| partition.log.end())
    }

    #[track_caller]
    fn append_records(
        &self,
        topic: &str,
        partition: i32,
        transaction: Option<(i64, i16)>,
        records: Vec<Record>,
    ) -> i64 {
        if records.is_empty() {
            return self.end_offset(topic, partition);
        }
        let batch = Batch::of(Header::unsequenced(transaction), records, self.now_ms());
        self.store(topic, partition, batch)
    }

    #[track_caller]
    fn store(&self, topic: &str, index: i32, batch: Batch) -> i64 {
        self.change_or_panic(format_args!("partition {index} of {topic:?}"), |state| {
            state.topics.get(topic)?.append(index, batch, state.clock).map(|(offset, _)| offset)
        })
    }

    fn now_ms(&self) -> i64 {
        self.shared.lock().clock.now_ms()
    }
}
