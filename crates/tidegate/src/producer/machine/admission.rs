//! Who waits for room and who has a turn, and the timers by which room that is not used goes back.
//!
//! A sender that finds no room joins the [`Line`] of its destination. Each account serves its lines in a
//! [`Rotation`], and each line its senders in order. To be served is to get a ticket: room is reserved, and only then
//! is the sender woken. When it claims the ticket it begins a [`Turn`](super::turns::Turn).

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::ProducerMachine;
use super::blocked::{BlockedSender, Destination, Grant, Line, WaitToken};
use super::budget::Account;
use super::deadlines::Deadlines;
use super::rotation::Rotation;
use super::turns::{TaskId, Tasks, Turn};

/// How long a ticket waits to be claimed. It is far more than a busy runtime takes to poll a task.
const TICKET_LIFETIME: Duration = Duration::from_millis(100);

/// A ticket's lifetime doubles with each that its sender lets lapse, so that a slow one gets in at last.
const MAX_DOUBLINGS: u32 = 6;

/// How long room is kept for a sender that has begun its turn, and how long others wait for it to finish. It is the
/// resolution of tokio's timers.
pub(super) const TURN_GRACE: Duration = Duration::from_millis(1);

/// How much longer an eager sender may go on with its turn, in whatever room there is.
const TURN_LIFETIME: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Timer {
    Ticket(WaitToken),
    Turns(TaskId),
    /// A pause ends, or a broker is due to be called stalled.
    HandOut,
}

#[derive(Debug, Default)]
pub(super) struct Admission {
    pub(super) lines: FxHashMap<Destination, Line>,
    pub(super) rotations: FxHashMap<Account, Rotation>,
    pub(super) tasks: Tasks,
    pub(super) timers: Deadlines<Timer>,
    /// Lines whose positions must be chosen again.
    pub(super) misplaced: BTreeSet<Destination>,
    pub(super) next_number: u64,
    /// When a sender last went from a turn in one line to waiting in another.
    pub(super) moved_at: Option<Instant>,
    /// Whether a line has changed since room was last handed out.
    pub(super) has_changed: bool,
}

impl Admission {
    /// Whether nobody waits or has a turn.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Whether a new sender would have to wait behind others.
    #[inline]
    pub(super) fn has_senders(&self, destination: Destination) -> bool {
        !self.lines.is_empty()
            && self.lines.get(&destination).is_some_and(|line| !line.senders.is_empty())
    }

    /// Whether senders wait for an account's room.
    pub(super) fn is_contended(&self, account: Account) -> bool {
        self.rotations.get(&account).is_some_and(|rotation| rotation.is_short || rotation.is_paused)
    }

    pub(super) fn waiting(&self) -> usize {
        self.tasks.values().map(|task| task.waiting).sum()
    }

    /// Starts the time within which a sender that is being woken must claim its ticket.
    pub(super) fn start_ticket_timer(&mut self, token: WaitToken, lapses: u32, now: Instant) {
        let lifetime = TICKET_LIFETIME * (1 << lapses.min(MAX_DOUBLINGS));
        self.timers.set(Timer::Ticket(token), Some(now + lifetime));
    }

    /// Notes that a send of this task waits no more.
    pub(super) fn forget_wait(&mut self, id: TaskId) {
        if let Some(task) = self.tasks.get_mut(&id) {
            task.waiting -= 1;
        }
        self.forget_if_idle(id);
    }

    pub(super) fn forget_if_idle(&mut self, id: TaskId) {
        let Some(task) = self.tasks.get(&id).filter(|task| task.turns.is_empty()) else { return };
        if task.waiting == 0 {
            self.tasks.remove(&id);
        }
        self.timers.set(Timer::Turns(id), None);
    }
}

impl ProducerMachine {
    pub(super) fn on_admission_timer(&mut self, timer: Timer, now: Instant) {
        match timer {
            Timer::Ticket(token) => {
                if let Some(mut sender) = self.remove_from_line(token, now)
                    && let Some(line) = self.admission.lines.get_mut(&token.destination)
                {
                    sender.lapses += 1;
                    let (ticket, credit) = (sender.ticket.take(), sender.credit);
                    line.put_lapsed(sender);
                    self.cancel_ticket(token.destination, ticket, credit);
                    self.update_line(token.destination, now);
                }
            }
            Timer::Turns(task) => self.expire_turns(task, now),
            Timer::HandOut => self.admission.has_changed = true,
        }
    }

    /// Takes back the room of a task's turns, and the next time the turns themselves.
    fn expire_turns(&mut self, id: TaskId, now: Instant) {
        let Some(task) = self.admission.tasks.get_mut(&id) else { return };
        let mut kept = std::mem::take(&mut task.turns);
        for at in (0..kept.len()).rev() {
            let turn = &mut kept[at];
            if turn.is_eager && turn.grant.is_some() {
                self.cancel_grant(turn.destination, turn.grant.take());
                self.update_line(turn.destination, now);
            } else {
                self.end_turn(kept.remove(at), now);
            }
        }
        if let Some(task) = self.admission.tasks.get_mut(&id) {
            task.turns = kept;
        }
        self.admission.timers.set(Timer::Turns(id), Some(now + TURN_LIFETIME));
        self.admission.forget_if_idle(id);
    }

    /// Ends a turn that has been taken from its task.
    pub(super) fn end_turn(&mut self, turn: Turn, now: Instant) {
        let Turn { waker, destination, grant, .. } = turn;
        self.effects.defer(move || drop(waker));
        self.cancel_grant(destination, grant);
        if let Some(line) = self.admission.lines.get_mut(&destination) {
            line.turns -= 1;
        }
        self.update_line(destination, now);
    }

    /// Takes back a ticket that was for a turn of `credit` bytes.
    pub(super) fn cancel_ticket(
        &mut self,
        destination: Destination,
        ticket: Option<Grant>,
        credit: isize,
    ) {
        if let Some(ticket) = &ticket {
            self.refund(destination, ticket.reservation.account(), credit);
        }
        self.cancel_grant(destination, ticket);
    }

    pub(super) fn cancel_grant(&mut self, destination: Destination, grant: Option<Grant>) {
        let Some(grant) = grant else { return };
        self.budget.cancel(grant.reservation);
        if let Some(line) = self.admission.lines.get_mut(&destination) {
            line.granted -= grant.bytes;
            line.eager_grants -= usize::from(grant.is_eager);
        }
    }

    /// Takes a sender out of its line, with its ticket, and wakes one that was waiting only for it to go.
    pub(super) fn remove_from_line(
        &mut self,
        token: WaitToken,
        now: Instant,
    ) -> Option<BlockedSender> {
        let line = self.admission.lines.get_mut(&token.destination)?;
        let Ok(at) = line.find(token.number) else { return line.take_lapsed(token.number) };
        let sender = line.senders.remove(at)?;
        if at < line.tickets {
            line.tickets -= 1;
            self.admission.timers.set(Timer::Ticket(token), None);
        }
        if let Some(first) = line.senders.front_mut()
            && std::mem::take(&mut first.is_early)
        {
            self.effects.wake(first.waker.clone());
            let (number, lapses) = (first.number, first.lapses);
            self.admission.start_ticket_timer(WaitToken { number, ..token }, lapses, now);
        }
        Some(sender)
    }

    /// Puts a sender that has no ticket where its number says. Those behind it give up theirs, since they cannot
    /// enter before it and may hold the room that it needs.
    pub(super) fn insert_in_line(
        &mut self,
        destination: Destination,
        sender: BlockedSender,
        now: Instant,
    ) {
        let number = sender.number;
        let line =
            self.admission.lines.entry(destination).or_insert_with(|| Line::new(number, now));
        let at = line.find(number).unwrap_or_else(|at| at);
        let mut revoked = Vec::new();
        for behind in line.senders.range_mut(at.min(line.tickets)..line.tickets) {
            let token = WaitToken { destination, number: behind.number };
            self.admission.timers.set(Timer::Ticket(token), None);
            behind.is_early = false;
            revoked.push((behind.ticket.take(), behind.credit));
        }
        line.tickets = line.tickets.min(at);
        line.senders.insert(at, sender);
        for (ticket, credit) in revoked {
            self.cancel_ticket(destination, ticket, credit);
        }
        self.update_line(destination, now);
    }

    /// Wakes every sender and ends every turn, once the producer is closed.
    pub(super) fn dismiss_senders(&mut self, now: Instant) {
        for line in self.admission.lines.values() {
            for sender in line.senders.iter().chain(&line.lapsed) {
                self.effects.wake(sender.waker.clone());
            }
        }
        for id in Vec::from_iter(self.admission.tasks.keys().copied()) {
            let turns =
                self.admission.tasks.get_mut(&id).map(|task| std::mem::take(&mut task.turns));
            for turn in turns.into_iter().flatten() {
                self.end_turn(turn, now);
            }
            self.admission.forget_if_idle(id);
        }
    }
}
