//! Letting records in, or making their senders wait.

use std::task::Waker;

use tidegate_wire::batch::Draft;
use tokio::time::Instant;

use super::Machine;
use super::batch::Birth;
use super::budget::{Account, BATCH_OVERHEAD};
use super::lines::{Place, Target};
use super::queue::QueueId;
use super::route::TopicId;
use crate::error::{Error, ErrorKind};
use crate::producer::contents::Headers;
use crate::producer::slot::Handle;
use crate::record::Record;

/// The smallest buffer for a batch: room for its header and a small record.
const MIN_CAPACITY: usize = 256;

/// A batch starts at the size of the one before only while that is this small a part of the free bytes, or its
/// partition holds as much already. Beyond that, spare capacity in many partitions would crowd out records.
const HINT_SHARE: usize = 16;

/// Why a record was not admitted.
#[derive(Debug)]
pub(in crate::producer) enum Refusal {
    /// There is no room for it now, or others are waiting for that room.
    NoRoom(Target),
    Never(Error),
}

/// How a queue can take a record that its open batch has no capacity for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Growth {
    /// The capacity of the open batch from then on, or of a new one.
    capacity: usize,
    pub(super) extends: bool,
    /// What the budget is charged for it.
    pub(super) cost: usize,
}

impl Machine {
    /// Appends a record to a batch, and returns that batch and the record's index in it.
    ///
    /// `place` is the sender's, if it has been waiting. `now` is asked only when a batch opens or grows.
    #[inline]
    pub(in crate::producer) fn admit<'a>(
        &mut self,
        record: &Record<'_>,
        draft: &Draft<'a, impl Headers<'a>>,
        place: Option<&Place>,
        now: impl FnOnce() -> Instant,
    ) -> Result<(&mut Handle, u32), Refusal> {
        if let Some(reason) = &self.closed {
            return Err(Refusal::Never(reason.clone()));
        }
        let topic = self.topic_id(record.get_topic()).map_err(Refusal::Never)?;
        if draft.size_alone() > self.topics[topic].max_record_bytes {
            return Err(Refusal::Never(self.too_large(topic, draft.size_alone())));
        }
        let target = self.take_turn(topic, record, place)?;
        let pin = record.get_partition();
        let (queue, index) = match self.push(target, draft, pin) {
            Some(pushed) => pushed,
            None => self.make_room_and_push(target, draft, pin, place.is_some(), now())?,
        };
        self.meter.counts.admitted += 1;
        Ok((self.open_handle(queue), index))
    }

    /// Finds where a record should go, unless senders are waiting ahead of it.
    #[inline(always)]
    fn take_turn(
        &mut self,
        topic: TopicId,
        record: &Record<'_>,
        place: Option<&Place>,
    ) -> Result<Target, Refusal> {
        // Those who began to wait before the topic's metadata came are ahead of every partition's line.
        let unrouted = Target::Queue(self.topics[topic].unrouted);
        match place {
            Some(place) if !self.lines.is_first(place) => {
                return Err(Refusal::NoRoom(place.target));
            }
            Some(place) if place.target != unrouted || !self.topics[topic].is_routed() => {
                return Ok(place.target);
            }
            None if self.lines.has(unrouted) => return Err(Refusal::NoRoom(unrouted)),
            _ => {}
        }
        let target = self.route(topic, record).map_err(Refusal::Never)?;
        if self.lines.has(target) { Err(Refusal::NoRoom(target)) } else { Ok(target) }
    }

    /// The path of nearly every record: into capacity that is already paid for.
    #[inline]
    pub(super) fn push<'a>(
        &mut self,
        target: Target,
        draft: &Draft<'a, impl Headers<'a>>,
        pin: Option<i32>,
    ) -> Option<(QueueId, u32)> {
        let queue = match target {
            Target::Queue(queue) => queue,
            Target::Any(topic) => {
                self.topics[topic].sticky.filter(|&queue| !self.lines.has(Target::Queue(queue)))?
            }
        };
        Some((queue, self.queues[queue].batches.back_mut()?.push(draft, pin)?))
    }

    #[inline(never)]
    fn make_room_and_push<'a>(
        &mut self,
        target: Target,
        draft: &Draft<'a, impl Headers<'a>>,
        pin: Option<i32>,
        has_waited: bool,
        now: Instant,
    ) -> Result<(QueueId, u32), Refusal> {
        let queue = match target {
            Target::Queue(queue) => queue,
            Target::Any(topic) => self.choose(topic, draft, has_waited, now),
        };
        let jumps_line =
            target != Target::Queue(queue) && !has_waited && self.lines.has(Target::Queue(queue));
        let growth = self.growth(queue, draft);
        if jumps_line || !self.has_room(queue, growth.cost, now) {
            self.relieve(queue, now);
            return Err(Refusal::NoRoom(target));
        }
        let birth = Birth { at: now, serial: self.next_batch };
        let growth = self.with_hint(queue, growth, now);
        Ok((queue, self.grow_and_push(queue, growth, draft, pin, birth, now)))
    }

    /// Capacities are powers of two up to the batch limit, so that growing copies little and buffers can be reused.
    pub(super) fn growth<'a>(
        &mut self,
        id: QueueId,
        draft: &Draft<'a, impl Headers<'a>>,
    ) -> Growth {
        let queue = &mut self.queues[id];
        let limit = self.topics[queue.topic].batch_bytes;
        if let Some(open) = queue.batches.back_mut().and_then(|batch| batch.builder())
            && let size = open.size_with(draft)
            && size <= limit
        {
            let capacity = capacity_for(size, limit).max(open.capacity());
            return Growth { capacity, extends: true, cost: capacity - open.capacity() };
        }
        let capacity = capacity_for(draft.size_alone(), limit);
        Growth { capacity, extends: false, cost: capacity + BATCH_OVERHEAD }
    }

    fn with_hint(&self, id: QueueId, growth: Growth, now: Instant) -> Growth {
        let queue = &self.queues[id];
        let limit = self.topics[queue.topic].batch_bytes;
        let capacity = capacity_for(queue.last_batch_size().min(limit), limit);
        let hinted = Growth { capacity, extends: false, cost: capacity + BATCH_OVERHEAD };
        let helps = !growth.extends && capacity > growth.capacity;
        let modest = capacity <= (self.budget.free() / HINT_SHARE).max(queue.holding.bytes());
        let affordable = || modest && self.has_room(id, hinted.cost, now);
        if helps && affordable() { hinted } else { growth }
    }

    /// Carries out `growth`, whether or not the budget allows it, and returns the record's index.
    pub(super) fn grow_and_push<'a>(
        &mut self,
        id: QueueId,
        growth: Growth,
        draft: &Draft<'a, impl Headers<'a>>,
        pin: Option<i32>,
        birth: Birth,
        now: Instant,
    ) -> u32 {
        if growth.extends {
            self.extend_open_batch(id, growth);
        } else {
            self.track(self.queues[id].topic);
            let batch = self.new_batch(id, growth.capacity, birth);
            self.queues[id].close_open_batch();
            self.queues[id].batches.push_back(batch);
        }
        let (_, index) = self
            .push(Target::Queue(id), draft, pin)
            .expect("the batch has just been given the capacity");
        if !growth.extends {
            if draft.size_alone() >= self.topics[self.queues[id].topic].batch_bytes {
                self.queues[id].close_open_batch();
            }
            self.review(id, now);
        }
        index
    }

    fn extend_open_batch(&mut self, id: QueueId, growth: Growth) {
        let queue = &mut self.queues[id];
        if growth.cost > 0
            && let Some(batch) = queue.batches.back_mut()
            && let Some(open) = batch.builder()
        {
            let outgrown = open.move_to(self.budget.buffer(growth.capacity));
            batch.charge += growth.cost;
            self.budget.charge(&mut queue.holding, growth.cost);
            self.budget.recycle(outgrown);
        }
    }

    #[inline]
    pub(super) fn open_handle(&mut self, queue: QueueId) -> &mut Handle {
        let open = self.queues[queue].batches.back_mut();
        &mut open.expect("a record has just been pushed to this queue").handle
    }

    pub(super) fn has_room(&self, queue: QueueId, bytes: usize, now: Instant) -> bool {
        bytes == 0
            || self.budget.allows(&self.queues[queue].holding, bytes, self.drains(queue, now))
    }

    pub(super) fn drains(&self, id: QueueId, now: Instant) -> bool {
        let queue = &self.queues[id];
        match queue.account() {
            Account::Broker(broker) => self
                .nodes
                .get(&broker)
                .is_none_or(|node| !node.is_stalled(self.budget.load(&queue.holding), now)),
            Account::Unrouted => queue.last_error.is_none(),
            Account::Stuck => false,
        }
    }

    /// Ends the linger of the batches that keep a queue from growing.
    ///
    /// That is left to its own broker's if they can do it, so that a broker that hangs does not shrink the batches
    /// of the others.
    fn relieve(&mut self, id: QueueId, now: Instant) {
        match self.queues[id].account() {
            account @ Account::Broker(broker) if self.budget.held_by(account) > 0 => {
                self.rush(broker, now)
            }
            Account::Stuck if self.queues[id].holding.bytes() > 0 => {}
            _ => self.rush_all(now),
        }
    }

    /// Puts a sender in the line that it was refused for, or keeps it there.
    pub(in crate::producer) fn wait(
        &mut self,
        place: &mut Option<Place>,
        target: Target,
        waker: &Waker,
    ) {
        match place {
            Some(place) if place.target == target => self.lines.stay(place, waker),
            _ => {
                self.meter.counts.waits += u64::from(place.is_none());
                self.leave(place);
                *place = Some(self.lines.join(target, waker));
            }
        }
    }

    #[inline]
    pub(in crate::producer) fn leave(&mut self, place: &mut Option<Place>) {
        if let Some(place) = place.take() {
            self.lines.leave(place, &mut self.effects.wakers);
        }
    }

    /// Wakes the senders that may now fit. One that waits on a stalled broker sleeps on.
    pub(super) fn offer_room(&mut self, now: Instant) {
        if !self.budget.take_eased() {
            return;
        }
        let mut wakers = std::mem::take(&mut self.effects.wakers);
        for (target, waker) in self.lines.firsts() {
            let may_fit = match target {
                // What it needs changes as batches leave, so the test is whether the queue may grow at all.
                Target::Queue(id) if self.queues[id].partition.is_some() => {
                    self.has_room(id, 1, now)
                }
                Target::Queue(_) | Target::Any(_) => true,
            };
            wakers.extend(may_fit.then(|| waker.clone()));
        }
        self.effects.wakers = wakers;
    }

    #[cold]
    fn too_large(&self, topic: TopicId, size: usize) -> Error {
        let topic = &self.topics[topic];
        let setting = if size + BATCH_OVERHEAD > self.limits.buffer_bytes {
            "buffer_bytes"
        } else {
            "max_request_bytes"
        };
        let (name, limit) = (&topic.name, topic.max_record_bytes);
        let message = format!(
            "a record for `{name}` takes {size} bytes, and the producer can send no more than {limit}; \
             raise its {setting}, and the topic's max.message.bytes if need be"
        );
        Error::new(ErrorKind::TooLarge, message)
    }
}

fn capacity_for(size: usize, limit: usize) -> usize {
    size.max(MIN_CAPACITY).next_power_of_two().min(limit).max(size)
}
