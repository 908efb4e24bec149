//! What brokers forget with age: committed offsets, producers and transactional ids.

use std::time::Duration;

use tokio::time::Instant;

use super::State;

/// How long each is kept. `None` is for ever.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expiration {
    pub offsets: Option<Duration>,
    pub producer_ids: Option<Duration>,
    pub transactional_ids: Option<Duration>,
    pub check_interval: Duration,
}

impl Default for Expiration {
    fn default() -> Self {
        Self {
            offsets: None,
            producer_ids: None,
            transactional_ids: None,
            check_interval: Duration::from_secs(600),
        }
    }
}

impl Expiration {
    /// When the check after one at `now` is due, if anything expires.
    pub(super) fn next_check(self, now: Instant) -> Option<Instant> {
        self.offsets.or(self.producer_ids).or(self.transactional_ids)?;
        now.checked_add(self.check_interval)
    }
}

impl State {
    pub(super) fn remove_expired(&mut self) {
        let expiration = self.settings.expiration;
        if let Some(retention) = expiration.offsets {
            self.groups.retain(|_, group| {
                group.expire_offsets(retention);
                !(group.is_empty() && group.offsets.is_empty())
            });
        }
        if let Some(limit) = expiration.transactional_ids {
            self.transactions.retain(|_, transaction| !transaction.is_expired(limit));
        }
        self.expire_producers(|_| true);
    }

    /// Applies `producer.id.expiration.ms` to the partitions whose leader `is_chosen`.
    pub(crate) fn expire_producers(&mut self, is_chosen: impl Fn(i32) -> bool) {
        let Some(limit) = self.settings.expiration.producer_ids else { return };
        let limit = i64::try_from(limit.as_millis()).unwrap_or(i64::MAX);
        let cutoff = self.clock.now_ms().saturating_sub(limit);
        for partition in self.topics.partitions_mut() {
            if partition.leader.is_some_and(&is_chosen) {
                partition.log.producers.expire(cutoff);
            }
        }
    }
}
