//! A member's identity, for requests that others make on its behalf.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::topic::TopicPartition;

/// What the coordinator checks a commit against.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupMetadata {
    pub(crate) group: Arc<str>,
    pub(crate) member_id: String,
    pub(crate) instance_id: Option<String>,
    /// `None` while the member is not in the group.
    pub(crate) epoch: Option<i32>,
}

/// Follows a member through its epochs. It is up to date before the member's owner hears of any change.
#[derive(Clone, Debug)]
pub(crate) struct SharedGroupMetadata(Arc<Mutex<Published>>);

#[derive(Debug)]
struct Published {
    metadata: GroupMetadata,
    unanswered_commits: Option<Arc<BTreeSet<TopicPartition>>>,
}

impl SharedGroupMetadata {
    pub(super) fn new(metadata: GroupMetadata) -> Self {
        Self(Arc::new(Mutex::new(Published { metadata, unanswered_commits: None })))
    }

    pub(crate) fn get(&self) -> GroupMetadata {
        self.0.lock().metadata.clone()
    }

    /// Whether a commit of the partition under the present member id went unanswered, and so may yet take effect.
    pub(crate) fn has_unanswered_commit(&self, partition: &TopicPartition) -> bool {
        self.0.lock().unanswered_commits.as_ref().is_some_and(|all| all.contains(partition))
    }

    pub(super) fn set(
        &self,
        metadata: GroupMetadata,
        unanswered_commits: Option<Arc<BTreeSet<TopicPartition>>>,
    ) {
        *self.0.lock() = Published { metadata, unanswered_commits };
    }
}
