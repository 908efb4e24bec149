//! Which broker may acquire how many records, and how long it may wait for them.
//!
//! The limit of a fetch is its own, so what a receive wants has to be divided. Brokers that have records take turns
//! with all of it. Each of several others is asked for one record: now and then while any has records, and otherwise by a
//! fetch that waits, in turn if there is not room for one on each.

use std::time::Duration;

use tokio::time::Instant;

use super::session::Session;
use super::{Phase, ShareMachine};
use crate::error::{Error, ErrorKind};
use crate::time::after;
use crate::topic::BrokerId;

/// The longest that a fetch is parked while acknowledgements may have to wait behind it.
pub(super) const SHORT_WAIT: Duration = Duration::from_millis(100);

/// The wait while another broker has records. It covers the moment in which another member is reading the partition.
const BUSY_WAIT: Duration = Duration::from_millis(5);

/// The time in which all brokers have had their turn, round trips aside.
const ROUND: Duration = Duration::from_millis(300);

/// A broker keeps its turn for about this many fetches, since passing it on takes a request for the acknowledgements.
const FETCHES_PER_TURN: f64 = 4.0;

impl ShareMachine {
    pub(super) fn grant_credit(&mut self, now: Instant) {
        if self.wanted == 0 || !matches!(self.phase, Phase::Running) {
            return;
        }
        let usable =
            || self.sessions.iter().filter(|(_, it)| it.is_open() && !it.wanted.is_empty());
        let brokers = usable().count();
        let with_records = usable().filter(|(_, session)| session.has_records).count();
        let idle = usable().filter(|(_, session)| session.in_flight.is_none());
        let (mut busy, mut quiet): (Vec<_>, Vec<_>) = idle.partition(|(_, it)| it.has_records);
        quiet.retain(|(_, it)| with_records == 0 || it.probe_at.is_none_or(|at| at <= now));
        quiet.sort_by_key(|(_, session)| session.last_fetch.map(|(_, at)| at));
        busy.sort_by(|(_, a), (_, b)| a.rank().total_cmp(&b.rank()));
        let quiet = Vec::from_iter(quiet.into_iter().map(|(&broker, _)| broker));
        let busy = Vec::from_iter(busy.into_iter().map(|(&broker, _)| broker));

        let room = self.settings.max_in_progress.saturating_sub(self.in_progress + self.buffered);
        let turn = (ROUND / brokers.max(1) as u32).clamp(2 * BUSY_WAIT, SHORT_WAIT);
        let alone = if self.wanted.min(room) < brokers { turn } else { Duration::MAX };
        for broker in quiet {
            let wait = if with_records > 0 { BUSY_WAIT } else { alone };
            if !self.try_fetch(broker, if brokers == 1 { usize::MAX } else { 1 }, wait, now) {
                return;
            }
        }
        let wait = match (brokers, with_records) {
            (1, _) => Duration::MAX,
            (_, 1) => turn,
            _ => BUSY_WAIT,
        };
        for broker in busy {
            if !self.try_fetch(broker, usize::MAX, wait, now) {
                return;
            }
        }
    }

    /// False if there is no room. Then those behind it wait too, or it would never have its turn.
    fn try_fetch(&mut self, broker: BrokerId, most: usize, wait: Duration, now: Instant) -> bool {
        let (mut taken, mut asked) = (self.in_progress + self.buffered, 0);
        let mut bytes = self.queued_bytes;
        for session in self.sessions.values() {
            taken += session.reserved();
            if let Some(sent) = session.in_flight.as_ref().filter(|sent| sent.credit > 0) {
                asked += sent.credit;
                bytes += session.last_reply_bytes;
            }
        }
        let Some(session) = self.sessions.get_mut(&broker) else { return true };
        let room = self.settings.max_in_progress.saturating_sub(taken - session.ack_count);
        let credit = most
            .min(session.max_credit.unwrap_or(most))
            .min(room)
            .min(self.wanted.saturating_sub(asked));
        // A reply that has to wait in its socket holds up that broker's renewals, so it is better not asked for.
        let fits = bytes == 0 || bytes + session.last_reply_bytes <= self.settings.fetch.budget;
        if credit == 0 || !fits {
            return false;
        }
        // The broker starts at the partition whose place is the epoch modulo their number. If every other request
        // were an acknowledgement, half the partitions would never come first.
        if session.wanted.len() > 1 && session.has_skipped_epochs() && !session.is_padded {
            session.is_padded = true;
            if self.rng.u8(..4) == 0 {
                self.send_fetch(broker, 0, Duration::ZERO, now);
                return false;
            }
        }
        let has_acks_to_come = !session.acquisitions.is_empty() || !session.acks.is_empty();
        let wait = if has_acks_to_come { wait.min(SHORT_WAIT) } else { wait };
        self.send_fetch(broker, credit, wait.min(self.settings.fetch.max_wait), now);
        true
    }

    /// Over a quota, the broker acquires a fetch's records and then sends none. They stay locked, and lose an attempt.
    pub(super) fn adjust_to_quota(
        &mut self,
        broker: BrokerId,
        credit: usize,
        records: usize,
        is_throttled: bool,
    ) {
        let Some(session) = self.sessions.get_mut(&broker) else { return };
        if is_throttled && records == 0 {
            session.max_credit = Some(credit.div_ceil(2));
            let what = format!(
                "broker {broker} throttled a fetch, whose records may stay locked until they expire"
            );
            self.note_error("a fetch was throttled", &Error::new(ErrorKind::Broker, what));
        } else if let Some(most) = session.max_credit.as_mut().filter(|most| records >= **most) {
            *most += most.div_ceil(16);
        }
    }

    /// A fetch that could acquire has ended. `round_trip` leaves out the time for which it was parked.
    pub(super) fn on_fetched(
        &mut self,
        broker: BrokerId,
        records: usize,
        round_trip: Duration,
        now: Instant,
    ) {
        let others = self.sessions.iter().filter(|(id, it)| **id != broker && it.has_records);
        let least_served = others.map(|(_, session)| session.served).min_by(f64::total_cmp);
        let quiet = self.sessions.values().filter(|session| !session.has_records).count();
        let places =
            (self.wanted + self.in_progress + self.buffered).min(self.settings.max_in_progress);
        let Some(session) = self.sessions.get_mut(&broker) else { return };
        if records == 0 {
            // Looking for records takes about an eighth of the places, or half of the only one.
            let rest =
                (round_trip + BUSY_WAIT).mul_f64(2.0 * quiet as f64 / (places / 4).max(1) as f64);
            session.probe_at = Some(after(now, rest.max(SHORT_WAIT)));
        } else if !session.has_records {
            // It is owed nothing for the time in which it had no records.
            session.served = least_served.map_or(session.served, |least| least.max(session.served));
            session.probe_at = None;
        }
        session.has_records = records > 0;
        session.served += records as f64 / session.wanted.len().max(1) as f64;
    }
}

impl Session {
    /// The lowest goes first.
    fn rank(&self) -> f64 {
        self.served - FETCHES_PER_TURN * self.ack_count as f64 / self.wanted.len() as f64
    }
}
