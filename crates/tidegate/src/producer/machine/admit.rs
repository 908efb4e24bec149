//! Letting records in, or making their senders wait.

use std::task::Waker;

use tidegate_wire::batch::NewRecord;
use tokio::time::Instant;

use super::ProducerMachine;
use super::batch::CreatedAt;
use super::blocked::{Destination, WaitToken};
use super::budget::{Account, BATCH_OVERHEAD};
use super::partition::PartitionChoice;
use super::queue::QueueId;
use super::route::TopicId;
use crate::error::{Error, ErrorKind};
use crate::producer::encoding::Headers;
use crate::producer::promise::BatchPromise;
use crate::record::Record;

/// The smallest buffer for a batch: room for its header and a small record.
const MIN_CAPACITY: usize = 256;

/// A batch starts at the size of the one before only while that is this small a part of the free bytes, or its
/// partition holds as much already. Beyond that, spare capacity in many partitions would crowd out records.
const HINT_SHARE: usize = 16;

/// Why a record was not admitted.
#[derive(Debug)]
pub(in crate::producer) enum AdmitError {
    /// There is no room for it now, or others are waiting for that room.
    NoRoom(Destination),
    /// The user's partitioner must be asked first.
    NeedsPartition {
        partition_count: i32,
    },
    Fatal(Error),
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

impl ProducerMachine {
    /// Appends a record to a batch, and returns that batch and the record's index in it.
    ///
    /// `token` is the sender's, if it has been waiting, and `choice` is for this record, if one was needed.
    /// `now` is asked only when a batch opens or grows.
    #[inline]
    pub(in crate::producer) fn admit<'a>(
        &mut self,
        record: &Record<'_>,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        token: Option<&WaitToken>,
        choice: Option<&PartitionChoice>,
        now: impl FnOnce() -> Instant,
    ) -> Result<(&mut BatchPromise, u32), AdmitError> {
        if let Some(reason) = &self.closed {
            return Err(AdmitError::Fatal(reason.clone()));
        }
        let topic = self.topic_id(record.get_topic()).map_err(AdmitError::Fatal)?;
        if new_record.size_alone() > self.topics[topic].max_record_bytes {
            return Err(AdmitError::Fatal(self.too_large(topic, new_record.size_alone())));
        }
        let destination = self.find_destination(topic, record, token, choice)?;
        let explicit_partition = record.get_partition();
        let (queue, index) = match self.push(destination, new_record, explicit_partition) {
            Some(pushed) => pushed,
            None => self.make_room_and_push(
                destination,
                new_record,
                explicit_partition,
                token.is_some(),
                now(),
            )?,
        };
        self.meter.counts.admitted += 1;
        Ok((self.open_promise(queue), index))
    }

    /// Finds where a record should go, unless senders are waiting ahead of it.
    #[inline(always)]
    fn find_destination(
        &mut self,
        topic: TopicId,
        record: &Record<'_>,
        token: Option<&WaitToken>,
        choice: Option<&PartitionChoice>,
    ) -> Result<Destination, AdmitError> {
        // Those who began to wait before the topic's metadata came are ahead of those who wait for a partition.
        let unrouted = Destination::Queue(self.topics[topic].unrouted);
        match token {
            Some(token) if !self.blocked.is_first(token) => {
                return Err(AdmitError::NoRoom(token.destination));
            }
            Some(token) if token.destination != unrouted || !self.topics[topic].is_routed() => {
                return Ok(token.destination);
            }
            None if self.blocked.has(unrouted) => return Err(AdmitError::NoRoom(unrouted)),
            _ => {}
        }
        let destination = self.route(topic, record, choice)?;
        if self.blocked.has(destination) {
            Err(AdmitError::NoRoom(destination))
        } else {
            Ok(destination)
        }
    }

    /// The path of nearly every record: into capacity that is already paid for.
    #[inline]
    pub(super) fn push<'a>(
        &mut self,
        destination: Destination,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        explicit_partition: Option<i32>,
    ) -> Option<(QueueId, u32)> {
        let queue = match destination {
            Destination::Queue(queue) => queue,
            Destination::Any(topic) => self.topics[topic]
                .sticky
                .filter(|&queue| !self.blocked.has(Destination::Queue(queue)))?,
        };
        Some((queue, self.queues[queue].batches.back_mut()?.push(new_record, explicit_partition)?))
    }

    #[inline(never)]
    fn make_room_and_push<'a>(
        &mut self,
        destination: Destination,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        explicit_partition: Option<i32>,
        has_waited: bool,
        now: Instant,
    ) -> Result<(QueueId, u32), AdmitError> {
        let queue = match destination {
            Destination::Queue(queue) => queue,
            Destination::Any(topic) => self.choose_sticky(topic, new_record, has_waited, now),
        };
        let overtakes = destination != Destination::Queue(queue)
            && !has_waited
            && self.blocked.has(Destination::Queue(queue));
        let growth = self.growth(queue, new_record);
        if overtakes || !self.has_room(queue, growth.cost, now) {
            self.free_up_room(queue, now);
            return Err(AdmitError::NoRoom(destination));
        }
        let created = CreatedAt { at: now, serial: self.next_batch };
        let growth = self.with_hint(queue, growth, now);
        Ok((queue, self.grow_and_push(queue, growth, new_record, explicit_partition, created, now)))
    }

    /// Capacities are powers of two up to the batch limit, so that growing copies little and buffers can be reused.
    pub(super) fn growth<'a>(
        &mut self,
        id: QueueId,
        new_record: &NewRecord<'a, impl Headers<'a>>,
    ) -> Growth {
        let queue = &mut self.queues[id];
        let limit = self.topics[queue.topic].batch_bytes;
        if let Some(open) = queue.batches.back_mut().and_then(|batch| batch.builder())
            && let size = open.size_with(new_record)
            && size <= limit
        {
            let capacity = capacity_for(size, limit).max(open.capacity());
            return Growth { capacity, extends: true, cost: capacity - open.capacity() };
        }
        let capacity = capacity_for(new_record.size_alone(), limit);
        Growth { capacity, extends: false, cost: capacity + BATCH_OVERHEAD }
    }

    fn with_hint(&self, id: QueueId, growth: Growth, now: Instant) -> Growth {
        let queue = &self.queues[id];
        let limit = self.topics[queue.topic].batch_bytes;
        let capacity = capacity_for(queue.last_batch_size().min(limit), limit);
        let hinted = Growth { capacity, extends: false, cost: capacity + BATCH_OVERHEAD };
        let helps = !growth.extends && capacity > growth.capacity;
        let modest = capacity <= (self.budget.free() / HINT_SHARE).max(queue.usage.bytes());
        let affordable = || modest && self.has_room(id, hinted.cost, now);
        if helps && affordable() { hinted } else { growth }
    }

    /// Carries out `growth`, whether or not the budget allows it, and returns the record's index.
    pub(super) fn grow_and_push<'a>(
        &mut self,
        id: QueueId,
        growth: Growth,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        explicit_partition: Option<i32>,
        created: CreatedAt,
        now: Instant,
    ) -> u32 {
        if growth.extends {
            self.extend_open_batch(id, growth);
        } else {
            self.track(self.queues[id].topic);
            let batch = self.new_batch(id, growth.capacity, created);
            self.queues[id].close_open_batch();
            self.queues[id].batches.push_back(batch);
        }
        let (_, index) = self
            .push(Destination::Queue(id), new_record, explicit_partition)
            .expect("the batch has just been given the capacity");
        if !growth.extends {
            if new_record.size_alone() >= self.topics[self.queues[id].topic].batch_bytes {
                self.queues[id].close_open_batch();
            }
            self.reschedule(id, now);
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
            self.budget.charge(&mut queue.usage, growth.cost);
            self.budget.recycle(outgrown);
        }
    }

    #[inline]
    pub(super) fn open_promise(&mut self, queue: QueueId) -> &mut BatchPromise {
        let open = self.queues[queue].batches.back_mut();
        &mut open.expect("a record has just been pushed to this queue").promise
    }

    pub(super) fn has_room(&self, queue: QueueId, bytes: usize, now: Instant) -> bool {
        bytes == 0 || self.budget.allows(&self.queues[queue].usage, bytes, self.drains(queue, now))
    }

    pub(super) fn drains(&self, id: QueueId, now: Instant) -> bool {
        let queue = &self.queues[id];
        match queue.account() {
            Account::Broker(broker) => self
                .nodes
                .get(&broker)
                .is_none_or(|node| !node.is_stalled(self.budget.load(&queue.usage), now)),
            Account::Unrouted => queue.last_error.is_none(),
            Account::Stuck => false,
        }
    }

    /// Ends the linger of the batches that keep a queue from growing.
    ///
    /// That is left to its own broker's if they can do it, so that a broker that hangs does not shrink the batches
    /// of the others.
    fn free_up_room(&mut self, id: QueueId, now: Instant) {
        match self.queues[id].account() {
            account @ Account::Broker(broker) if self.budget.held_by(account) > 0 => {
                self.end_linger(broker, now)
            }
            Account::Stuck if self.queues[id].usage.bytes() > 0 => {}
            _ => self.end_all_linger(now),
        }
    }

    /// Queues a sender for the destination that had no room, or keeps its position there.
    pub(in crate::producer) fn wait_for_room(
        &mut self,
        token: &mut Option<WaitToken>,
        destination: Destination,
        waker: &Waker,
    ) {
        match token {
            Some(token) if token.destination == destination => {
                self.blocked.update_waker(token, waker, &mut self.effects)
            }
            _ => {
                self.meter.counts.waits += u64::from(token.is_none());
                self.stop_waiting(token);
                *token = Some(self.blocked.push(destination, waker));
            }
        }
    }

    #[inline]
    pub(in crate::producer) fn stop_waiting(&mut self, token: &mut Option<WaitToken>) {
        if let Some(token) = token.take() {
            self.blocked.remove(token, &mut self.effects);
        }
    }

    /// Wakes the senders that may now fit. One that waits on a stalled broker sleeps on.
    pub(super) fn wake_blocked_senders(&mut self, now: Instant) {
        if !self.budget.take_room_freed() {
            return;
        }

        for (destination, waker) in self.blocked.firsts() {
            let may_fit = match destination {
                // What it needs changes as batches leave, so the test is whether the queue may grow at all.
                Destination::Queue(id) if self.queues[id].partition.is_some() => {
                    self.has_room(id, 1, now)
                }
                Destination::Queue(_) | Destination::Any(_) => true,
            };
            if may_fit {
                self.effects.wake(waker.clone());
            }
        }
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
