//! Failures that nobody awaited.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_core::Stream;

use super::outcome::{DeliveryError, Failure};
use super::slot::{Claim, Mailbox};
use crate::error::{Error, Result};

/// The failures of records whose [`Delivery`](crate::Delivery) was dropped, oldest first.
///
/// While one of these exists, what it can yield does not also fail [`flush`](crate::Producer::flush). Unread
/// failures may hold as many bytes as the producer's buffer; further ones are [counted](Self::overflowed) and do
/// fail the next flush. With several of these, each failure goes to one of them.
#[derive(Debug)]
pub struct Failures {
    mailbox: Arc<Mailbox>,
    id: u64,
}

impl Failures {
    pub(super) fn new(mailbox: Arc<Mailbox>) -> Self {
        let id = mailbox.failures.lock().listen();
        Self { mailbox, id }
    }

    /// Waits for the next failure. `None` means that the producer has finished: it was closed, or every handle to it
    /// was dropped, and all its records have ended.
    ///
    /// # Cancel safety
    ///
    /// Cancelling loses nothing.
    pub async fn recv(&mut self) -> Option<DeliveryError> {
        poll_fn(|cx| self.mailbox.failures.lock().poll_next(self.id, cx)).await
    }

    /// The next failure, if there is one now.
    pub fn try_recv(&mut self) -> Option<DeliveryError> {
        self.mailbox.failures.lock().pop()
    }

    /// How many failures were left out so far, because too many were unread.
    pub fn overflowed(&self) -> u64 {
        self.mailbox.failures.lock().overflowed
    }
}

impl Stream for Failures {
    type Item = DeliveryError;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<DeliveryError>> {
        self.mailbox.failures.lock().poll_next(self.id, cx)
    }
}

impl Drop for Failures {
    fn drop(&mut self) {
        self.mailbox.failures.lock().listeners.remove(&self.id);
    }
}

/// Counts the reports made so far. A failure can fail only the flush that ends the period that it happened in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Period(u64);

/// Keeps abandoned failures for [`Failures`], and counts those that nobody has seen for `flush`.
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
    period: Period,
    /// This period's failures that have reached nobody, whether they are held, listed or left out.
    unseen: u64,
    /// Those among them that are in `entries`.
    listed: u64,
    example: Option<Error>,
    last_report: Option<Error>,
}

#[derive(Debug)]
struct Entry {
    failure: Arc<Failure>,
    indexes: VecDeque<u32>,
    period: Period,
}

impl FailureLog {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Takes in a batch that has just failed, with the claim on each of its records.
    pub(super) fn add(
        &mut self,
        failure: &Arc<Failure>,
        claims: impl Iterator<Item = Claim>,
        wakers: &mut Vec<Waker>,
    ) -> Period {
        for (claim, index) in claims.zip(0..).filter(|(claim, _)| *claim != Claim::Awaited) {
            self.count_unseen(failure.error(index));
            if claim == Claim::Abandoned {
                self.list(failure, index, self.period);
            }
        }
        wakers.extend(self.take_wakers());
        self.period
    }

    /// Follows a change of claim on a record that failed in `period`.
    pub(super) fn reclaim(
        &mut self,
        failed: DeliveryError,
        previous: Claim,
        claim: Claim,
        mut period: Period,
    ) {
        if previous == Claim::Awaited {
            self.count_unseen(failed.error());
            period = self.period;
        }
        match claim {
            Claim::Held => {}
            Claim::Awaited => self.unseen -= u64::from(period == self.period),
            Claim::Abandoned => {
                self.list(&failed.failure, failed.index, period);
                self.take_wakers().for_each(Waker::wake);
            }
        }
    }

    fn count_unseen(&mut self, error: &Error) {
        if self.unseen == 0 {
            self.example = Some(error.clone());
        }
        self.unseen += 1;
    }

    fn list(&mut self, failure: &Arc<Failure>, index: u32, period: Period) {
        // With nobody listening, only enough is kept to explain a failed flush.
        let limit = if self.listeners.is_empty() { self.limit / 8 } else { self.limit };
        match self.entries.back_mut() {
            Some(last) if Arc::ptr_eq(&last.failure, failure) && last.period == period => {
                last.indexes.push_back(index)
            }
            Some(_) if self.bytes + weight(failure) > limit => return self.overflowed += 1,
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

    fn take_wakers(&mut self) -> impl Iterator<Item = Waker> {
        self.listeners.values_mut().filter_map(Option::take)
    }

    fn poll_next(&mut self, listener: u64, cx: &mut Context<'_>) -> Poll<Option<DeliveryError>> {
        let next = self.pop();
        if next.is_some() || self.finished {
            return Poll::Ready(next);
        }
        self.listeners.insert(listener, Some(cx.waker().clone()));
        Poll::Pending
    }

    fn pop(&mut self) -> Option<DeliveryError> {
        let entry = self.entries.front_mut()?;
        let failed = DeliveryError {
            failure: Arc::clone(&entry.failure),
            index: entry.indexes.pop_front()?,
        };
        if entry.period == self.period {
            self.unseen -= 1;
            self.listed -= 1;
        }
        if entry.indexes.is_empty() {
            self.bytes -= weight(&failed.failure);
            self.entries.pop_front();
        }
        Some(failed)
    }

    pub(super) fn period(&self) -> Period {
        self.period
    }

    /// The result of a flush that began in `began`. Flushes that overlap all learn of a failure.
    pub(super) fn report(&mut self, began: Period) -> Result<()> {
        let entrusted = if self.listeners.is_empty() { 0 } else { self.listed };
        self.end_period(self.unseen - entrusted);
        self.last_report.clone().filter(|_| self.period != began).map_or(Ok(()), Err)
    }

    /// The last word, which leaves nothing to a listener that may never read it.
    pub(super) fn final_report(&mut self) -> Result<()> {
        let began = self.period;
        self.end_period(self.unseen);
        self.report(began)
    }

    /// Ends every [`Failures`] once it has been read.
    pub(super) fn finish(&mut self) {
        self.finished = true;
        self.take_wakers().for_each(Waker::wake);
    }

    fn end_period(&mut self, failed: u64) {
        let Some(example) = self.example.take_if(|_| failed > 0) else { return };
        self.last_report = Some(example.context(match failed {
            1 => "1 record failed".to_owned(),
            _ => format!("{failed} records failed, among them"),
        }));
        (self.unseen, self.listed) = (0, 0);
        self.period.0 += 1;
    }
}

/// The memory that an entry holds: its batch, its indexes, and an allowance for its errors.
fn weight(failure: &Failure) -> usize {
    failure.batch.capacity()
        + failure.count() as usize * size_of::<u32>()
        + failure.errors.len() * 512
}
