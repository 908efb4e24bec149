//! What a partition remembers of its producers: sequences, epochs and transactions.

use std::collections::{BTreeMap, VecDeque};

use kafka_protocol::ResponseError;

use super::{Header, StoredBatch};

/// How many of each producer's batches a broker can recognise when they come again.
const BATCHES_TO_RETAIN: usize = 5;

#[derive(Debug, Default)]
pub(crate) struct ProducerStates {
    by_id: BTreeMap<i64, ProducerState>,
    /// The first offset of each producer's open transaction.
    open_transactions: BTreeMap<i64, i64>,
    /// In the order of their markers.
    aborted: VecDeque<AbortedTransaction>,
}

#[derive(Debug, Default)]
struct ProducerState {
    epoch: i16,
    recent: VecDeque<Header>,
    /// The greatest timestamp in its last batch or marker.
    last_timestamp: i64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AbortedTransaction {
    pub producer_id: i64,
    pub first_offset: i64,
    pub marker_offset: i64,
}

impl ProducerStates {
    /// The stored batch that this one repeats. Contents are never compared.
    pub(crate) fn find_duplicate(&self, batch: &Header) -> Option<Header> {
        let identity = |h: &Header| (h.producer_epoch, h.base_sequence, h.last_sequence());
        let recent = &self.by_id.get(&batch.producer_id)?.recent;
        recent.iter().find(|old| identity(old) == identity(batch)).copied()
    }

    pub(crate) fn contains(&self, producer_id: i64) -> bool {
        self.by_id.contains_key(&producer_id)
    }

    /// Checks that `batch` comes next from its producer. An unknown one may start anywhere.
    pub(crate) fn check(&self, batch: &Header) -> Result<(), ResponseError> {
        let Some(producer) = self.by_id.get(&batch.producer_id) else { return Ok(()) };
        let last = producer.recent.back().filter(|_| batch.producer_epoch == producer.epoch);
        let expected = last.map_or(0, |last| last.last_sequence().wrapping_add(1) & i32::MAX);
        if batch.producer_epoch < producer.epoch {
            Err(ResponseError::InvalidProducerEpoch)
        } else if batch.base_sequence != expected {
            Err(ResponseError::OutOfOrderSequenceNumber)
        } else if !batch.is_transactional()
            && self.open_transactions.contains_key(&batch.producer_id)
        {
            Err(ResponseError::InvalidTxnState)
        } else {
            Ok(())
        }
    }

    pub(super) fn record(&mut self, stored: &StoredBatch) {
        let Some(batch) = stored.header().filter(|batch| batch.producer_id >= 0) else { return };
        let producer_id = batch.producer_id;
        let producer = self.by_id.entry(producer_id).or_default();
        if producer.epoch != batch.producer_epoch {
            *producer = ProducerState { epoch: batch.producer_epoch, ..ProducerState::default() };
        }
        producer.last_timestamp = batch.max_timestamp;
        if !batch.is_control() {
            if producer.recent.len() == BATCHES_TO_RETAIN {
                producer.recent.pop_front();
            }
            producer.recent.push_back(batch);
            if batch.is_transactional() {
                self.open_transactions.entry(producer_id).or_insert(batch.base_offset);
            }
        } else if let Some(committed) = stored.is_commit_marker()
            && let Some(first_offset) = self.open_transactions.remove(&producer_id)
            && !committed
        {
            let marker_offset = batch.base_offset;
            self.aborted.push_back(AbortedTransaction { producer_id, first_offset, marker_offset });
        }
    }

    /// Forgets those whose last batch is stamped `cutoff` or earlier, unless in a transaction.
    pub(crate) fn expire(&mut self, cutoff: i64) {
        self.by_id.retain(|id, producer| {
            producer.last_timestamp > cutoff || self.open_transactions.contains_key(id)
        });
    }

    pub(crate) fn forget_sequences(&mut self) {
        self.by_id.clear();
    }

    pub(super) fn forget_aborts_before(&mut self, offset: i64) {
        self.aborted.drain(..self.aborted.partition_point(|txn| txn.marker_offset < offset));
    }

    pub(super) fn first_unstable_offset(&self) -> Option<i64> {
        self.open_transactions.values().copied().min()
    }

    /// The aborted transactions that overlap the offsets from `start` up to `end`.
    pub(crate) fn aborted(
        &self,
        start: i64,
        end: i64,
    ) -> impl Iterator<Item = &AbortedTransaction> {
        let first = self.aborted.partition_point(|txn| txn.marker_offset < start);
        self.aborted.range(first..).filter(move |txn| txn.first_offset < end)
    }
}
