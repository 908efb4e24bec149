//! Batches that wait for the receiver, and the budget that they take.

use std::task::{Poll, Waker};

use super::locks::AcquisitionId;
use super::{AckType, Offsets, Phase, RecordId, ShareMachine};
use crate::error::Error;
use crate::inbound::LentBatch;
use crate::share::split::Ranges;
use crate::topic::{BrokerId, TopicPartition};

/// A batch, still packed, and those of its offsets that are this member's.
#[derive(Debug)]
pub(in crate::share) struct AcquiredBatch {
    pub(in crate::share) acquisition: AcquisitionId,
    pub(in crate::share) partition: TopicPartition,
    pub(in crate::share) packed: LentBatch,
    pub(in crate::share) ranges: Ranges,
}

impl AcquiredBatch {
    fn memory(&self) -> usize {
        let LentBatch { bytes, capacity, shares_buffer, .. } = &self.packed;
        size_of::<Self>() + if *shares_buffer { bytes.len() } else { *capacity }
    }
}

#[derive(Debug)]
pub(in crate::share) enum Next {
    Batch(AcquiredBatch),
    /// It is given again until [`ShareMachine::on_error_reported`].
    Failed(Error),
    Nothing,
    Ended,
}

impl ShareMachine {
    pub(super) fn enqueue(&mut self, batch: AcquiredBatch) {
        if self.has_consumer && matches!(self.phase, Phase::Running | Phase::Draining(_)) {
            self.queued_bytes += batch.memory();
            self.queue.push_back(batch);
            self.wake_receiver();
        } else {
            self.release_batch(&batch);
        }
    }

    pub(super) fn report(&mut self, error: Error) {
        self.error.get_or_insert(error);
        self.wake_receiver();
    }

    /// It asks again if it still wants more.
    pub(super) fn wake_receiver(&mut self) {
        self.wanted = 0;
        self.effects.wake(self.receiver.take());
    }

    pub(in crate::share) fn next(&mut self) -> Next {
        while let Some(batch) = self.pop() {
            if self.holds(batch.acquisition) {
                return Next::Batch(batch);
            }
            self.release_batch(&batch);
        }
        match (&self.error, &self.fatal_error) {
            (Some(error), _) => Next::Failed(error.clone()),
            _ if self.may_acquire_more() => Next::Nothing,
            (None, Some(error)) => Next::Failed(error.clone()),
            (None, None) => Next::Ended,
        }
    }

    pub(in crate::share) fn on_error_reported(&mut self) {
        self.error = None;
    }

    /// Ready if [`next`](Self::next) has something to give. Until then up to `wanted` records are acquired.
    pub(in crate::share) fn poll_next(&mut self, wanted: usize, waker: &Waker) -> Poll<()> {
        if !self.queue.is_empty() || self.error.is_some() || !self.may_acquire_more() {
            return Poll::Ready(());
        }
        self.needs_poll |= wanted > self.wanted;
        self.wanted = wanted;
        self.effects.register(&mut self.receiver, waker);
        Poll::Pending
    }

    pub(in crate::share) fn on_receive_ended(&mut self) {
        self.wanted = 0;
    }

    /// False if its lock is lost. Then it is forgotten.
    #[inline]
    pub(in crate::share) fn try_hand_out(&mut self, id: RecordId) -> bool {
        if !self.holds(id.acquisition) {
            self.release_unreceived(id.acquisition, Offsets::one(id.offset));
            return false;
        }
        self.buffered -= 1;
        self.in_progress += 1;
        if let Phase::Draining(draining) = &mut self.phase {
            draining.release_at = None;
        }
        true
    }

    /// Decoding a batch has shown offsets that give no record.
    pub(in crate::share) fn on_no_records(
        &mut self,
        id: AcquisitionId,
        gaps: &[Offsets],
        unreadable: &[(Offsets, u16)],
    ) {
        for &offsets in gaps {
            self.buffered -= offsets.len();
            self.stats.acquired -= offsets.len() as u64;
            _ = self.finish(id, offsets, AckType::Gap);
        }
        for &(offsets, attempts) in unreadable {
            if attempts >= self.delivery_limit {
                self.stats.failed_last_attempts += offsets.len() as u64;
            }
            self.release_unreceived(id, offsets);
        }
        self.needs_poll = true;
    }

    pub(super) fn release_queue(&mut self) {
        while let Some(batch) = self.pop() {
            self.release_batch(&batch);
        }
    }

    pub(super) fn release_unreceived(&mut self, id: AcquisitionId, offsets: Offsets) {
        self.buffered -= offsets.len();
        self.stats.wasted_attempts += offsets.len() as u64;
        self.needs_poll = true;
        _ = self.finish(id, offsets, AckType::Release);
    }

    fn release_batch(&mut self, batch: &AcquiredBatch) {
        for &(offsets, _) in &batch.ranges {
            self.release_unreceived(batch.acquisition, offsets);
        }
    }

    #[inline]
    fn holds(&self, id: AcquisitionId) -> bool {
        self.acquisitions.get(&id).is_some_and(|acquisition| acquisition.loss.is_none())
    }

    fn pop(&mut self) -> Option<AcquiredBatch> {
        let batch = self.queue.pop_front()?;
        self.queued_bytes -= batch.memory();
        self.wake_gates();
        Some(batch)
    }

    /// Ready when a reply may be read: if it fits the budget, or nothing else takes any.
    pub(in crate::share) fn poll_admit(
        &mut self,
        broker: BrokerId,
        length: usize,
        waker: &Waker,
    ) -> Poll<()> {
        let used = self.budget_used();
        let session = self.sessions.get_mut(&broker);
        let Some(sent) = session.and_then(|session| session.in_flight.as_mut()) else {
            return Poll::Ready(());
        };
        if sent.credit > 0 && used > 0 && used + length > self.settings.fetch.budget {
            self.effects.register(&mut sent.gate, waker);
            return Poll::Pending;
        }
        sent.admitted_bytes = length;
        Poll::Ready(())
    }

    pub(super) fn budget_used(&self) -> usize {
        let in_flight = self.sessions.values().filter_map(|session| session.in_flight.as_ref());
        self.queued_bytes + in_flight.map(|sent| sent.admitted_bytes).sum::<usize>()
    }

    pub(super) fn wake_gates(&mut self) {
        for sent in self.sessions.values_mut().filter_map(|session| session.in_flight.as_mut()) {
            self.effects.wake(sent.gate.take());
        }
    }
}
