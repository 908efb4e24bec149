//! Names for brokers and partitions.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub(crate) type BrokerId = i32;

/// One partition of one topic. Cheap to clone, and ordered by topic and then by partition.
///
/// With the `serde` feature it is stored as the text that it displays as, `orders[3]`, so it can
/// be the key of a map in any format. That form will not change.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "TopicPartitionList", alias = "toppar")]
pub struct TopicPartition {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: i32,
}

impl TopicPartition {
    /// Names a partition. Partitions are numbered from zero.
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number within the topic.
    pub fn partition(&self) -> i32 {
        self.partition
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.topic, self.partition)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Groups entries as requests want them: each topic's name with its partitions' entries.
pub(crate) fn by_topic<'a, P, T>(
    entries: impl IntoIterator<Item = (&'a TopicPartition, P)>,
    topic: impl Fn(String, Vec<P>) -> T,
) -> Vec<T> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (partition, entry) in entries {
        topics.entry(partition.topic()).or_default().push(entry);
    }
    topics.into_iter().map(|(name, entries)| topic(name.to_owned(), entries)).collect()
}

/// [`by_topic`], where a partition's entry is its number.
pub(crate) fn numbers_by_topic<'a, T>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
    topic: impl Fn(String, Vec<i32>) -> T,
) -> Vec<T> {
    by_topic(partitions.into_iter().map(|partition| (partition, partition.partition)), topic)
}
