//! A group's committed offsets, and those that wait for their transaction to end.

use std::collections::BTreeMap;

use kafka_protocol::protocol::StrBytes;
use tokio::time::Instant;

type ByPartition = BTreeMap<(String, i32), OffsetAndMetadata>;

#[derive(Clone, Debug)]
pub(crate) struct OffsetAndMetadata {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: StrBytes,
    pub committed_at: Instant,
}

impl OffsetAndMetadata {
    pub(crate) fn at(offset: i64) -> Self {
        Self { offset, leader_epoch: -1, metadata: StrBytes::new(), committed_at: Instant::now() }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Offsets {
    pub committed: ByPartition,
    /// By producer id.
    pub pending: BTreeMap<i64, ByPartition>,
}

impl Offsets {
    pub(crate) fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    pub(crate) fn is_unstable(&self, partition: &(String, i32)) -> bool {
        self.pending.values().any(|pending| pending.contains_key(partition))
    }

    pub(crate) fn on_transaction_end(&mut self, producer_id: i64, commit: bool) {
        let pending = self.pending.remove(&producer_id).unwrap_or_default();
        if commit {
            self.committed.extend(pending);
        }
    }

    pub(crate) fn forget_topic(&mut self, topic: &str) {
        for offsets in self.pending.values_mut().chain([&mut self.committed]) {
            offsets.retain(|(name, _), _| name != topic);
        }
    }
}
