//! Stopping without leaving a record locked, or wasting an attempt.
//!
//! The member unsubscribes at once, so that others get its partitions. It acquires nothing more, but goes on giving out
//! what it has. When that is finished, or the time is up, it releases the rest, closes its sessions, and leaves. Kafka
//! would let it leave first, but some other servers then end its sessions.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::locks::lock_lost;
use super::responses::no_reply;
use super::{AckType, Offsets, RecordId, ShareMachine};
use crate::error::{Error, ErrorKind, Result};
use crate::time::after;

/// With no Ack out, an application that takes no record for this long is not going to.
const RECEIVE_TIMEOUT: Duration = Duration::from_millis(250);

/// How long the last requests may take after the grace. `close` allows a second.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(900);

#[derive(Debug)]
pub(super) enum Phase {
    Running,
    Draining(Draining),
    /// The last requests are out, and are waited for until then. Without a stop they have their own timeouts.
    Closing(Option<Instant>),
    Closed,
}

#[derive(Debug)]
pub(super) struct Draining {
    /// The end of the grace. There is none if the client has not stopped: then the Acks are the application's to finish.
    deadline: Option<Instant>,
    /// When to stop waiting for the application to receive.
    pub(super) release_at: Option<Instant>,
}

impl Phase {
    pub(super) fn deadlines(&self) -> [Option<Instant>; 2] {
        match *self {
            Self::Draining(Draining { deadline, release_at }) => [deadline, release_at],
            Self::Closing(deadline) => [deadline, None],
            Self::Running | Self::Closed => [None; 2],
        }
    }
}

impl ShareMachine {
    pub(in crate::share) fn stop(&mut self, deadline: Instant) {
        self.begin_draining();
        match &mut self.phase {
            Phase::Draining(draining) => draining.deadline = Some(deadline),
            Phase::Closing(until) => *until = Some(after(deadline, CLOSE_TIMEOUT)),
            Phase::Running | Phase::Closed => {}
        }
    }

    pub(in crate::share) fn on_consumer_dropped(&mut self, unreceived: &[RecordId]) {
        self.has_consumer = false;
        for id in unreceived {
            self.release_unreceived(id.acquisition, Offsets::one(id.offset));
        }
        self.release_queue();
        self.begin_draining();
    }

    /// `cause` is for the case in which the driver had not finished.
    pub(in crate::share) fn on_driver_dropped(&mut self, cause: Error) {
        if !matches!(self.phase, Phase::Closed) {
            self.abandon_sessions(&cause);
            self.fatal_error.get_or_insert(cause);
        }
    }

    /// What `close` is to report, once everything has ended.
    pub(in crate::share) fn outcome(&self) -> Option<Result<()>> {
        let Phase::Closed = self.phase else { return None };
        let Some(cause) = self.failure_in_stop.clone() else { return Some(Ok(())) };
        let what =
            format!("records of share group `{}` may be delivered again", self.settings.group);
        Some(Err(Error::new(ErrorKind::Incomplete, what).caused_by(cause)))
    }

    pub(super) fn begin_draining(&mut self) {
        if let Phase::Running = self.phase {
            self.phase = Phase::Draining(Draining { deadline: None, release_at: None });
            self.membership.subscribe(BTreeSet::new());
            self.partitions.needs_routing = true;
            self.needs_poll = true;
            self.wake_receiver();
        }
    }

    pub(super) fn may_acquire_more(&self) -> bool {
        let mut in_flight = self.sessions.values().filter_map(|it| it.in_flight.as_ref());
        match self.phase {
            Phase::Running => true,
            Phase::Draining(_) => in_flight.any(|sent| sent.credit > 0),
            Phase::Closing(_) | Phase::Closed => false,
        }
    }

    pub(super) fn advance_stop(&mut self, now: Instant) {
        let may_acquire_more = self.may_acquire_more();
        let Phase::Draining(draining) = &mut self.phase else { return };
        let is_drained = match (self.in_progress, self.buffered) {
            (0, 0) => !may_acquire_more,
            (0, _) => *draining.release_at.get_or_insert(after(now, RECEIVE_TIMEOUT)) <= now,
            _ => false,
        };
        if !is_drained && draining.deadline.is_none_or(|at| at > now) {
            return;
        }
        self.phase = Phase::Closing(draining.deadline.map(|at| after(at.max(now), CLOSE_TIMEOUT)));
        if self.in_progress > 0 {
            let what = format!("{} were unfinished when the time was up", self.in_progress);
            self.failure_in_stop = Some(Error::new(ErrorKind::Timeout, what));
        }
        self.release_queue();
        self.release_the_rest();
        self.wake_receiver();
    }

    /// Releases the records that the receiver or the application still has. Their Acks then fail.
    fn release_the_rest(&mut self) {
        for session in self.sessions.values_mut() {
            for acquisition in session.acquisitions.iter().map(|id| &self.acquisitions[id]) {
                for &offsets in acquisition.unfinished.ranges() {
                    session
                        .acks
                        .entry(acquisition.partition)
                        .or_default()
                        .push(offsets, AckType::Release);
                    session.ack_count += offsets.len();
                }
            }
        }
        let loss = lock_lost("the share consumer has closed");
        for id in Vec::from_iter(self.acquisitions.keys().copied()) {
            self.lose_locks(id, &loss);
        }
    }

    pub(super) fn finish_stop(&mut self, now: Instant) {
        let Phase::Closing(deadline) = self.phase else { return };
        if self.sessions.is_empty() {
            self.membership.leave();
        }
        if (self.sessions.is_empty() && self.membership.has_left())
            || deadline.is_some_and(|at| at <= now)
        {
            self.abandon_sessions(&Error::new(
                ErrorKind::Timeout,
                "the broker did not answer in time",
            ));
        }
    }

    fn abandon_sessions(&mut self, cause: &Error) {
        for broker in Vec::from_iter(self.sessions.keys().copied()) {
            let sent = self.sessions.get_mut(&broker).and_then(|session| session.in_flight.take());
            for (partition, acks) in sent.into_iter().flat_map(|sent| sent.acks) {
                self.resolve_acks(partition, acks, Err(no_reply(cause)));
            }
            self.end_session(broker, &lock_lost("its session ended").caused_by(cause.clone()));
        }
        self.sessions.clear();
        self.release_queue();
        self.phase = Phase::Closed;
        self.wake_receiver();
    }
}
