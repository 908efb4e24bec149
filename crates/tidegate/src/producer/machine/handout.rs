//! Handing out room to the senders that wait for it.

use smallvec::SmallVec;
use tokio::time::Instant;

use super::ProducerMachine;
use super::admission::{TURN_GRACE, Timer};
use super::admit::record_bytes;
use super::blocked::{BlockedSender, Destination, Grant, WaitToken};
use super::budget::{Account, Demand, Health};
use super::node::STALL_TIMEOUT;
use super::queue::QueueId;

/// A round, in which every waiting sender has a turn, takes about this small a part of the buffer. Longer rounds
/// would save wake-ups, and keep a new sender waiting for longer.
const ROUND_SHARE: usize = 8;

/// A shorter turn is hardly worth its wake-up. Turns are shorter only where a round would otherwise take more than
/// half of the buffer.
pub(super) const SHORT_TURN: usize = 4 << 10;

/// It keeps sums of turns far from overflowing, whatever the size of the buffer.
const MAX_ROUND: usize = 64 << 20;

/// How many rounds a line can make up for, if its senders were polled so late that others went ahead.
const MAX_ROUNDS_BEHIND: usize = 7;

/// What became of the first line of a rotation.
enum Step {
    /// It was given a ticket, or left the rotation.
    Done,
    NoRoom {
        queue: QueueId,
        bytes: usize,
    },
    Paused {
        until: Instant,
    },
}

impl ProducerMachine {
    /// Gives tickets to all who may have one. The account whose next sender has waited longest goes first.
    ///
    /// Returns false if nothing has changed since the last time.
    pub(super) fn hand_out(&mut self, now: Instant) -> bool {
        if !(self.budget.take_room_freed() | self.admission.has_changed) {
            return false;
        }
        self.budget.clear_earmark();
        let mut due = None;
        if self.admission.lines.is_empty() {
            self.budget.demand = Demand::default();
            self.admission.misplaced.clear();
        } else {
            self.find_stalled_brokers(now);
            while let Some(destination) = self.admission.misplaced.pop_first() {
                self.place_line(destination, now);
            }
            for (_, account, health) in self.survey_demand(now) {
                due = due.into_iter().chain(self.serve_account(account, health, now)).min();
            }
        }
        self.admission.timers.set(Timer::HandOut, due);
        self.admission.has_changed = false;
        true
    }

    /// The accounts that have lines, in the order in which they are to be served.
    fn survey_demand(&mut self, now: Instant) -> SmallVec<[(u64, Account, Health); 8]> {
        let mut accounts = SmallVec::<[_; 8]>::new();
        for (&account, rotation) in &self.admission.rotations {
            let next = rotation.first().and_then(|first| self.admission.lines[&first].next());
            let number = next.map_or(u64::MAX, |next| next.number);
            accounts.push((number, account, self.health(account, now)));
        }
        accounts.sort_unstable_by_key(|&(number, account, _)| (number, account));
        let answering = accounts.iter().filter(|entry| entry.2 == Health::Answering).count();
        self.budget.demand = Demand { accounts: accounts.len(), answering };
        accounts
    }

    /// Returns when to try again, even if nothing has happened.
    fn serve_account(&mut self, account: Account, health: Health, now: Instant) -> Option<Instant> {
        let rotation = self.admission.rotations.get_mut(&account)?;
        rotation.is_paused = false;
        if std::mem::take(&mut rotation.is_short) {
            rotation.note_shortage(now);
        }
        loop {
            let first = self.admission.rotations.get(&account)?.first()?;
            match self.serve_line(account, health, first, now)? {
                Step::Done => {}
                Step::Paused { until } => {
                    self.admission.rotations.get_mut(&account)?.is_paused = true;
                    return Some(until);
                }
                Step::NoRoom { queue, bytes } => {
                    self.admission.rotations.get_mut(&account)?.is_short = true;
                    self.budget.earmark(account, health, bytes);
                    self.free_up_room(queue, now);
                    return self.next_stall;
                }
            }
        }
    }

    fn serve_line(
        &mut self,
        account: Account,
        health: Health,
        destination: Destination,
        now: Instant,
    ) -> Option<Step> {
        let round = (self.limits.buffer_bytes / ROUND_SHARE).min(MAX_ROUND);
        let tasks = self.admission.tasks.len().max(1);
        let shortest = SHORT_TURN.min(self.limits.buffer_bytes / 2 / tasks);
        let share = (round / self.admission.lines.len()).max(shortest);
        let headroom = self.headroom(account, now);
        let next = self.admission.lines.get(&destination)?.next();
        let cost_alone = next.map_or(0, |next| self.cost_alone(destination, next.size));
        let rotation = self.admission.rotations.get_mut(&account)?;
        let line = self.admission.lines.get_mut(&destination)?;
        let serial = line.serial;

        // Were it to go on without the senders that are in their turns, those polled first would take all the room.
        let ends_round = line.next().is_none_or(|next| next.number >= line.round_end);
        let until = line.active_at + TURN_GRACE;
        if ends_round && line.eager_grants > 0 && now < until && rotation.is_scarce(now) {
            return Some(Step::Paused { until });
        }
        let Some(&BlockedSender { size, cost, has_moved, .. }) = line.next() else {
            rotation.unlist(destination, serial, line.position_mut(account)?);
            return Some(Step::Done);
        };

        let id = line.position_mut(account)?.queue;
        let queue = &self.queues[id];
        // The grants of a line that any partition suits are spread over many.
        let granted = if destination == Destination::Queue(id) { line.granted } else { 0 };
        let spare = queue.spare_capacity();
        let is_paid_for = destination == Destination::Queue(id) && granted + size <= spare;
        let held = queue.usage.bytes() + granted.saturating_sub(spare);
        let needed = match held {
            _ if is_paid_for => 0,
            // The batch that it would have doubled has gone, and room for that may never come.
            0 => cost_alone,
            _ => cost,
        };
        if needed > 0 && !self.budget.fits_queue(held, needed) {
            let position = line.position_mut(account)?;
            rotation.unlist(destination, serial, position);
            position.is_full = true;
            self.free_up_room(id, now);
            return Some(Step::Done);
        }
        let headroom = if has_moved { 0 } else { headroom };
        if needed > self.budget.room(account, health).saturating_sub(headroom) {
            return Some(Step::NoRoom { queue: id, bytes: needed });
        }

        let position = line.position_mut(account)?;
        rotation.unlist(destination, serial, position);
        let most_behind = (MAX_ROUNDS_BEHIND * share.max(size.min(MAX_ROUND))) as u64;
        position.served = position.served.max(rotation.level.saturating_sub(most_behind));
        rotation.level = rotation.level.max(position.served);
        let behind = (rotation.level - position.served) as usize;
        if ends_round {
            let senders = line.senders.range(line.tickets..);
            let count = senders.len() + line.eager_grants;
            // Senders of small records get as many bytes as those of large ones, which cannot take less.
            let largest = (senders.filter(|sender| sender.is_eager))
                .map(|sender| record_bytes(sender.size).max(sender.credit.min(0).unsigned_abs()));
            rotation.turn_bytes = largest.fold((share / count).max(shortest), usize::max);
            line.turn_bytes = rotation.turn_bytes.max((share + behind) / count);
            line.round_end = self.admission.next_number;
        }

        let sender = line.senders.get_mut(line.tickets)?;
        let given = match sender {
            // What was left of its turn has been refunded to the line that gave it.
            BlockedSender { has_turn: true, .. } => sender.credit.max(0).unsigned_abs(),
            BlockedSender { is_eager: false, .. } => record_bytes(size),
            // Where it happens to wait must not decide what it gets.
            BlockedSender { has_moved: true, .. } => {
                (round / tasks).max(shortest).max(record_bytes(size))
            }
            BlockedSender { has_moved: false, .. } => line.turn_bytes,
        };
        if !std::mem::replace(&mut sender.has_turn, true) {
            sender.credit += given.cast_signed();
        }
        let bytes = sender.credit.max(0).unsigned_abs().max(record_bytes(size));
        let position = line.position_mut(account)?;
        position.served += given as u64;
        rotation.list(destination, serial, position);

        let wanted = bytes.saturating_sub(needed + spare.saturating_sub(granted));
        let mut reservation = self.budget.reserve(account, needed);
        self.budget.extend(
            &mut reservation,
            wanted.min(self.budget.room(account, health).saturating_sub(headroom)),
        );
        self.give_ticket(
            destination,
            Grant { queue: id, reservation, bytes, is_eager: false },
            now,
        );
        Some(Step::Done)
    }

    /// What is left free for senders that go from partition to partition. A ticket is for one broker, and they
    /// would otherwise have to wait again at each record for another.
    pub(super) fn headroom(&self, account: Account, now: Instant) -> usize {
        let has_movers = self.admission.moved_at.is_some_and(|at| now < at + STALL_TIMEOUT);
        match has_movers && self.admission.rotations.len() > 1 {
            true => self.budget.used_by(account) / ROUND_SHARE,
            false => 0,
        }
    }

    /// Gives a ticket to a line's next sender, and wakes it.
    fn give_ticket(&mut self, destination: Destination, mut grant: Grant, now: Instant) {
        let line = self.admission.lines.get_mut(&destination).expect("the line has a next sender");
        let sender = &mut line.senders[line.tickets];
        line.tickets += 1;
        line.granted += grant.bytes;
        if sender.is_eager {
            grant.is_eager = true;
            line.eager_grants += 1;
            line.active_at = now;
        }
        sender.ticket = Some(grant);
        self.effects.wake(sender.waker.clone());
        let (number, lapses) = (sender.number, sender.lapses);
        self.admission.start_ticket_timer(WaitToken { destination, number }, lapses, now);
    }

    /// Whether this is the line of those who began to wait before their topic's metadata came, and it has come.
    pub(super) fn is_awaiting_routing(&self, destination: Destination) -> bool {
        matches!(destination, Destination::Queue(id)
            if self.queues[id].partition.is_none() && self.topics[self.queues[id].topic].is_routed())
    }

    /// Wakes such senders, who need no room to go on to the lines of their partitions.
    pub(super) fn release_unrouted(&mut self, destination: Destination, now: Instant) {
        let Destination::Queue(queue) = destination else { return };
        while self.admission.lines.get(&destination).is_some_and(|line| line.next().is_some()) {
            let reservation = self.budget.reserve(Account::Unrouted, 0);
            let grant = Grant { queue, reservation, bytes: 0, is_eager: false };
            self.give_ticket(destination, grant, now);
        }
    }
}
