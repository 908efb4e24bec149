use std::collections::BTreeSet;
use std::sync::Arc;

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
