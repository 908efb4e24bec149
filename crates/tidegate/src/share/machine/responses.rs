//! What a session's replies and failures mean.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::acks::Acks;
use super::locks::lock_lost;
use super::partitions::{PartitionId, PartitionKey, set_failure};
use super::session::InFlight;
use super::{ACK_LINGER, AckType, AcquiredBatch, Action, ShareMachine};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::inbound::cannot_read;
use crate::position::Position;
use crate::share::split::Acquired;
use crate::time::after;
use crate::topic::BrokerId;

/// Kafka's default, for a broker that does not say.
const DEFAULT_LOCK_DURATION: Duration = Duration::from_secs(30);

/// A reply to ShareFetch or ShareAcknowledge without an error of its own.
#[derive(Debug)]
pub(in crate::share) struct Response {
    pub(in crate::share) lock_duration: Duration,
    pub(in crate::share) is_throttled: bool,
    pub(in crate::share) partitions: Vec<PartitionResponse>,
}

#[derive(Debug)]
pub(in crate::share) struct PartitionResponse {
    pub(in crate::share) key: PartitionKey,
    pub(in crate::share) acknowledged: Result<()>,
    pub(in crate::share) fetched: Result<()>,
    pub(in crate::share) acquired: Option<Acquired>,
}

impl ShareMachine {
    pub(in crate::share) fn on_response(
        &mut self,
        broker: BrokerId,
        response: Result<Response>,
        now: Instant,
    ) {
        let session = self.sessions.get_mut(&broker);
        let Some(sent) = session.and_then(|session| session.in_flight.take()) else { return };
        match response {
            Ok(response) => self.on_reply(broker, sent, response, now),
            Err(error) => self.on_session_error(broker, sent, &error, now),
        }
        self.wake_gates();
        if !self.may_acquire_more() {
            self.wake_receiver();
        }
    }

    fn on_reply(&mut self, broker: BrokerId, mut sent: InFlight, response: Response, now: Instant) {
        let session = self.sessions.entry(broker).or_default();
        if !response.lock_duration.is_zero() {
            session.lock_duration = response.lock_duration;
        } else if session.lock_duration.is_zero() {
            session.lock_duration = DEFAULT_LOCK_DURATION;
        }
        // Opening may work time after time while every fetch fails.
        if sent.credit > 0 || self.wanted == 0 {
            session.failure = None;
        }
        if sent.credit > 0 {
            session.pacer.on_success(now);
            session.last_reply_bytes = sent.admitted_bytes;
        }
        // Over a slow link the next is due already, and acknowledgements would never have their turn.
        if !sent.renews.is_empty() {
            session.renew_at = session.renew_at.map(|at| at.max(after(now, ACK_LINGER)));
        }
        let mut records = 0;
        let mut renewals = BTreeMap::new();
        for PartitionResponse { key, acknowledged, fetched, acquired } in response.partitions {
            let Some(id) = self.partitions.id(key) else { continue };
            let mut moved = fetched.clone().err().filter(has_moved);
            if let Some(acks) = sent.acks.remove(&id) {
                moved = moved.or(acknowledged.clone().err().filter(has_moved));
                renewals.insert(id, acknowledged.clone());
                self.resolve_acks(id, acks, acknowledged);
            }
            if let Some(acquired) = acquired {
                records += self.on_acquired((broker, id), acquired, &sent, now);
            }
            if let Some(error) = &moved {
                self.lose_partition(broker, id, error);
            }
            if let Some(error) = fetched.err().or(moved)
                && self.partitions[id].leader == Some(broker)
            {
                self.on_partition_error(id, error, now);
            }
        }
        for (id, acks) in sent.acks {
            let what = format!("broker {broker} left the acknowledgements out of its reply");
            self.resolve_acks(id, acks, Err(Error::new(ErrorKind::OutcomeUnknown, what)));
        }
        for id in sent.renews {
            match self.acquisitions.get(&id).and_then(|it| renewals.get(&it.partition)) {
                // It is tried again at the next interval.
                Some(Err(error)) if error.is_passing() => {}
                Some(outcome) => self.on_renewed(id, sent.sent_at, outcome.is_ok()),
                None => {}
            }
        }
        if sent.credit > 0 {
            self.adjust_to_quota(broker, sent.credit, records, response.is_throttled);
            self.clear_partition_failures(broker, &sent.newly_wanted);
            self.on_fetched(
                broker,
                records,
                (now - sent.sent_at).saturating_sub(sent.max_wait),
                now,
            );
        }
        if sent.closes {
            self.end_session(broker, &lock_lost("its session was closed"));
        } else if let Some(session) = self.sessions.get_mut(&broker) {
            // With this set, the first of the Acks that are about to finish need not wake the driver.
            let from = if session.acks.is_empty() {
                (records > 0).then_some(now)
            } else {
                Some(sent.sent_at)
            };
            session.acks_due = from.map(|from| after(from, ACK_LINGER));
        }
    }

    /// Gives the number of offsets.
    fn on_acquired(
        &mut self,
        (broker, partition): (BrokerId, PartitionId),
        Acquired { all, batches, gaps, unreadable, corruption }: Acquired,
        sent: &InFlight,
        now: Instant,
    ) -> usize {
        let acquisition = self.acquire((broker, partition), &all, sent, now);
        let name = self.partitions[partition].name.clone();
        self.on_no_records(acquisition, &gaps, &unreadable);
        for (packed, ranges) in batches {
            self.enqueue(AcquiredBatch { acquisition, partition: name.clone(), packed, ranges });
        }
        if let Some((cause, (offsets, _))) = corruption.zip(unreadable.first()) {
            let what = cannot_read(&name, Some(Position::new(offsets.first)));
            let error =
                Error::new(ErrorKind::Corrupt, format!("{what}, so its records are released"));
            self.report(error.at_partition(name).at_offset(offsets.first).caused_by(cause));
        }
        all.iter().map(|(offsets, _)| offsets.len()).sum()
    }

    pub(super) fn resolve_acks(&mut self, partition: PartitionId, acks: Acks, outcome: Result<()>) {
        let [accepted, released, rejected, renewed] =
            [AckType::Accept, AckType::Release, AckType::Reject, AckType::Renew]
                .map(|it| acks.count(it));
        let outcome =
            outcome.map_err(|error| error.at_partition(self.partitions[partition].name.clone()));
        match &outcome {
            Ok(()) => {
                self.stats.accepted += accepted;
                self.stats.released += released;
                self.stats.rejected += rejected;
                self.stats.renewed += renewed;
            }
            Err(error) => {
                self.note_error("acknowledgements failed", error);
                self.on_acks_failed(partition, accepted + released + rejected, error);
            }
        }
        acks.resolve(outcome, &mut self.effects);
    }

    /// Locks do not follow a leader.
    fn lose_partition(&mut self, broker: BrokerId, partition: PartitionId, cause: &Error) {
        let Some(session) = self.sessions.get_mut(&broker) else { return };
        let loss = lock_lost("its broker no longer leads the partition").caused_by(cause.clone());
        let held = self.partitions[partition].acquisitions.intersection(&session.acquisitions);
        let held = Vec::from_iter(held.copied());
        if let Some(acks) = session.acks.remove(&partition) {
            session.ack_count -= acks.len();
            self.resolve_acks(partition, acks, Err(loss.clone()));
        }
        for id in held {
            self.lose_locks(id, &loss);
        }
    }

    /// Whatever the error, the broker's epoch is in doubt, and records may be locked that never arrived. Closing the
    /// connection settles both.
    fn on_session_error(&mut self, broker: BrokerId, sent: InFlight, error: &Error, now: Instant) {
        let outcome = if error.is_unsent() || error.code().is_some() {
            lock_lost("its session ended").caused_by(error.clone())
        } else {
            no_reply(error)
        };
        for (partition, acks) in sent.acks {
            self.resolve_acks(partition, acks, Err(outcome.clone()));
        }
        self.end_session(broker, &lock_lost("its session ended").caused_by(error.clone()));
        self.note_error("a share session failed", error);
        let session = self.sessions.entry(broker).or_default();
        session.pacer.on_failure(now, self.backoff, &mut self.rng);
        set_failure(&mut session.failure, error.clone(), now);
        if error.is_passing() {
            self.actions.push_back(Action::RefreshMetadata);
        } else if !sent.closes {
            self.report(error.clone().at_broker(broker));
        }
    }

    pub(super) fn end_session(&mut self, broker: BrokerId, loss: &Error) {
        let Some(session) = self.sessions.get_mut(&broker) else { return };
        session.reset();
        let ((acks, _), held) = (session.take_acks(), std::mem::take(&mut session.acquisitions));
        for (partition, acks) in acks {
            self.resolve_acks(partition, acks, Err(loss.clone()));
        }
        for id in held {
            self.lose_locks(id, loss);
        }
        self.actions.push_back(Action::Disconnect(broker));
    }
}

pub(super) fn no_reply(cause: &Error) -> Error {
    Error::new(ErrorKind::OutcomeUnknown, "no reply to the acknowledgements came")
        .caused_by(cause.clone())
}

fn has_moved(error: &Error) -> bool {
    error.kind() == ErrorKind::UnknownTopic
        || matches!(
            error.code(),
            Some(ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH)
        )
}
