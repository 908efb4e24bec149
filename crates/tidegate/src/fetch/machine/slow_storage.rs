//! Partitions that are behind, and yet get nothing.
//!
//! A broker gives up on a read from tiered storage at a deadline: the fetch's own wait before Kafka 3.8, and
//! `remote.fetch.max.wait.ms` since. It then answers with no records and no error, and would do the same for ever. So
//! such a partition waits longer and asks for less.

use std::time::Duration;

use tokio::time::Instant;

use super::logging::debug_partition;
use super::partition::PartitionState;
use super::schedule::{RequestKind, Status};
use super::{FetchMachine, StreamId, drop_later};
use crate::error::{Error, ErrorKind};
use crate::position::Position;
use crate::topic::BrokerId;

/// The Java client's usual wait. A shorter one is harmful: Kafka 3.7 interrupts a read at the deadline, which can
/// close the segment's cached index for every later read.
pub(super) const USUAL_STORAGE_WAIT: Duration = Duration::from_millis(500);

/// Well within the default request timeout.
const MAX_WAIT: Duration = Duration::from_secs(8);

/// By then the wait is at its longest, and the statistics say why nothing comes.
const EMPTY_REPLIES_TO_REPORT: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub(super) struct SlowStorage {
    pub(super) wait: Duration,
    pub(super) max_bytes: usize,
    /// In a row.
    empty_replies: u32,
}

/// A partition that was behind when it was asked for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Expected {
    id: StreamId,
    from: Option<Position>,
    batch_size: usize,
}

impl PartitionState {
    /// The ask grows back slowly, since one that is too large costs a whole wait.
    pub(super) fn on_storage_progress(&mut self, partition_max_bytes: usize) {
        if let Some(slow) = &mut self.slow_storage {
            slow.empty_replies = 0;
            slow.max_bytes = slow.max_bytes.max(self.batch_size).saturating_mul(9).div_ceil(8);
        }
        let is_behind = self.is_behind();
        self.slow_storage.take_if(|slow| !is_behind || slow.max_bytes > partition_max_bytes);
    }
}

impl FetchMachine {
    /// Notes which of the partitions that join a fetch are behind.
    pub(super) fn expect_records(
        &mut self,
        broker: BrokerId,
        kind: RequestKind,
        joining: &[StreamId],
    ) {
        let expected = self.brokers.entry(broker).or_default().expected.entry(kind).or_default();
        for &id in joining {
            if let Some(state) = self.partitions.get(&id).filter(|state| state.is_behind()) {
                expected.push_back(Expected {
                    id,
                    from: state.fetched(),
                    batch_size: state.batch_size,
                });
            }
        }
    }

    /// Looks for partitions that a reply with `bytes` of records should have served.
    pub(super) fn find_slow_storage(
        &mut self,
        broker: BrokerId,
        kind: RequestKind,
        bytes: usize,
        now: Instant,
    ) {
        let mut expected = std::mem::take(self.broker(broker).expected.entry(kind).or_default());
        let in_flight = Some(Status::InFlight(broker, kind));
        // A full reply has to leave partitions out.
        if bytes < self.budget.partition_max_bytes / 2 {
            // One that has moved to the broker's other fetch is that one's to serve.
            let is_elsewhere = |state: &PartitionState| {
                matches!(state.status, Some(Status::InFlight(..))) && state.status != in_flight
            };
            let mut unserved: Vec<_> = expected
                .iter()
                .filter_map(|&entry| Some((self.unserved(entry)?, entry.id)))
                .filter(|(state, _)| !is_elsewhere(state))
                .map(|(state, id)| (state.rank, id))
                .collect();
            unserved.sort_unstable();
            unserved.dedup();
            // A broker owes records only to the first partition that has any. Another may have asked for less than a
            // batch, or be left for a later read from storage.
            unserved.truncate(if bytes == 0 { usize::MAX } else { 1 });
            for (_, id) in unserved {
                self.on_empty_reply(id, broker, now);
            }
        }
        // The others are expected again when they are next listed.
        let is_stale =
            |entry: Expected| self.unserved(entry).is_none_or(|state| state.status != in_flight);
        while expected.pop_front_if(|first| is_stale(*first)).is_some() {}
        if expected.len() > 2 * self.partitions.len() {
            expected.retain(|&entry| !is_stale(entry));
            expected.truncate(self.partitions.len());
        }
        self.broker(broker).expected.insert(kind, expected);
    }

    /// The partition, if it is still being fetched from the same position, with no error and no sign that it asked for
    /// less than a batch.
    fn unserved(&self, expected: Expected) -> Option<&PartitionState> {
        self.partitions.get(&expected.id).filter(|state| {
            let is_fetching = matches!(
                state.status,
                Some(
                    Status::AwaitingMemory
                        | Status::Queued(_, RequestKind::Fetch)
                        | Status::InFlight(_, RequestKind::Fetch | RequestKind::SideFetch)
                )
            );
            is_fetching
                && state.is_behind()
                && state.fetched() == expected.from
                && state.batch_size == expected.batch_size
        })
    }

    fn on_empty_reply(&mut self, id: StreamId, broker: BrokerId, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        let first = SlowStorage {
            wait: 2 * USUAL_STORAGE_WAIT,
            max_bytes: state.max_bytes,
            empty_replies: 0,
        };
        let slow = match state.slow_storage {
            Some(slow) => SlowStorage {
                wait: (slow.wait * 2).min(MAX_WAIT),
                max_bytes: slow.max_bytes.min(state.max_bytes) / 2,
                ..slow
            },
            None => first,
        };
        let empty_replies = slow.empty_replies.saturating_add(1);
        state.slow_storage = Some(SlowStorage { empty_replies, ..slow });
        let SlowStorage { wait, max_bytes, .. } = slow;
        debug_partition!(
            self.effects,
            state,
            broker,
            ?wait,
            max_bytes,
            "the partition is behind and got no records"
        );
        if empty_replies >= EMPTY_REPLIES_TO_REPORT {
            let message = format!(
                "{empty_replies} fetches in a row brought no records, although the log has more; \
                 if the topic has tiered storage, reading one batch may take longer than the \
                 broker's remote.fetch.max.wait.ms"
            );
            let error = Error::new(ErrorKind::Timeout, message).at_broker(broker).retriable(true);
            drop_later(&mut self.effects, state.meter.on_error(error, now));
        }
        if state.status != Some(Status::AwaitingMemory) {
            let status = state.queued_for_fetch();
            // It leaves the schedule first, so that what it asks for is worked out again.
            self.set_status(id, None, now);
            self.set_status(id, status, now);
        }
    }
}
