//! The order in which the lines of one account are given room: the one that has had least goes first.

use std::collections::BTreeSet;
use std::time::Duration;

use smallvec::SmallVec;
use tokio::time::Instant;

use super::ProducerMachine;
use super::blocked::{Destination, Position};
use super::budget::Account;
use super::queue::QueueId;

/// How long room counts as scarce after it last ran out. Replies free it in bursts, which senders must not race for.
const SCARCE_FOR: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(super) struct Rotation {
    /// The listed lines, by what they have been served and then by age.
    order: BTreeSet<(u64, u64, Destination)>,
    /// How many lines have a position here, listed or not.
    lines: usize,
    /// The most that a line had been served when it was given a ticket. New lines start from here.
    pub(super) level: u64,
    /// The usual size of a turn, as of the last round that one of its lines began.
    pub(super) turn_bytes: usize,
    /// Whether the first line waits for room.
    pub(super) is_short: bool,
    /// Whether the first line waits for its senders to finish their turns.
    pub(super) is_paused: bool,
    scarce_until: Option<Instant>,
}

impl Rotation {
    pub(super) fn first(&self) -> Option<Destination> {
        self.order.first().map(|&(_, _, destination)| destination)
    }

    pub(super) fn note_shortage(&mut self, now: Instant) {
        self.scarce_until = Some(now + SCARCE_FOR);
    }

    /// While room is not scarce, nobody is made to wait for the sake of fairness.
    pub(super) fn is_scarce(&self, now: Instant) -> bool {
        self.is_short || self.scarce_until.is_some_and(|until| now < until)
    }

    pub(super) fn list(&mut self, destination: Destination, serial: u64, position: &mut Position) {
        position.is_listed = true;
        self.order.insert((position.served, serial, destination));
    }

    pub(super) fn unlist(
        &mut self,
        destination: Destination,
        serial: u64,
        position: &mut Position,
    ) {
        if std::mem::take(&mut position.is_listed) {
            self.order.remove(&(position.served, serial, destination));
        }
    }
}

impl ProducerMachine {
    /// Follows a change to a line: lists it if it has a sender to serve, and drops it if it is unused.
    pub(super) fn update_line(&mut self, destination: Destination, now: Instant) {
        self.admission.has_changed = true;
        if self.is_awaiting_routing(destination) {
            self.release_unrouted(destination, now);
        }
        let Some(line) = self.admission.lines.get_mut(&destination) else { return };
        // Senders that are no longer polled must not count as demand, which would shrink the other accounts' shares.
        if line.senders.is_empty() && line.turns == 0 {
            let is_unused = line.lapsed.is_empty();
            self.set_positions(destination, &[]);
            if is_unused {
                self.admission.lines.remove(&destination);
            }
            return;
        }
        if line.next().is_none() {
            return;
        }
        if line.positions.is_empty() {
            self.place_line(destination, now);
            return;
        }
        for position in line.positions.iter_mut().filter(|position| !position.is_listed) {
            let rotation = self.admission.rotations.entry(position.account).or_default();
            if std::mem::take(&mut position.is_full) {
                rotation.note_shortage(now);
            }
            rotation.list(destination, line.serial, position);
        }
    }

    /// Follows a change to a queue, which may have room again or have `moved` to another account.
    pub(super) fn update_lines_of(&mut self, id: QueueId, moved: bool, now: Instant) {
        for destination in [Destination::Queue(id), Destination::Any(self.queues[id].topic)] {
            let Some(line) = self.admission.lines.get(&destination) else { continue };
            let is_full = line.positions.iter().any(|position| position.is_full);
            if moved {
                // Thousands of partitions can move at once, so a line that any would suit is placed once for all.
                self.admission.misplaced.insert(destination);
                self.admission.has_changed = true;
            } else if is_full || self.is_awaiting_routing(destination) {
                self.update_line(destination, now);
            }
        }
    }

    /// Gives a line a position in each account that can serve it.
    pub(super) fn place_line(&mut self, destination: Destination, now: Instant) {
        if !self.admission.lines.contains_key(&destination) {
            return;
        }
        let queues = match destination {
            Destination::Queue(queue) => SmallVec::from_slice(&[queue]),
            Destination::Any(topic) => self.best_queue_of_each_account(topic, now),
        };
        self.set_positions(destination, &queues);
        if !queues.is_empty() {
            self.update_line(destination, now);
        }
    }

    /// A line keeps what it has been served in any account that it stays in.
    fn set_positions(&mut self, destination: Destination, queues: &[QueueId]) {
        let Some(line) = self.admission.lines.get_mut(&destination) else { return };
        let rotations = &mut self.admission.rotations;
        let mut old = std::mem::take(&mut line.positions);
        let most_fee = line.next().map_or(0, |next| match next.is_eager && !next.has_turn {
            true => usize::MAX,
            false => next.size,
        });
        for &queue in queues {
            let account = self.queues[queue].account();
            let rotation = rotations.entry(account).or_default();
            rotation.lines += 1;
            // The level must rise even if every line is new, or new lines would starve the others.
            let entry_fee = rotation.turn_bytes.min(most_fee);
            let known = old.iter().find(|position| position.account == account);
            let served = known.map_or(rotation.level + entry_fee as u64, |known| known.served);
            line.positions.push(Position {
                account,
                queue,
                served,
                is_listed: false,
                is_full: false,
            });
        }
        for position in &mut old {
            let Some(rotation) = rotations.get_mut(&position.account) else { continue };
            rotation.unlist(destination, line.serial, position);
            rotation.lines -= 1;
            if rotation.lines == 0 {
                rotations.remove(&position.account);
            }
        }
    }

    /// Moves a line forward by what was left of a turn that it was given.
    pub(super) fn refund(&mut self, destination: Destination, account: Account, credit: isize) {
        if let Ok(bytes @ 1..) = u64::try_from(credit)
            && let Some(rotation) = self.admission.rotations.get_mut(&account)
            && let Some(line) = self.admission.lines.get_mut(&destination)
            && let serial = line.serial
            && let Some(position) = line.position_mut(account)
        {
            let was_listed = position.is_listed;
            rotation.unlist(destination, serial, position);
            position.served = position.served.saturating_sub(bytes);
            if was_listed {
                rotation.list(destination, serial, position);
            }
        }
    }

    /// Whether a sender that has used up its turn must wait for another.
    pub(super) fn is_scarce(&self, destination: Destination, now: Instant) -> bool {
        let is_scarce = |account: Account| {
            self.admission.rotations.get(&account).is_some_and(|rotation| rotation.is_scarce(now))
        };
        let line = self.admission.lines.get(&destination);
        let mut positions = line.into_iter().flat_map(|line| &line.positions);
        positions.any(|position| position.is_full || is_scarce(position.account))
            || matches!(destination, Destination::Queue(id) if is_scarce(self.queues[id].account()))
    }
}
