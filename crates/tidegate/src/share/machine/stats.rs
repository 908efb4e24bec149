//! A share consumer's statistics and health.

use std::time::Duration;

use tokio::time::Instant;

use super::partitions::Partition;
use super::{Phase, ShareMachine};
use crate::error::Error;
use crate::stats::{FAILING_TIMEOUT, HealthCheck, SharePartitionStats, ShareStats, and_others};
use crate::topic::TopicPartition;

/// Its errors are still to be formatted. That may run the application's code, and so must not be done under the lock.
pub(in crate::share) struct Snapshot {
    stats: ShareStats,
    last_error: Option<Error>,
    fatal_error: Option<Error>,
    /// For each of the statistics' partitions, since when it has been failing, and why.
    failures: Vec<Option<(Instant, Error)>>,
    topic_failure: Option<(Instant, Error)>,
    is_running: bool,
    must_be_member: bool,
    stalled: Vec<TopicPartition>,
    stall_timeout: Duration,
}

impl ShareMachine {
    pub(in crate::share) fn snapshot(&self, now: Instant) -> Snapshot {
        let shown =
            self.partitions.iter().filter(|it| it.is_assigned || !it.acquisitions.is_empty());
        let mut shown = Vec::from_iter(shown);
        shown.sort_by_key(|partition| &partition.name);
        let stall_timeout = self.settings.max_renewal.max(self.settings.fetch.stall_timeout);
        let lost = self.acquisitions.values().filter(|it| it.loss.is_some());
        let overdue = lost.filter(|it| now - it.acquired_at > stall_timeout);
        let mut stalled =
            Vec::from_iter(overdue.map(|it| self.partitions[it.partition].name.clone()));
        stalled.sort();
        stalled.dedup();
        let stats = ShareStats {
            group: self.settings.group.to_string(),
            member_id: self.membership.member_id.clone(),
            epoch: self.membership.epoch(now),
            max_in_progress: self.settings.max_in_progress,
            in_progress: self.in_progress,
            buffered: self.buffered,
            budget: self.settings.fetch.budget,
            budget_used: self.budget_used(),
            partitions: shown.iter().map(|it| self.partition_stats(it, now)).collect(),
            ..self.stats.clone()
        };
        Snapshot {
            stats,
            last_error: self.last_error.clone(),
            fatal_error: self.fatal_error.clone().filter(|_| self.has_consumer),
            failures: shown.iter().map(|it| self.failure_of(it).cloned()).collect(),
            topic_failure: self.partitions.topic_failure.clone(),
            is_running: matches!(self.phase, Phase::Running),
            must_be_member: !self.membership.lacks_topics(),
            stalled,
            stall_timeout,
        }
    }

    fn partition_stats(&self, partition: &Partition, now: Instant) -> SharePartitionStats {
        let held = || partition.acquisitions.iter().map(|id| &self.acquisitions[id]);
        let firsts =
            held().filter_map(|it| Some((it.unfinished.ranges().first()?.first, it.acquired_at)));
        let oldest = firsts.min();
        SharePartitionStats {
            partition: partition.name.clone(),
            locked: held().map(|it| it.unfinished.len()).sum(),
            oldest_unfinished: oldest.map(|(offset, at)| (offset, now - at)),
            offsets_from_oldest_unfinished: oldest
                .map_or(0, |(offset, _)| partition.highest_acquired.abs_diff(offset) + 1),
            last_error: None,
        }
    }

    fn failure_of<'a>(&'a self, partition: &'a Partition) -> Option<&'a (Instant, Error)> {
        let session = partition.leader.and_then(|leader| self.sessions.get(&leader));
        let failure = session.and_then(|it| it.failure.as_ref()).or(partition.failure.as_ref());
        failure.filter(|_| partition.is_assigned)
    }
}

impl Snapshot {
    pub(in crate::share) fn into_stats(mut self) -> ShareStats {
        self.stats.last_error = self.last_error.map(|error| error.to_string());
        for (partition, failure) in self.stats.partitions.iter_mut().zip(self.failures) {
            partition.last_error = failure.map(|(_, error)| error.to_string());
        }
        self.stats
    }

    pub(in crate::share) fn check_health(&self, health: &mut HealthCheck, now: Instant) {
        let group = &self.stats.group;
        if let Some(error) = &self.fatal_error {
            return health.failed(format!("the share consumer has failed: {error}"));
        }
        if !self.is_running {
            return;
        }
        if self.must_be_member && self.stats.epoch.is_none() {
            let cause = self.last_error.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            health
                .not_ready(format!("the consumer is not a member of share group `{group}`{cause}"));
        }
        let failures = self.failures.iter().flatten().chain(&self.topic_failure);
        let lasting = Vec::from_iter(failures.filter(|(since, _)| now - *since >= FAILING_TIMEOUT));
        if let Some((_, error)) = lasting.first() {
            let others = and_others(lasting.len());
            health.not_ready(format!(
                "a partition{others} of share group `{group}` keeps failing: {error}"
            ));
        }
        health.stalled("has not finished a record of", &self.stalled, self.stall_timeout);
    }
}
