//! A consumer's statistics: the fetcher's, and what only the assignments know.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::shared::{Check, SharedPartition};
use crate::fetch::Fetcher;
use crate::position::Position;
use crate::stats::{HealthCheck, InputPartitionStats, Stats, StatsSource};
use crate::topic::TopicPartition;

/// Has a row for every partition that the consumer owns, whether or not the fetcher still knows it.
#[derive(Debug)]
pub(super) struct ConsumerStats {
    fetcher: Fetcher,
    partitions: Mutex<BTreeMap<TopicPartition, Arc<SharedPartition>>>,
}

impl ConsumerStats {
    pub(super) fn new(fetcher: Fetcher) -> Self {
        Self { fetcher, partitions: Mutex::default() }
    }

    pub(super) fn insert(&self, shared: &Arc<SharedPartition>) {
        let _dropped_unlocked =
            self.partitions.lock().insert(shared.partition.clone(), Arc::clone(shared));
    }

    pub(super) fn remove(&self, partition: &TopicPartition) {
        let _dropped_unlocked = self.partitions.lock().remove(partition);
    }
}

impl StatsSource for ConsumerStats {
    fn report(&self, stats: &mut Stats, now: Instant) {
        let mut input = self.fetcher.stats();
        let rows = take(&mut input.partitions).into_iter();
        let mut fetched = BTreeMap::from_iter(rows.map(|row| (row.partition.clone(), row)));
        let partitions = Vec::from_iter(self.partitions.lock().values().cloned());
        for shared in partitions {
            input.partitions.push(row(&shared, fetched.remove(&shared.partition), now));
        }
        stats.inputs.push(input);
    }

    fn check_health(&self, health: &mut HealthCheck, now: Instant) {
        let timeout = self.fetcher.settings().stall_timeout;
        let (mut busy, mut overdue, mut failure) = (BTreeSet::new(), Vec::new(), None);
        let partitions = Vec::from_iter(self.partitions.lock().values().cloned());
        for shared in partitions {
            let (is_overdue, failed) = shared.update_after(Check::Oldest, |assignment| {
                (assignment.is_ack_overdue(timeout, now), assignment.failure())
            });
            failure = failure.or(failed);
            busy.extend(is_overdue.map(|_| shared.partition.clone()));
            overdue.extend(is_overdue.filter(|&it| it).map(|_| shared.partition.clone()));
        }
        if let Some(error) = failure {
            health.not_ready(error.to_string());
        }
        health.stalled("has kept an Ack of", &overdue, timeout);
        self.fetcher.check_health(health, &busy);
    }
}

fn row(
    shared: &SharedPartition,
    fetched: Option<InputPartitionStats>,
    now: Instant,
) -> InputPartitionStats {
    let (mut row, error) = shared.update(|assignment| {
        let mut row = fetched.unwrap_or_else(|| {
            let (reason, since) = assignment.wait_without_stream();
            InputPartitionStats::unread(shared.partition.clone(), reason, since.map(|at| now - at))
        });
        row.committed = assignment.committed().map(Position::offset);
        row.oldest_unfinished =
            assignment.oldest_unfinished(now).map(|(offset, since)| (offset, now - since));
        (row, assignment.last_error())
    });
    // Not under the lock, since a cause may be the application's.
    row.last_error = row.last_error.or_else(|| error.map(|error| error.to_string()));
    row
}
