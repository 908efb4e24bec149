//! Taking the partitions that have the same number together, or not at all.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::member::MemberState;
use crate::error::Error;
use crate::time::after;
use crate::topic::TopicPartition;

/// An assignment that parts a set of partitions.
#[derive(Debug)]
pub(super) struct Parted {
    error: Error,
    /// When the member fails, unless it has been given a sound assignment by then.
    pub(super) fails_at: Instant,
}

impl MemberState {
    /// Leaves out of an assignment every set that is not whole. It may yet become so: partitions arrive as their last
    /// owners let go of them, and members change their topics one by one.
    pub(super) fn keep_whole_sets(&mut self, target: &mut BTreeSet<TopicPartition>, now: Instant) {
        if !self.settings.is_co_partitioned {
            return;
        }
        let topics = &self.metadata.subscribed;
        let mut sizes = BTreeMap::<i32, usize>::new();
        for partition in target.iter().filter(|it| topics.contains(it.topic())) {
            *sizes.entry(partition.partition()).or_default() += 1;
        }
        let is_parted = |it: &TopicPartition| {
            topics.contains(it.topic()) && sizes[&it.partition()] < topics.len()
        };
        let parted = target.iter().find(|it| is_parted(it)).map(|partition| {
            Error::config(format!(
                "the group assigned {partition} without the same partition of each other topic; \
                 give every member the same topics, and make each co-partitioned"
            ))
        });
        target.retain(|it| !is_parted(it));
        let Some(error) = self.metadata.check_equal_counts().err().or(parted) else {
            self.parted = None;
            return;
        };
        self.record_error(&error);
        let fails_at = match &self.parted {
            Some(earlier) => earlier.fails_at,
            None => after(now, self.settings.rebalance_timeout),
        };
        self.parted = Some(Parted { error, fails_at });
    }

    pub(super) fn fail_if_parted(&mut self, now: Instant) {
        if let Some(parted) = self.parted.take_if(|parted| parted.fails_at <= now) {
            self.fatal_error.get_or_insert(parted.error);
        }
    }
}
