use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::Topic;
use crate::error::{Error, ErrorKind, Result};
use crate::topic::TopicPartition;

/// What a reader reads: whole topics, single partitions, or both.
///
/// It is made from a topic's name or a [`TopicPartition`], or from an array, slice, `Vec` or
/// iterator of either. Whatever is named twice is read once.
#[doc(alias = "TopicPartitionList")]
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub(super) topics: BTreeSet<Arc<str>>,
    pub(super) partitions: BTreeSet<TopicPartition>,
}

impl Selection {
    /// In order.
    pub(super) fn topic_names(&self) -> Result<Vec<Arc<str>>> {
        let of_partitions = self.partitions.iter().map(|partition| &partition.topic);
        let names: BTreeSet<_> = self.topics.iter().chain(of_partitions).cloned().collect();
        if names.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "a reader needs a topic or a partition",
            ));
        }
        Ok(names.into_iter().collect())
    }

    /// Every selected partition. `topics` are those of [`topic_names`](Self::topic_names).
    pub(super) fn resolve(&self, topics: &[Arc<Topic>]) -> Result<BTreeSet<TopicPartition>> {
        let mut partitions = self.partitions.clone();
        for partition in &partitions {
            let topic = &topics[topics.partition_point(|topic| topic.name < partition.topic)];
            if topic.partition(partition.partition).is_none() {
                let count = topic.partitions.len();
                let message =
                    format!("{partition} does not exist; its topic has {count} partitions");
                return Err(
                    Error::new(ErrorKind::UnknownTopic, message).at_partition(partition.clone())
                );
            }
        }
        for topic in topics.iter().filter(|topic| self.topics.contains(&topic.name)) {
            for index in (0..).take(topic.partitions.len()) {
                partitions.insert(TopicPartition::new(Arc::clone(&topic.name), index));
            }
        }
        Ok(partitions)
    }
}

impl From<&str> for Selection {
    fn from(topic: &str) -> Self {
        Self { topics: [topic.into()].into(), ..Self::default() }
    }
}

impl From<&String> for Selection {
    fn from(topic: &String) -> Self {
        topic.as_str().into()
    }
}

impl From<String> for Selection {
    fn from(topic: String) -> Self {
        topic.as_str().into()
    }
}

impl From<TopicPartition> for Selection {
    fn from(partition: TopicPartition) -> Self {
        Self { partitions: [partition].into(), ..Self::default() }
    }
}

impl From<&TopicPartition> for Selection {
    fn from(partition: &TopicPartition) -> Self {
        partition.clone().into()
    }
}

impl<T: Into<Self> + Clone> From<&[T]> for Selection {
    fn from(parts: &[T]) -> Self {
        parts.iter().cloned().collect()
    }
}

impl<T: Into<Self> + Clone> From<&Vec<T>> for Selection {
    fn from(parts: &Vec<T>) -> Self {
        parts.as_slice().into()
    }
}

impl<T: Into<Self>, const N: usize> From<[T; N]> for Selection {
    fn from(parts: [T; N]) -> Self {
        parts.into_iter().collect()
    }
}

impl<T: Into<Self>> From<Vec<T>> for Selection {
    fn from(parts: Vec<T>) -> Self {
        parts.into_iter().collect()
    }
}

impl<T: Into<Self>> FromIterator<T> for Selection {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        let mut all = Self::default();
        for Self { topics, partitions } in parts.into_iter().map(Into::into) {
            all.topics.extend(topics);
            all.partitions.extend(partitions);
        }
        all
    }
}
