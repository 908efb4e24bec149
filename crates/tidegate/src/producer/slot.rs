//! What a batch shares with the deliveries of its records.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;

use super::failures::{FailureLog, Period};
use super::machine::BatchKey;
use super::outcome::{DeliveryError, Failure, Receipt};

/// What deliveries reach of their producer. It outlives the producer, and holds none of its buffers.
#[derive(Debug, Default)]
pub(super) struct Mailbox {
    pub(super) driver: Notify,
    /// Batches that somebody has begun to await, each at most once.
    pub(super) awaited: Mutex<Vec<BatchKey>>,
    pub(super) failures: Mutex<FailureLog>,
}

/// How a batch ended.
#[derive(Debug)]
pub(super) enum Fate {
    /// Holds the receipt of the first record.
    Written(Receipt),
    Failed(Arc<Failure>),
    /// Each record went on in another batch, at the index given: it was routed, or its batch was split.
    Moved(Vec<(Arc<Slot>, u32)>),
}

/// Who will learn of a record's failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    /// Its delivery exists, but nobody has looked at it. Every record starts so.
    Held,
    /// Whoever awaits its delivery.
    Awaited,
    /// Nobody, so it goes to the failure log.
    Abandoned,
}

/// A batch's fate, once it has one, and who cares about it.
#[derive(Debug)]
pub(super) struct Slot {
    key: BatchKey,
    mailbox: Arc<Mailbox>,
    /// Set only under the lock of `audience`.
    fate: OnceLock<Fate>,
    audience: Mutex<Audience>,
    /// How many records from the first on had their deliveries dropped unseen, as an endless sender
    /// drops them all. Counting costs half of what the lock does. It stops at a fate that needs claims.
    unseen: AtomicU32,
}

#[derive(Debug, Default)]
struct Audience {
    claims: Claims,
    wakers: SmallVec<[Waker; 1]>,
    hurried: bool,
    failed_in: Period,
}

/// The batch's own end of its [`Slot`].
#[derive(Debug)]
pub(super) struct Handle {
    slot: Arc<Slot>,
    /// The records that never had a delivery. Noting them here spares each the slot's lock.
    abandoned: SmallVec<[Range<u32>; 2]>,
}

impl Handle {
    pub(super) fn new(key: BatchKey, mailbox: Arc<Mailbox>) -> Self {
        let (fate, audience, unseen) = Default::default();
        let slot = Slot { key, mailbox, fate, audience, unseen };
        Self { slot: Arc::new(slot), abandoned: SmallVec::new() }
    }

    /// The slot, for a delivery. That is usually dropped at once, so what dropping needs is fetched meanwhile.
    #[inline]
    pub(super) fn share(&self) -> Arc<Slot> {
        branches::prefetch_write_data::<_, 0>(&raw const self.slot.unseen);
        branches::prefetch_read_data::<_, 0>(&raw const self.slot.fate);
        Arc::clone(&self.slot)
    }

    /// Notes that the batch's latest record gets no delivery.
    #[inline]
    pub(super) fn abandon(&mut self, index: u32) {
        match self.abandoned.last_mut() {
            Some(run) if run.end == index => run.end += 1,
            _ => self.abandoned.push(index..index + 1),
        }
    }

    /// Ends the batch, and adds those who await it to `wakers`.
    pub(super) fn resolve(self, fate: Fate, wakers: &mut Vec<Waker>) {
        if !matches!(fate, Fate::Written(_)) {
            let claims = &mut self.slot.audience.lock().claims;
            let unseen = 0..self.slot.unseen.swap(u32::MAX, Ordering::Relaxed);
            for index in unseen.chain(self.abandoned.into_iter().flatten()) {
                claims.replace(index, Claim::Abandoned);
            }
        }
        self.slot.resolve(fate, wakers);
    }
}

impl Slot {
    pub(super) fn fate(&self) -> Option<&Fate> {
        self.fate.get()
    }

    fn resolve(&self, fate: Fate, wakers: &mut Vec<Waker>) {
        let mut audience = self.audience.lock();
        // First, since a delivery that sees the move makes claims there, which these would overwrite.
        if let Fate::Moved(places) = &fate {
            for ((slot, index), old_index) in places.iter().zip(0..) {
                slot.claim(*index, audience.claims.get(old_index));
            }
        }
        if let Fate::Failed(failure) = self.fate.get_or_init(|| fate) {
            let claims = (0..failure.count()).map(|index| audience.claims.get(index));
            audience.failed_in = self.mailbox.failures.lock().add(failure, claims, wakers);
        }
        wakers.extend(audience.wakers.drain(..));
    }

    /// Abandons a record that is [held](Claim::Held), if it is the next to be counted so.
    #[inline]
    pub(super) fn count_unseen(&self, index: u32) -> bool {
        self.unseen.compare_exchange(index, index + 1, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    /// Records who will learn of a record's failure, before or after the batch has ended.
    #[inline]
    pub(super) fn claim(&self, index: u32, claim: Claim) {
        let mut audience = self.audience.lock();
        let previous = audience.claims.replace(index, claim);
        if previous != claim && self.fate().is_some() {
            self.claim_late(index, previous, claim, audience.failed_in);
        }
    }

    fn claim_late(&self, index: u32, previous: Claim, claim: Claim, failed_in: Period) {
        match self.fate() {
            Some(Fate::Failed(failure)) => {
                let failed = DeliveryError { failure: Arc::clone(failure), index };
                self.mailbox.failures.lock().reclaim(failed, previous, claim, failed_in);
            }
            Some(Fate::Moved(places)) => {
                let (slot, index) = &places[index as usize];
                slot.claim(*index, claim);
            }
            Some(Fate::Written(_)) | None => {}
        }
    }

    /// Returns the fate, or arranges for `waker` to be woken when there is one.
    ///
    /// `seat` is the caller's note of where its waker went, so that polling again adds no other.
    pub(super) fn watch(&self, waker: &Waker, seat: &mut u32) -> Option<&Fate> {
        if let Some(fate) = self.fate() {
            return Some(fate);
        }
        let wakers = &mut self.audience.lock().wakers;
        let holds_it =
            |seated: Option<&Waker>| seated.is_some_and(|seated| seated.will_wake(waker));
        if self.fate().is_none() && !holds_it(wakers.get(*seat as usize)) {
            if !holds_it(wakers.last()) {
                wakers.push(waker.clone());
            }
            *seat = wakers.len() as u32 - 1;
        }
        self.fate()
    }

    /// Tells the driver that somebody is waiting for this batch.
    pub(super) fn hurry(&self) {
        if !std::mem::replace(&mut self.audience.lock().hurried, true) {
            self.mailbox.awaited.lock().push(self.key);
            self.mailbox.driver.notify_one();
        }
    }
}

/// A [`Claim`] for each record, in two bits.
#[derive(Debug, Default)]
struct Claims(SmallVec<[u64; 2]>);

impl Claims {
    #[inline]
    fn get(&self, index: u32) -> Claim {
        let (word, shift) = Self::place(index);
        match self.0.get(word).map_or(0, |bits| bits >> shift & 3) {
            0 => Claim::Held,
            1 => Claim::Awaited,
            _ => Claim::Abandoned,
        }
    }

    #[inline]
    fn replace(&mut self, index: u32, claim: Claim) -> Claim {
        let (previous, (word, shift)) = (self.get(index), Self::place(index));
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] ^= (previous as u64 ^ claim as u64) << shift;
        previous
    }

    #[inline]
    fn place(index: u32) -> (usize, u32) {
        (index as usize / 32, index % 32 * 2)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_move_is_not_visible_until_every_claim_has_gone_ahead() {
        let [old, first, second] =
            [(); 3].map(|()| Handle::new(BatchKey::default(), Arc::default()).share());
        old.claim(0, Claim::Awaited);
        let moved = Fate::Moved(vec![(Arc::clone(&first), 0), (Arc::clone(&second), 0)]);
        thread::scope(|scope| {
            let _half_way = second.audience.lock();
            scope.spawn(|| old.resolve(moved, &mut Vec::new()));
            while first.audience.lock().claims.get(0) != Claim::Awaited {
                thread::yield_now();
            }
            assert!(old.fate().is_none());
        });
        assert!(old.fate().is_some());
    }
}
