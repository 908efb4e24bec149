//! A snapshot of the cluster, and the rules for merging replies into it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::metadata::{MetadataResponse, MetadataResponseTopic};

use super::rounds::{RefreshScope, is_overlong};
use crate::config::Address;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::log;
use crate::net::Peer;
use crate::topic::BrokerId;

/// Before this version of Metadata, brokers could report stale leader epochs during a reassignment.
const RELIABLE_EPOCHS_VERSION: i16 = 9;

/// What looks like a lagging broker's news is believed after this many replies in a row have been ignored for giving
/// it. After each, another broker is asked.
///
/// Ids have no order, so the one that came second may be the old one. And without ids, fewer partitions may be those
/// of a topic that was created again.
const MAX_STALE_REPLIES: u8 = 5;

#[derive(Clone, Debug, Default)]
pub(crate) struct Metadata {
    /// The first that a broker gave. It never changes.
    pub(super) cluster_id: Option<Arc<str>>,
    pub(crate) brokers: Arc<BTreeMap<BrokerId, Address>>,
    pub(crate) controller: Option<BrokerId>,
    /// A topic that has not changed keeps its `Arc`, so `Arc::ptr_eq` finds those that have.
    pub(crate) topics: BTreeMap<Arc<str>, Arc<Topic>>,
    /// Of those topics that have an id.
    names: BTreeMap<Uuid, Arc<str>>,
    /// Why the latest refresh failed, if it did. Everything else is then as it was.
    pub(crate) failure: Option<Error>,
    pub(super) round: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Topic {
    pub(crate) name: Arc<str>,
    /// Zero where the broker gives no ids. A change from one id to another means that the topic was created anew.
    pub(crate) id: Uuid,
    pub(crate) internal: bool,
    /// The topic's error code in the last reply. The id and partitions are then the last that were known.
    pub(crate) error: Option<ErrorCode>,
    /// By partition number. It never shrinks while the broker gives an id and that stays.
    pub(crate) partitions: Vec<Partition>,
    /// A broker that lags may still describe the topic that this one replaced.
    replaced_id: Uuid,
    /// Replies in a row that did, or that gave no id and fewer partitions.
    stale_replies: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Partition {
    pub(crate) leader: Option<BrokerId>,
    /// -1 where it is unknown.
    pub(crate) epoch: i32,
}

/// What merging the replies of a round did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct MergeResult {
    /// Whether the round covered every tracked topic.
    pub(super) is_full: bool,
    pub(super) changed: bool,
    pub(super) brokers_changed: bool,
    /// The broker's metadata is older than the client's.
    pub(super) stale: bool,
    /// Each topic that changed or has an error, as it was and as it is.
    pub(super) topics: Vec<(Arc<Topic>, Arc<Topic>)>,
}

impl Metadata {
    /// One topic, all of whose partitions `leader` leads in epoch 0.
    #[cfg(test)]
    pub(crate) fn with_topic(name: &str, partitions: usize, leader: BrokerId) -> Self {
        let partitions = vec![Partition { leader: Some(leader), epoch: 0 }; partitions];
        let topic = Topic { error: None, partitions, ..Topic::unknown(name.into()) };
        Self { topics: [(name.into(), Arc::new(topic))].into(), ..Self::default() }
    }

    pub(crate) fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(name)
    }

    pub(crate) fn topic_name(&self, id: Uuid) -> Option<Arc<str>> {
        self.names.get(&id).cloned()
    }

    /// The topic, unless it is missing or has an error.
    pub(crate) fn require(&self, name: &str) -> Result<&Arc<Topic>> {
        let topic = self
            .topic(name)
            .ok_or_else(|| topic_error(name, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
        topic.refusal().map_or(Ok(topic), Err)
    }

    /// A copy that costs the same however many topics there are.
    pub(super) fn without_topics(&self) -> Self {
        Self {
            cluster_id: self.cluster_id.clone(),
            brokers: Arc::clone(&self.brokers),
            controller: self.controller,
            failure: self.failure.clone(),
            round: self.round,
            ..Self::default()
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.round == u64::MAX
    }

    /// Ends every wait for a refresh, now and later.
    pub(super) fn close(&mut self, reason: Error) {
        self.round = u64::MAX;
        self.failure = Some(reason);
    }

    pub(super) fn check_open(&self) -> Result<()> {
        match &self.failure {
            Some(reason) if self.is_closed() => Err(reason.clone()),
            _ => Ok(()),
        }
    }

    /// Whether a topic has a retriable error, or a partition without a leader.
    pub(super) fn needs_retry(&self, topic: &str) -> bool {
        match self.require(topic) {
            Ok(topic) => topic.partitions.iter().any(|partition| partition.leader.is_none()),
            Err(error) => error.is_retriable(),
        }
    }

    /// Refuses a reply from another cluster, where this one's offsets and producer ids mean something else.
    ///
    /// The error is retriable, since the address may only be out of date. It is logged, so call this on a snapshot.
    pub(super) fn check_cluster_id(&self, reply: &MetadataResponse, peer: &Peer) -> Result<()> {
        let (Some(ours), Some(theirs)) = (self.cluster_id.as_deref(), cluster_id(reply)) else {
            return Ok(());
        };
        if ours == theirs {
            return Ok(());
        }
        let message = format!(
            "{peer} is in cluster {theirs:?}, but this client connected to {ours:?}; \
             to change clusters, connect a new client"
        );
        tracing::warn!(target: log::METADATA, broker = peer.id, "{message}");
        Err(peer.error(ErrorKind::Network, message))
    }

    /// Merges the replies of one round. A topic in several of them is taken from the last.
    ///
    /// A full round forgets the topics that it does not cover.
    pub(super) fn merge(
        &mut self,
        replies: Vec<MetadataResponse>,
        version: i16,
        scope: &RefreshScope,
    ) -> MergeResult {
        let mut merge = MergeResult { is_full: scope.is_full, ..MergeResult::default() };
        let mut described = BTreeMap::new();
        for reply in replies {
            if self.cluster_id.is_none() {
                self.cluster_id = cluster_id(&reply).map(Arc::from);
            }
            let advertised = reply.brokers.iter();
            let brokers = advertised
                .filter_map(|b| Some((b.node_id, Address::advertised(&b.host, b.port)?)))
                .collect();
            if *self.brokers != brokers {
                self.brokers = Arc::new(brokers);
                merge.changed = true;
                merge.brokers_changed = true;
            }
            self.controller = Some(reply.controller_id).filter(|id| self.brokers.contains_key(id));
            described.extend(
                reply.topics.into_iter().filter_map(|mut topic| Some((topic.name.take()?, topic))),
            );
        }
        for name in scope.topics.keys() {
            let code = if is_overlong(name) {
                ErrorCode::INVALID_TOPIC_EXCEPTION
            } else {
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            };
            described.entry(name.to_string()).or_insert_with(|| MetadataResponseTopic {
                error_code: code.get(),
                ..Default::default()
            });
        }

        if scope.is_full {
            self.topics.retain(|name, _| described.contains_key(&**name));
            self.names.retain(|_, name| described.contains_key(&**name));
        }
        for (name, description) in described {
            let known = self.topic(&name).cloned();
            let old = known.unwrap_or_else(|| Arc::new(Topic::unknown(name.into())));
            let new = old.merged(&description, version, &mut merge.stale);
            if new != *old {
                if new.id != old.id {
                    self.names.remove(&old.id);
                    self.names.insert(new.id, Arc::clone(&new.name));
                }
                let new = Arc::new(new);
                self.topics.insert(Arc::clone(&new.name), Arc::clone(&new));
                merge.changed = true;
                merge.topics.push((old, new));
            } else if new.error.is_some() {
                merge.topics.push((Arc::clone(&old), old));
            }
        }
        merge
    }

    /// Gives the partition as it was, unless the epoch is not newer.
    pub(super) fn move_leader(
        &mut self,
        topic: &str,
        partition: i32,
        leader: BrokerId,
        epoch: i32,
    ) -> Option<Partition> {
        let topic = self.topics.get_mut(topic)?;
        let old = topic.partition(partition).filter(|known| leader >= 0 && epoch > known.epoch)?;
        Arc::make_mut(topic).partitions[partition as usize] =
            Partition { leader: Some(leader), epoch };
        Some(old)
    }

    pub(super) fn set_broker(&mut self, broker: BrokerId, address: Address) -> bool {
        let new = self.brokers.get(&broker) != Some(&address);
        if new {
            Arc::make_mut(&mut self.brokers).insert(broker, address);
        }
        new
    }
}

impl Topic {
    /// A topic of which nothing is known.
    pub(crate) fn unknown(name: Arc<str>) -> Self {
        Self {
            name,
            id: Uuid::ZERO,
            internal: false,
            error: None,
            partitions: Vec::new(),
            replaced_id: Uuid::ZERO,
            stale_replies: 0,
        }
    }

    pub(crate) fn partition(&self, partition: i32) -> Option<Partition> {
        self.partitions.get(usize::try_from(partition).ok()?).copied()
    }

    /// [`error`](Self::error), in words.
    pub(crate) fn refusal(&self) -> Option<Error> {
        self.error.map(|code| topic_error(&self.name, code))
    }

    fn merged(&self, reported: &MetadataResponseTopic, version: i16, stale: &mut bool) -> Self {
        let mut topic = self.clone();
        topic.error = match ErrorCode::new(reported.error_code) {
            ErrorCode::NONE if reported.partitions.is_empty() => {
                Some(ErrorCode::LEADER_NOT_AVAILABLE)
            }
            ErrorCode::NONE => None,
            code => Some(code),
        };
        if topic.error.is_some() {
            return topic;
        }
        if reported.topic_id != Uuid::ZERO
            && reported.topic_id == self.replaced_id
            && self.stale_replies < MAX_STALE_REPLIES
        {
            *stale = true;
            return Self { stale_replies: self.stale_replies + 1, ..self.clone() };
        }
        topic.stale_replies = 0;
        if reported.topic_id != Uuid::ZERO && reported.topic_id != self.id {
            topic.replaced_id = self.id;
            topic.id = reported.topic_id;
            topic.partitions.clear();
        } else if self.id == Uuid::ZERO && self.error == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        {
            // Without ids, having been missing is the only sign that a topic was created anew.
            topic.partitions.clear();
        }

        if reported.topic_id == Uuid::ZERO && reported.partitions.len() < topic.partitions.len() {
            if self.stale_replies < MAX_STALE_REPLIES {
                topic.stale_replies = self.stale_replies + 1;
            } else {
                topic.partitions.clear();
            }
        }

        topic.internal = reported.is_internal;
        *stale |= reported.partitions.len() < topic.partitions.len();
        let count = reported.partitions.len().max(topic.partitions.len());
        topic.partitions.resize(count, Partition { leader: None, epoch: -1 });
        for reported in &reported.partitions {
            let index = usize::try_from(reported.partition_index).ok();
            let Some(known) = index.and_then(|index| topic.partitions.get_mut(index)) else {
                continue;
            };
            let epoch =
                if version >= RELIABLE_EPOCHS_VERSION { reported.leader_epoch.max(-1) } else { -1 };
            // Without ids a lower epoch may be a new topic's, and ignoring that would strand the partition for good.
            if topic.id != Uuid::ZERO && (0..known.epoch).contains(&epoch) {
                *stale = true;
            } else {
                *known = Partition {
                    leader: (reported.leader_id >= 0).then_some(reported.leader_id),
                    epoch,
                };
            }
        }
        topic
    }
}

fn cluster_id(reply: &MetadataResponse) -> Option<&str> {
    reply.cluster_id.as_deref().filter(|id| !id.is_empty())
}

/// As in the Java client, only two codes are final. Others pass, such as INVALID_REPLICATION_FACTOR for a topic that
/// is being created while brokers start.
fn topic_error(topic: &str, code: ErrorCode) -> Error {
    let message = match code.kind() {
        ErrorKind::UnknownTopic => format!("topic `{topic:.260}` does not exist"),
        _ => format!("cannot use topic `{topic:.260}`"),
    };
    let is_final =
        matches!(code, ErrorCode::INVALID_TOPIC_EXCEPTION | ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    Error::refused(message, code, None).retriable(!is_final)
}

#[cfg(test)]
mod tests;
