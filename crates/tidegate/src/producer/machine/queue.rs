//! The batches of one partition, and the rules for which of them may be on the wire.

use std::ops::{Index, IndexMut};

use tokio::time::Instant;

use super::batch::{Batch, BatchKey, Payload};
use super::budget::{Account, Usage};
use super::deque::Deque;
use super::node::ReadyEntry;
use super::route::TopicId;
use super::sequence::Sequence;
use super::waits::QueueWaits;
use crate::error::Error;
use crate::machine::Pacer;
use crate::topic::BrokerId;

/// A broker recognises a repeat of only the last five batches that it stored for a producer and partition.
const BROKER_WINDOW: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(test, derive(Default))]
pub(in crate::producer) struct QueueId(pub(super) usize);

impl Index<QueueId> for Vec<Queue> {
    type Output = Queue;

    #[inline]
    fn index(&self, id: QueueId) -> &Queue {
        &self[id.0]
    }
}

impl IndexMut<QueueId> for Vec<Queue> {
    #[inline]
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        &mut self[id.0]
    }
}

#[derive(Debug)]
pub(super) struct Queue {
    pub(super) topic: TopicId,
    /// `None` for the queue in which a topic's records wait for its metadata.
    pub(super) partition: Option<i32>,
    pub(super) leader: Option<BrokerId>,
    /// Whether the cluster says that there is no such topic or partition, and has never said otherwise.
    pub(super) missing: bool,
    /// Every batch that has not ended, oldest first.
    pub(super) batches: Deque<Batch>,
    pub(super) usage: Usage,
    /// The size of the last batch that was closed.
    pub(super) size_hint: usize,
    pub(super) ready_entry: Option<(BrokerId, ReadyEntry)>,
    pub(super) sealing: bool,
    /// Attempts that have not been answered. All went to one broker.
    pub(super) in_flight: usize,
    /// The charge for batches that expired in flight, whose bytes the connection may still hold.
    pub(super) orphaned: usize,
    /// Something failed or moved, so nothing more is sent until every attempt has been answered.
    pub(super) draining: bool,
    pub(super) sequence: Option<Sequence>,
    /// The serial of the last transaction that it had records in.
    pub(super) transaction: u64,
    /// The coordinator has yet to add the partition to that transaction.
    pub(super) awaits_add_to_txn: bool,
    /// A numbered batch has ended without being written for certain, which leaves a gap in the sequence.
    pub(super) gap: bool,
    /// Until when the leader is known to remember this producer. A broker that does not will take any sequence
    /// number, and so could store a batch after refusing the one before.
    pub(super) remembered_until: Option<Instant>,
    /// Spaces the rounds of retries or, without a leader, the requests for metadata. It is never started, since many
    /// attempts can be in flight.
    pub(super) retry: Pacer,
    /// Whether the last failure was about this partition rather than its broker.
    pub(super) refused: bool,
    pub(super) last_error: Option<Error>,
    pub(super) waits: QueueWaits,
}

impl Queue {
    pub(super) fn new(topic: TopicId, partition: Option<i32>) -> Self {
        Self {
            topic,
            partition,
            leader: None,
            missing: partition.is_some(),
            batches: Deque::new(),
            usage: Usage::new(if partition.is_some() { Account::Stuck } else { Account::Unrouted }),
            size_hint: 0,
            ready_entry: None,
            sealing: false,
            in_flight: 0,
            orphaned: 0,
            draining: false,
            sequence: None,
            transaction: 0,
            awaits_add_to_txn: false,
            gap: false,
            remembered_until: None,
            retry: Pacer::default(),
            refused: false,
            last_error: None,
            waits: QueueWaits::default(),
        }
    }

    pub(super) fn account(&self) -> Account {
        match self.leader {
            _ if self.partition.is_none() && self.last_error.is_none() => Account::Unrouted,
            Some(leader) if !self.refused => Account::Broker(leader),
            _ => Account::Stuck,
        }
    }

    pub(super) fn position(&self, key: BatchKey) -> Option<usize> {
        self.batches.position(|batch| batch.key == key)
    }

    /// The batch that may go next. Those in flight are always at the front, unless the queue is draining.
    pub(super) fn next_to_send(&self, idempotent: bool, now: Instant) -> Option<&Batch> {
        let next = self.batches.get(self.in_flight)?;
        let held =
            self.sealing || self.draining || self.awaits_add_to_txn || !self.retry.is_due(now);
        let may_follow = || !self.gap && self.is_remembered(now) && self.is_within_window(next);
        (!held && (self.in_flight == 0 || !idempotent || may_follow())).then_some(next)
    }

    fn is_remembered(&self, now: Instant) -> bool {
        self.remembered_until.is_some_and(|until| now < until)
    }

    /// Counts from the oldest batch that may have to be repeated, even if some since have been acknowledged.
    fn is_within_window(&self, next: &Batch) -> bool {
        let ordinal = |batch: &Batch| batch.number.map(|number| number.ordinal);
        let oldest = self.batches.front().and_then(ordinal);
        let next = ordinal(next).or(self.sequence.as_ref().map(Sequence::next_ordinal));
        oldest.zip(next).is_some_and(|(oldest, next)| next - oldest < BROKER_WINDOW)
    }

    pub(super) fn close_open_batch(&mut self) {
        if let Some(batch) = self.batches.back_mut()
            && let Some(open) = batch.builder()
        {
            let size = open.size();
            self.size_hint = if batch.held_up { 0 } else { size };
            batch.closed = true;
        }
    }

    /// What the open batch can still take without growing.
    pub(super) fn spare_capacity(&self) -> usize {
        match self.batches.back().filter(|batch| !batch.closed).map(|batch| &batch.payload) {
            Some(Some(Payload::Building(open))) => open.capacity() - open.size(),
            _ => 0,
        }
    }

    /// The best guess at the size of the next batch.
    pub(super) fn last_batch_size(&self) -> usize {
        let open = self.batches.back().filter(|batch| !batch.closed);
        open.and_then(|batch| batch.payload.as_ref()).map_or(self.size_hint, Payload::size)
    }

    pub(super) fn reset_backoff(&mut self) {
        self.retry.reset_backoff();
        self.refused = false;
        self.last_error = None;
    }
}
