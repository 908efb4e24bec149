//! What a batch shares with the deliveries of its records.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;

use super::failures::{FailureLog, FlushPeriod};
use super::machine::BatchKey;
use super::outcome::{DeliveryError, Failure, Receipt};
use crate::machine::Effects;

/// What deliveries reach of their producer. It outlives the producer, and holds none of its buffers.
#[derive(Debug, Default)]
pub(super) struct DeliveryContext {
    pub(super) driver: Notify,
    /// Batches that somebody has begun to await, each at most once.
    pub(super) awaited: Mutex<Vec<BatchKey>>,
    pub(super) failures: Mutex<FailureLog>,
}

/// How a batch ended.
#[derive(Debug)]
pub(super) enum BatchResult {
    /// Holds the receipt of the first record.
    Written(Receipt),
    Failed(Arc<Failure>),
    /// Each record went on in another batch, at the index given: it was routed, or its batch was split.
    Moved(Vec<(Arc<BatchState>, u32)>),
}

/// What has become of a record's delivery, and so who will learn of its failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DeliveryStatus {
    /// It exists, but nobody has polled it. Every record starts so.
    Held,
    /// Somebody awaits it.
    Awaited,
    /// It was dropped or never made, so a failure goes to the failure log.
    Dropped,
}

/// A batch's result, once it has one, and who waits for it.
#[derive(Debug)]
pub(super) struct BatchState {
    key: BatchKey,
    context: Arc<DeliveryContext>,
    /// Set only under the lock of `waiters`.
    result: OnceLock<BatchResult>,
    waiters: Mutex<Waiters>,
    /// How many records from the first on had their deliveries dropped unpolled, as an endless sender
    /// drops them all. Counting costs half of what the lock does. It stops at any result but a success.
    dropped_prefix: AtomicU32,
}

#[derive(Debug, Default)]
struct Waiters {
    statuses: Statuses,
    wakers: SmallVec<[Waker; 1]>,
    awaited: bool,
    failed_in: FlushPeriod,
}

/// The batch's own end of its [`BatchState`].
#[derive(Debug)]
pub(super) struct BatchPromise {
    batch: Arc<BatchState>,
    /// The records that never had a delivery. Noting them here spares each the lock of `waiters`.
    without_delivery: SmallVec<[Range<u32>; 2]>,
}

impl BatchPromise {
    pub(super) fn new(key: BatchKey, context: Arc<DeliveryContext>) -> Self {
        let batch = BatchState {
            key,
            context,
            result: OnceLock::new(),
            waiters: Mutex::default(),
            dropped_prefix: AtomicU32::new(0),
        };
        Self { batch: Arc::new(batch), without_delivery: SmallVec::new() }
    }

    /// The batch's state, for a delivery. That is usually dropped at once, so what dropping needs is fetched meanwhile.
    #[inline]
    pub(super) fn share(&self) -> Arc<BatchState> {
        branches::prefetch_write_data::<_, 0>(&raw const self.batch.dropped_prefix);
        branches::prefetch_read_data::<_, 0>(&raw const self.batch.result);
        Arc::clone(&self.batch)
    }

    /// Notes that the batch's latest record gets no delivery.
    #[inline]
    pub(super) fn mark_dropped(&mut self, index: u32) {
        match self.without_delivery.last_mut() {
            Some(run) if run.end == index => run.end += 1,
            _ => self.without_delivery.push(index..index + 1),
        }
    }

    /// Ends the batch, and wakes those who await it.
    pub(super) fn resolve(self, result: BatchResult, effects: &mut Effects) {
        if !matches!(result, BatchResult::Written(_)) {
            let statuses = &mut self.batch.waiters.lock().statuses;
            let dropped_prefix = 0..self.batch.dropped_prefix.swap(u32::MAX, Ordering::Relaxed);
            for index in dropped_prefix.chain(self.without_delivery.into_iter().flatten()) {
                statuses.replace(index, DeliveryStatus::Dropped);
            }
        }
        self.batch.resolve(result, effects);
    }
}

impl BatchState {
    pub(super) fn result(&self) -> Option<&BatchResult> {
        self.result.get()
    }

    fn resolve(&self, result: BatchResult, effects: &mut Effects) {
        let mut waiters = self.waiters.lock();
        // First, since a delivery that sees the move sets its status there, which these would overwrite.
        if let BatchResult::Moved(locations) = &result {
            for ((batch, index), old_index) in locations.iter().zip(0..) {
                batch.set_status(*index, waiters.statuses.get(old_index), effects);
            }
        }
        if let BatchResult::Failed(failure) = self.result.get_or_init(|| result) {
            let statuses = (0..failure.count()).map(|index| waiters.statuses.get(index));
            waiters.failed_in = self.context.failures.lock().add(failure, statuses, effects);
        }
        for waker in waiters.wakers.drain(..) {
            effects.wake(waker);
        }
    }

    /// Marks a [held](DeliveryStatus::Held) delivery as dropped without the lock, if all before it were dropped
    /// that way.
    #[inline]
    pub(super) fn try_count_dropped(&self, index: u32) -> bool {
        self.dropped_prefix
            .compare_exchange(index, index + 1, Ordering::Relaxed, Ordering::Relaxed)
            .is_ok()
    }

    /// Records who will learn of a record's failure, before or after the batch has ended.
    #[inline]
    pub(super) fn set_status(&self, index: u32, status: DeliveryStatus, effects: &mut Effects) {
        let mut waiters = self.waiters.lock();
        let previous = waiters.statuses.replace(index, status);
        if previous != status && self.result().is_some() {
            self.on_late_status_change(index, previous, status, waiters.failed_in, effects);
        }
    }

    fn on_late_status_change(
        &self,
        index: u32,
        previous: DeliveryStatus,
        status: DeliveryStatus,
        failed_in: FlushPeriod,
        effects: &mut Effects,
    ) {
        match self.result() {
            Some(BatchResult::Failed(failure)) => {
                let failed = DeliveryError { failure: Arc::clone(failure), index };
                self.context
                    .failures
                    .lock()
                    .on_status_change(failed, previous, status, failed_in, effects);
            }
            Some(BatchResult::Moved(locations)) => {
                let (batch, index) = &locations[index as usize];
                batch.set_status(*index, status, effects);
            }
            Some(BatchResult::Written(_)) | None => {}
        }
    }

    /// Returns the result, or arranges for `waker` to be woken when there is one.
    ///
    /// `waker_index` is the caller's note of where its waker went, so that polling again adds no other.
    pub(super) fn result_or_register(
        &self,
        waker: &Waker,
        waker_index: &mut u32,
    ) -> Option<&BatchResult> {
        if let Some(result) = self.result() {
            return Some(result);
        }
        let wakers = &mut self.waiters.lock().wakers;
        let holds_it =
            |stored: Option<&Waker>| stored.is_some_and(|stored| stored.will_wake(waker));
        if self.result().is_none() && !holds_it(wakers.get(*waker_index as usize)) {
            if !holds_it(wakers.last()) {
                wakers.push(waker.clone());
            }
            *waker_index = wakers.len() as u32 - 1;
        }
        self.result()
    }

    /// Tells the driver that somebody is waiting for this batch.
    pub(super) fn mark_awaited(&self) {
        if !std::mem::replace(&mut self.waiters.lock().awaited, true) {
            self.context.awaited.lock().push(self.key);
            self.context.driver.notify_one();
        }
    }
}

/// A [`DeliveryStatus`] for each record, in two bits.
#[derive(Debug, Default)]
struct Statuses(SmallVec<[u64; 2]>);

impl Statuses {
    #[inline]
    fn get(&self, index: u32) -> DeliveryStatus {
        let (word, shift) = Self::bit_position(index);
        match self.0.get(word).map_or(0, |bits| bits >> shift & 3) {
            0 => DeliveryStatus::Held,
            1 => DeliveryStatus::Awaited,
            _ => DeliveryStatus::Dropped,
        }
    }

    #[inline]
    fn replace(&mut self, index: u32, status: DeliveryStatus) -> DeliveryStatus {
        let previous = self.get(index);
        let (word, shift) = Self::bit_position(index);
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] ^= (previous as u64 ^ status as u64) << shift;
        previous
    }

    #[inline]
    fn bit_position(index: u32) -> (usize, u32) {
        (index as usize / 32, index % 32 * 2)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_move_is_not_visible_until_every_status_has_gone_ahead() {
        let [old, first, second] =
            [(); 3].map(|()| BatchPromise::new(BatchKey::default(), Arc::default()).share());
        old.set_status(0, DeliveryStatus::Awaited, &mut Effects::default());
        let moved = BatchResult::Moved(vec![(Arc::clone(&first), 0), (Arc::clone(&second), 0)]);
        thread::scope(|scope| {
            let _half_way = second.waiters.lock();
            scope.spawn(|| old.resolve(moved, &mut Effects::default()));
            while first.waiters.lock().statuses.get(0) != DeliveryStatus::Awaited {
                thread::yield_now();
            }
            assert!(old.result().is_none());
        });
        assert!(old.result().is_some());
    }
}
