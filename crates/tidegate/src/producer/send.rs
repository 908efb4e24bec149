//! The first stage of a send: getting a record into the buffer.

use std::borrow::Borrow;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::SystemTime;

use tokio::task::coop;
use tokio::time::Instant;

use super::Producer;
use super::contents::draft;
use super::machine::{Place, Refusal};
use super::slot::{Claim, Slot};
use crate::error::Result;
use crate::record::Record;

/// How many records of a [`SendAll`] share one reading of the clock, and count as one step to the runtime.
const RUN: usize = 32;

/// Somebody who is sending, and their place in line if they are waiting. Dropping it gives the place up.
pub(super) struct Sender<P: Borrow<Producer>> {
    producer: P,
    place: Option<Place>,
}

impl<P: Borrow<Producer>> Sender<P> {
    #[inline]
    pub(super) fn new(producer: P) -> Self {
        Self { producer, place: None }
    }

    /// Admits a record, and gives `then` its batch and its index. With a `waker` and no room, takes a place in line.
    #[inline]
    pub(super) fn admit<T>(
        &mut self,
        record: &Record<'_>,
        timestamp: impl FnOnce() -> i64,
        waker: Option<&Waker>,
        then: impl FnOnce(&Arc<Slot>, u32) -> T,
    ) -> Poll<Result<T>> {
        let draft = draft(record, timestamp);
        let shared = self.producer.borrow().shared();
        let mut state = shared.state.lock();
        let mut eventful = self.place.is_some();
        let now = || {
            eventful = true;
            Instant::now()
        };
        let outcome = match state.machine.admit(record, &draft, self.place.as_ref(), now) {
            Ok((slot, index)) => Poll::Ready(Ok(then(slot, index))),
            Err(Refusal::Never(error)) => Poll::Ready(Err(error)),
            Err(Refusal::NoRoom(target)) => {
                waker
                    .into_iter()
                    .for_each(|waker| state.machine.wait(&mut self.place, target, waker));
                shared.follow_up(state);
                return Poll::Pending;
            }
        };
        if eventful {
            state.machine.leave(&mut self.place);
            shared.follow_up(state);
        }
        outcome
    }

    /// Lets the runtime's other tasks, the driver among them, run now and then amid sends that never wait.
    ///
    /// Only a waker that is seen again is made to yield. Sends in a `FuturesOrdered` have a waker each and are woken
    /// in no set order, so making them yield would shuffle their records.
    #[inline]
    pub(super) fn poll_fairness(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.place.is_some() || !(coop::has_budget_remaining() || self.is_hog(cx.waker())) {
            return Poll::Ready(());
        }
        coop::poll_proceed(cx).map(|step| step.made_progress())
    }

    #[cold]
    fn is_hog(&self, waker: &Waker) -> bool {
        let last = self.producer.borrow().shared().state.lock().hog.replace(waker.clone());
        // `will_wake` may deny a waker's own clone, and then an endless sender would never yield.
        last.is_some_and(|last| last.data() == waker.data())
    }
}

impl<P: Borrow<Producer>> Drop for Sender<P> {
    #[inline]
    fn drop(&mut self) {
        if self.place.is_some() {
            self.producer.borrow().shared().update(|machine, _| machine.leave(&mut self.place));
        }
    }
}

/// Milliseconds since the Unix epoch.
#[inline]
pub(super) fn wall_clock() -> i64 {
    let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (since.as_secs() * 1000 + u64::from(since.subsec_millis())).cast_signed()
}

/// The future of [`Producer::send_all`]. It yields how many records it admitted.
#[must_use = "no record is sent until this is awaited"]
pub struct SendAll<'a> {
    sender: Sender<Producer>,
    records: Box<dyn Iterator<Item = Record<'a>> + Send + 'a>,
    /// Taken from the iterator, and waiting for room.
    next: Option<Record<'a>>,
    admitted: usize,
}

impl<'a> SendAll<'a> {
    pub(super) fn new(
        producer: Producer,
        records: impl Iterator<Item = Record<'a>> + Send + 'a,
    ) -> Self {
        Self {
            sender: Sender::new(producer),
            records: Box::new(records.fuse()),
            next: None,
            admitted: 0,
        }
    }

    /// How many records have been admitted so far. Those are sent even if this future is dropped.
    pub fn admitted(&self) -> usize {
        self.admitted
    }
}

impl Future for SendAll<'_> {
    type Output = Result<usize>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<usize>> {
        let Self { sender, records, next, admitted } = &mut *self;
        loop {
            ready!(sender.poll_fairness(cx));
            let mut clock = None;
            for _ in 0..RUN {
                let Some(record) = next.take().or_else(|| records.next()) else {
                    return Poll::Ready(Ok(*admitted));
                };
                let timestamp = || *clock.get_or_insert_with(wall_clock);
                let abandon = |slot: &Arc<Slot>, index| slot.claim(index, Claim::Abandoned);
                match sender.admit(&record, timestamp, Some(cx.waker()), abandon) {
                    Poll::Ready(Ok(())) => *admitted += 1,
                    Poll::Ready(Err(error)) => {
                        return Poll::Ready(Err(error.after_admitting(*admitted)));
                    }
                    Poll::Pending => {
                        *next = Some(record);
                        return Poll::Pending;
                    }
                }
            }
        }
    }
}

impl fmt::Debug for SendAll<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendAll").field("admitted", &self.admitted).finish_non_exhaustive()
    }
}
