//! A member's identity, for requests that others make on its behalf.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::GroupSettings;
use crate::stats::GroupStats;

/// Follows a member through its epochs.
#[derive(Debug)]
pub(crate) struct SharedGroupMetadata {
    group: Arc<str>,
    instance_id: Option<String>,
    member: Arc<Mutex<GroupStats>>,
}

/// What the coordinator checks a commit against.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GroupMetadata {
    pub(crate) group: Arc<str>,
    pub(crate) member_id: String,
    pub(crate) instance_id: Option<String>,
    /// `None` while the member is not in the group.
    pub(crate) epoch: Option<i32>,
}

impl SharedGroupMetadata {
    pub(super) fn new(settings: &GroupSettings, member: &Arc<Mutex<GroupStats>>) -> Self {
        let (group, instance_id) = (Arc::clone(&settings.group), settings.instance_id.clone());
        Self { group, instance_id, member: Arc::clone(member) }
    }

    pub(crate) fn get(&self) -> GroupMetadata {
        let member = self.member.lock();
        GroupMetadata {
            group: Arc::clone(&self.group),
            member_id: member.member_id.clone(),
            instance_id: self.instance_id.clone(),
            epoch: member.epoch,
        }
    }
}
