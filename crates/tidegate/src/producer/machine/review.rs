//! Putting queues and nodes where they belong after a change, and their timers.

use tokio::time::Instant;

use super::batch::{Batch, BatchKey};
use super::node::{DEFAULT_LINGER, Link, Turn};
use super::queue::{Queue, QueueId};
use super::{Action, Machine};
use crate::stats::OutputWait;
use crate::time::after;
use crate::topic::BrokerId;

impl Machine {
    /// Derives a queue's account, timer, place in line and waiting reason from its state.
    pub(super) fn review(&mut self, id: QueueId, now: Instant) {
        self.enrol(id);
        self.recover_if_drained(id);
        let queue = &mut self.queues[id];
        if queue.batches.is_empty() {
            queue.forget_setbacks();
        } else if queue.leader.is_none() && queue.retry_at.is_none() {
            // The timer asks for metadata, which a new topic is getting in any case.
            queue.retry_at = Some(after(
                now,
                self.limits.backoff.delay(queue.setbacks.saturating_add(1), &mut self.random),
            ));
        }
        let account = queue.account();
        self.budget.transfer(&mut queue.holding, account);
        let queue = &self.queues[id];
        self.due_queues.set(id, self.expiry(queue).into_iter().chain(queue.retry_at).min());
        self.review_turn(id, now);
    }

    fn review_turn(&mut self, id: QueueId, now: Instant) {
        let queue = &self.queues[id];
        let next = queue.leader.zip(queue.next_to_send(self.limits.idempotent, now));
        let awaited = next.is_some_and(|(_, batch)| batch.awaited);
        let turn = next.map(|(leader, batch)| (leader, self.turn_of(batch)));
        let previous = std::mem::replace(&mut self.queues[id].turn, turn);
        self.review_reason(id, now);
        if let Some((broker, old)) = previous.filter(|_| previous != turn) {
            let node = self.nodes.entry(broker).or_default();
            node.ready.remove(&old);
            node.awaited &= !node.ready.is_empty();
            self.review_node(broker, now);
        }
        if let Some((broker, new)) = turn.filter(|_| previous != turn || awaited) {
            let node = self.nodes.entry(broker).or_default();
            node.ready.insert(new);
            node.awaited |= awaited;
            self.review_node(broker, now);
        }
    }

    fn turn_of(&self, batch: &Batch) -> Turn {
        let linger = self.limits.linger.unwrap_or(DEFAULT_LINGER);
        let due = if batch.closed { batch.birth.at } else { after(batch.birth.at, linger) };
        Turn { due, serial: batch.birth.serial, queue: batch.key.queue }
    }

    /// When the oldest batch runs out of time. One that is being sealed is seen to when it comes back.
    fn expiry(&self, queue: &Queue) -> Option<Instant> {
        let oldest = queue.batches.front().filter(|batch| batch.payload.is_some())?;
        Some(after(oldest.birth.at, self.time_allowed(queue)))
    }

    pub(super) fn on_timer(&mut self, id: QueueId, now: Instant) {
        while self.expiry(&self.queues[id]).is_some_and(|expiry| expiry <= now) {
            self.expire_oldest(id);
        }
        let queue = &mut self.queues[id];
        if queue.retry_at.take_if(|at| *at <= now).is_some() && queue.leader.is_none() {
            queue.setbacks = queue.setbacks.saturating_add(1);
            self.actions.push_back(Action::Refresh);
        }
        self.review(id, now);
    }

    /// Derives when a node next sends, and what its queues are waiting for until then.
    pub(super) fn review_node(&mut self, broker: BrokerId, now: Instant) {
        let (linger, brokers) = (self.limits.linger, self.nodes.len());
        let node = self.nodes.entry(broker).or_default();
        node.throttled_until.take_if(|until| *until <= now);
        let has_work = !node.ready.is_empty();
        let (reason, due) = match node.link {
            _ if node.throttled_until.is_some() => (OutputWait::Throttle, node.throttled_until),
            // The connection is opened while the first batch lingers.
            Link::Down => (OutputWait::Connection, Some(now)),
            Link::Dialling => (OutputWait::Connection, None),
            Link::Up if !self.identities.are_ready() => (OutputWait::ProducerId, None),
            Link::Up if node.in_flight >= self.limits.max_in_flight => {
                (OutputWait::InFlightLimit, None)
            }
            Link::Up if node.sealing => (OutputWait::Batching, None),
            Link::Up => (OutputWait::Batching, node.due(linger, self.rush_below, brokers, now)),
        };
        node.waits.switch(Some(reason), now);
        self.due_nodes.set(broker, due.filter(|_| has_work));
        if has_work {
            self.request_identity();
        }
    }

    /// Somebody awaits this batch, so it need not wait for company on an idle link.
    pub(in crate::producer) fn hurry(&mut self, key: BatchKey, now: Instant) {
        // Only the last batch of a queue can be open, and the others do not linger.
        if let Some(batch) =
            self.queues[key.queue].batches.back_mut().filter(|last| last.key == key && !last.closed)
        {
            batch.awaited = true;
            self.review(key.queue, now);
        }
    }

    /// Ends the linger of the batches that one broker has now.
    pub(super) fn rush(&mut self, broker: BrokerId, now: Instant) {
        self.nodes.entry(broker).or_default().rush_below = self.next_batch;
        self.review_node(broker, now);
    }

    /// Ends the linger of every batch so far.
    pub(super) fn rush_all(&mut self, now: Instant) {
        self.rush_all_below(self.next_batch, now);
    }

    /// Ends the linger of every batch, now and later.
    pub(in crate::producer) fn stop_lingering(&mut self, now: Instant) {
        self.rush_all_below(u64::MAX, now);
    }

    fn rush_all_below(&mut self, serial: u64, now: Instant) {
        if self.rush_below < serial {
            self.rush_below = serial;
            // A node that is not on the agenda is held back by more than linger.
            for broker in self.due_nodes.keys().collect::<Vec<_>>() {
                self.review_node(broker, now);
            }
        }
    }
}
