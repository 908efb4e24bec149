//! A topic to create.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Serialize;

use crate::{BrokerId, unique};

/// Describes a topic: by default one partition, with the cluster's replication factor.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Topic {
    #[serde(rename = "topic")]
    pub(crate) name: String,
    pub(crate) partitions: usize,
    pub(crate) replication: Option<i16>,
    pub(crate) assignment: BTreeMap<usize, Vec<BrokerId>>,
    pub(crate) config: BTreeMap<String, String>,
}

impl Topic {
    /// A topic with a [`unique`] name that starts with `prefix`.
    pub fn unique(prefix: &str) -> Self {
        Self::named(&unique(prefix))
    }

    /// A topic with exactly this name.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            partitions: 1,
            replication: None,
            assignment: BTreeMap::new(),
            config: BTreeMap::new(),
        }
    }

    /// The number of partitions.
    pub fn partitions(mut self, partitions: usize) -> Self {
        self.partitions = partitions;
        self
    }

    /// The number of replicas of each partition.
    pub fn replication(mut self, replicas: i16) -> Self {
        self.replication = Some(replicas);
        self
    }

    /// Each partition's replicas, leader first, in place of the two counts.
    pub fn assignment(
        mut self,
        partitions: impl IntoIterator<Item = impl Into<Vec<BrokerId>>>,
    ) -> Self {
        self.assignment = partitions.into_iter().map(Into::into).enumerate().collect();
        self.partitions = self.assignment.len();
        self
    }

    /// Sets a topic config such as `cleanup.policy`.
    pub fn config(mut self, name: &str, value: impl Display) -> Self {
        self.config.insert(name.into(), value.to_string());
        self
    }
}
