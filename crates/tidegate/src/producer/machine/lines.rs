//! Senders that wait for room.

use std::collections::VecDeque;
use std::task::Waker;

use rustc_hash::FxHashMap;

use super::queue::QueueId;
use super::route::TopicId;

/// What a sender waits for room in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::producer) enum Target {
    Queue(QueueId),
    /// Whichever partition of the topic has room first.
    Any(TopicId),
}

/// A sender's place in a line, which it must [leave](Lines::leave).
#[derive(Debug)]
pub(in crate::producer) struct Place {
    pub(super) target: Target,
    number: u64,
}

#[derive(Debug)]
struct Waiter {
    number: u64,
    waker: Waker,
}

/// A line for each target that has waiters. Only the first in a line may try again.
#[derive(Debug, Default)]
pub(super) struct Lines {
    lines: FxHashMap<Target, VecDeque<Waiter>>,
    next_number: u64,
}

impl Lines {
    #[inline]
    pub(super) fn has(&self, target: Target) -> bool {
        !self.lines.is_empty() && self.lines.contains_key(&target)
    }

    pub(super) fn is_first(&self, place: &Place) -> bool {
        self.lines
            .get(&place.target)
            .and_then(VecDeque::front)
            .is_some_and(|first| first.number == place.number)
    }

    pub(super) fn join(&mut self, target: Target, waker: &Waker) -> Place {
        let number = self.next_number;
        self.next_number += 1;
        self.lines.entry(target).or_default().push_back(Waiter { number, waker: waker.clone() });
        Place { target, number }
    }

    pub(super) fn stay(&mut self, place: &Place, waker: &Waker) {
        if let Some((line, at)) = self.find(place) {
            line[at].waker.clone_from(waker);
        }
    }

    /// Gives up a place, and passes the turn on if it had come.
    pub(super) fn leave(&mut self, place: Place, wakers: &mut Vec<Waker>) {
        let Some((line, at)) = self.find(&place) else { return };
        line.remove(at);
        match line.front() {
            Some(next) if at == 0 => wakers.push(next.waker.clone()),
            Some(_) => {}
            None => drop(self.lines.remove(&place.target)),
        }
    }

    fn find(&mut self, place: &Place) -> Option<(&mut VecDeque<Waiter>, usize)> {
        let line = self.lines.get_mut(&place.target)?;
        let at = line.binary_search_by_key(&place.number, |waiter| waiter.number).ok()?;
        Some((line, at))
    }

    /// The first of each line.
    pub(super) fn firsts(&self) -> impl Iterator<Item = (Target, &Waker)> {
        self.lines
            .iter()
            .filter_map(|(&target, line)| line.front().map(|first| (target, &first.waker)))
    }

    pub(super) fn wake_all(&self, wakers: &mut Vec<Waker>) {
        wakers.extend(self.lines.values().flatten().map(|waiter| waiter.waker.clone()));
    }

    pub(super) fn waiting(&self) -> usize {
        self.lines.values().map(VecDeque::len).sum()
    }
}
