//! Which topics a member subscribes to, and what it knows of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use regex_lite::Regex;
use tidegate_wire::protocol::Uuid;

use crate::cluster::{Cluster, Interest, Metadata, Watcher};
use crate::error::{Error, ErrorCode, Result};
use crate::topic::TopicPartition;

/// The topics that a consumer subscribes to: a name, a list of names, or a pattern.
#[derive(Clone, Debug)]
#[doc(alias = "subscribe", alias = "subscription", alias = "ConsumeTopics")]
pub struct Topics(Selector);

#[derive(Clone, Debug)]
enum Selector {
    Names(BTreeSet<Arc<str>>),
    Pattern(String),
}

impl Topics {
    /// Every topic, present or future, whose whole name matches a regular expression. Kafka's
    /// internal topics never match.
    ///
    /// A new topic is noticed within [`Config::metadata_max_age`](crate::Config::metadata_max_age).
    #[doc(alias = "regex", alias = "SubscriptionPattern", alias = "ConsumeRegex")]
    pub fn matching(pattern: impl Into<String>) -> Self {
        Self(Selector::Pattern(pattern.into()))
    }
}

impl<S: AsRef<str>> FromIterator<S> for Topics {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(Selector::Names(names.into_iter().map(|name| name.as_ref().into()).collect()))
    }
}

macro_rules! from_names {
    ($(impl<$({$($generics:tt)*})?> $source:ty => |$value:ident| $names:expr;)*) => {$(
        impl<$($($generics)*)?> From<$source> for Topics {
            fn from($value: $source) -> Self {
                Self::from_iter($names)
            }
        }
    )*};
}

from_names! {
    impl<> &str => |name| [name];
    impl<> &String => |name| [name];
    impl<> String => |name| [name];
    impl<{S: AsRef<str>, const N: usize}> [S; N] => |names| names;
    impl<{S: AsRef<str>}> &[S] => |names| names;
    impl<{S: AsRef<str>}> Vec<S> => |names| names;
    impl<{S: AsRef<str>}> &Vec<S> => |names| names;
}

/// Keeps the chosen topics in the client's metadata.
#[derive(Debug)]
pub(crate) struct Subscription {
    names: BTreeSet<Arc<str>>,
    pattern: Option<Regex>,
    pub(crate) watcher: Watcher,
    _interests: Vec<Interest>,
}

impl Subscription {
    /// Resolves once the metadata covers the topics. One that is named must exist.
    pub(crate) async fn open(cluster: &Cluster, topics: Topics) -> Result<Self> {
        let watcher = cluster.watcher();
        match topics.0 {
            Selector::Names(names) if names.is_empty() => {
                Err(Error::config("a consumer needs at least one topic"))
            }
            Selector::Names(names) => {
                let _interests = names.iter().map(|name| watcher.track(name, false)).collect();
                cluster.resolve(&Vec::from_iter(names.iter().cloned())).await?;
                Ok(Self { names, pattern: None, watcher, _interests })
            }
            Selector::Pattern(pattern) => {
                // Checked alone first, because the anchors' brackets could balance a stray one.
                let anchored =
                    Regex::new(&pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
                let anchored = anchored.map_err(|error| {
                    Error::config(format!("`{pattern}` is not a regular expression"))
                        .caused_by(error)
                })?;
                let _interests = vec![watcher.track_all()];
                cluster.fresh().await?;
                Ok(Self { names: BTreeSet::new(), pattern: Some(anchored), watcher, _interests })
            }
        }
    }

    pub(crate) fn includes(&self, topic: &str) -> bool {
        self.names.contains(topic) || self.pattern.as_ref().is_some_and(|it| it.is_match(topic))
    }

    /// What a member needs to know of its own topics and of `others`.
    pub(crate) fn metadata<'a>(
        &'a self,
        metadata: &Metadata,
        others: impl IntoIterator<Item = &'a str>,
    ) -> SubscriptionMetadata {
        let mut result = SubscriptionMetadata {
            subscribed: self.names.clone(),
            ..SubscriptionMetadata::default()
        };
        let topics: Vec<_> = if self.pattern.is_some() {
            metadata.topics.values().collect()
        } else {
            let names = self.names.iter().map(|name| &**name).chain(others);
            names.filter_map(|name| metadata.topic(name)).collect()
        };
        for topic in topics {
            let name = &topic.name;
            let exists = topic.error != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            if exists
                && !topic.internal
                && self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(name))
            {
                result.subscribed.insert(Arc::clone(name));
            }
            if !exists {
                result.deleted.insert(Arc::clone(name));
            }
            let count = i32::try_from(topic.partitions.len()).unwrap_or(i32::MAX);
            result.topics.insert(Arc::clone(name), (topic.id, count));
        }
        result
    }
}

/// As much of the metadata as a member needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SubscriptionMetadata {
    pub(crate) subscribed: BTreeSet<Arc<str>>,
    /// The id and the number of partitions of every known topic that matters, subscribed to or not.
    pub(super) topics: BTreeMap<Arc<str>, (Uuid, i32)>,
    /// Those of the topics that no longer exist.
    pub(super) deleted: BTreeSet<Arc<str>>,
}

impl SubscriptionMetadata {
    /// Keeps a topic that the metadata has dropped, so that a new one of the same name is noticed.
    pub(super) fn keep_deleted(&mut self, topic: &str, from: &Self) {
        if !self.topics.contains_key(topic)
            && let Some((name, &known)) = from.topics.get_key_value(topic)
        {
            self.topics.insert(Arc::clone(name), known);
            self.deleted.insert(Arc::clone(name));
        }
    }

    pub(super) fn topic_id(&self, topic: &str) -> Uuid {
        self.topics.get(topic).map_or(Uuid::ZERO, |&(id, _)| id)
    }

    pub(super) fn partition_count(&self, topic: &str) -> i32 {
        self.topics.get(topic).map_or(0, |&(_, count)| count)
    }

    /// Each with its id and its number of partitions, if it is known.
    pub(crate) fn subscribed_topics(&self) -> impl Iterator<Item = (&Arc<str>, (Uuid, i32))> {
        self.subscribed.iter().filter_map(|topic| Some((topic, *self.topics.get(topic)?)))
    }

    /// Fails unless the subscribed topics can be co-partitioned.
    pub(crate) fn check_equal_counts(&self) -> Result<()> {
        let mut counts = self.subscribed_topics().map(|(topic, (_, count))| (topic, count));
        let Some((first, count)) = counts.next() else { return Ok(()) };
        match counts.find(|&(_, other)| other != count) {
            Some((topic, other)) => Err(Error::config(format!(
                "co-partitioned topics need equally many partitions, but `{first}` has {count} and `{topic}` has {other}"
            ))),
            None => Ok(()),
        }
    }

    /// Every partition of the subscribed topics.
    pub(crate) fn partitions(&self) -> impl Iterator<Item = TopicPartition> {
        self.subscribed.iter().flat_map(|topic| named(topic, 0..self.partition_count(topic)))
    }
}

/// The partitions of one topic with these numbers.
pub(super) fn named<I: IntoIterator<Item = i32>>(
    topic: &Arc<str>,
    numbers: I,
) -> impl Iterator<Item = TopicPartition> + use<I> {
    let topic = Arc::clone(topic);
    numbers.into_iter().map(move |number| TopicPartition::new(Arc::clone(&topic), number))
}
