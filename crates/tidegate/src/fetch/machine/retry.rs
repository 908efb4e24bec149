//! What an error does to a partition: it backs off and tries again, or its reader is told.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::logging::{debug_later, debug_partition};
use super::read_error::ReadError;
use super::schedule::{RequestKind, Status};
use super::{FetchMachine, StreamId, drop_later};
use crate::error::Error;
use crate::time::after;
use crate::topic::BrokerId;

/// How long leaders are fetched from, whatever their rack, after a follower has failed repeatedly.
const AVOID_FOLLOWERS_FOR: Duration = Duration::from_secs(30);

impl FetchMachine {
    /// A request as a whole has failed.
    pub(in crate::fetch) fn on_request_error(
        &mut self,
        broker: BrokerId,
        kind: RequestKind,
        error: &Error,
        now: Instant,
    ) {
        if kind == RequestKind::Fetch {
            self.broker(broker).session.restart("the last fetch failed");
        }
        self.fail_request(broker, kind, error, now);
        self.finish_request(broker, kind, now);
    }

    /// Gives the error to every partition that is still in the request.
    pub(super) fn fail_request(
        &mut self,
        broker: BrokerId,
        kind: RequestKind,
        error: &Error,
        now: Instant,
    ) {
        self.broker(broker).expected.remove(&kind);
        let ids = self.schedule.all(Status::InFlight(broker, kind));
        let partitions = ids.len();
        let error = error.clone().at_broker(broker);
        let mut longest_backoff = None;
        for id in ids {
            longest_backoff = longest_backoff.max(self.retry_or_fail(id, &error, now));
        }
        if let Some(backoff) = longest_backoff {
            debug_later!(self.effects, broker, request = ?kind, partitions, code = error.code().map(display), %error, ?backoff, "retrying a request");
        }
    }

    pub(super) fn on_partition_error(&mut self, id: StreamId, error: Error, now: Instant) {
        if let Some(backoff) = self.retry_or_fail(id, &error, now)
            && let Some(state) = self.partitions.get(&id)
        {
            debug_partition!(self.effects, state, broker = error.broker(), code = error.code().map(display), %error, ?backoff, "retrying a partition");
        }
    }

    /// Has the partition try again later, at its leader, or else stops it. Gives the back-off, if any.
    fn retry_or_fail(&mut self, id: StreamId, error: &Error, now: Instant) -> Option<Duration> {
        let state = self.partitions.get_mut(&id)?;
        let is_lag_refresh =
            matches!(state.status, Some(Status::InFlight(_, RequestKind::ListOffsets)))
                && state.is_located();
        state.log_end_is_stale = false;
        drop_later(&mut self.effects, state.meter.on_error(error.clone(), now));
        self.needs_metadata |= error.is_retriable();
        if is_lag_refresh {
            let error = error.clone();
            debug_partition!(self.effects, state, %error, "could not refresh the lag");
            self.reschedule(id, now);
            return None;
        }
        if !error.is_retriable() {
            self.fail_partition(id, ReadError::Failed(error.clone()), now);
            return None;
        }

        if let Some((replica, _)) = state.route.preferred_replica.take() {
            // A leader goes on naming a follower that is in sync, even if this client cannot reach it.
            let avoid_followers = state.retry.failures() > 0;
            if avoid_followers {
                self.avoid_followers_until = after(now, AVOID_FOLLOWERS_FOR);
            }
            debug_partition!(
                self.effects,
                state,
                replica,
                avoid_followers,
                "the preferred replica failed; returning to the leader"
            );
        }
        // Partitions that fail together get the same jitter, so they share their next request.
        let jitter = &mut Rng::with_seed(self.jitter_seed);
        let retry_at = state.retry.on_failure(now, self.backoff, jitter);
        self.set_status(id, Some(Status::BackingOff(retry_at)), now);
        Some(retry_at - now)
    }

    /// Stops fetching the partition. Its reader gets the error after what is buffered.
    pub(super) fn fail_partition(&mut self, id: StreamId, read_error: ReadError, now: Instant) {
        let Some(state) = self.partitions.get_mut(&id) else { return };
        if state.read_error.is_none() {
            let error = read_error.to_error(&state.partition, state.fetched());
            debug_partition!(self.effects, state, code = error.code().map(display), %error, "stopped fetching a partition");
        }
        drop_later(&mut self.effects, state.read_error.replace(read_error));
        self.reschedule(id, now);
        self.wake(id);
    }

    pub(super) fn end_backoffs(&mut self, now: Instant) {
        while let Some((retry_at, id)) = self.schedule.next_retry()
            && retry_at <= now
        {
            self.reschedule(id, now);
        }
    }
}
