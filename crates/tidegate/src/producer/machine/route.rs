//! Topics, and what metadata says about them.

use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tidegate_wire::protocol::Uuid;
use tokio::time::Instant;

use super::admit::AdmitError;
use super::blocked::Destination;
use super::budget::BATCH_OVERHEAD;
use super::dispatch::partition_overhead;
use super::partition::PartitionChoice;
use super::queue::{Queue, QueueId};
use super::{Action, ProducerMachine};
use crate::config::{Acks, Partitioner, Partitioning};
use crate::error::{Error, ErrorKind, Result};
use crate::record::Record;
use crate::topic::BrokerId;

/// How long a topic's metadata is kept up after its last batch. It is the Java client's `metadata.max.idle.ms`.
const MAX_TOPIC_IDLE: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::producer) struct TopicId(usize);

impl Index<TopicId> for Vec<Topic> {
    type Output = Topic;

    #[inline]
    fn index(&self, id: TopicId) -> &Topic {
        &self[id.0]
    }
}

impl IndexMut<TopicId> for Vec<Topic> {
    #[inline]
    fn index_mut(&mut self, id: TopicId) -> &mut Topic {
        &mut self[id.0]
    }
}

#[derive(Debug)]
pub(super) struct Topic {
    pub(super) name: Arc<str>,
    pub(super) uuid: Uuid,
    /// Whether the driver follows its metadata.
    tracked: bool,
    /// False until metadata names partitions, and again once it is forgotten: the topic may grow unseen.
    has_metadata: bool,
    /// When it was first seen to be idle, if it has had no batch since.
    idle_since: Option<Instant>,
    pub(super) unrouted: QueueId,
    /// Empty until metadata first names some, and never again.
    pub(super) partitions: Vec<QueueId>,
    /// Partitions that records have named but that the topic does not have now.
    unknown_partitions: FxHashMap<i32, QueueId>,
    /// Whether the driver is running the user's partitioner over the unrouted records.
    pub(super) has_partition_job: bool,
    pub(super) sticky: Option<QueueId>,
    /// Falls when a broker finds a batch too large.
    pub(super) batch_bytes: usize,
    /// The largest that a batch of one record can be.
    pub(super) max_record_bytes: usize,
}

impl Topic {
    /// Whether new records go straight to their partitions.
    #[inline]
    pub(super) fn is_routed(&self) -> bool {
        self.has_metadata && !self.has_partition_job
    }

    #[inline]
    pub(super) fn partition_count(&self) -> i32 {
        self.partitions.len() as i32
    }

    fn queues(&self) -> impl Iterator<Item = QueueId> {
        let partitions = self.partitions.iter().chain(self.unknown_partitions.values());
        partitions.copied().chain([self.unrouted])
    }
}

/// What metadata says about a topic that exists.
#[derive(Debug)]
pub(in crate::producer) struct TopicMetadata {
    /// Zero if the cluster gives none.
    pub(in crate::producer) uuid: Uuid,
    /// Each partition's leader.
    pub(in crate::producer) leaders: Vec<Option<BrokerId>>,
}

impl ProducerMachine {
    #[inline]
    pub(super) fn topic_id(&mut self, name: &str) -> Result<TopicId> {
        match self.last_topic {
            Some(id) if *self.topics[id].name == *name => Ok(id),
            _ => self.change_topic(name),
        }
    }

    fn change_topic(&mut self, name: &str) -> Result<TopicId> {
        let id = self.topic_ids.get(name).copied().map_or_else(|| self.add_topic(name), Ok)?;
        Ok(*self.last_topic.insert(id))
    }

    #[cold]
    fn add_topic(&mut self, name: &str) -> Result<TopicId> {
        check_name(name)?;
        let (id, name) = (TopicId(self.topics.len()), Arc::<str>::from(name));
        let request_bytes = self.limits.request_bytes.saturating_sub(partition_overhead(&name));
        let unrouted = self.add_queue(id, None);
        self.topics.push(Topic {
            name: Arc::clone(&name),
            uuid: Uuid::ZERO,
            tracked: false,
            has_metadata: false,
            idle_since: None,
            unrouted,
            partitions: Vec::new(),
            unknown_partitions: FxHashMap::default(),
            has_partition_job: false,
            sticky: None,
            batch_bytes: self.limits.batch_bytes.min(request_bytes),
            max_record_bytes: request_bytes.min(self.limits.buffer_bytes - BATCH_OVERHEAD),
        });
        self.topic_ids.insert(name, id);
        Ok(id)
    }

    /// Asks for what a topic's records will need.
    pub(super) fn track(&mut self, id: TopicId) {
        self.topics[id].idle_since = None;
        if !std::mem::replace(&mut self.topics[id].tracked, true) {
            self.actions.push_back(Action::TrackTopic(Arc::clone(&self.topics[id].name)));
            self.request_producer_id();
        }
    }

    /// Gives up a topic's metadata until its next record, unless it has records now. Says whether it did.
    pub(in crate::producer) fn untrack_if_idle(&mut self, name: &str) -> bool {
        let Some(&id) = self.topic_ids.get(name) else { return true };
        let topic = &mut self.topics[id];
        let has_batches = topic.queues().any(|queue| !self.queues[queue].batches.is_empty());
        topic.tracked = has_batches;
        !has_batches
    }

    /// Gives up the metadata of topics that have long had no records, and names them. Their queues stay, with the
    /// sequence numbers.
    pub(in crate::producer) fn forget_idle_topics(&mut self, now: Instant) -> Vec<Arc<str>> {
        let mut forgotten = Vec::new();
        for id in (0..self.topics.len()).map(TopicId) {
            if !self.topics[id].tracked || !self.is_idle(id) {
                continue;
            }
            let topic = &mut self.topics[id];
            if now - *topic.idle_since.get_or_insert(now) >= MAX_TOPIC_IDLE {
                topic.tracked = false;
                topic.has_metadata = false;
                forgotten.push(Arc::clone(&topic.name));
            }
        }
        forgotten
    }

    /// A sender that waits has been routed already, and a later record that had to wait for metadata could pass it.
    fn is_idle(&self, id: TopicId) -> bool {
        let has_line = |destination| self.admission.lines.contains_key(&destination);
        let is_empty = |queue: QueueId| {
            self.queues[queue].batches.is_empty() && !has_line(Destination::Queue(queue))
        };
        !has_line(Destination::Any(id)) && self.topics[id].queues().all(is_empty)
    }

    /// Asks for fresh metadata of a queue's topic.
    pub(super) fn refresh_topic_of(&mut self, id: QueueId) {
        let name = &self.topics[self.queues[id].topic].name;
        if !matches!(self.actions.back(), Some(Action::RefreshTopic(last)) if last == name) {
            self.actions.push_back(Action::RefreshTopic(Arc::clone(name)));
        }
    }

    fn add_queue(&mut self, topic: TopicId, partition: Option<i32>) -> QueueId {
        self.queues.push(Queue::new(topic, partition));
        QueueId(self.queues.len() - 1)
    }

    #[inline(always)]
    pub(super) fn route(
        &mut self,
        id: TopicId,
        record: &Record<'_>,
        choice: Option<&PartitionChoice>,
    ) -> Result<Destination, AdmitError> {
        let topic = &self.topics[id];
        let count = topic.partition_count();
        let partition = match record.get_partition() {
            Some(partition @ ..0) => {
                return Err(AdmitError::Fatal(negative_partition(topic, partition)));
            }
            _ if !topic.is_routed() => return Ok(Destination::Queue(topic.unrouted)),
            Some(partition) => Some(partition),
            None => match (&self.limits.partitioner, choice) {
                (Partitioning::KeyHash(hash), _) => hash.partition(record, count),
                (Partitioning::Custom(_), Some(choice)) if choice.partition_count == count => {
                    choice.partition.clone().map_err(AdmitError::Fatal)?
                }
                (Partitioning::Custom(_), _) => {
                    return Err(AdmitError::NeedsPartition { partition_count: count });
                }
            },
        };
        Ok(self.destination(id, partition))
    }

    /// Where a record goes that must be in `partition`, or may be in any.
    #[inline(always)]
    pub(super) fn destination(&mut self, id: TopicId, partition: Option<i32>) -> Destination {
        let partitions = &self.topics[id].partitions;
        let partition = match partition {
            Some(partition) => partition,
            None if partitions.len() == 1 => 0,
            None => return Destination::Any(id),
        };
        let known = partitions.get(partition as usize).copied();
        Destination::Queue(known.unwrap_or_else(|| self.unknown_partition_queue(id, partition)))
    }

    /// The partition may have been added a moment ago, so its records wait while metadata catches up.
    #[cold]
    fn unknown_partition_queue(&mut self, topic: TopicId, partition: i32) -> QueueId {
        let known = self.topics[topic].unknown_partitions.get(&partition).copied();
        let queue = known.unwrap_or_else(|| self.add_queue(topic, Some(partition)));
        self.topics[topic].unknown_partitions.insert(partition, queue);
        queue
    }

    pub(in crate::producer) fn on_topic_metadata(
        &mut self,
        name: &str,
        metadata: Result<TopicMetadata>,
        now: Instant,
    ) {
        let Some(&id) = self.topic_ids.get(name) else { return };
        match metadata {
            Ok(metadata) if metadata.leaders.is_empty() => {}
            Ok(metadata) => {
                self.topics[id].has_metadata = true;
                self.resize(id, metadata.leaders.len(), now);
                let recreated =
                    std::mem::replace(&mut self.topics[id].uuid, metadata.uuid) != metadata.uuid;
                for (at, leader) in metadata.leaders.into_iter().enumerate() {
                    self.set_leader(self.topics[id].partitions[at], leader, recreated, now);
                }
                self.route_waiting(id, now);
            }
            Err(error) if !self.topics[id].has_metadata => {
                self.cannot_route(self.topics[id].unrouted, error, now)
            }
            Err(error) if self.limits.acks == Acks::None => self.forget_leaders(id, &error, now),
            // The leaders last known will say so themselves if the topic is really gone.
            Err(_) => {}
        }
    }

    /// Notes why the cluster gives no metadata at all, or that it does again. Returns the note that this replaces.
    pub(in crate::producer) fn set_metadata_error(
        &mut self,
        error: Option<Error>,
    ) -> Option<Error> {
        std::mem::replace(&mut self.metadata_error, error)
    }

    fn resize(&mut self, id: TopicId, count: usize, now: Instant) {
        for partition in self.topics[id].partitions.len()..count {
            let known = self.topics[id].unknown_partitions.remove(&(partition as i32));
            let queue = known.unwrap_or_else(|| self.add_queue(id, Some(partition as i32)));
            self.queues[queue].missing = false;
            self.topics[id].partitions.push(queue);
        }
        // Only a topic that was created anew has fewer than before.
        for (queue, partition) in
            self.topics[id].partitions.split_off(count).into_iter().zip(count as i32..)
        {
            self.topics[id].unknown_partitions.insert(partition, queue);
            self.topics[id].sticky = None;
            self.set_leader(queue, None, true, now);
        }
    }

    fn set_leader(&mut self, id: QueueId, leader: Option<BrokerId>, recreated: bool, now: Instant) {
        let queue = &mut self.queues[id];
        if queue.leader != leader || recreated {
            let old_leader = std::mem::replace(&mut queue.leader, leader);
            queue.remembered_until = None;
            queue.retry.reset_backoff();
            queue.refused = false;
            queue.draining = true;
            // A topic's first metadata is no change, and may name thousands of partitions.
            if old_leader.is_some() || !queue.batches.is_empty() {
                self.log_leader_change(id, old_leader, recreated && old_leader.is_some());
            }
            self.reschedule(id, now);
        }
    }

    /// Without replies, records for a topic that is gone or forbidden would go on counting as written.
    fn forget_leaders(&mut self, topic: TopicId, error: &Error, now: Instant) {
        for id in self.topics[topic].partitions.clone() {
            self.set_leader(id, None, false, now);
            self.queues[id].last_error = Some(error.clone());
            if !error.is_retriable() {
                self.fail_queue(id, error);
            }
            self.reschedule(id, now);
        }
    }

    fn cannot_route(&mut self, id: QueueId, error: Error, now: Instant) {
        let queue = &mut self.queues[id];
        queue.missing = error.kind() == ErrorKind::UnknownTopic;
        queue.last_error = Some(error.clone());
        if !error.is_retriable() {
            self.fail_queue(id, &error);
        }
        self.reschedule(id, now);
    }
}

fn check_name(name: &str) -> Result<()> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(legal) && name != "." && name != ".." {
        return Ok(());
    }
    let message = format!(
        "cannot send to `{name:.260}`: a topic's name is 1 to 249 letters, digits, `.`, `_` and `-`"
    );
    Err(Error::new(ErrorKind::InvalidInput, message))
}

#[cold]
fn negative_partition(topic: &Topic, partition: i32) -> Error {
    let message = format!(
        "cannot send to partition {partition} of `{}`: partitions are numbered from 0",
        topic.name
    );
    Error::new(ErrorKind::InvalidInput, message)
}
