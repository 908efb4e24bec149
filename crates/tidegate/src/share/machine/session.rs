//! One broker's share session, and its requests.
//!
//! It has one request out at a time. An acknowledgement cannot overtake a parked fetch on its connection, and from
//! another it would make that fetch fail, with the records that it acquired locked and unseen.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::mem::take;
use std::task::Waker;
use std::time::Duration;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::share_acknowledge::{
    self, AcknowledgePartition, AcknowledgeTopic, ShareAcknowledgeRequest,
};
use tidegate_wire::protocol::messages::share_fetch::{
    self, FetchPartition, FetchTopic, ForgottenTopic, ShareFetchRequest,
};
use tokio::time::Instant;

use super::acks::Acks;
use super::locks::AcquisitionId;
use super::partitions::{PartitionId, Partitions};
use super::{Action, Phase, ShareMachine};
use crate::error::Error;
use crate::machine::Pacer;
use crate::time::to_millis;
use crate::topic::BrokerId;

const OPEN_EPOCH: i32 = 0;
const CLOSE_EPOCH: i32 = -1;

/// The broker acquires no more records than it is asked for, even in the middle of a batch.
const RECORD_LIMIT_MODE: i8 = 1;

/// The broker reads this much of its log to find a few records, so more would only cost it time.
const MAX_FETCH_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(in crate::share) enum Request {
    Fetch(ShareFetchRequest),
    Acknowledge(ShareAcknowledgeRequest),
}

#[derive(Debug, Default)]
pub(super) struct Session {
    /// That of the next request.
    epoch: i32,
    /// The partitions that it should have, and those that the broker has in it.
    pub(super) wanted: BTreeSet<PartitionId>,
    joined: BTreeSet<PartitionId>,
    is_changed: bool,
    /// Those that were not wanted at the last fetch that could acquire, perhaps because they had failed.
    newly_wanted: BTreeSet<PartitionId>,
    pub(super) in_flight: Option<InFlight>,
    /// Paces opening it.
    pub(super) pacer: Pacer,
    pub(super) failure: Option<(Instant, Error)>,

    /// Those whose locks it holds.
    pub(super) acquisitions: BTreeSet<AcquisitionId>,
    pub(super) renew_at: Option<Instant>,
    pub(super) lock_duration: Duration,
    /// Not yet sent.
    pub(super) acks: BTreeMap<PartitionId, Acks>,
    pub(super) ack_count: usize,
    pub(super) acks_due: Option<Instant>,

    /// Whether its last fetch brought records.
    pub(super) has_records: bool,
    /// If not, when to look again while others have.
    pub(super) probe_at: Option<Instant>,
    /// Records acquired for each of its partitions. The session with the fewest goes next.
    pub(super) served: f64,
    /// The epoch and the time of the last fetch that could acquire.
    pub(super) last_fetch: Option<(i32, Instant)>,
    /// Whether it has been decided if an empty request goes before the next.
    pub(super) is_padded: bool,
    /// Set once a quota has emptied a reply.
    pub(super) max_credit: Option<usize>,
    pub(super) last_reply_bytes: usize,
}

#[derive(Debug)]
pub(super) struct InFlight {
    pub(super) sent_at: Instant,
    /// The records that it may acquire.
    pub(super) credit: usize,
    pub(super) max_wait: Duration,
    pub(super) acks: BTreeMap<PartitionId, Acks>,
    pub(super) ack_count: usize,
    pub(super) renews: Vec<AcquisitionId>,
    pub(super) newly_wanted: BTreeSet<PartitionId>,
    pub(super) closes: bool,
    /// The size of its reply, once that may be read.
    pub(super) admitted_bytes: usize,
    /// The connection's, while the reply waits for room.
    pub(super) gate: Option<Waker>,
}

impl Session {
    pub(super) fn is_open(&self) -> bool {
        self.epoch != OPEN_EPOCH
    }

    pub(super) fn set_wanted(&mut self, wanted: BTreeSet<PartitionId>) {
        self.is_changed = wanted != self.joined;
        self.newly_wanted.extend(wanted.difference(&self.wanted));
        self.wanted = wanted;
    }

    /// Whether other requests have come between its last fetch and the next.
    pub(super) fn has_skipped_epochs(&self) -> bool {
        self.last_fetch.is_some_and(|(epoch, _)| next_epoch(epoch) != self.epoch)
    }

    /// How much of `max_in_progress` its requests take. The broker applies a fetch's acknowledgements first.
    pub(super) fn reserved(&self) -> usize {
        self.ack_count + self.in_flight.as_ref().map_or(0, |sent| sent.credit.max(sent.ack_count))
    }

    /// The broker has forgotten it.
    pub(super) fn reset(&mut self) {
        self.epoch = OPEN_EPOCH;
        self.joined.clear();
        self.is_changed = true;
        self.newly_wanted.clone_from(&self.wanted);
        self.has_records = false;
        self.last_fetch = None;
        self.renew_at = None;
    }

    pub(super) fn take_acks(&mut self) -> (BTreeMap<PartitionId, Acks>, usize) {
        self.acks_due = None;
        (take(&mut self.acks), take(&mut self.ack_count))
    }

    /// Gives the request's epoch.
    fn begin(&mut self, mut request: InFlight) -> i32 {
        let epoch = self.epoch;
        self.epoch = next_epoch(epoch);
        if request.credit > 0 {
            self.last_fetch = Some((epoch, request.sent_at));
            self.is_padded = false;
            request.newly_wanted = take(&mut self.newly_wanted);
        }
        let closes = self.in_flight.insert(request).closes;
        if closes { CLOSE_EPOCH } else { epoch }
    }
}

fn next_epoch(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(1)
}

impl InFlight {
    pub(super) fn new(
        (acks, ack_count): (BTreeMap<PartitionId, Acks>, usize),
        now: Instant,
    ) -> Self {
        Self {
            sent_at: now,
            credit: 0,
            max_wait: Duration::ZERO,
            acks,
            ack_count,
            renews: Vec::new(),
            newly_wanted: BTreeSet::new(),
            closes: false,
            admitted_bytes: 0,
            gate: None,
        }
    }
}

impl ShareMachine {
    /// Sends whatever must come before an idle session's next fetch.
    pub(super) fn maintain_session(&mut self, broker: BrokerId, now: Instant) {
        let Some(session) = self.sessions.get_mut(&broker) else { return };
        let is_unused = session.wanted.is_empty() && session.acquisitions.is_empty();
        if !session.is_open() {
            if is_unused {
                self.sessions.remove(&broker);
            } else if session.pacer.is_due(now) {
                // It acquires nothing, so a broker that is slow to connect takes no room from the others.
                self.send_fetch(broker, 0, Duration::ZERO, now);
            }
        } else if is_unused
            && (!matches!(self.phase, Phase::Running) || self.partitions.next_retry.is_none())
        {
            let request = InFlight { closes: true, ..InFlight::new(session.take_acks(), now) };
            self.send_acknowledge(broker, request);
        } else if session.renew_at.is_some_and(|at| at <= now) {
            self.renew_locks(broker, now);
        } else if session.acks.keys().any(|partition| !session.wanted.contains(partition)) {
            // A fetch that named such a partition would bring it back into the session.
            self.send_acks(broker, now);
        }
    }

    /// It takes the session's acknowledgements along.
    pub(super) fn send_fetch(
        &mut self,
        broker: BrokerId,
        credit: usize,
        wait: Duration,
        now: Instant,
    ) {
        let Some(session) = self.sessions.get_mut(&broker) else { return };
        let mut sent =
            InFlight { credit, max_wait: wait, ..InFlight::new(session.take_acks(), now) };
        let mut named = BTreeMap::new();
        let mut forgotten = Vec::new();
        if take(&mut session.is_changed) {
            named.extend(session.wanted.difference(&session.joined).map(|&id| (id, Vec::new())));
            forgotten.extend(session.joined.difference(&session.wanted).map(|&id| (id, ())));
            session.joined.clone_from(&session.wanted);
        }
        for (&id, acks) in &mut sent.acks {
            let batches = acks.batches(|first_offset, last_offset, acknowledge_types| {
                share_fetch::AcknowledgementBatch { first_offset, last_offset, acknowledge_types }
            });
            named.insert(id, batches);
        }
        let topics =
            by_topic(&self.partitions, named, |partition_index, acknowledgement_batches| {
                FetchPartition { partition_index, acknowledgement_batches }
            });
        let forgotten = by_topic(&self.partitions, forgotten, |index, ()| index);
        // The broker divides this among the partitions, and does not wait for one that gets nothing.
        let max_bytes =
            (self.settings.fetch.budget / 4).max(session.wanted.len()).min(MAX_FETCH_BYTES);
        let request = ShareFetchRequest {
            group_id: Some(self.settings.group.to_string()),
            member_id: Some(self.membership.member_id.clone()),
            share_session_epoch: session.begin(sent),
            max_wait_ms: to_millis(wait),
            min_bytes: 1,
            max_bytes: max_bytes as i32,
            max_records: credit as i32,
            batch_size: credit.max(1) as i32,
            share_acquire_mode: RECORD_LIMIT_MODE,
            is_renew_ack: false,
            topics: topics
                .map(|(topic_id, partitions)| FetchTopic { topic_id, partitions })
                .collect(),
            forgotten_topics_data: forgotten
                .map(|(topic_id, partitions)| ForgottenTopic { topic_id, partitions })
                .collect(),
        };
        self.actions.push_back(Action::Send(broker, Request::Fetch(request)));
    }

    pub(super) fn send_acks(&mut self, broker: BrokerId, now: Instant) {
        if let Some(session) = self.sessions.get_mut(&broker) {
            let request = InFlight::new(session.take_acks(), now);
            self.send_acknowledge(broker, request);
        }
    }

    pub(super) fn send_acknowledge(&mut self, broker: BrokerId, mut sent: InFlight) {
        let Some(session) = self.sessions.get_mut(&broker) else { return };
        let named = sent.acks.iter_mut().map(|(&id, acks)| {
            let batches = acks.batches(|first_offset, last_offset, acknowledge_types| {
                share_acknowledge::AcknowledgementBatch {
                    first_offset,
                    last_offset,
                    acknowledge_types,
                }
            });
            (id, batches)
        });
        let topics =
            by_topic(&self.partitions, named, |partition_index, acknowledgement_batches| {
                AcknowledgePartition { partition_index, acknowledgement_batches }
            });
        let request = ShareAcknowledgeRequest {
            group_id: Some(self.settings.group.to_string()),
            member_id: Some(self.membership.member_id.clone()),
            is_renew_ack: !sent.renews.is_empty(),
            topics: topics
                .map(|(topic_id, partitions)| AcknowledgeTopic { topic_id, partitions })
                .collect(),
            share_session_epoch: session.begin(sent),
        };
        self.actions.push_back(Action::Send(broker, Request::Acknowledge(request)));
    }
}

/// `entry` is given each partition's number.
fn by_topic<T, P>(
    partitions: &Partitions,
    items: impl IntoIterator<Item = (PartitionId, T)>,
    entry: impl Fn(i32, T) -> P,
) -> btree_map::IntoIter<Uuid, Vec<P>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (id, item) in items {
        let (topic_id, index) = partitions[id].key;
        topics.entry(topic_id).or_default().push(entry(index, item));
    }
    topics.into_iter()
}
