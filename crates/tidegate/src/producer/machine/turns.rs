//! Turns, in which a sender that has waited sends many records without waiting again.
//!
//! Each `send` is a future of its own, so a sender is known by its waker.

use std::task::Waker;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::admit::Access;
use super::blocked::{Destination, Grant};
use super::budget::Account;

/// It names one task for as long as a clone of the waker is kept, which a wait and a turn both do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TaskId(usize);

impl TaskId {
    #[inline]
    pub(super) fn of(waker: &Waker) -> Self {
        Self(waker.data().addr())
    }
}

#[derive(Debug)]
pub(super) struct Turn {
    pub(super) waker: Waker,
    /// Where it waited. It is good for any destination, since keyed records go to a different one each time.
    pub(super) destination: Destination,
    /// Whose rotation gave it.
    pub(super) account: Account,
    /// The number that it waited under, and goes on waiting under if room runs out before the turn does.
    pub(super) number: u64,
    /// The bytes that are left. The last record may overdraw them.
    pub(super) credit: isize,
    pub(super) is_eager: bool,
    /// Whether its sender has been seen to go from one destination to another.
    pub(super) has_moved: bool,
    /// It is kept only briefly, since nothing tells when a sender has no more to send.
    pub(super) grant: Option<Grant>,
}

impl Turn {
    /// Which room a record for `destination` may use.
    #[inline]
    pub(super) fn access(&mut self, destination: Destination) -> Access {
        self.has_moved = self.is_moving(destination);
        if self.has_moved { Access::Turn } else { Access::TurnIn(self.account) }
    }

    /// Whether its sender goes from one destination to another, given a record for this one. Leaving the queue that
    /// waits for a topic's metadata does not count, since every sender does that once.
    #[inline]
    pub(super) fn is_moving(&self, destination: Destination) -> bool {
        self.has_moved || (destination != self.destination && self.account != Account::Unrouted)
    }
}

#[derive(Debug, Default)]
pub(super) struct Task {
    /// How many of its sends wait.
    pub(super) waiting: usize,
    /// Several only if it runs several senders, and then each for another destination.
    pub(super) turns: SmallVec<[Turn; 1]>,
}

impl Task {
    /// The index of the turn that a record for `destination` counts against.
    #[inline]
    pub(super) fn turn_for(&self, destination: Destination) -> Option<usize> {
        match self.turns.len() {
            0 => None,
            1 => Some(0),
            _ => (self.turns.iter().position(|turn| turn.destination == destination))
                .or_else(|| self.turns.iter().position(|turn| turn.credit > 0))
                .or(Some(0)),
        }
    }
}

/// The tasks that wait or have a turn.
pub(super) type Tasks = FxHashMap<TaskId, Task>;
