//! Putting queues and nodes where they belong after a change, and their timers.

use tokio::time::Instant;

use super::ProducerMachine;
use super::batch::{Batch, BatchKey};
use super::budget::Account;
use super::node::{ConnectionState, DEFAULT_LINGER, ReadyEntry};
use super::queue::{Queue, QueueId};
use crate::stats::OutputWait;
use crate::time::after;
use crate::topic::BrokerId;

impl ProducerMachine {
    /// Derives a queue's account, timer, ready entry and waiting reason from its state.
    pub(super) fn reschedule(&mut self, id: QueueId, now: Instant) {
        self.add_to_txn(id);
        self.recover_if_drained(id);
        let queue = &mut self.queues[id];
        if queue.batches.is_empty() {
            queue.reset_backoff();
        } else if queue.leader.is_none() && queue.retry.is_due(now) {
            self.wait_for_leader(id, now);
        }
        let queue = &mut self.queues[id];
        let account = queue.account();
        let moved = self.budget.transfer(&mut queue.usage, account);
        if !self.admission.is_idle() {
            self.update_lines_of(id, moved, now);
        }
        let queue = &self.queues[id];
        self.due_queues
            .set(id, self.expiry(queue).into_iter().chain(queue.retry.deadline(now)).min());
        self.update_ready_entry(id, now);
    }

    /// Asks for metadata after each back-off. It does not before the first, since a new topic is getting some anyway.
    fn wait_for_leader(&mut self, id: QueueId, now: Instant) {
        if self.queues[id].retry.failures() > 0 {
            self.refresh_topic_of(id);
            self.log_no_leader(id);
        }
        self.queues[id].retry.on_failure(now, self.limits.backoff, &mut self.rng);
    }

    fn update_ready_entry(&mut self, id: QueueId, now: Instant) {
        let queue = &self.queues[id];
        let next = queue.leader.zip(queue.next_to_send(self.limits.idempotent, now));
        let awaited = next.is_some_and(|(_, batch)| batch.awaited);
        let ready_entry = next.map(|(leader, batch)| (leader, self.ready_entry_of(batch)));
        let previous = std::mem::replace(&mut self.queues[id].ready_entry, ready_entry);
        self.update_wait_reason(id, now);
        if let Some((broker, old)) = previous.filter(|_| previous != ready_entry) {
            let node = self.nodes.entry(broker).or_default();
            node.ready.remove(&old);
            node.closed -= usize::from(old.is_closed);
            node.awaited &= !node.ready.is_empty();
            self.reschedule_node(broker, now);
        }
        if let Some((broker, new)) = ready_entry.filter(|_| previous != ready_entry || awaited) {
            let node = self.nodes.entry(broker).or_default();
            if node.ready.insert(new) {
                node.closed += usize::from(new.is_closed);
            }
            node.awaited |= awaited;
            self.reschedule_node(broker, now);
        }
    }

    fn ready_entry_of(&self, batch: &Batch) -> ReadyEntry {
        let linger = self.limits.linger.unwrap_or(DEFAULT_LINGER);
        let due = if batch.closed { batch.created.at } else { after(batch.created.at, linger) };
        ReadyEntry {
            due,
            serial: batch.created.serial,
            queue: batch.key.queue,
            is_closed: batch.closed,
        }
    }

    /// When the oldest batch runs out of time. One that is being sealed is seen to when it comes back.
    fn expiry(&self, queue: &Queue) -> Option<Instant> {
        let oldest = queue.batches.front().filter(|batch| batch.payload.is_some())?;
        Some(after(oldest.created.at, self.timeout_of(queue)))
    }

    pub(super) fn on_timer(&mut self, id: QueueId, now: Instant) {
        while self.expiry(&self.queues[id]).is_some_and(|expiry| expiry <= now) {
            self.expire_oldest(id);
        }

        self.reschedule(id, now);
    }

    /// Derives when a node next sends, and what its queues are waiting for until then.
    pub(super) fn reschedule_node(&mut self, broker: BrokerId, now: Instant) {
        let (linger, brokers) = (self.limits.linger, self.nodes.len());
        let window = self.window(broker);
        let node = self.nodes.entry(broker).or_default();
        node.throttled_until.take_if(|until| *until <= now);
        let has_work = !node.ready.is_empty();
        let (reason, due) = match node.connection {
            _ if node.throttled_until.is_some() => (OutputWait::Throttle, node.throttled_until),
            // The connection is opened while the first batch lingers.
            ConnectionState::Disconnected => (OutputWait::Connection, Some(now)),
            ConnectionState::Connecting => (OutputWait::Connection, None),
            ConnectionState::Connected if !self.producer_id.is_ready() => {
                (OutputWait::ProducerId, None)
            }
            ConnectionState::Connected if node.in_flight >= self.limits.max_in_flight => {
                (OutputWait::InFlightLimit, None)
            }
            ConnectionState::Connected if node.sealing >= self.limits.max_sealing => {
                (OutputWait::Batching, None)
            }
            ConnectionState::Connected if node.is_linger_over(self.linger_from) => {
                (OutputWait::Batching, Some(now))
            }
            ConnectionState::Connected if node.in_flight >= window => {
                (OutputWait::InFlightLimit, None)
            }
            ConnectionState::Connected => {
                // While senders wait for room, a request that left early would only be a smaller one.
                let spacing = node.round_trips.spacing(window).filter(|_| self.admission.is_idle());
                (OutputWait::Batching, node.due(linger, spacing, brokers, now))
            }
        };
        node.waits.switch(Some(reason), now);
        self.due_nodes.set(broker, due.filter(|_| has_work));
        if has_work {
            self.request_producer_id();
        }
    }

    /// How many requests a broker may have in flight before batches that could still grow wait for a reply.
    fn window(&self, broker: BrokerId) -> usize {
        let limit = self.limits.max_in_flight;
        let Some(node) = self.nodes.get(&broker) else { return limit };
        let backlog = self.budget.used_by(Account::Broker(broker));
        let fills_request = node.closed > 0 || backlog / self.limits.request_bytes > node.in_flight;
        if self.limits.adapts_in_flight && !fills_request && self.admission.is_idle() {
            node.round_trips.window(limit)
        } else {
            limit
        }
    }

    /// Whether a new batch for this broker would wait for more than its linger.
    pub(super) fn is_busy(&self, broker: BrokerId, now: Instant) -> bool {
        self.nodes.get(&broker).is_some_and(|node| {
            node.in_flight >= self.window(broker)
                || node.throttled_until.is_some_and(|until| now < until)
                || (node.silent_since.is_some() && !node.round_trips.is_measured())
        })
    }

    /// Whether a queue's last batch is past its linger, and its broker is the reason. Age alone says little: a batch
    /// is due from the start without a linger, or if its records waited for metadata.
    pub(super) fn is_held_up(&self, id: QueueId, now: Instant) -> bool {
        let queue = &self.queues[id];
        queue.batches.back().is_some_and(|batch| self.ready_entry_of(batch).due < now)
            && queue.leader.is_some_and(|broker| self.is_busy(broker, now))
    }

    /// Somebody awaits this batch, so it need not linger on an idle link.
    pub(in crate::producer) fn on_batch_awaited(&mut self, key: BatchKey, now: Instant) {
        // Only the last batch of a queue can be open, and the others do not linger.
        if let Some(batch) =
            self.queues[key.queue].batches.back_mut().filter(|last| last.key == key && !last.closed)
        {
            batch.awaited = true;
            self.reschedule(key.queue, now);
        }
    }

    /// Ends the linger of the batches that one broker has now.
    pub(super) fn end_linger(&mut self, broker: BrokerId, now: Instant) {
        let node = self.nodes.entry(broker).or_default();
        if node.linger_from < self.next_batch {
            node.linger_from = self.next_batch;
            self.reschedule_node(broker, now);
        }
    }

    /// Ends the linger of every batch so far.
    pub(super) fn end_all_linger(&mut self, now: Instant) {
        self.end_all_linger_below(self.next_batch, now);
    }

    /// Ends the linger of every batch, now and later.
    pub(in crate::producer) fn stop_lingering(&mut self, now: Instant) {
        self.end_all_linger_below(u64::MAX, now);
    }

    fn end_all_linger_below(&mut self, serial: u64, now: Instant) {
        if self.linger_from < serial {
            self.linger_from = serial;
            let waiting = self.nodes.iter().filter(|(_, node)| !node.ready.is_empty());
            for broker in waiting.map(|(&broker, _)| broker).collect::<Vec<_>>() {
                self.reschedule_node(broker, now);
            }
        }
    }
}
