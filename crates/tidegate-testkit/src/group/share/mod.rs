//! Share groups: their members, and the state of their records.

mod config;
mod partition;

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::protocol::StrBytes;
use tokio::time::Instant;
use uuid::Uuid;

pub(crate) use self::config::ShareConfig;
pub(crate) use self::partition::{RENEW, SharePartition};
use super::consumer::Partitions;
use crate::state::Topics;

#[derive(Debug, Default)]
pub(crate) struct ShareGroup {
    pub epoch: i32,
    pub members: BTreeMap<StrBytes, ShareMember>,
    /// Each from its first fetch on.
    pub partitions: BTreeMap<(Uuid, i32), SharePartition>,
}

#[derive(Debug)]
pub(crate) struct ShareMember {
    pub client_id: StrBytes,
    pub topics: BTreeSet<String>,
    pub epoch: i32,
    pub previous_epoch: i32,
    /// What it was last told.
    pub assigned: Partitions,
    pub deadline: Instant,
}

impl ShareGroup {
    pub(crate) fn state_name(&self) -> &'static str {
        if self.members.is_empty() { "Empty" } else { "Stable" }
    }

    /// Every partition gets a member, and every member a partition of each of its topics.
    pub(crate) fn target(&self, member: &StrBytes, topics: &mut Topics) -> Partitions {
        let mut target = Partitions::new();
        for name in &self.members[member].topics {
            let Ok(topic) = topics.get(name) else { continue };
            let readers = || self.members.iter().filter(|(_, it)| it.topics.contains(name));
            let place = readers().take_while(|(id, _)| *id != member).count();
            let count = topic.partitions.len();
            let indexes = (place % count..count).step_by(readers().count());
            target.extend(indexes.map(|index| (topic.id, index as i32)));
        }
        target
    }

    /// Removes the members whose sessions have run out, and returns when the next one will.
    pub(crate) fn expire(&mut self) -> Option<Instant> {
        self.members.retain(|_, member| member.deadline > Instant::now());
        self.members.values().map(|member| member.deadline).min()
    }
}
