//! Keeping the machine told of its topics' metadata.
//!
//! Brokers are asked to create a topic only while records are waiting for it. So an idle producer neither brings a
//! deleted topic back, nor keeps asking about one that is missing or forbidden.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::machine::TopicMetadata;
use super::shared::Shared;
use crate::cluster::{Cluster, Interest, Metadata, Topic};

pub(super) struct MetadataTracker {
    cluster: Cluster,
    shared: Arc<Shared>,
    may_create: bool,
    /// What the machine has been told of.
    metadata: Arc<Metadata>,
    topics: FxHashMap<Arc<str>, Tracked>,
}

struct Tracked {
    _interest: Interest,
    creates: bool,
    seen: Option<Arc<Topic>>,
}

impl MetadataTracker {
    pub(super) fn new(cluster: Cluster, shared: Arc<Shared>, may_create: bool) -> Self {
        Self {
            metadata: cluster.metadata(),
            cluster,
            shared,
            may_create,
            topics: FxHashMap::default(),
        }
    }

    /// Starts from what the client knows already, unless that is an error, which may be out of date.
    pub(super) fn track(&mut self, name: Arc<str>) {
        match self.cluster.metadata().require(&name) {
            Ok(topic) => self.tell_machine(topic),
            Err(_) => self.follow(name, self.may_create, None),
        }
    }

    pub(super) fn catch_up(&mut self) {
        let metadata = self.cluster.metadata();
        if Arc::ptr_eq(&metadata, &self.metadata) {
            return;
        }
        self.shared.update(|machine, _| machine.set_metadata_error(metadata.failure.clone()));
        let changed = self.topics.iter().filter_map(|(name, tracked)| {
            let is_old = |topic| tracked.seen.as_ref().is_some_and(|seen| Arc::ptr_eq(seen, topic));
            // An error is passed on again, for the records that have come since.
            metadata.topic(name).filter(|&topic| topic.error.is_some() || !is_old(topic))
        });
        changed.collect::<Vec<_>>().into_iter().for_each(|topic| self.tell_machine(topic));
        self.metadata = metadata;
    }

    fn tell_machine(&mut self, topic: &Arc<Topic>) {
        let leaders = topic.partitions.iter().map(|partition| partition.leader).collect();
        let topic_metadata =
            topic.refusal().map_or(Ok(TopicMetadata { uuid: topic.id, leaders }), Err);
        let is_unusable = topic_metadata.is_err();
        let is_untracked = self.shared.update(|machine, now| {
            machine.on_topic_metadata(&topic.name, topic_metadata, now);
            is_unusable && machine.untrack_if_idle(&topic.name)
        });
        if is_untracked {
            self.topics.remove(&topic.name);
        } else {
            self.follow(
                Arc::clone(&topic.name),
                is_unusable && self.may_create,
                Some(Arc::clone(topic)),
            );
        }
    }

    fn follow(&mut self, name: Arc<str>, creates: bool, seen: Option<Arc<Topic>>) {
        match self.topics.get_mut(&name) {
            Some(tracked) if tracked.creates == creates => tracked.seen = seen,
            _ => {
                let tracked =
                    Tracked { _interest: self.cluster.track(&name, creates), creates, seen };
                self.topics.insert(name, tracked);
            }
        }
    }
}
