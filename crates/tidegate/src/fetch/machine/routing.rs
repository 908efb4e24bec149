//! Which partitions there are, and what metadata says of them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tidegate_wire::protocol::Uuid;
use tokio::time::Instant;

use super::logging::debug_partition;
use super::partition::{PartitionState, Route};
use super::read_error::ReadError;
use super::schedule::Status;
use super::stats::{Meter, SharedCursor};
use super::{FetchMachine, StreamId, drop_later};
use crate::cluster::{Metadata, Topic};
use crate::error::{Error, ErrorKind};
use crate::position::End;
use crate::time::after;
use crate::topic::{BrokerId, TopicPartition};

/// A topic of which at least one partition is read.
#[derive(Debug)]
pub(super) struct TopicState {
    metadata: Arc<Topic>,
    partitions: FxHashMap<i32, StreamId>,
    /// When to give up on it, while it is missing.
    missing_until: Option<Instant>,
}

impl FetchMachine {
    /// Adds a partition, in place of any earlier stream of it. It is not fetched until it is opened.
    pub(in crate::fetch) fn add(
        &mut self,
        partition: TopicPartition,
        until: Option<End>,
        metadata: &Metadata,
        now: Instant,
    ) -> (StreamId, Arc<SharedCursor>) {
        if let Some(earlier) = self.find(partition.topic(), partition.partition) {
            self.remove(earlier, now);
        }
        let id = self.next_serial();
        let shared_cursor = Arc::new(SharedCursor::default());
        if self.is_stopped {
            shared_cursor.end();
            return (id, shared_cursor);
        }
        let name = Arc::clone(&partition.topic);
        let topic = self.topics.entry(Arc::clone(&name)).or_insert_with(|| TopicState {
            metadata: Arc::new(Topic::unknown(Arc::clone(&name))),
            partitions: FxHashMap::default(),
            missing_until: None,
        });
        topic.partitions.insert(partition.partition, id);
        let known = Arc::clone(&topic.metadata);
        let meter = Meter::new(Arc::clone(&shared_cursor), now);
        self.partitions.insert(id, PartitionState::new(partition, until, id, meter, now));
        self.update_route(id, &known, now);
        if let Some(topic) = metadata.topic(&name) {
            self.update_topic(topic, now);
        }
        (id, shared_cursor)
    }

    pub(in crate::fetch) fn contains(&self, id: StreamId) -> bool {
        self.partitions.contains_key(&id)
    }

    /// Ends a partition: its reader gets nothing more, and its memory is freed.
    pub(in crate::fetch) fn remove(&mut self, id: StreamId, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        state.meter.shared_cursor.end();
        state.is_open = false;
        state.buffer = None;
        self.remainders.remove(id, state);
        self.wake(id);
        self.set_status(id, None, now);
        let Some(state) = self.partitions.remove(&id) else { return };
        let partition = &state.partition;
        if let Some(topic) = self.topics.get_mut(partition.topic()) {
            topic.partitions.remove(&partition.partition);
            if topic.partitions.is_empty() {
                self.topic_names.remove(&topic.metadata.id);
                self.topics.remove(partition.topic());
            }
        }
        drop_later(&mut self.effects, Some(state));
        self.allocate_memory(now);
    }

    pub(in crate::fetch) fn on_metadata(&mut self, metadata: &Metadata, now: Instant) {
        let topics: Vec<_> = self.topics.keys().filter_map(|name| metadata.topic(name)).collect();
        for topic in topics {
            self.update_topic(topic, now);
        }
        self.allocate_memory(now);
    }

    fn update_topic(&mut self, new: &Arc<Topic>, now: Instant) {
        let Some(topic) = self.topics.get_mut(&new.name) else { return };
        if Arc::ptr_eq(&topic.metadata, new) {
            return;
        }
        let old = std::mem::replace(&mut topic.metadata, Arc::clone(new));
        let missing = new.refusal().is_some_and(|error| error.kind() == ErrorKind::UnknownTopic);
        let until = topic.missing_until.unwrap_or(after(now, self.missing_topic_timeout));
        topic.missing_until = missing.then_some(until);
        let mut ids: Vec<_> = topic.partitions.values().copied().collect();
        ids.sort_unstable();

        if old.id != new.id {
            self.topic_names.remove(&old.id);
            if new.id != Uuid::ZERO {
                self.topic_names.insert(new.id, Arc::clone(&new.name));
            }
            // A session may know the name under its old id.
            for broker in self.brokers.values_mut() {
                broker.session.restart("a topic's id changed");
            }
        }
        for id in ids {
            self.update_route(id, new, now);
        }
    }

    fn update_route(&mut self, id: StreamId, topic: &Topic, now: Instant) {
        let Some(state) = self.partitions.get(&id) else { return };
        let known = topic.partition(state.partition.partition);
        let leader = known.and_then(|partition| partition.leader);
        let epoch = known.map(|partition| partition.epoch).filter(|epoch| *epoch >= 0);
        self.set_route(id, topic.id, leader, epoch, now);
        // With a leader to ask, the fetch itself meets the refusal.
        if let Some(error) =
            topic.refusal().filter(|error| !error.is_retriable() && leader.is_none())
        {
            self.fail_partition(id, ReadError::Failed(error), now);
        }
    }

    pub(super) fn set_route(
        &mut self,
        id: StreamId,
        topic_id: Uuid,
        leader: Option<BrokerId>,
        epoch: Option<i32>,
        now: Instant,
    ) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let old = &state.route;
        if old.topic_id != topic_id && old.topic_id != Uuid::ZERO {
            debug_partition!(self.effects, state, "the topic was deleted and created again");
            state.log_end = None;
            drop_later(&mut self.effects, state.read_error.take());
            state.read_error = state.buffer.is_some().then_some(ReadError::Recreated);
        }
        if (old.topic_id, old.leader, old.leader_epoch) != (topic_id, leader, epoch) {
            let previous = old.leader;
            debug_partition!(
                self.effects,
                state,
                previous,
                leader,
                leader_epoch = epoch,
                "the leader changed"
            );
            state.route = Route { topic_id, leader, leader_epoch: epoch, ..Route::default() };
            state.retry.reset_backoff();
            self.reschedule(id, now);
            self.wake(id);
        }
    }

    /// Fails the partitions of topics that have been missing for too long.
    pub(super) fn fail_missing_topics(&mut self, now: Instant) {
        let mut expired: Vec<(StreamId, Error)> = Vec::new();
        for topic in self.topics.values() {
            if topic.missing_until.is_some_and(|until| until <= now)
                && let Some(error) = topic.metadata.refusal()
            {
                expired.extend(topic.partitions.values().map(|&id| (id, error.clone())));
            }
        }
        for (id, error) in expired {
            self.fail_partition(id, ReadError::Failed(error), now);
        }
    }

    /// Whether the partition's topic now has too few partitions to include it.
    pub(super) fn is_deleted(&self, id: StreamId) -> bool {
        let Some(PartitionState { partition, .. }) = self.partitions.get(&id) else { return false };
        let topic = self.topics.get(partition.topic());
        topic.is_some_and(|topic| topic.metadata.partition(partition.partition).is_none())
    }

    /// Some services offer the requests that name topics by id, and yet give no ids.
    pub(super) fn all_topics_have_ids(&self) -> bool {
        self.topic_names.len() == self.topics.len()
    }

    pub(super) fn find(&self, topic: &str, partition: i32) -> Option<StreamId> {
        self.topics.get(topic)?.partitions.get(&partition).copied()
    }

    pub(super) fn find_with_status(
        &self,
        status: Status,
        topic: &str,
        partition: i32,
    ) -> Option<StreamId> {
        let id = self.find(topic, partition)?;
        (self.partitions.get(&id)?.status == Some(status)).then_some(id)
    }
}
