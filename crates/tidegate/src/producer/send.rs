//! The first stage of a send: getting a record into the buffer.

use std::borrow::Borrow;
use std::fmt;
use std::iter::FusedIterator;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::SystemTime;

use parking_lot::MutexGuard;
use tidegate_wire::batch::Draft;
use tokio::task::coop;
use tokio::time::Instant;

use super::contents::{Headers, draft};
use super::machine::{Place, Refusal};
use super::shared::{Shared, State};
use super::slot::Handle;
use super::{Delivery, Producer};
use crate::error::Result;
use crate::record::Record;

/// How many records of a [`SendAll`] share one reading of the clock and one turn at the lock, and count as one step
/// to the runtime. The documentation of `send_all` gives this number.
const RUN: usize = 32;

/// A run ends early once its records come to this much, since they are held outside the budget.
const RUN_BYTES: usize = 32 << 10;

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

    /// Admits a record. With a `waker` and no room, takes a place in line.
    #[inline]
    pub(super) fn admit(
        &mut self,
        record: &Record<'_>,
        waker: Option<&Waker>,
    ) -> Poll<Result<Delivery>> {
        let draft = draft(record, wall_clock);
        let mut visit = Visit::new(self.producer.borrow().shared(), &mut self.place);
        let outcome =
            visit.admit(record, &draft, waker, |batch, index| Delivery::new(batch, index));
        visit.end();
        outcome
    }

    /// Admits records from the front of `run`, with no deliveries, and counts them.
    fn admit_run(
        &mut self,
        run: &[Record<'_>],
        admitted: &mut usize,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        let timestamp = wall_clock();
        let mut visit = Visit::new(self.producer.borrow().shared(), &mut self.place);
        let mut outcome = Poll::Ready(Ok(()));
        for record in run {
            outcome =
                visit.admit(record, &draft(record, || timestamp), Some(waker), Handle::abandon);
            let Poll::Ready(Ok(())) = outcome else { break };
            *admitted += 1;
        }
        visit.end();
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

/// A sender's time under the producer's lock.
struct Visit<'a> {
    shared: &'a Shared,
    state: MutexGuard<'a, State>,
    place: &'a mut Option<Place>,
    /// Whether more has happened than records going into room that was already paid for.
    eventful: bool,
}

impl<'a> Visit<'a> {
    #[inline]
    fn new(shared: &'a Shared, place: &'a mut Option<Place>) -> Self {
        Self { shared, state: shared.state.lock(), eventful: place.is_some(), place }
    }

    /// Admits a record, and gives `then` its batch and its index.
    #[inline]
    fn admit<'r, T>(
        &mut self,
        record: &Record<'_>,
        draft: &Draft<'r, impl Headers<'r>>,
        waker: Option<&Waker>,
        then: impl FnOnce(&mut Handle, u32) -> T,
    ) -> Poll<Result<T>> {
        let machine = &mut self.state.machine;
        let now = || {
            self.eventful = true;
            Instant::now()
        };
        let outcome = match machine.admit(record, draft, self.place.as_ref(), now) {
            Ok((batch, index)) => Ok(then(batch, index)),
            Err(Refusal::Never(error)) => Err(error),
            Err(Refusal::NoRoom(target)) => {
                waker.into_iter().for_each(|waker| machine.wait(self.place, target, waker));
                self.eventful = true;
                return Poll::Pending;
            }
        };
        machine.leave(self.place);
        Poll::Ready(outcome)
    }

    #[inline]
    fn end(self) {
        if self.eventful {
            self.shared.follow_up(self.state);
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
    sender: Sender<Producer>,
    records: Box<dyn Runs<'a> + Send + 'a>,
    /// Taken from the iterator, which is the user's code and so cannot be called under the lock.
    run: Vec<Record<'a>>,
    /// How many records came before the run.
    before: usize,
    admitted: usize,
}

/// An iterator of records that costs one dynamic call for each run.
trait Runs<'a> {
    fn next_run(&mut self, run: &mut Vec<Record<'a>>);
}

impl<'a, I: FusedIterator<Item = Record<'a>>> Runs<'a> for I {
    fn next_run(&mut self, run: &mut Vec<Record<'a>>) {
        let mut bytes = 0;
        run.clear();
        while run.len() < RUN
            && bytes < RUN_BYTES
            && let Some(record) = self.next()
        {
            let size = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
            bytes += size(record.get_key()) + size(record.get_value());
            bytes += record.get_headers().map(|(_, value)| size(value)).sum::<usize>();
            run.push(record);
        }
    }
}

impl<'a> SendAll<'a> {
    pub(super) fn new(
        producer: Producer,
        records: impl Iterator<Item = Record<'a>> + Send + 'a,
    ) -> Self {
        let (sender, records) = (Sender::new(producer), Box::new(records.fuse()));
        Self { sender, records, run: Vec::new(), before: 0, admitted: 0 }
    }

    /// How many records have been admitted so far. Those are sent even if this future is dropped.
    pub fn admitted(&self) -> usize {
        self.admitted
    }
}

impl Future for SendAll<'_> {
    type Output = Result<usize>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<usize>> {
        let Self { sender, records, run, before, admitted } = &mut *self;
        loop {
            ready!(sender.poll_fairness(cx));
            if *admitted == *before + run.len() {
                *before = *admitted;
                records.next_run(run);
                if run.is_empty() {
                    return Poll::Ready(Ok(*admitted));
                }
            }
            let rest = &run[*admitted - *before..];
            ready!(sender.admit_run(rest, admitted, cx.waker()))
                .map_err(|error| error.after_admitting(*admitted))?;
        }
    }
}

impl fmt::Debug for SendAll<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendAll").field("admitted", &self.admitted).finish_non_exhaustive()
    }
}
