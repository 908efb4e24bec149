//! Which partitions there are, and what metadata says of them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tidegate_wire::protocol::Uuid;
use tokio::time::Instant;

use super::fault::Fault;
use super::lines::Place;
use super::report::{Cell, Watch};
use super::slot::{Route, Slot};
use super::{Machine, SlotId};
use crate::cluster::{Metadata, Topic};
use crate::error::{Error, ErrorKind};
use crate::position::End;
use crate::time::after;
use crate::topic::TopicPartition;

/// A topic of which at least one partition is read.
#[derive(Debug)]
pub(super) struct Tracked {
    known: Arc<Topic>,
    slots: FxHashMap<i32, SlotId>,
    /// When to give up on it, while it is missing.
    missing_until: Option<Instant>,
}

impl Machine {
    /// Adds a partition, which ends any earlier stay of it. It is not fetched until it is opened.
    pub(in crate::fetch) fn add(
        &mut self,
        partition: TopicPartition,
        until: Option<End>,
        metadata: &Metadata,
        now: Instant,
    ) -> (SlotId, Arc<Cell>) {
        if let Some(earlier) = self.find(partition.topic(), partition.partition) {
            self.remove(earlier, now);
        }
        let (id, cell) = (self.next_number(), Arc::new(Cell::default()));
        if self.stopped {
            cell.end();
            return (id, cell);
        }
        let name = Arc::clone(&partition.topic);
        let topic = self.topics.entry(Arc::clone(&name)).or_insert_with(|| Tracked {
            known: Arc::new(Topic::unknown(Arc::clone(&name))),
            slots: FxHashMap::default(),
            missing_until: None,
        });
        topic.slots.insert(partition.partition, id);
        let known = Arc::clone(&topic.known);
        let watch = Watch::new(Arc::clone(&cell), now);
        self.slots.insert(id, Slot::new(partition, until, id, watch, now));
        self.route(id, &known, now);
        if let Some(topic) = metadata.topic(&name) {
            self.update_topic(topic, now);
        }
        (id, cell)
    }

    /// Ends a partition: its reader gets nothing more, and its memory is freed.
    pub(in crate::fetch) fn remove(&mut self, id: SlotId, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        slot.watch.cell.end();
        (slot.open, slot.queue) = (false, None);
        self.wake(id);
        self.put(id, None, now);
        let Some(Slot { partition, .. }) = self.slots.remove(&id) else { return };
        if let Some(topic) = self.topics.get_mut(partition.topic()) {
            topic.slots.remove(&partition.partition);
            if topic.slots.is_empty() {
                self.topic_names.remove(&topic.known.id);
                self.topics.remove(partition.topic());
            }
        }
        self.share_out(now);
    }

    pub(in crate::fetch) fn metadata_changed(&mut self, metadata: &Metadata, now: Instant) {
        let topics: Vec<_> = self.topics.keys().filter_map(|name| metadata.topic(name)).collect();
        for topic in topics {
            self.update_topic(topic, now);
        }
        self.share_out(now);
    }

    fn update_topic(&mut self, new: &Arc<Topic>, now: Instant) {
        let Some(topic) = self.topics.get_mut(&new.name) else { return };
        if Arc::ptr_eq(&topic.known, new) {
            return;
        }
        let old = std::mem::replace(&mut topic.known, Arc::clone(new));
        let missing = new.refusal().is_some_and(|error| error.kind() == ErrorKind::UnknownTopic);
        let until = topic.missing_until.unwrap_or(after(now, self.patience));
        topic.missing_until = missing.then_some(until);
        let mut ids: Vec<_> = topic.slots.values().copied().collect();
        ids.sort_unstable();

        if old.id != new.id {
            self.topic_names.remove(&old.id);
            if new.id != Uuid::ZERO {
                self.topic_names.insert(new.id, Arc::clone(&new.name));
            }
            // A session may know the name under its old id.
            self.brokers.values_mut().for_each(|broker| broker.session.restart());
        }
        for id in ids {
            self.route(id, new, now);
        }
    }

    fn route(&mut self, id: SlotId, topic: &Topic, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let known = topic.partition(slot.partition.partition);
        let leader = known.and_then(|partition| partition.leader);
        let epoch = known.map(|partition| partition.epoch).filter(|epoch| *epoch >= 0);
        let old = &slot.route;
        if old.topic_id != topic.id && old.topic_id != Uuid::ZERO {
            slot.log_end = None;
            slot.fault = slot.queue.is_some().then_some(Fault::Recreated);
        }
        if (old.topic_id, old.leader, old.epoch) != (topic.id, leader, epoch) {
            slot.route = Route { topic_id: topic.id, leader, epoch, ..Route::default() };
            slot.failures = 0;
            self.withdraw(id, now);
            self.wake(id);
        }
        // With a leader to ask, the fetch itself meets the refusal.
        if let Some(error) =
            topic.refusal().filter(|error| !error.is_retriable() && leader.is_none())
        {
            self.halt(id, Fault::Failed(error), now);
        }
    }

    /// Fails the partitions of topics that have been missing for too long.
    pub(super) fn give_up_on_missing_topics(&mut self, now: Instant) {
        let mut lost: Vec<(SlotId, Error)> = Vec::new();
        for topic in self.topics.values() {
            if topic.missing_until.is_some_and(|until| until <= now) {
                let error = topic.known.refusal();
                lost.extend(topic.slots.values().filter_map(|&id| Some((id, error.clone()?))));
            }
        }
        for (id, error) in lost {
            self.halt(id, Fault::Failed(error), now);
        }
    }

    /// Whether the partition's topic now has too few partitions to include it.
    pub(super) fn has_vanished(&self, id: SlotId) -> bool {
        let Some(Slot { partition, .. }) = self.slots.get(&id) else { return false };
        let topic = self.topics.get(partition.topic());
        topic.is_some_and(|topic| topic.known.partition(partition.partition).is_none())
    }

    /// Some services offer the requests that name topics by id, and yet give no ids.
    pub(super) fn all_topics_have_ids(&self) -> bool {
        self.topic_names.len() == self.topics.len()
    }

    pub(in crate::fetch) fn contains(&self, id: SlotId) -> bool {
        self.slots.contains_key(&id)
    }

    pub(super) fn find(&self, topic: &str, partition: i32) -> Option<SlotId> {
        self.topics.get(topic)?.slots.get(&partition).copied()
    }

    pub(super) fn find_at(&self, place: Place, topic: &str, partition: i32) -> Option<SlotId> {
        let id = self.find(topic, partition)?;
        (self.slots.get(&id)?.place == Some(place)).then_some(id)
    }
}
