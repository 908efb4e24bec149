//! Keeping the machine told of its topics' metadata.
//!
//! Brokers are asked to create a topic only while records are waiting for it. So an idle producer neither brings a
//! deleted topic back, nor keeps asking about one that is missing or forbidden.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::machine::TopicMetadata;
use super::shared::Shared;
use crate::cluster::{Cluster, Interest, Topic, Watcher};

pub(super) struct MetadataTracker {
    cluster: Cluster,
    shared: Arc<Shared>,
    may_create: bool,
    watcher: Watcher,
    topics: FxHashMap<Arc<str>, Interest>,
}

impl MetadataTracker {
    pub(super) fn new(cluster: Cluster, shared: Arc<Shared>, may_create: bool) -> Self {
        let watcher = cluster.watcher();
        Self { cluster, shared, may_create, watcher, topics: FxHashMap::default() }
    }

    /// Starts from what the client knows already, unless that is an error, which may be out of date.
    pub(super) fn track(&mut self, name: Arc<str>) {
        let known = || self.cluster.metadata().require(&name).ok().cloned();
        let interest = self.watcher.track(&name, self.may_create && known().is_none());
        let known = known();
        self.topics.insert(name, interest);
        // A watcher without topics has heard nothing.
        self.tell_failure();
        if let Some(topic) = known {
            self.tell_machine(&topic);
        }
    }

    /// Resolves when it is worth [catching up](Self::catch_up).
    pub(super) async fn changed(&self) {
        self.watcher.changed().await;
    }

    pub(super) fn catch_up(&mut self) {
        let Some(changes) = self.watcher.take_changes() else { return };
        for name in changes.topics {
            let topic = self.cluster.metadata().topic(&name).cloned();
            if let Some(topic) = topic.filter(|_| self.topics.contains_key(&name)) {
                self.tell_machine(&topic);
            }
        }
        if changes.is_general {
            self.tell_failure();
            // Only a full refresh pays for idle topics, so this needs no timer of its own.
            for name in self.shared.update(|machine, now| machine.forget_idle_topics(now)) {
                self.topics.remove(&name);
            }
        }
    }

    fn tell_failure(&self) {
        let failure = self.cluster.metadata().failure.clone();
        // The old error is dropped outside the lock, as it may be from the application's dialer.
        drop(self.shared.update(|machine, _| machine.set_metadata_error(failure)));
    }

    fn tell_machine(&mut self, topic: &Topic) {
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
        } else if let Some(interest) = self.topics.get_mut(&topic.name) {
            interest.set_creates(is_unusable && self.may_create);
        }
    }
}
