//! The partitions that a probe should hear of.

use tokio::time::Instant;

use super::FetchMachine;
use super::partition::PartitionState;
use crate::error::Error;
use crate::stats::FAILING_TIMEOUT;
use crate::topic::TopicPartition;

impl FetchMachine {
    /// Those that cannot be read, and why, in order.
    pub(in crate::fetch) fn failing(&self, now: Instant) -> Vec<(TopicPartition, Error)> {
        let error_of = |state: &PartitionState| {
            if let Some(error) = &state.read_error {
                let is_final = error.reset_to(self.settings.reset).is_none();
                return is_final.then(|| error.to_error(&state.partition, state.position()));
            }
            state
                .meter
                .last_error
                .clone()
                .filter(|_| now - state.meter.failing_since >= FAILING_TIMEOUT)
        };
        let states = self.partitions.values();
        let mut failing =
            Vec::from_iter(states.filter_map(|it| Some((it.partition.clone(), error_of(it)?))));
        failing.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        failing
    }

    /// Whether the partitions take turns in a merge of either kind.
    pub(in crate::fetch) fn is_merged(&self) -> bool {
        self.budget.is_merged || self.budget.is_merged_by_time
    }

    /// Those that are stalled, in order. In a merge that is being read, they only wait for their turn.
    pub(in crate::fetch) fn neglected(&mut self, now: Instant) -> Vec<TopicPartition> {
        let mut stalled = Vec::from_iter(self.partitions.keys().copied());
        stalled.retain(|&id| self.is_stalled(id, now));
        let is_being_read =
            |state: &PartitionState| now - state.meter.progress_at < self.settings.stall_timeout;
        if self.is_merged() && self.partitions.values().any(is_being_read) {
            return Vec::new();
        }
        let states = stalled.iter().filter_map(|id| self.partitions.get(id));
        let mut partitions = Vec::from_iter(states.map(|state| state.partition.clone()));
        partitions.sort_unstable();
        partitions
    }
}
