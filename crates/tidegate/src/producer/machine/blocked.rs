//! Senders that wait for room, in a line for each destination.
//!
//! The first few of a line have tickets, and have been woken. They enter strictly in order, whichever is polled
//! first, so that sends which a task began one after another are admitted that way.

use std::collections::VecDeque;
use std::task::Waker;

use smallvec::SmallVec;
use tokio::time::Instant;

use super::budget::{Account, Reservation};
use super::queue::QueueId;
use super::route::TopicId;

/// The gap between the numbers of new senders, which leaves room for those that go on with a turn.
pub(super) const NUMBER_STEP: u64 = 1 << 12;

/// It keeps wake-ups in proportion to turns, however long the line.
const MAX_TICKETS_PASSED: usize = 3;

/// What a sender waits for room in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::producer) enum Destination {
    Queue(QueueId),
    /// Whichever partition of the topic has room first.
    Any(TopicId),
}

/// Identifies a blocked sender, until it stops waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::producer) struct WaitToken {
    pub(super) destination: Destination,
    /// The lower, the longer it has waited.
    pub(super) number: u64,
}

/// Room that has been handed to a sender. It is first its ticket, and then backs its turn.
#[derive(Debug)]
pub(super) struct Grant {
    pub(super) queue: QueueId,
    pub(super) reservation: Reservation,
    /// How much the sender is expected to add to the queue.
    pub(super) bytes: usize,
    /// Whether the sender is expected back for more.
    pub(super) is_eager: bool,
}

#[derive(Debug)]
pub(super) struct BlockedSender {
    pub(super) number: u64,
    pub(super) waker: Waker,
    /// The size of its record in a batch of its own.
    pub(super) size: usize,
    /// The most that the budget has been found to charge for its record.
    pub(super) cost: usize,
    /// What it may send in its turn. Until the turn is given, zero or what it overdrew the last by.
    pub(super) credit: isize,
    /// Whether it has been given its turn already, and waits only for room to go on.
    pub(super) has_turn: bool,
    /// Whether it came back soon after its last turn. Any other sender is given room for one record.
    pub(super) is_eager: bool,
    /// Whether it goes from one destination to another, as a sender of keyed records does.
    pub(super) has_moved: bool,
    pub(super) ticket: Option<Grant>,
    /// It has a ticket, and was polled before those ahead of it. It is woken again when it is first.
    pub(super) is_early: bool,
    /// How many of its tickets have lapsed.
    pub(super) lapses: u32,
}

/// A line's position in the [`Rotation`](super::rotation::Rotation) of one account.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub(super) account: Account,
    /// The queue in that account that its senders would use.
    pub(super) queue: QueueId,
    /// How much the line has been given, on the rotation's scale.
    pub(super) served: u64,
    /// Whether it competes for room now.
    pub(super) is_listed: bool,
    /// Whether it is not listed because its queue holds as much as one may.
    pub(super) is_full: bool,
}

/// Those who wait for one destination. It lasts while it has a sender, or one that it let in still has its turn.
#[derive(Debug)]
pub(super) struct Line {
    /// The number of the sender that began it.
    pub(super) serial: u64,
    /// By number.
    pub(super) senders: VecDeque<BlockedSender>,
    /// How many from the front have a ticket. No other has.
    pub(super) tickets: usize,
    /// Those that were not polled in time. Others pass them until they are.
    pub(super) lapsed: Vec<BlockedSender>,
    /// How many turns that began here have not ended.
    pub(super) turns: usize,
    /// The sum of the bytes of its grants.
    pub(super) granted: usize,
    /// How many of its grants are to eager senders, and when one was last given or claimed.
    pub(super) eager_grants: usize,
    pub(super) active_at: Instant,
    /// Senders with a lower number belong to the current round, in which all turns have the same size.
    pub(super) round_end: u64,
    pub(super) turn_bytes: usize,
    /// One, unless any partition will do.
    pub(super) positions: SmallVec<[Position; 1]>,
}

impl Line {
    pub(super) fn new(serial: u64, now: Instant) -> Self {
        Self {
            serial,
            senders: VecDeque::new(),
            tickets: 0,
            lapsed: Vec::new(),
            turns: 0,
            granted: 0,
            eager_grants: 0,
            active_at: now,
            round_end: 0,
            turn_bytes: 0,
            positions: SmallVec::new(),
        }
    }

    /// The sender that is next to be given a ticket.
    pub(super) fn next(&self) -> Option<&BlockedSender> {
        self.senders.get(self.tickets)
    }

    /// Where the sender with this number is, or else where it belongs.
    pub(super) fn find(&self, number: u64) -> Result<usize, usize> {
        self.senders.binary_search_by_key(&number, |sender| sender.number)
    }

    /// The number under which a sender waits to go on with its turn. Those behind it lose their tickets, and so have
    /// been woken for nothing, so it passes only a few.
    pub(super) fn number_to_resume(&self, before: u64) -> u64 {
        let ahead = self.senders.range(..self.tickets).nth_back(MAX_TICKETS_PASSED);
        let mut number = ahead.map_or(before, |ahead| ahead.number.max(before));
        while self.find(number).is_ok()
            || self.lapsed.binary_search_by_key(&number, |sender| sender.number).is_ok()
        {
            number += 1;
        }
        number
    }

    pub(super) fn take_lapsed(&mut self, number: u64) -> Option<BlockedSender> {
        let at = self.lapsed.binary_search_by_key(&number, |sender| sender.number).ok()?;
        Some(self.lapsed.remove(at))
    }

    pub(super) fn put_lapsed(&mut self, sender: BlockedSender) {
        let at = self.lapsed.partition_point(|other| other.number < sender.number);
        self.lapsed.insert(at, sender);
    }

    pub(super) fn position_mut(&mut self, account: Account) -> Option<&mut Position> {
        self.positions.iter_mut().find(|position| position.account == account)
    }
}
