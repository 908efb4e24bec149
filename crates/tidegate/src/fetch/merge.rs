//! Takes partitions in turn, a batch each or a few small ones, so that only one batch is unpacked at a time.

use std::collections::BTreeSet;
use std::task::{Context, Poll, ready};

use tokio::time::Instant;

use super::machine::FetchMachine;
use super::poll_set::PollSet;
use super::source::MergeRole;
use super::yielding::YieldCounter;
use super::{Fetcher, PartitionSource};
use crate::error::Result;
use crate::topic::TopicPartition;

/// Receiving batches may never end where a stored batch does. A burst is then cut short after this
/// many stored batches, and the rest of the last is set aside.
const MAX_BURST_BATCHES: u64 = 8;

/// A burst continues past a batch smaller than this. Among thousands of partitions, switching to
/// another costs more than reading such a batch.
const SMALL_BATCH: usize = 4 << 10;

/// The fair merge of inputs that each hold a [`PartitionSource`].
#[derive(Debug)]
pub(crate) struct Merge<I> {
    inputs: PollSet<I>,
    burst: Option<Burst>,
    /// Includes every input that has a pending batch, under that batch's deadline.
    filling: BTreeSet<(Instant, usize)>,
    /// The input that last failed the test of [`all`](Self::all).
    last_failing: usize,
    yield_counter: YieldCounter,
    fetcher: Fetcher,
}

/// Consecutive receives from one input.
#[derive(Clone, Copy, Debug)]
struct Burst {
    index: usize,
    batches_before: u64,
}

impl<I: AsMut<PartitionSource>> Merge<I> {
    pub(crate) fn new(fetcher: &Fetcher) -> Self {
        fetcher.shared().with(|machine, _| machine.on_merged());
        Self {
            inputs: PollSet::default(),
            burst: None,
            filling: BTreeSet::new(),
            last_failing: 0,
            yield_counter: YieldCounter::default(),
            fetcher: fetcher.clone(),
        }
    }

    /// Adds an input, and drops any other of the same partition.
    pub(crate) fn insert(&mut self, mut input: I) {
        let source = input.as_mut();
        source.merge_role = MergeRole::Optional;
        let partition = source.partition().clone();
        self.burst.take_if(|burst| Some(burst.index) == self.inputs.find(&partition));
        self.inputs.insert(partition, input);
    }

    pub(crate) fn get(&self, partition: &TopicPartition) -> Option<&I> {
        self.inputs.get(partition)
    }

    /// The input is polled again, whatever is done to it.
    pub(crate) fn get_mut(&mut self, partition: &TopicPartition) -> Option<&mut I> {
        let index = self.inputs.find(partition)?;
        self.inputs.wake(index);
        Some(self.inputs.at(index)?.0)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &I> {
        self.inputs.iter()
    }

    /// Whether every input passes `test`. Asking again does not go over those that have passed,
    /// until the rest have too.
    pub(crate) fn all(&mut self, test: impl Fn(&I) -> bool) -> bool {
        let last_failing = self.inputs.position(self.last_failing, |input| !test(input));
        self.last_failing = last_failing.unwrap_or(0);
        last_failing.is_none()
    }

    /// A short cut past [`poll_next`](Self::poll_next), for what `take` finds in the input of the
    /// present burst. That must leave the input holding records, so that the burst continues.
    #[inline]
    pub(crate) fn try_next<T>(&mut self, take: impl FnOnce(&mut I) -> Option<T>) -> Option<T> {
        self.yield_counter.try_without_polling(|| take(self.inputs.at(self.burst?.index)?.0))
    }

    /// Polls inputs until one gives something. One that gives `None` is dropped, and `None` from
    /// here means that no input is left. Each input is polled with a waker of its own.
    #[inline]
    pub(crate) fn poll_next<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut I, &mut Context<'_>) -> Poll<Result<Option<T>>>,
    ) -> Poll<Result<Option<T>>> {
        ready!(self.yield_counter.poll(cx));
        let mut probed = false;
        // Bounded, in case an input wakes itself each time it is polled.
        for _ in 0..2 * self.inputs.len() + 2 {
            let burst = self.burst.or_else(|| self.next_burst(cx, &mut probed));
            let Some(burst) = burst else { return self.on_idle() };
            self.burst = None;
            let Some((input, mut input_cx)) = self.inputs.at(burst.index) else { continue };
            match poll(input, &mut input_cx) {
                Poll::Pending => {
                    if let Some(deadline) = input.as_mut().batch_deadline {
                        self.push_filling(deadline, burst.index);
                    }
                }
                Poll::Ready(Ok(None)) => self.inputs.remove(burst.index),
                Poll::Ready(outcome) => {
                    if outcome.is_ok() && burst.continues(input.as_mut()) {
                        self.burst = Some(burst);
                    } else {
                        self.inputs.wake(burst.index);
                    }
                    return Poll::Ready(outcome);
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// If no input was woken, the one whose pending batch is due first is tried. This receive may not
    /// want to wait, and if it does, that input's timer must be on the runtime where it waits.
    fn next_burst(&mut self, cx: &Context<'_>, probed: &mut bool) -> Option<Burst> {
        let index = match self.inputs.next_woken(cx) {
            Some(index) => index,
            None if std::mem::replace(probed, true) => return None,
            None => self.pop_filling()?,
        };
        let (input, _) = self.inputs.at(index)?;
        Some(Burst { index, batches_before: input.as_mut().batches_read })
    }

    fn push_filling(&mut self, deadline: Instant, index: usize) {
        self.filling.insert((deadline, index));
        // A merge that is never idle would otherwise keep an entry for every batch.
        if self.filling.len() > 2 * self.inputs.len() {
            self.filling.retain(|&entry| is_filling(&mut self.inputs, entry));
        }
    }

    fn pop_filling(&mut self) -> Option<usize> {
        while let Some(entry @ (_, index)) = self.filling.pop_first() {
            if is_filling(&mut self.inputs, entry) {
                return Some(index);
            }
        }
        None
    }

    fn on_idle<T>(&self) -> Poll<Result<Option<T>>> {
        if self.inputs.len() == 0 {
            return Poll::Ready(Ok(None));
        }
        self.fetcher.shared().with(FetchMachine::on_merge_starved);
        Poll::Pending
    }
}

/// Whether the input still has the pending batch with this deadline.
fn is_filling(
    inputs: &mut PollSet<impl AsMut<PartitionSource>>,
    (deadline, index): (Instant, usize),
) -> bool {
    inputs.at(index).is_some_and(|(input, _)| input.as_mut().batch_deadline == Some(deadline))
}

impl Burst {
    #[inline]
    fn continues(self, source: &PartitionSource) -> bool {
        let batches = source.batches_read - self.batches_before;
        if batches > MAX_BURST_BATCHES {
            source.end_turn();
            return false;
        }
        source.holds_records()
            || (batches < MAX_BURST_BATCHES && source.last_batch_size < SMALL_BATCH)
    }
}
