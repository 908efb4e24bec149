//! The assigned partitions, and which broker's session each belongs in.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tidegate_wire::protocol::Uuid;
use tokio::time::Instant;

use super::locks::AcquisitionId;
use super::{Action, Phase, ShareMachine};
use crate::cluster::Metadata;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::inbound::cannot_read;
use crate::time::after;
use crate::topic::{BrokerId, TopicPartition};

pub(super) type PartitionId = usize;

/// How the protocol names a partition. A topic that is created again has another id.
pub(super) type PartitionKey = (Uuid, i32);

#[derive(Debug)]
pub(super) struct Partition {
    pub(super) name: TopicPartition,
    pub(super) key: PartitionKey,
    pub(super) is_assigned: bool,
    pub(super) leader: Option<BrokerId>,
    pub(super) acquisitions: BTreeSet<AcquisitionId>,
    pub(super) highest_acquired: i64,
    /// It stays out of its session until then.
    retry_at: Option<Instant>,
    failures: u32,
    /// Since when it has been failing, and the latest error.
    pub(super) failure: Option<(Instant, Error)>,
}

/// Every partition that the member has ever been assigned, since an Ack may outlive an assignment.
#[derive(Debug, Default)]
pub(super) struct Partitions {
    all: Vec<Partition>,
    ids: FxHashMap<PartitionKey, PartitionId>,
    /// Part of the assignment is not in the metadata yet.
    pub(super) lacks_metadata: bool,
    /// Why a subscribed topic cannot be read, and since when one could not.
    pub(super) topic_failure: Option<(Instant, Error)>,
    pub(super) next_retry: Option<Instant>,
    pub(super) needs_routing: bool,
}

impl Partitions {
    pub(super) fn id(&self, key: PartitionKey) -> Option<PartitionId> {
        self.ids.get(&key).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.all.iter()
    }

    fn get_or_insert(&mut self, key: PartitionKey, topic: &Arc<str>) -> &mut Partition {
        let id = *self.ids.entry(key).or_insert(self.all.len());
        if id == self.all.len() {
            self.all.push(Partition {
                name: TopicPartition::new(Arc::clone(topic), key.1),
                key,
                is_assigned: false,
                leader: None,
                acquisitions: BTreeSet::new(),
                highest_acquired: 0,
                retry_at: None,
                failures: 0,
                failure: None,
            });
        }
        &mut self.all[id]
    }
}

impl Index<PartitionId> for Partitions {
    type Output = Partition;

    #[inline]
    fn index(&self, id: PartitionId) -> &Partition {
        &self.all[id]
    }
}

impl IndexMut<PartitionId> for Partitions {
    #[inline]
    fn index_mut(&mut self, id: PartitionId) -> &mut Partition {
        &mut self.all[id]
    }
}

/// Keeps the time of the first failure in a row.
pub(super) fn set_failure(failure: &mut Option<(Instant, Error)>, error: Error, now: Instant) {
    *failure = Some((failure.as_ref().map_or(now, |(since, _)| *since), error));
}

impl ShareMachine {
    /// Matches the assignment with names and leaders. Locks are left alone: only their broker knows if they still hold.
    pub(in crate::share) fn on_metadata(
        &mut self,
        metadata: &Metadata,
        topics: BTreeSet<Arc<str>>,
        now: Instant,
    ) {
        let partitions = &mut self.partitions;
        match topics.iter().find_map(|topic| metadata.require(topic).err()) {
            Some(error) => set_failure(&mut partitions.topic_failure, error, now),
            None => partitions.topic_failure = None,
        }
        if let Phase::Running = self.phase {
            self.membership.subscribe(topics);
        }
        for partition in &mut partitions.all {
            partition.is_assigned = false;
        }
        partitions.lacks_metadata = false;
        for assigned in &self.membership.assignment {
            let topic = metadata.topic_name(assigned.topic_id).and_then(|it| metadata.topic(&it));
            for &index in &assigned.partitions {
                let known = topic.and_then(|it| it.partitions.get(usize::try_from(index).ok()?));
                let Some((topic, known)) = topic.zip(known) else {
                    partitions.lacks_metadata = true;
                    continue;
                };
                let partition = partitions.get_or_insert((topic.id, index), &topic.name);
                partition.is_assigned = true;
                if partition.leader != known.leader {
                    partition.leader = known.leader;
                    partition.retry_at = None;
                }
                if known.leader.is_none() {
                    let what = cannot_read(&partition.name, None);
                    let error = Error::refused(what, ErrorCode::LEADER_NOT_AVAILABLE, None);
                    set_failure(&mut partition.failure, error, now);
                }
            }
        }
        partitions.needs_routing = true;
        if partitions.lacks_metadata {
            self.actions.push_back(Action::RefreshMetadata);
        }
    }

    /// Takes the partition out of its session for a while.
    pub(super) fn on_partition_error(&mut self, id: PartitionId, error: Error, now: Instant) {
        let partition = &mut self.partitions[id];
        let error =
            error.context(cannot_read(&partition.name, None)).at_partition(partition.name.clone());
        partition.failures = partition.failures.saturating_add(1);
        partition.retry_at =
            Some(after(now, self.backoff.delay(partition.failures, &mut self.rng)));
        set_failure(&mut partition.failure, error.clone(), now);
        self.partitions.needs_routing = true;
        self.note_error("a partition failed", &error);
        // The first code means that the broker's log is damaged.
        if error.code() == Some(ErrorCode::CORRUPT_MESSAGE)
            || error.kind() == ErrorKind::Authorization
        {
            self.report(error);
        } else {
            self.actions.push_back(Action::RefreshMetadata);
        }
    }

    /// A fetch has been answered. A reply leaves out the partitions that have nothing to say.
    pub(super) fn clear_partition_failures(
        &mut self,
        broker: BrokerId,
        fetched: &BTreeSet<PartitionId>,
    ) {
        for &id in fetched {
            let partition = &mut self.partitions[id];
            if partition.retry_at.is_none() && partition.leader == Some(broker) {
                partition.failures = 0;
                partition.failure = None;
            }
        }
    }

    /// Tells each session which partitions it should have.
    pub(super) fn route(&mut self, now: Instant) {
        let partitions = &mut self.partitions;
        let is_retry_due = partitions.next_retry.is_some_and(|at| at <= now);
        if !std::mem::take(&mut partitions.needs_routing) && !is_retry_due {
            return;
        }
        let mut wanted = BTreeMap::<BrokerId, BTreeSet<PartitionId>>::new();
        for (id, partition) in partitions.all.iter_mut().enumerate() {
            partition.retry_at.take_if(|at| *at <= now);
            if let Some(leader) = partition.leader
                && partition.is_assigned
                && partition.retry_at.is_none()
                && matches!(self.phase, Phase::Running)
            {
                wanted.entry(leader).or_default().insert(id);
            }
        }
        partitions.next_retry = partitions.iter().filter_map(|it| it.retry_at).min();
        for &broker in wanted.keys() {
            self.sessions.entry(broker).or_default();
        }
        for (broker, session) in &mut self.sessions {
            session.set_wanted(wanted.remove(broker).unwrap_or_default());
        }
    }
}
