//! Merges partitions by timestamp, knowing no more of most than the timestamp of its next record.

use std::collections::BTreeSet;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::lanes::Lanes;
use super::pace::Pace;
use super::source::Mode;
use super::{Fetcher, Source};
use crate::error::Result;
use crate::message::Message;
use crate::time::{Timer, after};
use crate::topic::TopicPartition;

#[derive(Debug)]
pub(crate) struct TimeMerge {
    lanes: Lanes<Lane>,
    /// The next record of each lane that has one.
    heads: BTreeSet<Head>,
    /// The heads whose batches are unpacked, the memory that those take, and its limit.
    unpacked: BTreeSet<Head>,
    unpacked_bytes: usize,
    unpacked_limit: usize,
    /// The lanes that have no head because they are at the end of their logs, and since when.
    idle: BTreeSet<(Instant, usize)>,
    /// How long an idle lane is waited for, if not for ever.
    pub(crate) patience: Option<Duration>,
    timer: Option<Timer>,
    pace: Pace,
    fetcher: Fetcher,
}

/// Sorts in the order of the merge. Offsets keep their order within a partition by themselves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    timestamp: i64,
    partition: TopicPartition,
    lane: usize,
}

#[derive(Debug)]
struct Lane {
    source: Source,
    state: State,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Unknown,
    Idle(Instant),
    /// With the memory that it counts for while it is unpacked.
    Known(Head, usize),
}

impl TimeMerge {
    pub(crate) fn new(fetcher: &Fetcher) -> Self {
        Self {
            lanes: Lanes::default(),
            heads: BTreeSet::new(),
            unpacked: BTreeSet::new(),
            unpacked_bytes: 0,
            unpacked_limit: fetcher.shared().with(|machine, _| machine.set_aside()),
            idle: BTreeSet::new(),
            patience: None,
            timer: None,
            pace: Pace::default(),
            fetcher: fetcher.clone(),
        }
    }

    pub(crate) fn insert(&mut self, mut source: Source) {
        if let Some(earlier) = self.lanes.find(source.partition()) {
            self.forget(earlier);
        }
        source.mode = Mode::Required;
        self.lanes.insert(source.partition().clone(), Lane { source, state: State::Unknown });
    }

    pub(crate) fn get(&self, partition: &TopicPartition) -> Option<&Source> {
        Some(&self.lanes.get(partition)?.source)
    }

    /// The source's head is looked at afresh, whatever is done to it.
    pub(crate) fn get_mut(&mut self, partition: &TopicPartition) -> Option<&mut Source> {
        let index = self.lanes.find(partition)?;
        self.forget(index);
        self.lanes.wake(index);
        Some(&mut self.lanes.at(index)?.0.source)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Source> {
        self.lanes.iter().map(|lane| &lane.source)
    }

    /// The earliest record. `None` means that no lane is left.
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Message>>> {
        ready!(self.pace.poll(cx));
        if self.fetcher.shared().context.is_stopped() {
            return Poll::Ready(Ok(None));
        }
        loop {
            while let Some(index) = self.lanes.next_woken(cx) {
                self.peek(index).inspect_err(|_| self.lanes.wake(index))?;
            }
            if self.lanes.len() == 0 {
                return Poll::Ready(Ok(None));
            }
            ready!(self.poll_complete(cx));
            let Some(first) = self.heads.first() else { return Poll::Pending };
            let (index, is_unpacked) = (first.lane, self.unpacked.contains(first));
            // A parked head is peeked at again first: the log may have changed since.
            self.forget(index);
            self.lanes.wake(index);
            if is_unpacked
                && let Some((lane, mut lane_cx)) = self.lanes.at(index)
                && let Poll::Ready(Some(message)) = lane.source.poll_next(&mut lane_cx)?
            {
                return Poll::Ready(Ok(Some(message)));
            }
        }
    }

    /// Resolves when every lane has a head, or has been idle for long enough to do without.
    fn poll_complete(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let missing = self.lanes.len() - self.heads.len();
        match (self.idle.last(), self.patience) {
            _ if missing == 0 => Poll::Ready(()),
            (Some(&(since, _)), Some(patience)) if missing == self.idle.len() => {
                let due = after(since, patience);
                if due <= Instant::now() {
                    return Poll::Ready(());
                }
                self.timer.get_or_insert_with(Timer::new).poll_until(due, cx)
            }
            _ => Poll::Pending,
        }
    }

    /// Learns the head of a lane that has news, if it has none yet.
    fn peek(&mut self, index: usize) -> Result<()> {
        let Some((lane, mut cx)) = self.lanes.at(index) else { return Ok(()) };
        if matches!(lane.state, State::Known(..)) && !lane.source.has_ended() {
            return Ok(());
        }
        let state = match lane.source.poll_peek(&mut cx)? {
            Poll::Ready(Some(timestamp)) => {
                let partition = lane.source.partition().clone();
                State::Known(Head { timestamp, partition, lane: index }, lane.source.loan_size)
            }
            Poll::Ready(None) => {
                self.forget(index);
                self.lanes.remove(index);
                return Ok(());
            }
            Poll::Pending if !lane.source.is_caught_up() => State::Unknown,
            Poll::Pending if matches!(lane.state, State::Idle(_)) => return Ok(()),
            Poll::Pending => State::Idle(Instant::now()),
        };
        self.forget(index);
        self.remember(index, state);
        self.park_latest();
        Ok(())
    }

    fn remember(&mut self, index: usize, state: State) {
        match &state {
            State::Unknown => {}
            State::Idle(since) => _ = self.idle.insert((*since, index)),
            State::Known(head, size) => {
                self.heads.insert(head.clone());
                self.unpacked.insert(head.clone());
                self.unpacked_bytes += size;
            }
        }
        if let Some((lane, _)) = self.lanes.at(index) {
            lane.state = state;
        }
    }

    fn forget(&mut self, index: usize) {
        match self.lanes.at(index).map(|(lane, _)| std::mem::take(&mut lane.state)) {
            None | Some(State::Unknown) => {}
            Some(State::Idle(since)) => _ = self.idle.remove(&(since, index)),
            Some(State::Known(head, size)) => {
                self.heads.remove(&head);
                self.unpacked_bytes -= if self.unpacked.remove(&head) { size } else { 0 };
            }
        }
    }

    /// Frees the batches that will be needed last, until the rest fit. The next record's stays.
    fn park_latest(&mut self) {
        while self.unpacked_bytes > self.unpacked_limit
            && self.unpacked.last() != self.heads.first()
            && let Some(latest) = self.unpacked.pop_last()
            && let Some((Lane { source, state: State::Known(_, size) }, _)) =
                self.lanes.at(latest.lane)
        {
            source.park();
            self.unpacked_bytes -= *size;
        }
    }
}
