//! Configuring share groups, and looking at their records.

use super::Cluster;
use crate::group::Protocol;
use crate::group::share::SharePartition;
use crate::state::GroupConfig;

impl Cluster {
    /// Sets a config of a group, which need not exist yet. As on Kafka, a share group starts at the
    /// end of each partition unless `share.auto.offset.reset` is `earliest`.
    ///
    /// # Panics
    /// If the value is invalid.
    #[track_caller]
    pub fn configure_group(&self, group: &str, key: &str, value: impl ToString) {
        let mut overrides = self.shared.lock().group_overrides(group);
        overrides.insert(key.into(), value.to_string());
        match GroupConfig::new(overrides) {
            Ok(config) => {
                self.shared.change(|state| state.group_configs.insert(group.into(), config))
            }
            Err(error) => panic!("cannot configure group {group:?}: {error}"),
        };
    }

    /// The offset before which a share group has finished every record, once it has fetched the partition.
    pub fn share_start_offset(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        let state = &mut *self.shared.lock();
        let key = (state.topics.get(topic).ok()?.id, partition);
        Some(state.groups.get_mut(group)?.share().ok()?.partitions.get(&key)?.start)
    }

    /// How many records the members of a share group have acquired and not acknowledged. One whose
    /// lock has expired counts until its partition is next fetched.
    pub fn locked_records(&self, group: &str) -> usize {
        match self.shared.lock().groups.get(group).map(|group| &group.protocol) {
            Some(Protocol::Share(group)) => {
                group.partitions.values().map(SharePartition::locked).sum()
            }
            _ => 0,
        }
    }
}
