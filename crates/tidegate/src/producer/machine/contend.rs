//! The way in for a record while any sender waits or has a turn.

use std::task::Waker;

use tidegate_wire::batch::NewRecord;
use tokio::time::Instant;

use super::ProducerMachine;
use super::admission::{TURN_GRACE, Timer};
use super::admit::{Access, AdmitError, Sender, record_bytes};
use super::blocked::{BlockedSender, Destination, NUMBER_STEP, WaitToken};
use super::handout::SHORT_TURN;
use super::partition::PartitionChoice;
use super::queue::QueueId;
use super::route::TopicId;
use super::turns::{TaskId, Turn};
use crate::producer::encoding::Headers;
use crate::record::Record;

/// What a send that has not waited may do.
enum Right {
    /// Its task has no turn, and nobody waits for its destination.
    Ordinary,
    /// It has been counted against its task's turn.
    Turn(Access),
    TurnUsedUp(Access),
    Wait,
}

/// A record that must wait.
#[derive(Clone, Copy)]
pub(super) struct Refusal {
    pub(super) destination: Destination,
    /// Its size in a batch of its own.
    pub(super) size: usize,
    /// What the budget would have charged, if it came to that.
    pub(super) cost: Option<usize>,
}

impl ProducerMachine {
    pub(super) fn admit_contended<'a>(
        &mut self,
        topic: TopicId,
        record: &Record<'_>,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        sender: &mut Sender<'_>,
        choice: Option<&PartitionChoice>,
        mut now: impl FnMut() -> Instant,
    ) -> Result<(QueueId, u32), AdmitError> {
        if sender.token.is_some() {
            return self.claim(topic, record, new_record, sender, choice, now());
        }
        let (task, size) = (sender.waker.map(TaskId::of), new_record.size_alone());
        // Those who began to wait before the topic's metadata came are ahead of those who wait for a partition.
        let unrouted = Destination::Queue(self.topics[topic].unrouted);
        if self.admission.has_senders(unrouted) && !self.has_had_turn(task) {
            let refusal = Refusal { destination: unrouted, size, cost: None };
            return Err(self.refuse(refusal, sender, now()));
        }
        let destination = self.route(topic, record, choice)?;
        let access = match self.take_right(task, destination, size) {
            Right::Turn(access) => access,
            Right::Ordinary => Access::Ordinary,
            Right::TurnUsedUp(access) if self.renew_turn(task, destination, size, now()) => access,
            Right::TurnUsedUp(_) | Right::Wait => {
                return Err(self.refuse(Refusal { destination, size, cost: None }, sender, now()));
            }
        };
        let partition = record.get_partition();
        if let Some(pushed) = self.push(destination, new_record, partition, access) {
            return Ok(pushed);
        }
        let now = now();
        self.make_room_and_push(destination, new_record, partition, access, now).map_err(|cost| {
            if let Some(turn) =
                self.turn_mut(task, destination).filter(|_| access != Access::Ordinary)
            {
                turn.credit += record_bytes(size).cast_signed();
            }
            self.refuse(Refusal { destination, size, cost: Some(cost) }, sender, now)
        })
    }

    fn has_had_turn(&self, task: Option<TaskId>) -> bool {
        let task = task.and_then(|id| self.admission.tasks.get(&id));
        task.is_some_and(|task| task.waiting == 0 && !task.turns.is_empty())
    }

    #[inline]
    fn take_right(&mut self, id: Option<TaskId>, destination: Destination, size: usize) -> Right {
        let admission = &mut self.admission;
        let is_behind =
            || admission.lines.get(&destination).is_some_and(|line| !line.senders.is_empty());
        let task = id.and_then(|id| admission.tasks.get_mut(&id));
        let Some((at, task)) = task.and_then(|task| Some((task.turn_for(destination)?, task)))
        else {
            return if is_behind() { Right::Wait } else { Right::Ordinary };
        };
        // A turn must not take a task's later record past an earlier one.
        if task.waiting > 0 && is_behind() {
            return Right::Wait;
        }
        let turn = &mut task.turns[at];
        if turn.credit <= 0 {
            return Right::TurnUsedUp(turn.access(destination));
        }
        turn.credit -= record_bytes(size).cast_signed();
        Right::Turn(turn.access(destination))
    }

    /// Lets a sender go on while there is room for all. That is how lines of eager senders come to an end.
    fn renew_turn(
        &mut self,
        task: Option<TaskId>,
        destination: Destination,
        size: usize,
        now: Instant,
    ) -> bool {
        if self.is_scarce(destination, now) {
            return false;
        }
        if let Some(turn) = self.turn_mut(task, destination) {
            turn.credit = SHORT_TURN.saturating_sub(record_bytes(size)).cast_signed();
        }
        true
    }

    fn turn_mut(&mut self, task: Option<TaskId>, destination: Destination) -> Option<&mut Turn> {
        let task = self.admission.tasks.get_mut(&task?)?;
        task.turn_for(destination).map(|at| &mut task.turns[at])
    }

    /// Puts the sender in line, if it can wait.
    #[inline(never)]
    pub(super) fn refuse(
        &mut self,
        refusal: Refusal,
        sender: &mut Sender<'_>,
        now: Instant,
    ) -> AdmitError {
        if let Some(waker) = sender.waker {
            self.meter.counts.waits += 1;
            // Only a few records fit while they wait for metadata, so new topics would otherwise start one by one.
            self.track(self.topic_of(refusal.destination));
            *sender.token = Some(self.join_line(refusal, waker.clone(), now));
        }
        self.hand_out(now);
        AdmitError::NoRoom
    }

    /// The sender takes along what is left of its turn, or what it owes.
    fn join_line(&mut self, refusal: Refusal, waker: Waker, now: Instant) -> WaitToken {
        let Refusal { destination, size, cost } = refusal;
        let id = TaskId::of(&waker);
        let task = self.admission.tasks.entry(id).or_default();
        let turn = task.turn_for(destination).map(|at| task.turns.remove(at));
        let unfinished = turn.as_ref().filter(|turn| turn.is_eager && turn.credit > 0);
        let number = match unfinished {
            Some(turn) if task.waiting == 0 => match self.admission.lines.get(&destination) {
                Some(line) => line.number_to_resume(turn.number),
                None => turn.number,
            },
            _ => self.admission.next_number,
        };
        task.waiting += 1;
        self.admission.next_number = self.admission.next_number.max(number + NUMBER_STEP);
        self.admission.forget_if_idle(id);
        let sender = BlockedSender {
            number,
            waker,
            size,
            cost: cost.unwrap_or_else(|| self.cost_alone(destination, size)),
            credit: unfinished.map_or_else(
                || turn.as_ref().map_or(0, |turn| turn.credit.min(0)),
                |turn| turn.credit,
            ),
            has_turn: unfinished.is_some(),
            is_eager: turn.is_some(),
            has_moved: turn.as_ref().is_some_and(|turn| turn.is_moving(destination)),
            ticket: None,
            is_early: false,
            lapses: 0,
        };
        if sender.has_moved {
            self.admission.moved_at = Some(now);
        }
        self.insert_in_line(destination, sender, now);
        if let Some(turn) = turn {
            self.refund(turn.destination, turn.account, turn.credit);
            self.end_turn(turn, now);
        }
        WaitToken { destination, number }
    }

    /// Admits the record of a sender that has waited, if it has a ticket and is first.
    #[inline(never)]
    fn claim<'a>(
        &mut self,
        topic: TopicId,
        record: &Record<'_>,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        sender: &mut Sender<'_>,
        choice: Option<&PartitionChoice>,
        now: Instant,
    ) -> Result<(QueueId, u32), AdmitError> {
        let (token, waker) = sender.token.zip(sender.waker).expect("only a waker gets a token");
        let (offered, access) = self.present_ticket(token, waker, now).ok_or(AdmitError::NoRoom)?;
        let (partition, size) = (record.get_partition(), new_record.size_alone());
        let outcome = if self.is_awaiting_routing(token.destination) {
            let destination = self.route(topic, record, choice)?;
            let outcome = match self.admission.has_senders(destination) {
                true => Err(None),
                false => (self.make_room_and_push(
                    destination,
                    new_record,
                    partition,
                    Access::Ordinary,
                    now,
                ))
                .map_err(Some),
            };
            outcome.map_err(|cost| {
                *sender.token = self.change_line(token, Refusal { destination, size, cost }, now);
            })
        } else {
            self.unlock_ticket(token);
            let mut outcome =
                self.make_room_and_push(token.destination, new_record, partition, access, now);
            if outcome.is_err() && token.destination != Destination::Queue(offered) {
                let offered = Destination::Queue(offered);
                outcome = self.make_room_and_push(offered, new_record, partition, access, now);
            }
            outcome.map_err(|cost| self.return_ticket(token, cost, now))
        };
        if outcome.is_ok() {
            *sender.token = None;
            self.begin_turn(token, now);
        }
        self.hand_out(now);
        outcome.map_err(|()| AdmitError::NoRoom)
    }

    /// Notes that a waiting sender has been polled. If it may enter, returns the queue and the room that its ticket is for.
    fn present_ticket(
        &mut self,
        token: WaitToken,
        waker: &Waker,
        now: Instant,
    ) -> Option<(QueueId, Access)> {
        self.revive(token, TaskId::of(waker), now);
        let line = self.admission.lines.get_mut(&token.destination)?;
        let at = line.find(token.number).ok()?;
        let sender = &mut line.senders[at];
        let offered = sender.ticket.as_ref().map(|ticket| match sender.has_moved {
            true => (ticket.queue, Access::Turn),
            false => (ticket.queue, Access::TurnIn(ticket.reservation.account())),
        });
        if offered.is_some() && at > 0 {
            sender.is_early = true;
            self.admission.timers.set(Timer::Ticket(token), None);
        }
        if !sender.waker.will_wake(waker) {
            let replaced = std::mem::replace(&mut sender.waker, waker.clone());
            self.admission.tasks.entry(TaskId::of(waker)).or_default().waiting += 1;
            self.admission.forget_wait(TaskId::of(&replaced));
            self.effects.defer(move || drop(replaced));
        }
        offered.filter(|_| at == 0)
    }

    /// Puts a sender whose ticket lapsed back where it was. The earlier sends of its task get one more chance too,
    /// since the task may be about to poll them.
    fn revive(&mut self, token: WaitToken, task: TaskId, now: Instant) {
        let Some(line) = self.admission.lines.get_mut(&token.destination) else { return };
        let is_revived = |sender: &mut BlockedSender| {
            let is_earlier = sender.number < token.number && TaskId::of(&sender.waker) == task;
            sender.number == token.number || (is_earlier && sender.lapses == 1)
        };
        let revived: Vec<_> = line.lapsed.extract_if(.., is_revived).collect();
        if !revived.is_empty() {
            for sender in revived {
                self.insert_in_line(token.destination, sender, now);
            }
            self.hand_out(now);
        }
    }

    fn unlock_ticket(&mut self, token: WaitToken) {
        let line = self.admission.lines.get_mut(&token.destination);
        if let Some(ticket) = line.and_then(|line| line.senders.front_mut()?.ticket.as_mut()) {
            self.budget.unlock(&mut ticket.reservation, 0);
        }
    }

    /// Lets a batch grow into the room of the senders that are about to fill it, but for what each needs to get in.
    /// Says whether there was any.
    pub(super) fn pool_tickets(&mut self, destination: Destination) -> bool {
        let Some(line) = self.admission.lines.get_mut(&destination) else { return false };
        let mut has_pooled = false;
        for sender in line.senders.range_mut(..line.tickets) {
            if let Some(ticket) = &mut sender.ticket {
                has_pooled |= self.budget.unlock(&mut ticket.reservation, sender.cost);
            }
        }
        has_pooled
    }

    /// The record costs more than it did when its sender began to wait, since the open batch is another. The sender
    /// stays first, and its next ticket covers that.
    fn return_ticket(&mut self, token: WaitToken, cost: usize, now: Instant) {
        let Some(mut sender) = self.remove_from_line(token, now) else { return };
        self.cancel_ticket(token.destination, sender.ticket.take(), sender.credit);
        sender.cost = sender.cost.max(cost);
        self.insert_in_line(token.destination, sender, now);
    }

    fn change_line(&mut self, from: WaitToken, to: Refusal, now: Instant) -> Option<WaitToken> {
        let waker = self.leave_line(from, now)?;
        Some(self.join_line(to, waker, now))
    }

    fn leave_line(&mut self, token: WaitToken, now: Instant) -> Option<Waker> {
        let sender = self.remove_from_line(token, now)?;
        self.cancel_ticket(token.destination, sender.ticket, sender.credit);
        self.admission.forget_wait(TaskId::of(&sender.waker));
        self.update_line(token.destination, now);
        Some(sender.waker)
    }

    /// Follows the admission of the record that a sender waited with.
    fn begin_turn(&mut self, token: WaitToken, now: Instant) {
        let WaitToken { destination, number } = token;
        // A sender that has the producer to itself needs no turn.
        if self.admission.tasks.len() == 1 && self.admission.waiting() == 1 {
            self.stop_waiting(&mut Some(token), now);
            return;
        }
        let Some(sender) = self.remove_from_line(token, now) else { return };
        let BlockedSender { waker, size, credit, is_eager, has_moved, ticket, .. } = sender;
        let mut grant = ticket;
        let account = grant.as_ref().expect("it had a ticket").reservation.account();
        if let Some(line) = self.admission.lines.get_mut(&destination) {
            line.turns += 1;
            if is_eager {
                line.active_at = now;
            }
        }
        if !is_eager {
            self.cancel_grant(destination, grant.take());
            self.update_line(destination, now);
        }
        let id = TaskId::of(&waker);
        let credit = credit - record_bytes(size).cast_signed();
        let task = self.admission.tasks.entry(id).or_default();
        task.waiting -= 1;
        let earlier = task.turns.iter().position(|turn| turn.destination == destination);
        let earlier = earlier.map(|at| task.turns.remove(at));
        task.turns.push(Turn {
            waker,
            destination,
            account,
            number,
            credit,
            is_eager,
            has_moved,
            grant,
        });
        self.admission.timers.set(Timer::Turns(id), Some(now + TURN_GRACE));
        if let Some(earlier) = earlier {
            self.end_turn(earlier, now);
        }
    }

    /// Ends a wait without admitting the record. Any room that was reserved for it goes to the next sender.
    pub(in crate::producer) fn stop_waiting(
        &mut self,
        token: &mut Option<WaitToken>,
        now: Instant,
    ) {
        if let Some(waker) = token.take().and_then(|token| self.leave_line(token, now)) {
            self.effects.defer(move || drop(waker));
            self.hand_out(now);
        }
    }
}
