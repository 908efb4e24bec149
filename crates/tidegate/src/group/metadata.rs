//! A member's identity, for requests that others make on its behalf.

use std::sync::Arc;

use parking_lot::Mutex;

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
pub(crate) struct SharedGroupMetadata(Arc<Mutex<GroupMetadata>>);

impl SharedGroupMetadata {
    pub(super) fn new(metadata: GroupMetadata) -> Self {
        Self(Arc::new(Mutex::new(metadata)))
    }

    pub(crate) fn get(&self) -> GroupMetadata {
        self.0.lock().clone()
    }

    pub(super) fn set(&self, metadata: GroupMetadata) {
        *self.0.lock() = metadata;
    }
}
