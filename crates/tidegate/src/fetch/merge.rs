//! Takes partitions in turn, a batch each or a few small ones, so that only one batch is unpacked at a time.

use std::collections::BTreeSet;
use std::task::{Context, Poll, ready};

use super::lanes::Lanes;
use super::machine::Machine;
use super::pace::Pace;
use super::source::Mode;
use super::{Fetcher, Source};
use crate::error::Result;
use crate::topic::TopicPartition;

/// Receiving batches may never end where a stored batch does. A turn is then cut short after this
/// many of them, at the price of unpacking the last twice.
const LONGEST_TURN: u64 = 8;

/// A turn goes on past a batch smaller than this. Among thousands of partitions, turning to another costs more than
/// reading such a batch.
const SMALL_BATCH: usize = 4 << 10;

/// The fair merge of lanes that each hold a [`Source`].
#[derive(Debug)]
pub(crate) struct Merge<L> {
    lanes: Lanes<L>,
    turn: Option<Turn>,
    /// Includes the lanes that hold records back for a batch to fill.
    gathering: BTreeSet<usize>,
    /// The lane that [`all`](Self::all) last found wanting.
    exception: usize,
    pace: Pace,
    fetcher: Fetcher,
}

#[derive(Clone, Copy, Debug)]
struct Turn {
    lane: usize,
    loans_before: u64,
}

impl<L: AsMut<Source>> Merge<L> {
    pub(crate) fn new(fetcher: &Fetcher) -> Self {
        fetcher.shared().with(|machine, _| machine.merge_fairly());
        Self {
            lanes: Lanes::default(),
            turn: None,
            gathering: BTreeSet::new(),
            exception: 0,
            pace: Pace::default(),
            fetcher: fetcher.clone(),
        }
    }

    /// Adds a lane, and drops any other of the same partition.
    pub(crate) fn insert(&mut self, mut lane: L) {
        let source = lane.as_mut();
        source.mode = Mode::Optional;
        let partition = source.partition().clone();
        self.turn.take_if(|turn| Some(turn.lane) == self.lanes.find(&partition));
        self.lanes.insert(partition, lane);
    }

    pub(crate) fn get(&self, partition: &TopicPartition) -> Option<&L> {
        self.lanes.get(partition)
    }

    /// The lane is polled again, whatever is done to it.
    pub(crate) fn get_mut(&mut self, partition: &TopicPartition) -> Option<&mut L> {
        let index = self.lanes.find(partition)?;
        self.lanes.wake(index);
        Some(self.lanes.at(index)?.0)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &L> {
        self.lanes.iter()
    }

    /// Whether every lane passes `test`. Asking again does not go over those that have passed,
    /// until the rest have too.
    pub(crate) fn all(&mut self, test: impl Fn(&L) -> bool) -> bool {
        let exception = self.lanes.position(self.exception, |lane| !test(lane));
        self.exception = exception.unwrap_or(0);
        exception.is_none()
    }

    /// A short cut past [`poll_next`](Self::poll_next), for what `take` finds in the lane whose turn
    /// it is. That must leave the lane holding records, so that its turn goes on.
    #[inline]
    pub(crate) fn at_hand<T>(&mut self, take: impl FnOnce(&mut L) -> Option<T>) -> Option<T> {
        self.pace.allow(|| take(self.lanes.at(self.turn?.lane)?.0))
    }

    /// Polls lanes until one gives something. One that gives `None` is dropped, and `None` from
    /// here means that no lane is left. Each lane is polled with a waker of its own.
    #[inline]
    pub(crate) fn poll_next<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut L, &mut Context<'_>) -> Poll<Result<Option<T>>>,
    ) -> Poll<Result<Option<T>>> {
        ready!(self.pace.poll(cx));
        let mut probed = false;
        // Bounded, in case a lane wakes itself each time it is polled.
        for _ in 0..2 * self.lanes.len() + 2 {
            let turn = self.turn.or_else(|| self.next_turn(cx, &mut probed));
            let Some(turn) = turn else { return self.idle() };
            self.turn = None;
            let Some((lane, mut lane_cx)) = self.lanes.at(turn.lane) else { continue };
            match poll(lane, &mut lane_cx) {
                Poll::Pending if lane.as_mut().gathering.is_some() => {
                    self.gathering.insert(turn.lane);
                }
                Poll::Pending => {}
                Poll::Ready(Ok(None)) => self.lanes.remove(turn.lane),
                Poll::Ready(outcome) => {
                    if outcome.is_ok() && turn.goes_on(lane.as_mut()) {
                        self.turn = Some(turn);
                    } else {
                        self.lanes.wake(turn.lane);
                    }
                    return Poll::Ready(outcome);
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// If no lane has news, one that is gathering is tried: this receive may not want to wait.
    fn next_turn(&mut self, cx: &Context<'_>, probed: &mut bool) -> Option<Turn> {
        let lane = match self.lanes.next_woken(cx) {
            Some(lane) => lane,
            None if std::mem::replace(probed, true) => return None,
            None => std::iter::from_fn(|| self.gathering.pop_first()).find(|&lane| {
                self.lanes.at(lane).is_some_and(|(lane, _)| lane.as_mut().gathering.is_some())
            })?,
        };
        Some(Turn { lane, loans_before: self.lanes.at(lane)?.0.as_mut().loans })
    }

    fn idle<T>(&self) -> Poll<Result<Option<T>>> {
        if self.lanes.len() == 0 {
            return Poll::Ready(Ok(None));
        }
        self.fetcher.shared().with(Machine::starve);
        Poll::Pending
    }
}

impl Turn {
    #[inline]
    fn goes_on(self, source: &mut Source) -> bool {
        let loans = source.loans - self.loans_before;
        if loans > LONGEST_TURN {
            source.park();
        }
        source.holds_records() || (loans < LONGEST_TURN && source.loan_size < SMALL_BATCH)
    }
}
