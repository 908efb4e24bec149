//! Controls over topics and their leaders.

use super::{Cluster, or_panic};
use crate::Topic;
use crate::state::{ApiError, Partition, TopicConfig};

impl Cluster {
    /// Creates a topic with default settings. One that had been deleted comes back empty, with a
    /// new id and with its leader epochs at 0.
    ///
    /// # Panics
    /// If the topic exists, or its name or partition count is invalid.
    #[track_caller]
    pub fn create_topic(&self, name: &str, partitions: i32) {
        self.create_topic_with(Topic::new(name, partitions));
    }

    /// Creates a topic with settings of its own.
    ///
    /// # Panics
    /// If the topic exists, or is invalid.
    #[track_caller]
    pub fn create_topic_with(&self, topic: Topic) {
        self.change_or_panic(format_args!("a new topic"), |state| {
            state.create_topic(&topic).map(drop)
        });
    }

    /// Deletes a topic, and the offsets that groups have committed in it.
    ///
    /// # Panics
    /// If there is no such topic.
    #[track_caller]
    pub fn delete_topic(&self, name: &str) {
        self.change_or_panic(format_args!("topic {name:?}"), |state| state.delete_topic(name));
    }

    /// Adds `count` partitions to a topic.
    ///
    /// # Panics
    /// If there is no such topic, or `count` is below 1 or takes it past a million partitions.
    #[doc(alias = "create_partitions")]
    #[track_caller]
    pub fn add_partitions(&self, name: &str, count: i32) {
        self.change_or_panic(format_args!("topic {name:?}"), |state| {
            let topic = state.topics.get(name)?;
            let total = count.saturating_add(topic.partitions.len() as i32);
            topic.check_growth(total).map(|()| topic.grow(total, &state.brokers))
        });
    }

    /// Changes a [topic setting](Topic::config).
    ///
    /// # Panics
    /// If there is no such topic, or the value is invalid.
    #[track_caller]
    pub fn configure_topic(&self, name: &str, key: &str, value: impl ToString) {
        self.change_or_panic(format_args!("topic {name:?}"), |state| {
            let topic = state.topics.get(name)?;
            let mut overrides = topic.config.overrides.clone();
            overrides.insert(key.into(), value.to_string());
            topic.config = TopicConfig::new(overrides, &state.settings.topic_defaults)?;
            Ok::<_, ApiError>(())
        });
    }

    /// How many partitions a topic has, or `None` if there is no such topic.
    pub fn partition_count(&self, topic: &str) -> Option<i32> {
        self.shared.lock().topics.get(topic).ok().map(|topic| topic.partitions.len() as i32)
    }

    /// The broker that leads a partition, if any does.
    ///
    /// # Panics
    /// If there is no such partition.
    #[doc(alias = "LeaderFor")]
    #[track_caller]
    pub fn leader(&self, topic: &str, partition: i32) -> Option<i32> {
        self.read_partition(topic, partition, |partition| partition.leader)
    }

    /// Makes `broker` the leader, under a new epoch. If it was no replica, it replaces the first.
    ///
    /// # Panics
    /// If there is no such partition or broker.
    #[doc(alias("partition_leader", "MoveTopicPartition"))]
    #[track_caller]
    pub fn move_leader(&self, topic: &str, partition: i32, broker: i32) {
        self.check_broker(broker);
        self.change_partition(topic, partition, |partition| partition.elect(Some(broker)));
    }

    /// Leaves a partition without a leader, until one is moved in or any broker stops or starts.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn remove_leader(&self, topic: &str, partition: i32) {
        self.change_partition(topic, partition, |partition| partition.elect(None));
    }

    #[track_caller]
    pub(super) fn check_partition(&self, topic: &str, index: i32) {
        self.read_partition(topic, index, |_| ());
    }

    #[track_caller]
    pub(super) fn read_partition<T>(
        &self,
        topic: &str,
        index: i32,
        read: impl FnOnce(&Partition) -> T,
    ) -> T {
        let result = self.shared.lock().topics.partition(topic, index).map(|found| read(found));
        or_panic(format_args!("partition {index} of {topic:?}"), result)
    }

    #[track_caller]
    pub(super) fn change_partition<T>(
        &self,
        topic: &str,
        index: i32,
        change: impl FnOnce(&mut Partition) -> T,
    ) -> T {
        self.change_or_panic(format_args!("partition {index} of {topic:?}"), |state| {
            state.topics.partition(topic, index).map(change)
        })
    }
}
