//! Merges partitions by timestamp.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::poll_set::PollSet;
use super::source::MergeRole;
use super::timer::StreamTimer;
use super::yielding::YieldCounter;
use super::{Fetcher, PartitionSource};
use crate::error::Result;
use crate::message::{Message, Peeked};
use crate::time::after;
use crate::topic::TopicPartition;

/// A partition in a [`TimeMerge`].
pub(crate) trait TimedInput: AsMut<PartitionSource> {
    /// Its next record, which stays the next.
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Peeked>>>;

    /// Whether the record that it last showed may no longer be its next.
    fn is_interrupted(&self) -> bool;

    /// Whether it has no record because it is at the end of its log.
    fn is_idle(&self) -> bool;

    /// Whether it stays in the merge after it has given `None`.
    fn may_resume(&self) -> bool;
}

impl TimedInput for PartitionSource {
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Peeked>>> {
        self.poll_peek(cx)
    }

    fn is_interrupted(&self) -> bool {
        self.has_ended()
    }

    fn is_idle(&self) -> bool {
        self.is_drained()
    }

    fn may_resume(&self) -> bool {
        false
    }
}

/// What is known of the inputs' next records.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Heads {
    /// No input has any more.
    Finished,
    /// Some input has a record on its way, or none has any.
    Unknown,
    /// Every input has one, or has finished.
    Known,
    /// The same, but for inputs that are idle, the latest of them since then.
    KnownButIdle(Instant),
}

#[derive(Debug)]
pub(crate) struct TimeMerge<I> {
    inputs: PollSet<Input<I>>,
    /// The next record of each input that has one.
    heads: BTreeSet<Head>,
    /// The inputs that have no head because they are at the end of their logs, and since when.
    idle: BTreeSet<(Instant, usize)>,
    finished: usize,
    timer: StreamTimer,
    yield_counter: YieldCounter,
    fetcher: Fetcher,
}

/// Sorts in the order of the merge. Offsets keep their order within a partition by themselves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    timestamp: i64,
    partition: TopicPartition,
    index: usize,
    offset: i64,
}

#[derive(Debug)]
struct Input<I> {
    value: I,
    state: HeadState,
}

#[derive(Debug, Default)]
enum HeadState {
    #[default]
    Unknown,
    Idle(Instant),
    /// It stays known if its record is evicted.
    Known(Head),
    Finished,
}

impl TimeMerge<PartitionSource> {
    /// The earliest record. `None` means that no input is left. An idle input is waited for until `idle_timeout`.
    pub(crate) fn poll_next(
        &mut self,
        cx: &mut Context<'_>,
        idle_timeout: Option<Duration>,
    ) -> Poll<Result<Option<Message>>> {
        loop {
            match (ready!(self.poll_heads(cx, |_| {}))?, idle_timeout) {
                (Heads::Finished, _) => return Poll::Ready(Ok(None)),
                (Heads::Unknown, _) | (Heads::KnownButIdle(_), None) => return Poll::Pending,
                (Heads::KnownButIdle(since), Some(timeout)) => {
                    ready!(self.timer.poll_until(after(since, timeout), cx))
                }
                (Heads::Known, _) => {}
            }
            if let Some(message) = self.pop_earliest().and_then(PartitionSource::next_if_decoded) {
                return Poll::Ready(Ok(Some(message)));
            }
        }
    }
}

impl<I: TimedInput> TimeMerge<I> {
    pub(crate) fn new(fetcher: &Fetcher) -> Self {
        fetcher.shared().with(|machine, _| machine.on_merged_by_time());
        Self {
            inputs: PollSet::default(),
            heads: BTreeSet::new(),
            idle: BTreeSet::new(),
            finished: 0,
            timer: StreamTimer::default(),
            yield_counter: YieldCounter::default(),
            fetcher: fetcher.clone(),
        }
    }

    pub(crate) fn insert(&mut self, mut value: I) {
        let source = value.as_mut();
        source.merge_role = MergeRole::Required;
        let partition = source.partition().clone();
        if let Some(earlier) = self.inputs.find(&partition) {
            self.clear_head(earlier);
        }
        self.inputs.insert(partition, Input { value, state: HeadState::Unknown });
    }

    pub(crate) fn get(&self, partition: &TopicPartition) -> Option<&I> {
        Some(&self.inputs.get(partition)?.value)
    }

    /// The input's head is looked at afresh, whatever is done to it.
    pub(crate) fn get_mut(&mut self, partition: &TopicPartition) -> Option<&mut I> {
        self.forget_head(self.inputs.find(partition)?)
    }

    /// For a change that leaves the input's next record as it is. Whether it is idle is asked again.
    pub(crate) fn update(&mut self, partition: &TopicPartition, change: impl FnOnce(&mut I)) {
        let Some(index) = self.inputs.find(partition) else { return };
        self.inputs.wake(index);
        if let Some((input, _)) = self.inputs.at(index) {
            change(&mut input.value);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &I> {
        self.inputs.iter().map(|input| &input.value)
    }

    /// Peeks at the inputs that were woken. `on_removed` is shown each that has ended. It is pending only to yield.
    pub(crate) fn poll_heads(
        &mut self,
        cx: &mut Context<'_>,
        mut on_removed: impl FnMut(&I),
    ) -> Poll<Result<Heads>> {
        ready!(self.yield_counter.poll(cx));
        if self.fetcher.shared().context.is_stopped() {
            return Poll::Ready(Ok(Heads::Finished));
        }
        while let Some(index) = self.inputs.next_woken(cx) {
            self.peek(index, &mut on_removed).inspect_err(|_| self.inputs.wake(index))?;
        }
        self.fetcher.shared().is_merge_waiting.store(true, Ordering::Relaxed);
        let unfinished = self.inputs.len() - self.finished;
        Poll::Ready(Ok(match self.idle.last() {
            _ if unfinished == 0 => Heads::Finished,
            _ if self.heads.is_empty() || self.heads.len() + self.idle.len() < unfinished => {
                Heads::Unknown
            }
            Some(&(since, _)) => Heads::KnownButIdle(since),
            None => Heads::Known,
        }))
    }

    /// The input with the earliest head, and that record's offset.
    pub(crate) fn earliest(&mut self) -> Option<(&I, i64)> {
        let head = self.heads.first()?;
        Some((&self.inputs.at(head.index)?.0.value, head.offset))
    }

    /// The input to take a record from. If that has been evicted, it is peeked at again first, since the log may have
    /// changed.
    pub(crate) fn pop_earliest(&mut self) -> Option<&mut I> {
        self.fetcher.shared().is_merge_waiting.store(false, Ordering::Relaxed);
        self.forget_head(self.heads.first()?.index)
    }

    fn forget_head(&mut self, index: usize) -> Option<&mut I> {
        self.clear_head(index);
        self.inputs.wake(index);
        Some(&mut self.inputs.at(index)?.0.value)
    }

    /// Learns the head of an input that was woken, if it has none yet.
    fn peek(&mut self, index: usize, on_removed: impl FnOnce(&I)) -> Result<()> {
        let Some((Input { value, state }, mut cx)) = self.inputs.at(index) else { return Ok(()) };
        if matches!(state, HeadState::Known(..)) && !value.is_interrupted() {
            return Ok(());
        }
        let state = match value.poll_peek(&mut cx)? {
            Poll::Ready(Some(Peeked { offset, timestamp })) => {
                let partition = value.as_mut().partition().clone();
                HeadState::Known(Head { timestamp, partition, index, offset })
            }
            Poll::Ready(None) if value.may_resume() => HeadState::Finished,
            Poll::Ready(None) => {
                on_removed(value);
                self.clear_head(index);
                self.inputs.remove(index);
                return Ok(());
            }
            Poll::Pending if !value.is_idle() => HeadState::Unknown,
            Poll::Pending if matches!(state, HeadState::Idle(_)) => return Ok(()),
            Poll::Pending => HeadState::Idle(Instant::now()),
        };
        self.clear_head(index);
        self.set_head(index, state);
        Ok(())
    }

    fn set_head(&mut self, index: usize, state: HeadState) {
        match &state {
            HeadState::Unknown => {}
            HeadState::Finished => self.finished += 1,
            HeadState::Idle(since) => {
                self.idle.insert((*since, index));
            }
            HeadState::Known(head) => {
                self.heads.insert(head.clone());
            }
        }
        if let Some((input, _)) = self.inputs.at(index) {
            input.state = state;
        }
    }

    fn clear_head(&mut self, index: usize) {
        match self.inputs.at(index).map(|(input, _)| std::mem::take(&mut input.state)) {
            None | Some(HeadState::Unknown) => {}
            Some(HeadState::Finished) => self.finished -= 1,
            Some(HeadState::Idle(since)) => {
                self.idle.remove(&(since, index));
            }
            Some(HeadState::Known(head)) => {
                self.heads.remove(&head);
            }
        }
    }
}
