//! The first stage of a send: getting a record into the buffer.

use std::borrow::Borrow;
use std::fmt;
use std::iter::FusedIterator;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::SystemTime;

use parking_lot::MutexGuard;
use tidegate_wire::batch::NewRecord;
use tokio::task::coop;
use tokio::time::Instant;

use super::encoding::{Headers, new_record};
use super::machine::{AdmitError, PartitionChoice, Sender, WaitToken};
use super::promise::BatchPromise;
use super::shared::{Shared, State};
use super::{Delivery, Producer, Sends};
use crate::error::Result;
use crate::record::Record;

/// How many records of a [`SendAll`] share one reading of the clock and one hold of the lock, and count as one step
/// to the runtime. The documentation of `send_all` gives this number.
const CHUNK_RECORDS: usize = 32;

/// A chunk ends early once its records come to this much, since they are held outside the budget.
const CHUNK_BYTES: usize = 32 << 10;

/// A send in progress, with its token if it is waiting for room. Dropping it ends the wait.
pub(super) struct PendingSend<P: Borrow<Producer>> {
    producer: P,
    token: Option<WaitToken>,
}

impl<P: Borrow<Producer>> PendingSend<P> {
    #[inline]
    pub(super) fn new(producer: P) -> Self {
        Self { producer, token: None }
    }

    /// Admits a record. With a `waker` and no room, begins to wait for some.
    #[inline]
    pub(super) fn admit(
        &mut self,
        record: &Record<'_>,
        waker: Option<&Waker>,
    ) -> Poll<Result<Delivery>> {
        let new_record = new_record(record, wall_clock);
        let mut locked = LockedSend::new(self.producer.borrow().shared(), &mut self.token);
        let outcome = locked
            .admit(record, &new_record, waker, |promise, index| Delivery::new(promise, index));
        locked.end();
        outcome
    }

    /// Admits records from the front of `chunk`, with no deliveries, and counts them.
    fn admit_chunk(
        &mut self,
        chunk: &[Record<'_>],
        admitted: &mut usize,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        if Sends::update(|_| ()).is_some() {
            return self.admit_each(chunk, admitted, waker);
        }
        let timestamp = wall_clock();
        let mut locked = LockedSend::new(self.producer.borrow().shared(), &mut self.token);
        let mut outcome = Poll::Ready(Ok(()));
        for record in chunk {
            outcome = locked.admit(
                record,
                &new_record(record, || timestamp),
                Some(waker),
                BatchPromise::mark_dropped,
            );
            let Poll::Ready(Ok(())) = outcome else { break };
            *admitted += 1;
        }
        locked.end();
        outcome
    }

    /// Within a handler, each record needs a delivery to leave to its [`Sends`].
    #[cold]
    fn admit_each(
        &mut self,
        chunk: &[Record<'_>],
        admitted: &mut usize,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        for record in chunk {
            ready!(self.admit(record, Some(waker)))?;
            *admitted += 1;
        }
        Poll::Ready(Ok(()))
    }

    /// Lets the runtime's other tasks, the driver among them, run now and then amid sends that never wait.
    ///
    /// Only a waker that is seen again is made to yield. Sends in a `FuturesOrdered` have a waker each and are woken
    /// in no set order, so making them yield would shuffle their records.
    #[inline]
    pub(super) fn poll_fairness(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.token.is_some()
            || !(coop::has_budget_remaining() || self.was_last_over_budget(cx.waker()))
        {
            return Poll::Ready(());
        }
        coop::poll_proceed(cx).map(|step| step.made_progress())
    }

    #[cold]
    fn was_last_over_budget(&self, waker: &Waker) -> bool {
        let last =
            self.producer.borrow().shared().state.lock().last_over_budget.replace(waker.clone());
        // `will_wake` may deny a waker's own clone, and then an endless sender would never yield.
        last.is_some_and(|last| last.data() == waker.data())
    }
}

impl<P: Borrow<Producer>> Drop for PendingSend<P> {
    #[inline]
    fn drop(&mut self) {
        if self.token.is_some() {
            self.producer
                .borrow()
                .shared()
                .update(|machine, now| machine.stop_waiting(&mut self.token, now));
        }
    }
}

/// A send while it holds the producer's lock.
struct LockedSend<'a> {
    shared: &'a Shared,
    state: MutexGuard<'a, State>,
    token: &'a mut Option<WaitToken>,
    /// Whether more has happened than records going into room that was already paid for.
    needs_follow_up: bool,
}

impl<'a> LockedSend<'a> {
    #[inline]
    fn new(shared: &'a Shared, token: &'a mut Option<WaitToken>) -> Self {
        Self { shared, state: shared.state.lock(), needs_follow_up: token.is_some(), token }
    }

    /// Admits a record, and gives `then` its batch and its index.
    #[inline]
    fn admit<'r, T>(
        &mut self,
        record: &Record<'_>,
        new_record: &NewRecord<'r, impl Headers<'r>>,
        waker: Option<&Waker>,
        then: impl FnOnce(&mut BatchPromise, u32) -> T,
    ) -> Poll<Result<T>> {
        let mut choice = None;
        loop {
            let machine = &mut self.state.machine;
            let now = || {
                self.needs_follow_up = true;
                Instant::now()
            };
            let mut sender = Sender { token: self.token, waker };
            match machine.admit(record, new_record, &mut sender, choice.as_ref(), now) {
                Ok((promise, index)) => return Poll::Ready(Ok(then(promise, index))),
                Err(AdmitError::NoRoom) => return Poll::Pending,
                Err(AdmitError::NeedsPartition { partition_count }) => {
                    choice = Some(self.partition_unlocked(record, partition_count));
                }
                Err(AdmitError::Fatal(error)) => {
                    machine.stop_waiting(self.token, Instant::now());
                    return Poll::Ready(Err(error));
                }
            }
        }
    }

    /// Releases the lock while the user's partitioner runs.
    #[inline(never)]
    fn partition_unlocked(&mut self, record: &Record<'_>, partition_count: i32) -> PartitionChoice {
        let shared = self.shared;
        // Earlier records of a chunk may have ended batches or given the driver work.
        let wakeups = self.needs_follow_up.then(|| self.state.take_wakeups());
        self.needs_follow_up = self.token.is_some();
        MutexGuard::unlocked(&mut self.state, || {
            if let Some(wakeups) = wakeups {
                shared.wake(wakeups);
            }
            PartitionChoice::new(&shared.partitioner, record, partition_count)
        })
    }

    #[inline]
    fn end(self) {
        if self.needs_follow_up {
            self.shared.unlock(self.state);
        }
    }
}

/// Milliseconds since the Unix epoch.
#[inline]
fn wall_clock() -> i64 {
    let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (since.as_secs() * 1000 + u64::from(since.subsec_millis())).cast_signed()
}

/// The future of [`Producer::send_all`]. It yields how many records it admitted.
#[must_use = "no record is sent until this is awaited"]
pub struct SendAll<'a> {
    sender: PendingSend<Producer>,
    records: Box<dyn Chunks<'a> + Send + 'a>,
    /// Taken from the iterator, which is the user's code and so cannot be called under the lock.
    chunk: Vec<Record<'a>>,
    /// How many records came before the chunk.
    before: usize,
    admitted: usize,
}

/// An iterator of records that costs one dynamic call for each chunk.
trait Chunks<'a> {
    fn next_chunk(&mut self, chunk: &mut Vec<Record<'a>>);
}

impl<'a, I: FusedIterator<Item = Record<'a>>> Chunks<'a> for I {
    fn next_chunk(&mut self, chunk: &mut Vec<Record<'a>>) {
        let mut bytes = 0;
        chunk.clear();
        while chunk.len() < CHUNK_RECORDS
            && bytes < CHUNK_BYTES
            && let Some(record) = self.next()
        {
            let size = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
            bytes += size(record.get_key()) + size(record.get_value());
            bytes += record.get_headers().map(|(_, value)| size(value)).sum::<usize>();
            chunk.push(record);
        }
    }
}

impl<'a> SendAll<'a> {
    pub(super) fn new(
        producer: Producer,
        records: impl Iterator<Item = Record<'a>> + Send + 'a,
    ) -> Self {
        let sender = PendingSend::new(producer);
        let records = Box::new(records.fuse());
        Self { sender, records, chunk: Vec::new(), before: 0, admitted: 0 }
    }

    /// How many records have been admitted so far. Those are sent even if this future is dropped.
    pub fn admitted(&self) -> usize {
        self.admitted
    }
}

impl Future for SendAll<'_> {
    type Output = Result<usize>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<usize>> {
        let Self { sender, records, chunk, before, admitted } = &mut *self;
        loop {
            ready!(sender.poll_fairness(cx));
            if *admitted == *before + chunk.len() {
                *before = *admitted;
                records.next_chunk(chunk);
                if chunk.is_empty() {
                    return Poll::Ready(Ok(*admitted));
                }
            }
            let rest = &chunk[*admitted - *before..];
            ready!(sender.admit_chunk(rest, admitted, cx.waker()))
                .map_err(|error| error.after_admitting(*admitted))?;
        }
    }
}

impl fmt::Debug for SendAll<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendAll").field("admitted", &self.admitted).finish_non_exhaustive()
    }
}
