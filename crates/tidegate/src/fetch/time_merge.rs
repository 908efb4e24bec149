//! Merges partitions by timestamp.

use std::collections::BTreeSet;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::poll_set::PollSet;
use super::source::MergeRole;
use super::timer::StreamTimer;
use super::yielding::YieldCounter;
use super::{Fetcher, PartitionSource};
use crate::error::Result;
use crate::message::Message;
use crate::time::after;
use crate::topic::TopicPartition;

#[derive(Debug)]
pub(crate) struct TimeMerge {
    inputs: PollSet<Input>,
    /// The next record of each input that has one.
    heads: BTreeSet<Head>,
    /// The inputs that have no head because they are at the end of their logs, and since when.
    idle: BTreeSet<(Instant, usize)>,
    /// How long an idle input is waited for, if not for ever.
    pub(crate) idle_timeout: Option<Duration>,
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
}

#[derive(Debug)]
struct Input {
    source: PartitionSource,
    state: HeadState,
}

#[derive(Debug, Default)]
enum HeadState {
    #[default]
    Unknown,
    Idle(Instant),
    /// It stays known if its record is evicted.
    Known(Head),
}

impl TimeMerge {
    pub(crate) fn new(fetcher: &Fetcher) -> Self {
        Self {
            inputs: PollSet::default(),
            heads: BTreeSet::new(),
            idle: BTreeSet::new(),
            idle_timeout: None,
            timer: StreamTimer::default(),
            yield_counter: YieldCounter::default(),
            fetcher: fetcher.clone(),
        }
    }

    pub(crate) fn insert(&mut self, mut source: PartitionSource) {
        if let Some(earlier) = self.inputs.find(source.partition()) {
            self.clear_head(earlier);
        }
        source.merge_role = MergeRole::Required;
        self.inputs.insert(source.partition().clone(), Input { source, state: HeadState::Unknown });
    }

    pub(crate) fn get(&self, partition: &TopicPartition) -> Option<&PartitionSource> {
        Some(&self.inputs.get(partition)?.source)
    }

    /// The source's head is looked at afresh, whatever is done to it.
    pub(crate) fn get_mut(&mut self, partition: &TopicPartition) -> Option<&mut PartitionSource> {
        let index = self.inputs.find(partition)?;
        self.clear_head(index);
        self.inputs.wake(index);
        Some(&mut self.inputs.at(index)?.0.source)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &PartitionSource> {
        self.inputs.iter().map(|input| &input.source)
    }

    /// The earliest record. `None` means that no input is left.
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Message>>> {
        ready!(self.yield_counter.poll(cx));
        if self.fetcher.shared().context.is_stopped() {
            return Poll::Ready(Ok(None));
        }
        loop {
            while let Some(index) = self.inputs.next_woken(cx) {
                self.peek(index).inspect_err(|_| self.inputs.wake(index))?;
            }
            if self.inputs.len() == 0 {
                return Poll::Ready(Ok(None));
            }
            ready!(self.poll_all_heads(cx));
            let Some(first) = self.heads.first() else { return Poll::Pending };
            let index = first.index;
            self.clear_head(index);
            self.inputs.wake(index);
            // A head that was evicted is peeked at again first: the log may have changed since.
            if let Some((input, _)) = self.inputs.at(index)
                && let Some(message) = input.source.next_if_decoded()
            {
                return Poll::Ready(Ok(Some(message)));
            }
        }
    }

    /// Resolves when every input has a head, or has been idle for long enough to do without.
    fn poll_all_heads(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let missing = self.inputs.len() - self.heads.len();
        match (self.idle.last(), self.idle_timeout) {
            _ if missing == 0 => Poll::Ready(()),
            (Some(&(since, _)), Some(idle_timeout)) if missing == self.idle.len() => {
                self.timer.poll_until(after(since, idle_timeout), cx)
            }
            _ => Poll::Pending,
        }
    }

    /// Learns the head of an input that was woken, if it has none yet.
    fn peek(&mut self, index: usize) -> Result<()> {
        let Some((input, mut cx)) = self.inputs.at(index) else { return Ok(()) };
        if matches!(input.state, HeadState::Known(..)) && !input.source.has_ended() {
            return Ok(());
        }
        let state = match input.source.poll_peek(&mut cx)? {
            Poll::Ready(Some(timestamp)) => {
                let partition = input.source.partition().clone();
                HeadState::Known(Head { timestamp, partition, index })
            }
            Poll::Ready(None) => {
                self.clear_head(index);
                self.inputs.remove(index);
                return Ok(());
            }
            Poll::Pending if !input.source.is_drained() => HeadState::Unknown,
            Poll::Pending if matches!(input.state, HeadState::Idle(_)) => return Ok(()),
            Poll::Pending => HeadState::Idle(Instant::now()),
        };
        self.clear_head(index);
        self.set_head(index, state);
        Ok(())
    }

    fn set_head(&mut self, index: usize, state: HeadState) {
        match &state {
            HeadState::Unknown => {}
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
            Some(HeadState::Idle(since)) => {
                self.idle.remove(&(since, index));
            }
            Some(HeadState::Known(head)) => {
                self.heads.remove(&head);
            }
        }
    }
}
