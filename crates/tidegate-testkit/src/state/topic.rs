//! Topics, their partitions and who leads them.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use uuid::Uuid;

use super::{ApiError, Brokers, Clock, State, TopicConfig};
use crate::log::{Batch, Log};

/// Keeps a mistyped count from exhausting the process's memory.
pub(crate) const MAX_PARTITIONS: i32 = 1_000_000;

#[derive(Debug, Default)]
pub(crate) struct Topics {
    by_name: BTreeMap<Arc<str>, Topic>,
    /// Deleted topics stay, so that the request log can still name them.
    names: BTreeMap<Uuid, Arc<str>>,
}

#[derive(Debug)]
pub(crate) struct Topic {
    pub name: Arc<str>,
    pub id: Uuid,
    pub config: TopicConfig,
    pub replication: usize,
    pub partitions: Vec<Partition>,
}

#[derive(Debug)]
pub(crate) struct Partition {
    pub leader: Option<i32>,
    pub replicas: Vec<i32>,
    /// One log serves every replica: they are never behind.
    pub log: Log,
}

/// How a request refers to a topic: by id if that is not nil, and otherwise by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TopicRef {
    pub name: TopicName,
    pub id: Uuid,
}

impl TopicRef {
    pub(crate) fn new(name: &TopicName, id: Uuid) -> Self {
        Self { name: name.clone(), id }
    }
}

impl State {
    pub(crate) fn create_topic(&mut self, spec: &crate::Topic) -> Result<&Topic, ApiError> {
        let mut topic = self.validate_topic(spec)?;
        match &spec.assignment {
            Some(assignment) => topic.assign(assignment, &self.brokers),
            None => topic.grow(spec.partitions, &self.brokers),
        }
        self.topics.names.insert(topic.id, topic.name.clone());
        Ok(self.topics.by_name.entry(topic.name.clone()).or_insert(topic))
    }

    /// Checks `spec`, and returns the topic that it describes, as yet without partitions.
    pub(crate) fn validate_topic(&self, spec: &crate::Topic) -> Result<Topic, ApiError> {
        let name = spec.name.as_str();
        check_name(name)?;
        if self.topics.by_name.contains_key(name) {
            let message = format!("topic {name:?} already exists");
            return Err(ApiError::new(ResponseError::TopicAlreadyExists, message));
        }
        let running = self.brokers.running().count();
        let replication = match &spec.assignment {
            Some(assignment) => assignment.first().map_or(0, Vec::len),
            None => spec.replicas.map_or(running.min(3), |factor| factor.max(0) as usize),
        };
        if spec.assignment.is_none() && !(1..=running).contains(&replication) {
            let message =
                format!("topic {name:?} cannot have {replication} replicas on {running} brokers");
            return Err(ApiError::new(ResponseError::InvalidReplicationFactor, message));
        }
        let topic = Topic {
            name: name.into(),
            id: Uuid::from_u64_pair(0x7e57_c1d5_7e57_c1d5, self.topics.names.len() as u64),
            config: TopicConfig::new(spec.configs.clone(), &self.settings.topic_defaults)?,
            replication,
            partitions: Vec::new(),
        };
        topic.check_growth(spec.partitions)?;
        topic.check_assignment(spec.assignment.as_deref().unwrap_or_default(), &self.brokers)?;
        Ok(topic)
    }

    pub(crate) fn delete_topic(&mut self, name: &str) -> Result<(), ResponseError> {
        let topic = self.topics.by_name.remove(name);
        let mut topic = topic.ok_or(ResponseError::UnknownTopicOrPartition)?;
        for partition in &mut topic.partitions {
            partition.log.wake();
        }
        for group in self.groups.values_mut() {
            group.offsets.forget_topic(name);
        }
        Ok(())
    }
}

fn check_name(name: &str) -> Result<(), ApiError> {
    let legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if matches!(name, "" | "." | "..") || name.len() > 249 || !name.chars().all(legal) {
        let message = format!(
            "{name:?} is not a valid topic name: use 1 to 249 letters, digits, '.', '_' or '-'"
        );
        return Err(ApiError::new(ResponseError::InvalidTopicException, message));
    }
    Ok(())
}

impl Topics {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Topic> {
        self.by_name.values()
    }

    pub(crate) fn partitions_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.by_name.values_mut().flat_map(|topic| &mut topic.partitions)
    }

    pub(crate) fn get(&mut self, name: &str) -> Result<&mut Topic, ResponseError> {
        self.by_name.get_mut(name).ok_or(ResponseError::UnknownTopicOrPartition)
    }

    pub(crate) fn find(&mut self, topic: &TopicRef) -> Result<&mut Topic, ResponseError> {
        if topic.id.is_nil() {
            return self.get(&topic.name);
        }
        let found = self.names.get(&topic.id).and_then(|name| self.by_name.get_mut(name));
        found.filter(|found| found.id == topic.id).ok_or(ResponseError::UnknownTopicId)
    }

    pub(crate) fn partition(
        &mut self,
        topic: &str,
        index: i32,
    ) -> Result<&mut Partition, ResponseError> {
        self.get(topic)?.partition(index)
    }

    pub(crate) fn name_of_id(&self, id: Uuid) -> &str {
        self.names.get(&id).map_or("", |name| name)
    }

    pub(crate) fn name_of(&self, topic: &TopicRef) -> Arc<str> {
        self.names.get(&topic.id).cloned().unwrap_or_else(|| topic.name.as_str().into())
    }
}

impl Topic {
    pub(crate) fn partition(&mut self, index: i32) -> Result<&mut Partition, ResponseError> {
        let partition = usize::try_from(index).ok().and_then(|i| self.partitions.get_mut(i));
        partition.ok_or(ResponseError::UnknownTopicOrPartition)
    }

    /// Stores a batch under the topic's settings. Returns its offset, and its log append time or -1.
    pub(crate) fn append(
        &mut self,
        index: i32,
        mut batch: Batch,
        clock: Clock,
    ) -> Result<(i64, i64), ResponseError> {
        let TopicConfig { log_append_time, retention_bytes, .. } = self.config;
        let mut time = -1;
        if log_append_time {
            time = clock.now_ms();
            batch = batch.with_log_append_time(time);
        }
        let log = &mut self.partition(index)?.log;
        let offset = log.append(batch);
        log.retain_bytes(retention_bytes);
        Ok((offset, time))
    }

    pub(crate) fn check_growth(&self, total: i32) -> Result<(), ApiError> {
        let least = self.partitions.len() as i32 + 1;
        if (least..=MAX_PARTITIONS).contains(&total) {
            return Ok(());
        }
        let name = &self.name;
        let message = format!(
            "topic {name:?} can be given {least} to {MAX_PARTITIONS} partitions, not {total}"
        );
        Err(ApiError::new(ResponseError::InvalidPartitions, message))
    }

    /// Checks the replicas of new partitions that are placed by hand.
    pub(crate) fn check_assignment(
        &self,
        assignment: &[Vec<i32>],
        brokers: &Brokers,
    ) -> Result<(), ApiError> {
        for replicas in assignment {
            let why = if replicas.len() != self.replication {
                "every partition must have as many replicas"
            } else if BTreeSet::from_iter(replicas).len() < replicas.len() {
                "a broker is named twice"
            } else if !replicas.iter().all(|id| brokers.iter().any(|broker| broker.id == *id)) {
                "there is no such broker"
            } else if first_running(replicas, brokers).is_none() {
                "none of them is running"
            } else {
                continue;
            };
            let message = format!("topic {:?} cannot be on brokers {replicas:?}: {why}", self.name);
            return Err(ApiError::new(ResponseError::InvalidReplicaAssignment, message));
        }
        Ok(())
    }

    /// Adds a partition for each list of replicas.
    pub(crate) fn assign(&mut self, assignment: &[Vec<i32>], brokers: &Brokers) {
        self.partitions.extend(assignment.iter().map(|replicas| Partition {
            leader: first_running(replicas, brokers),
            replicas: replicas.clone(),
            log: Log::new(),
        }));
    }

    pub(crate) fn grow(&mut self, total: i32, brokers: &Brokers) {
        let running: Vec<i32> = brokers.running().map(|broker| broker.id).collect();
        // With every broker down, the first takes the new partitions when it starts.
        let hosts = if running.is_empty() { &[1] } else { &running[..] };
        let replication = self.replication.min(hosts.len());
        for index in self.partitions.len()..total as usize {
            let replicas: Vec<i32> =
                (index..index + replication).map(|i| hosts[i % hosts.len()]).collect();
            let leader = replicas.first().copied().filter(|_| !running.is_empty());
            self.partitions.push(Partition { leader, replicas, log: Log::new() });
        }
    }
}

fn first_running(replicas: &[i32], brokers: &Brokers) -> Option<i32> {
    replicas.iter().copied().find(|id| brokers.running().any(|broker| broker.id == *id))
}

impl Partition {
    /// Starts a new epoch. A leader that was no replica takes the place of the first.
    pub(crate) fn elect(&mut self, leader: Option<i32>) {
        if let Some(new_replica) = leader.filter(|id| !self.replicas.contains(id)) {
            self.replicas.splice(..self.replicas.len().min(1), [new_replica]);
        }
        self.leader = leader;
        self.log.begin_epoch();
    }

    /// Checks that `broker` leads, under the epoch that the client believes in (-1 for any).
    pub(crate) fn check_leader(&self, broker: i32, epoch: i32) -> Result<(), ResponseError> {
        self.check_replica(broker, epoch)?;
        if self.leader == Some(broker) { Ok(()) } else { Err(ResponseError::NotLeaderOrFollower) }
    }

    pub(crate) fn check_replica(&self, broker: i32, epoch: i32) -> Result<(), ResponseError> {
        if self.leader.is_none() || !self.replicas.contains(&broker) {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        match epoch.cmp(&self.log.epoch()) {
            Ordering::Less if epoch >= 0 => Err(ResponseError::FencedLeaderEpoch),
            Ordering::Greater => Err(ResponseError::UnknownLeaderEpoch),
            _ => Ok(()),
        }
    }

    /// The leader and epoch to name beside `error`, if it says that the client's are out of date.
    pub(crate) fn leader_hint(&self, error: ResponseError) -> Option<(i32, i32)> {
        use ResponseError::{FencedLeaderEpoch, NotLeaderOrFollower};
        let leader =
            self.leader.filter(|_| matches!(error, NotLeaderOrFollower | FencedLeaderEpoch));
        Some((leader?, self.log.epoch()))
    }
}
