//! Senders that wait for room.

use std::collections::VecDeque;
use std::task::Waker;

use rustc_hash::FxHashMap;

use super::queue::QueueId;
use super::route::TopicId;
use crate::machine::Effects;

/// What a sender waits for room in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::producer) enum Destination {
    Queue(QueueId),
    /// Whichever partition of the topic has room first.
    Any(TopicId),
}

/// Identifies a blocked sender, until it is [removed](BlockedSenders::remove).
#[derive(Debug)]
pub(in crate::producer) struct WaitToken {
    pub(super) destination: Destination,
    number: u64,
}

#[derive(Debug)]
struct BlockedSender {
    number: u64,
    waker: Waker,
}

/// The blocked senders of each destination, in order of arrival. Only the first of each may try again.
#[derive(Debug, Default)]
pub(super) struct BlockedSenders {
    by_destination: FxHashMap<Destination, VecDeque<BlockedSender>>,
    next_number: u64,
}

impl BlockedSenders {
    #[inline]
    pub(super) fn has(&self, destination: Destination) -> bool {
        !self.by_destination.is_empty() && self.by_destination.contains_key(&destination)
    }

    pub(super) fn is_first(&self, token: &WaitToken) -> bool {
        self.by_destination
            .get(&token.destination)
            .and_then(VecDeque::front)
            .is_some_and(|first| first.number == token.number)
    }

    pub(super) fn push(&mut self, destination: Destination, waker: &Waker) -> WaitToken {
        let number = self.next_number;
        self.next_number += 1;
        self.by_destination
            .entry(destination)
            .or_default()
            .push_back(BlockedSender { number, waker: waker.clone() });
        WaitToken { destination, number }
    }

    pub(super) fn update_waker(&mut self, token: &WaitToken, waker: &Waker, effects: &mut Effects) {
        if let Some((senders, at)) = self.find(token)
            && !senders[at].waker.will_wake(waker)
        {
            let replaced = std::mem::replace(&mut senders[at].waker, waker.clone());
            effects.defer(move || drop(replaced));
        }
    }

    /// Removes a sender, and wakes the next if it was the first.
    pub(super) fn remove(&mut self, token: WaitToken, effects: &mut Effects) {
        let Some((senders, at)) = self.find(&token) else { return };
        let removed = senders.remove(at);
        effects.defer(move || drop(removed));
        match senders.front() {
            Some(next) if at == 0 => effects.wake(next.waker.clone()),
            Some(_) => {}
            None => {
                self.by_destination.remove(&token.destination);
            }
        }
    }

    fn find(&mut self, token: &WaitToken) -> Option<(&mut VecDeque<BlockedSender>, usize)> {
        let senders = self.by_destination.get_mut(&token.destination)?;
        let at = senders.binary_search_by_key(&token.number, |sender| sender.number).ok()?;
        Some((senders, at))
    }

    /// The first sender of each destination.
    pub(super) fn firsts(&self) -> impl Iterator<Item = (Destination, &Waker)> {
        self.by_destination.iter().filter_map(|(&destination, senders)| {
            senders.front().map(|first| (destination, &first.waker))
        })
    }

    pub(super) fn wake_all(&self, effects: &mut Effects) {
        for sender in self.by_destination.values().flatten() {
            effects.wake(sender.waker.clone());
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.by_destination.values().map(VecDeque::len).sum()
    }
}
