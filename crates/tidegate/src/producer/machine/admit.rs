//! Letting records in, or making their senders wait.

use std::task::Waker;

use tidegate_wire::batch::{HEADER_SIZE, NewRecord};
use tokio::time::Instant;

use super::ProducerMachine;
use super::batch::CreatedAt;
use super::blocked::{Destination, WaitToken};
use super::budget::{Account, BATCH_OVERHEAD};
use super::contend::Refusal;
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
/// partition holds as much already. Beyond that, spare capacity in many partitions would crowd out records. Beside
/// stalled accounts the free bytes are mostly out of reach, so there it must be this small a part of its own room.
const HINT_SHARE: usize = 16;

/// Why a record was not admitted.
#[derive(Debug)]
pub(in crate::producer) enum AdmitError {
    /// There is no room for it now, or others are waiting for that room.
    NoRoom,
    /// The user's partitioner must be asked first.
    NeedsPartition {
        partition_count: i32,
    },
    Fatal(Error),
}

/// Who offers a record.
#[derive(Debug)]
pub(in crate::producer) struct Sender<'a> {
    /// Set while it waits. Whoever gives up must pass it to [`ProducerMachine::stop_waiting`].
    pub(in crate::producer) token: &'a mut Option<WaitToken>,
    /// `None` if it will not wait.
    pub(in crate::producer) waker: Option<&'a Waker>,
}

/// Which room a record may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// Only what nobody waits for.
    Ordinary,
    /// Also what has been reserved for turns, and ahead of those who wait.
    Turn,
    /// The same, but only in the account that gave the turn, and short of its headroom. Keyless records would
    /// otherwise take the room of every broker with the turns of one.
    TurnIn(Account),
}

impl Access {
    fn has_turn_in(self, account: Account) -> bool {
        self == Self::Turn || self == Self::TurnIn(account)
    }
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
    /// Without room, a sender that has a waker begins to wait. `choice` is for this record, if one was needed.
    /// `now` is asked only when more happens than a record going into room that is paid for.
    #[inline]
    pub(in crate::producer) fn admit<'a>(
        &mut self,
        record: &Record<'_>,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        sender: &mut Sender<'_>,
        choice: Option<&PartitionChoice>,
        mut now: impl FnMut() -> Instant,
    ) -> Result<(&mut BatchPromise, u32), AdmitError> {
        if let Some(reason) = &self.closed {
            return Err(AdmitError::Fatal(reason.clone()));
        }
        let topic = self.topic_id(record.get_topic()).map_err(AdmitError::Fatal)?;
        if new_record.size_alone() > self.topics[topic].max_record_bytes {
            return Err(AdmitError::Fatal(self.too_large(topic, new_record.size_alone())));
        }
        let (queue, index) = if self.admission.is_idle() {
            let destination = self.route(topic, record, choice)?;
            let partition = record.get_partition();
            match self.push(destination, new_record, partition, Access::Turn) {
                Some(pushed) => pushed,
                None => self.admit_growing(destination, new_record, partition, sender, now())?,
            }
        } else {
            self.admit_contended(topic, record, new_record, sender, choice, now)?
        };
        self.meter.counts.admitted += 1;
        Ok((self.open_promise(queue), index))
    }

    #[inline(never)]
    fn admit_growing<'a>(
        &mut self,
        destination: Destination,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        explicit_partition: Option<i32>,
        sender: &mut Sender<'_>,
        now: Instant,
    ) -> Result<(QueueId, u32), AdmitError> {
        self.make_room_and_push(destination, new_record, explicit_partition, Access::Ordinary, now)
            .map_err(|cost| {
                let size = new_record.size_alone();
                self.refuse(Refusal { destination, size, cost: Some(cost) }, sender, now)
            })
    }

    /// The path of nearly every record: into capacity that is already paid for.
    #[inline]
    pub(super) fn push<'a>(
        &mut self,
        destination: Destination,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        explicit_partition: Option<i32>,
        access: Access,
    ) -> Option<(QueueId, u32)> {
        let queue = match destination {
            Destination::Queue(queue) => queue,
            Destination::Any(topic) => {
                self.topics[topic].sticky.filter(|&queue| !self.would_overtake(queue, access))?
            }
        };
        Some((queue, self.queues[queue].batches.back_mut()?.push(new_record, explicit_partition)?))
    }

    #[inline]
    pub(super) fn would_overtake(&self, queue: QueueId, access: Access) -> bool {
        access == Access::Ordinary && self.admission.has_senders(Destination::Queue(queue))
    }

    /// Fails with what the record would cost.
    #[inline(never)]
    pub(super) fn make_room_and_push<'a>(
        &mut self,
        destination: Destination,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        explicit_partition: Option<i32>,
        access: Access,
        now: Instant,
    ) -> Result<(QueueId, u32), usize> {
        self.find_stalled_brokers(now);
        let queue = match destination {
            Destination::Queue(queue) => queue,
            Destination::Any(topic) => self.choose_sticky(topic, new_record, access, now),
        };
        let growth = self.growth(queue, new_record);
        let mut has_room = self.has_room(queue, growth.cost, access, now);
        if !has_room && access != Access::Ordinary && self.pool_tickets(destination) {
            has_room = self.has_room(queue, growth.cost, access, now);
        }
        if !has_room || self.would_overtake(queue, access) {
            self.free_up_room(queue, now);
            return Err(growth.cost);
        }
        let created = CreatedAt { at: now, serial: self.next_batch };
        let growth = self.with_hint(queue, growth, access, now);
        let account = self.queues[queue].account();
        if access.has_turn_in(account) {
            self.budget.draw(account, growth.cost);
        }
        Ok((queue, self.grow_and_push(queue, growth, new_record, explicit_partition, created, now)))
    }

    /// What a record of this size costs in a new batch.
    pub(super) fn cost_alone(&self, destination: Destination, size: usize) -> usize {
        capacity_for(size, self.topics[self.topic_of(destination)].batch_bytes) + BATCH_OVERHEAD
    }

    pub(super) fn topic_of(&self, destination: Destination) -> TopicId {
        match destination {
            Destination::Queue(queue) => self.queues[queue].topic,
            Destination::Any(topic) => topic,
        }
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
            // A split can lower the limit below a capacity that is already paid for.
            && size <= limit.max(open.capacity())
        {
            let capacity = capacity_for(size, limit).max(open.capacity());
            return Growth { capacity, extends: true, cost: capacity - open.capacity() };
        }
        let capacity = capacity_for(new_record.size_alone(), limit);
        Growth { capacity, extends: false, cost: capacity + BATCH_OVERHEAD }
    }

    fn with_hint(&self, id: QueueId, growth: Growth, access: Access, now: Instant) -> Growth {
        let queue = &self.queues[id];
        let limit = self.topics[queue.topic].batch_bytes;
        let capacity = capacity_for(queue.last_batch_size().min(limit), limit);
        let hinted = Growth { capacity, extends: false, cost: capacity + BATCH_OVERHEAD };
        if growth.extends || capacity <= growth.capacity {
            return growth;
        }
        let account = queue.account();
        let modest = match self.budget.has_stalled_bytes() {
            true => self.budget.room(account, self.health(account, now)) / HINT_SHARE,
            false => (self.budget.free() / HINT_SHARE).max(queue.usage.bytes()),
        };
        if capacity <= modest && self.has_room(id, hinted.cost, access, now) {
            hinted
        } else {
            growth
        }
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
            .push(Destination::Queue(id), new_record, explicit_partition, Access::Turn)
            .expect("the batch has just been given the capacity");
        if !growth.extends {
            if new_record.size_alone() >= self.topics[self.queues[id].topic].batch_bytes {
                self.queues[id].close_open_batch();
            }
            self.reschedule(id, now);
        } else if let Some(leader) = self.queues[id].leader {
            // Its backlog may now fill a request.
            self.reschedule_node(leader, now);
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

    pub(super) fn has_room(&self, id: QueueId, bytes: usize, access: Access, now: Instant) -> bool {
        let queue = &self.queues[id];
        let account = queue.account();
        let has_turn = access.has_turn_in(account);
        if bytes == 0 || (!has_turn && self.admission.is_contended(account)) {
            return bytes == 0;
        }
        let mut room = self.budget.room(account, self.health(account, now));
        if let Access::TurnIn(_) = access {
            room = room.saturating_sub(self.headroom(account, now));
        }
        let reserved = if has_turn { self.budget.undrawn(account) } else { 0 };
        self.budget.fits_queue(queue.usage.bytes(), bytes) && bytes.saturating_sub(reserved) <= room
    }

    /// Ends the linger of the batches that keep a queue from growing.
    ///
    /// That is left to its own broker's if they can do it, so that a broker that hangs does not shrink the batches
    /// of the others.
    pub(super) fn free_up_room(&mut self, id: QueueId, now: Instant) {
        match self.queues[id].account() {
            account @ Account::Broker(broker) if self.budget.used_by(account) > 0 => {
                self.end_linger(broker, now)
            }
            Account::Broker(broker) => {
                self.probe_if_unknown(broker, now);
                self.end_all_linger(now);
            }
            Account::Stuck if self.queues[id].usage.bytes() > 0 => {}
            Account::Stuck | Account::Unrouted => self.end_all_linger(now),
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

/// What a record counts for in a turn, given its size in a batch of its own.
#[inline]
pub(super) fn record_bytes(size_alone: usize) -> usize {
    size_alone - HEADER_SIZE
}

fn capacity_for(size: usize, limit: usize) -> usize {
    size.max(MIN_CAPACITY).next_power_of_two().min(limit).max(size)
}
