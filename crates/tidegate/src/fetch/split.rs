//! Finds the batches in one partition's part of a reply, leaving out those that the application must not see.

use std::ops::Range;

use bytes::{Bytes, BytesMut};
use rustc_hash::FxHashSet;
use tidegate_wire::batch::{self, Batch, BatchHeader, Batches, Control, Unpacker};
use tidegate_wire::protocol::messages::fetch::{AbortedTransaction, PartitionData};

use crate::inbound::Chunk;
use crate::position::{Isolation, Position};

/// Far more than a control record needs.
const MAX_CONTROL_BATCH: usize = 1 << 20;

/// Fetched batches that lie one after another in a buffer, not yet verified or unpacked.
#[derive(Debug)]
pub(super) struct BatchRun {
    pub(super) bytes: Bytes,
    /// The position after the last batch and any hidden ones directly behind it.
    pub(super) next: Position,
    /// That of the whole buffer.
    pub(super) capacity: usize,
    pub(super) is_last_in_buffer: bool,
}

impl BatchRun {
    /// The memory that is freed with it.
    pub(super) fn memory(&self) -> usize {
        size_of::<Self>() + if self.is_last_in_buffer { self.capacity } else { 0 }
    }
}

/// What one partition's part of a reply holds.
#[derive(Debug, Default)]
pub(super) struct PartitionRecords {
    pub(super) runs: Vec<BatchRun>,
    /// The size of all the records, hidden and cut short or not.
    pub(super) bytes: usize,
    /// The position after the last whole batch, hidden or not.
    pub(super) next: Option<Position>,
    /// The size of the batch that the reply cut short, or else of the last whole one.
    pub(super) batch_size: Option<usize>,
    /// Why the batch at `next` cannot be read.
    pub(super) corruption: Option<batch::Error>,
}

/// `chunks` are the records that came with `data`.
pub(super) fn split(
    chunks: &[Chunk],
    data: &mut PartitionData,
    isolation: Isolation,
) -> PartitionRecords {
    // Some brokers send the list whatever the isolation level.
    let aborted =
        data.aborted_transactions.take().filter(|_| isolation == Isolation::ReadCommitted);
    let mut filter = BatchFilter::new(aborted.unwrap_or_default());

    let mut records = PartitionRecords::default();
    records.corruption = chunks.iter().try_for_each(|chunk| records.add(chunk, &mut filter)).err();
    records
}

impl PartitionRecords {
    fn add(&mut self, chunk: &Chunk, filter: &mut BatchFilter) -> Result<(), batch::Error> {
        self.bytes += chunk.bytes.len();
        let first_run = self.runs.len();
        // Where the run that the next visible batch would extend begins, and where that batch does.
        let (mut run_start, mut at) = (0, 0);
        let mut batches = Batches::new(&chunk.bytes);
        let walk = batches.try_for_each(|batch| {
            let batch = batch?;
            let next = position_after(&batch.header);
            let moves_on = self.next.is_none_or(|last| next.offset() > last.offset());
            let end = at + batch.bytes.len();
            if filter.hides(&batch)? || !moves_on {
                self.end_run(chunk, run_start..at);
                run_start = end;
            } else if run_start == at {
                let (bytes, capacity) = (Bytes::new(), chunk.capacity);
                self.runs.push(BatchRun { bytes, next, capacity, is_last_in_buffer: false });
            }
            at = end;
            if moves_on {
                self.next = Some(next);
                if let Some(run) = self.runs.last_mut() {
                    run.next = next;
                }
            }
            if !batch.header.control {
                self.batch_size = Some(batch.bytes.len());
            }
            Ok(())
        });
        self.end_run(chunk, run_start..at);
        self.batch_size = batches.truncated().and_then(|cut| cut.size).max(self.batch_size);
        attribute_memory(&mut self.runs[first_run..], chunk);
        walk
    }

    /// Gives the last run its bytes, unless none has begun.
    fn end_run(&mut self, chunk: &Chunk, range: Range<usize>) {
        if let Some(run) = self.runs.last_mut().filter(|_| !range.is_empty()) {
            run.bytes = chunk.bytes.slice(range);
        }
    }
}

pub(super) fn position_after(header: &BatchHeader) -> Position {
    Position::new(header.next_offset()).with_leader_epoch(header.leader_epoch)
}

/// Counts the chunk's buffer against the last of its runs. Watermarks count only what is
/// visible, so those are copied out of a chunk that holds much else.
fn attribute_memory(runs: &mut [BatchRun], chunk: &Chunk) {
    let visible: usize = runs.iter().map(|run| run.bytes.len()).sum();
    if visible < chunk.bytes.len() / 4 * 3 {
        let mut compact = BytesMut::with_capacity(visible);
        for run in &mut *runs {
            compact.extend_from_slice(&run.bytes);
            run.bytes = compact.split().freeze();
            run.capacity = visible;
        }
    }
    if let Some(last) = runs.last_mut() {
        last.is_last_in_buffer = true;
    }
}

/// Tells which batches are markers, are empty, or belong to an aborted transaction.
struct BatchFilter {
    /// The aborted transactions not yet reached, the nearest last.
    ahead: Vec<AbortedTransaction>,
    /// The producers whose present transaction ends in an abort.
    aborting: FxHashSet<i64>,
}

impl BatchFilter {
    fn new(mut aborted: Vec<AbortedTransaction>) -> Self {
        aborted.sort_unstable_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
        Self { ahead: aborted, aborting: FxHashSet::default() }
    }

    fn hides(&mut self, batch: &Batch<'_>) -> Result<bool, batch::Error> {
        let header = &batch.header;
        while let Some(reached) = self.ahead.pop_if(|next| next.first_offset < header.next_offset())
        {
            self.aborting.insert(reached.producer_id);
        }
        let aborted = header.transactional && self.aborting.contains(&header.producer_id);
        if !(aborted || header.control || header.count == 0) {
            return Ok(false);
        }
        // No reader will see this batch, and a damaged header would hide records for good.
        batch.verify()?;
        if aborted && header.control && control(batch)? == Some(Control::Abort) {
            self.aborting.remove(&header.producer_id);
        }
        Ok(true)
    }
}

fn control(batch: &Batch<'_>) -> Result<Option<Control>, batch::Error> {
    let bytes = Bytes::copy_from_slice(batch.bytes);
    Unpacker::default().unpack(bytes, MAX_CONTROL_BATCH, &mut Vec::new())?.control()
}

#[cfg(test)]
mod tests {
    use tidegate_testkit::{Cluster, Record};

    use super::*;

    /// Offsets 0 to 6: producers 1 and 2 abort in turn, and then producer 1 commits.
    async fn log() -> Vec<Bytes> {
        let cluster = Cluster::builder().topic("t", 1).in_memory().start().await.unwrap();
        cluster.append_transactional("t", 0, 1, [Record::new("aborted")]);
        cluster.append("t", 0, [Record::new("plain")]);
        cluster.append_abort("t", 0, 1);
        cluster.append_transactional("t", 0, 2, [Record::new("aborted")]);
        cluster.append_transactional("t", 0, 1, [Record::new("committed")]);
        cluster.append_commit("t", 0, 1);
        cluster.append_abort("t", 0, 2);
        cluster.batches("t", 0)
    }

    fn split_bytes(bytes: &[u8], aborted: &[(i64, i64)], isolation: Isolation) -> PartitionRecords {
        let aborted = aborted
            .iter()
            .map(|&(producer_id, first_offset)| AbortedTransaction { producer_id, first_offset });
        let mut data = PartitionData {
            aborted_transactions: Some(aborted.collect()),
            ..PartitionData::default()
        };
        let chunk = Chunk { bytes: Bytes::copy_from_slice(bytes), capacity: bytes.len() };
        split(&[chunk], &mut data, isolation)
    }

    /// The first offset of each run, and the offset that follows it.
    fn visible(records: &PartitionRecords) -> Vec<(i64, i64)> {
        let base = |run: &BatchRun| Batch::first(&run.bytes).unwrap().unwrap().header.base_offset;
        records.runs.iter().map(|run| (base(run), run.next.offset())).collect()
    }

    #[deadline::test]
    async fn aborted_batches_are_hidden_in_whatever_order_they_are_listed() {
        let log = log().await.concat();
        for aborted in [[(1, 0), (2, 3)], [(2, 3), (1, 0)]] {
            let records = split_bytes(&log, &aborted, Isolation::ReadCommitted);
            assert_eq!(visible(&records), [(1, 4), (4, 7)]);
        }
    }

    #[deadline::test]
    async fn hidden_batches_are_not_kept_for_the_sake_of_a_few_visible_ones() {
        let log = log().await;
        let records = split_bytes(&log.concat(), &[(1, 0), (2, 3)], Isolation::ReadCommitted);
        assert!(records.runs.iter().map(|run| &run.bytes).eq([&log[1], &log[4]]));
        let held: usize = records.runs.iter().map(BatchRun::memory).sum();
        assert_eq!(held, log[1].len() + log[4].len() + 2 * size_of::<BatchRun>());
    }

    #[deadline::test]
    async fn the_list_of_aborts_is_ignored_when_reading_uncommitted() {
        let records =
            split_bytes(&log().await.concat(), &[(1, 0), (2, 3)], Isolation::ReadUncommitted);
        assert_eq!(visible(&records), [(0, 3), (3, 7)]);
    }

    #[deadline::test]
    async fn only_an_abort_marker_ends_the_hiding() {
        let log = log().await;
        let at_offset =
            |(index, offset): (usize, i64)| [&offset.to_be_bytes(), &log[index][8..]].concat();
        let bytes: Vec<u8> = [4, 5, 4, 2, 4].into_iter().zip(0..).flat_map(at_offset).collect();
        assert_eq!(visible(&split_bytes(&bytes, &[(1, 0)], Isolation::ReadCommitted)), [(4, 5)]);
    }

    #[deadline::test]
    async fn a_batch_that_is_cut_anywhere_is_neither_an_error_nor_passed() {
        let log = log().await;
        for kept in 0..log[1].len() {
            let bytes = [&log[0], &log[1][..kept]].concat();
            let records = split_bytes(&bytes, &[], Isolation::ReadCommitted);
            assert_eq!(visible(&records), [(0, 1)]);
            assert_eq!((records.next.map(Position::offset), records.corruption), (Some(1), None));
        }
    }

    #[deadline::test]
    async fn a_damaged_batch_cannot_pass_for_a_marker() {
        const ATTRIBUTES: usize = 22;
        const CONTROL: u8 = 0x20;
        let mut batch = log().await[1].to_vec();
        batch[ATTRIBUTES] |= CONTROL;
        let records = split_bytes(&batch, &[], Isolation::ReadCommitted);
        assert!(matches!(records.corruption, Some(batch::Error::Checksum { .. })));
        assert_eq!(records.next, None);
    }
}
