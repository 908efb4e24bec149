//! Acquired records, from their reply until they are acknowledged or their locks are lost.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::acks::Acks;
use super::credit::SHORT_WAIT;
use super::offsets::OffsetSet;
use super::partitions::PartitionId;
use super::session::InFlight;
use super::{AckOutcome, AckType, Offsets, Phase, ShareMachine};
use crate::error::{Error, ErrorKind, Result};
use crate::time::after;
use crate::topic::{BrokerId, TopicPartition};

pub(super) type AcquisitionId = u64;

/// One delivery of one record.
#[derive(Clone, Copy, Debug)]
pub(in crate::share) struct RecordId {
    pub(in crate::share) acquisition: AcquisitionId,
    pub(in crate::share) offset: i64,
}

/// The records that one reply acquired in one partition. Their locks are renewed, and lost, together.
#[derive(Debug)]
pub(super) struct Acquisition {
    pub(super) partition: PartitionId,
    broker: BrokerId,
    pub(super) unfinished: OffsetSet,
    pub(super) acquired_at: Instant,
    /// When the broker last started the locks' time, or a little before.
    locked_at: Instant,
    expires_at: Instant,
    is_renewable: bool,
    /// Once it is set, nothing more is sent for these records. They are kept only to be counted and reported.
    pub(super) loss: Option<Error>,
}

impl ShareMachine {
    /// The records count as buffered.
    pub(super) fn acquire(
        &mut self,
        (broker, partition): (BrokerId, PartitionId),
        ranges: &[(Offsets, u16)],
        sent: &InFlight,
        now: Instant,
    ) -> AcquisitionId {
        let mut unfinished = OffsetSet::default();
        for &(offsets, delivery_count) in ranges {
            self.lose_earlier_locks(partition, offsets);
            unfinished.push(offsets);
            self.buffered += offsets.len();
            self.stats.acquired += offsets.len() as u64;
            self.stats.redelivered += if delivery_count > 1 { offsets.len() as u64 } else { 0 };
            let highest = &mut self.partitions[partition].highest_acquired;
            *highest = offsets.last.max(*highest);
        }
        let id = self.next_acquisition;
        self.next_acquisition += 1;
        let session = self.sessions.entry(broker).or_default();
        let duration = session.lock_duration;
        // The locks began at some time while the fetch was out, and at the latest when its wait ended.
        let out_for = now - sent.sent_at;
        let locked_at = now - out_for.min(duration / 4).max(out_for.saturating_sub(sent.max_wait));
        let expires_at = expiry(locked_at, duration);
        session.acquisitions.insert(id);
        session
            .renew_at
            .get_or_insert(after(locked_at, renewal_interval(duration, self.idle_timeout)));
        self.partitions[partition].acquisitions.insert(id);
        self.next_expiry = Some(self.next_expiry.map_or(expires_at, |at| at.min(expires_at)));
        let acquisition = Acquisition {
            partition,
            broker,
            unfinished,
            acquired_at: now,
            locked_at,
            expires_at,
            is_renewable: true,
            loss: None,
        };
        self.acquisitions.insert(id, acquisition);
        id
    }

    /// Offsets that come again while this member is working on them had lost their locks.
    fn lose_earlier_locks(&mut self, partition: PartitionId, offsets: Offsets) {
        let partition = &self.partitions[partition];
        if offsets.first > partition.highest_acquired {
            return;
        }
        let overlaps = |id: &&AcquisitionId| self.acquisitions[*id].unfinished.overlaps(offsets);
        for id in Vec::from_iter(partition.acquisitions.iter().filter(overlaps).copied()) {
            self.lose_locks(id, &lock_lost("it was delivered again"));
        }
    }

    /// The application has finished a record. An error is reported here too.
    #[inline]
    pub(in crate::share) fn acknowledge(
        &mut self,
        id: RecordId,
        kind: AckType,
    ) -> Result<AckOutcome> {
        self.in_progress -= 1;
        self.needs_poll |= self.in_progress == 0 && !matches!(self.phase, Phase::Running);
        match self.finish(id.acquisition, Offsets::one(id.offset), kind) {
            Ok(acks) => Ok(acks.outcome.clone()),
            Err((partition, error)) => {
                if let Some(partition) = partition {
                    self.on_acks_failed(partition, 1, &error);
                }
                self.needs_poll = true;
                Err(error)
            }
        }
    }

    /// Queues an acknowledgement, unless the lock is lost.
    #[inline]
    pub(super) fn finish(
        &mut self,
        id: AcquisitionId,
        offsets: Offsets,
        kind: AckType,
    ) -> Result<&Acks, (Option<PartitionId>, Error)> {
        let unknown = || (None, lock_lost("it is not this member's"));
        let acquisition = self.acquisitions.get_mut(&id).ok_or_else(unknown)?;
        if !acquisition.unfinished.remove(offsets) {
            return Err(unknown());
        }
        let Acquisition { partition, broker, .. } = *acquisition;
        let (loss, is_last) = (acquisition.loss.clone(), acquisition.unfinished.is_empty());
        if is_last {
            self.acquisitions.remove(&id);
            self.partitions[partition].acquisitions.remove(&id);
        }
        if let Some(loss) = loss {
            return Err((Some(partition), loss));
        }
        let is_urgent = self.are_acks_urgent();
        let session = self.sessions.get_mut(&broker).ok_or_else(unknown)?;
        if is_last {
            session.acquisitions.remove(&id);
        }
        let is_first = session.acks.is_empty() && session.acks_due.is_none();
        self.needs_poll |= session.in_flight.is_none() && (is_first || is_urgent);
        session.ack_count += offsets.len();
        let acks = session.acks.entry(partition).or_default();
        acks.push(offsets, kind);
        Ok(acks)
    }

    /// Counts a record that is about to be released if this was its last attempt, and then gives its partition.
    pub(in crate::share) fn count_failure(
        &mut self,
        id: RecordId,
        attempts: u16,
    ) -> Option<TopicPartition> {
        let acquisition =
            self.acquisitions.get(&id.acquisition).filter(|_| attempts >= self.delivery_limit)?;
        self.stats.failed_last_attempts += 1;
        Some(self.partitions[acquisition.partition].name.clone())
    }

    pub(in crate::share) fn on_delivery_failed(&mut self, id: RecordId, error: &Error) {
        if let Some(acquisition) = self.acquisitions.get(&id.acquisition) {
            self.on_acks_failed(acquisition.partition, 1, error);
            self.needs_poll = true;
        }
    }

    pub(super) fn on_acks_failed(&mut self, partition: PartitionId, records: u64, error: &Error) {
        if records == 0 {
            return;
        }
        self.stats.failed_acks += records;
        let earlier = self.failed_acks.get(&partition).map_or(0, |(records, _)| *records);
        self.failed_acks.insert(partition, (earlier + records, error.clone()));
        if !matches!(self.phase, Phase::Running) {
            self.failure_in_stop = Some(error.clone());
        }
    }

    pub(super) fn lose_locks(&mut self, id: AcquisitionId, loss: &Error) {
        let Some(acquisition) = self.acquisitions.get_mut(&id) else { return };
        acquisition.loss.get_or_insert_with(|| loss.clone());
        self.partitions[acquisition.partition].acquisitions.remove(&id);
        if let Some(session) = self.sessions.get_mut(&acquisition.broker) {
            session.acquisitions.remove(&id);
        }
    }

    /// One expired offset would fail the good acknowledgements beside it, so none is sent.
    pub(super) fn expire_locks(&mut self, now: Instant) {
        if self.next_expiry.is_none_or(|at| at > now) {
            return;
        }
        let held = || self.acquisitions.iter().filter(|(_, it)| it.loss.is_none());
        self.next_expiry = held().map(|(_, it)| it.expires_at).filter(|&at| at > now).min();
        let expired = held().filter(|(_, it)| it.expires_at <= now).map(|(&id, _)| id);
        for id in Vec::from_iter(expired) {
            let why = format!("it expired (locks are renewed for {:?})", self.settings.max_renewal);
            self.lose_locks(id, &lock_lost(&why));
        }
    }

    /// Renewals travel alone. If the group forbids them, they would take other acknowledgements down with them.
    pub(super) fn renew_locks(&mut self, broker: BrokerId, now: Instant) {
        let Some(session) = self.sessions.get_mut(&broker) else { return };
        let interval = renewal_interval(session.lock_duration, self.idle_timeout);
        session.renew_at = (!session.acquisitions.is_empty()).then(|| after(now, interval));
        let (mut acks, mut renews) = (BTreeMap::<_, Acks>::new(), Vec::new());
        for &id in &session.acquisitions {
            let acquisition = &self.acquisitions[&id];
            if acquisition.is_renewable
                && now - acquisition.locked_at >= interval / 2
                && now - acquisition.acquired_at < self.settings.max_renewal
            {
                renews.push(id);
                for &offsets in acquisition.unfinished.ranges() {
                    acks.entry(acquisition.partition).or_default().push(offsets, AckType::Renew);
                }
            }
        }
        if renews.is_empty() {
            // There may be none to send, but any request keeps the connection from closing as idle.
            if session.renew_at.is_some() {
                self.send_acks(broker, now);
            }
            return;
        }
        self.send_acknowledge(broker, InFlight { renews, ..InFlight::new((acks, 0), now) });
    }

    pub(super) fn on_renewed(&mut self, id: AcquisitionId, sent_at: Instant, is_accepted: bool) {
        let Some(acquisition) = self.acquisitions.get_mut(&id) else { return };
        acquisition.is_renewable = is_accepted;
        if let Some(session) = self.sessions.get(&acquisition.broker).filter(|_| is_accepted) {
            acquisition.locked_at = sent_at;
            acquisition.expires_at = expiry(sent_at, session.lock_duration);
            self.next_expiry = self.next_expiry.min(Some(acquisition.expires_at));
        }
    }
}

/// Early enough that an acknowledgement can still wait for a fetch, and reach the broker in time.
fn expiry(locked_at: Instant, lock_duration: Duration) -> Instant {
    after(locked_at, lock_duration - (lock_duration / 8).min(2 * SHORT_WAIT))
}

/// A lock is renewed before half its time has passed, and a connection before it would close as idle.
fn renewal_interval(lock_duration: Duration, idle_timeout: Duration) -> Duration {
    (lock_duration / 4).min(idle_timeout / 2).max(Duration::from_millis(1))
}

pub(super) fn lock_lost(why: &str) -> Error {
    Error::new(ErrorKind::Revoked, format!("the record's lock was lost: {why}"))
}
