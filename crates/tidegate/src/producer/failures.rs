//! Failures that nobody awaited.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_core::Stream;

use super::outcome::{DeliveryError, Failure};
use super::promise::{DeliveryContext, DeliveryStatus};
use crate::error::{Error, Result};
use crate::machine::Effects;

/// The failures of records whose [`Delivery`](crate::Delivery) was dropped, oldest first.
///
/// While one of these exists, what it can yield does not also fail [`flush`](crate::Producer::flush). Unread
/// failures may hold as many bytes as the producer's buffer; further ones are [counted](Self::overflowed) and do
/// fail the next flush. With several of these, each failure goes to one of them.
#[derive(Debug)]
#[doc(alias("dr_msg_cb", "DeliveryReport", "ProducerContext", "onCompletion"))]
pub struct Failures {
    context: Arc<DeliveryContext>,
    id: u64,
}

impl Failures {
    pub(super) fn new(context: Arc<DeliveryContext>) -> Self {
        let id = context.failures.lock().listen();
        Self { context, id }
    }

    /// Waits for the next failure. `None` means that the producer has finished: it was closed, or every handle to it
    /// was dropped, and all its records have ended.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses nothing.
    pub async fn recv(&mut self) -> Option<DeliveryError> {
        poll_fn(|cx| self.poll_recv(cx)).await
    }

    /// The next failure, if there is one now.
    pub fn try_recv(&mut self) -> Option<DeliveryError> {
        self.context.failures.lock().pop()
    }

    /// How many failures were left out so far, because too many were unread.
    pub fn overflowed(&self) -> u64 {
        self.context.failures.lock().overflowed
    }

    fn poll_recv(&self, cx: &mut Context<'_>) -> Poll<Option<DeliveryError>> {
        let mut effects = Effects::default();
        let next = self.context.failures.lock().poll_next(self.id, cx.waker(), &mut effects);
        effects.run();
        next
    }
}

impl Stream for Failures {
    type Item = DeliveryError;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<DeliveryError>> {
        self.poll_recv(cx)
    }
}

impl Drop for Failures {
    fn drop(&mut self) {
        let waker = self.context.failures.lock().listeners.remove(&self.id);
        // Not under the lock, since this may drop its task.
        drop(waker);
        self.context.driver.notify_one();
    }
}

/// Counts the reports made so far. A failure can fail only the flush that ends the period that it happened in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct FlushPeriod(u64);

/// Keeps the failures of dropped deliveries for [`Failures`], and counts the unreported ones for `flush`.
#[derive(Debug, Default)]
pub(super) struct FailureLog {
    limit: usize,
    entries: VecDeque<Entry>,
    bytes: usize,
    overflowed: u64,
    /// Each live [`Failures`], with its waker if it is waiting.
    listeners: BTreeMap<u64, Option<Waker>>,
    next_listener: u64,
    finished: bool,
    period: FlushPeriod,
    /// This period's failures that have reached nobody, whether their deliveries are held or dropped.
    unreported: u64,
    /// Those among them that are in `entries`.
    listed: u64,
    example: Option<Error>,
    last_report: Option<Error>,
}

#[derive(Debug)]
struct Entry {
    failure: Arc<Failure>,
    indexes: VecDeque<u32>,
    period: FlushPeriod,
}

impl FailureLog {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Takes in a batch that has just failed, with the status of each record's delivery.
    pub(super) fn add(
        &mut self,
        failure: &Arc<Failure>,
        statuses: impl Iterator<Item = DeliveryStatus>,
        effects: &mut Effects,
    ) -> FlushPeriod {
        for (status, index) in
            statuses.zip(0..).filter(|(status, _)| *status != DeliveryStatus::Awaited)
        {
            self.count_unreported(failure.error(index));
            if status == DeliveryStatus::Dropped {
                self.list(failure, index, self.period);
            }
        }
        self.wake_listeners(effects);
        self.period
    }

    /// Follows a change in the delivery of a record that failed in `period`.
    pub(super) fn on_status_change(
        &mut self,
        failed: DeliveryError,
        previous: DeliveryStatus,
        status: DeliveryStatus,
        mut period: FlushPeriod,
        effects: &mut Effects,
    ) {
        if previous == DeliveryStatus::Awaited {
            self.count_unreported(failed.error());
            period = self.period;
        }
        match status {
            DeliveryStatus::Held => {}
            DeliveryStatus::Awaited => self.unreported -= u64::from(period == self.period),
            DeliveryStatus::Dropped => {
                self.list(&failed.failure, failed.index, period);
                self.wake_listeners(effects);
            }
        }
    }

    fn count_unreported(&mut self, error: &Error) {
        if self.unreported == 0 {
            self.example = Some(error.clone());
        }
        self.unreported += 1;
    }

    fn list(&mut self, failure: &Arc<Failure>, index: u32, period: FlushPeriod) {
        // With nobody listening, only enough is kept to explain a failed flush.
        let limit = if self.listeners.is_empty() { self.limit / 8 } else { self.limit };
        match self.entries.back_mut() {
            Some(last) if Arc::ptr_eq(&last.failure, failure) && last.period == period => {
                last.indexes.push_back(index)
            }
            Some(_) if self.bytes + weight(failure) > limit => {
                self.overflowed += 1;
                return;
            }
            _ => {
                self.bytes += weight(failure);
                self.entries.push_back(Entry {
                    failure: Arc::clone(failure),
                    indexes: [index].into(),
                    period,
                });
            }
        }
        self.listed += u64::from(period == self.period);
    }

    fn listen(&mut self) -> u64 {
        self.next_listener += 1;
        self.listeners.insert(self.next_listener, None);
        self.next_listener
    }

    pub(super) fn has_listeners(&self) -> bool {
        !self.listeners.is_empty()
    }

    fn wake_listeners(&mut self, effects: &mut Effects) {
        for waker in self.listeners.values_mut() {
            effects.wake(waker.take());
        }
    }

    fn poll_next(
        &mut self,
        listener: u64,
        waker: &Waker,
        effects: &mut Effects,
    ) -> Poll<Option<DeliveryError>> {
        let next = self.pop();
        if next.is_some() || self.finished {
            return Poll::Ready(next);
        }
        effects.register(self.listeners.entry(listener).or_default(), waker);
        Poll::Pending
    }

    fn pop(&mut self) -> Option<DeliveryError> {
        let entry = self.entries.front_mut()?;
        let failed = DeliveryError {
            failure: Arc::clone(&entry.failure),
            index: entry.indexes.pop_front()?,
        };
        if entry.period == self.period {
            self.unreported -= 1;
            self.listed -= 1;
        }
        if entry.indexes.is_empty() {
            self.bytes -= weight(&failed.failure);
            self.entries.pop_front();
        }
        Some(failed)
    }

    pub(super) fn period(&self) -> FlushPeriod {
        self.period
    }

    /// The result of a flush that began in `began`. Flushes that overlap all learn of a failure.
    pub(super) fn report(&mut self, began: FlushPeriod) -> Result<()> {
        let left_to_listeners = if self.listeners.is_empty() { 0 } else { self.listed };
        self.end_period(self.unreported - left_to_listeners);
        self.last_report.clone().filter(|_| self.period != began).map_or(Ok(()), Err)
    }

    /// The result of closing. It counts what a listener has yet to read, since it may never do so.
    pub(super) fn final_report(&mut self) -> Result<()> {
        let began = self.period;
        self.end_period(self.unreported);
        self.report(began)
    }

    /// Ends every [`Failures`] once it has been read.
    pub(super) fn finish(&mut self, effects: &mut Effects) {
        self.finished = true;
        self.wake_listeners(effects);
    }

    fn end_period(&mut self, failed: u64) {
        let Some(example) = self.example.take_if(|_| failed > 0) else { return };
        self.last_report = Some(example.context(match failed {
            1 => "1 record failed".to_owned(),
            _ => format!("{failed} records failed, among them"),
        }));
        self.unreported = 0;
        self.listed = 0;
        self.period.0 += 1;
    }
}

/// The memory that an entry holds: its batch, its indexes, and an allowance for its errors.
fn weight(failure: &Failure) -> usize {
    failure.batch.capacity()
        + failure.count() as usize * size_of::<u32>()
        + failure.errors.len() * 512
}
