//! The producer's decisions. Events and the time go in; [`Action`]s, [`Effects`] and a deadline come out.
//!
//! Nothing here awaits, locks or reads a clock. A record is admitted to the open batch of its partition's
//! [`Queue`]. A queue with a batch to send stands in line at its leader's [`Node`], and a node that may send is on
//! an [`Agenda`], as is a queue with a timer. After any change to a queue, [`Machine::review`] puts it where it now
//! belongs. So an event costs the same however many partitions and brokers there are.

mod admit;
mod agenda;
mod batch;
mod budget;
mod deque;
mod dispatch;
mod keyless;
mod lines;
mod meter;
mod node;
mod queue;
mod recover;
mod repack;
mod review;
mod route;
mod scope;
mod seal;
mod sequence;
mod settle;
mod setup;
#[cfg(test)]
mod tests;
mod verdict;
mod waits;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

pub(super) use self::admit::Refusal;
use self::agenda::Agenda;
pub(super) use self::batch::BatchKey;
use self::budget::Budget;
pub(super) use self::dispatch::{Flight, Shipment};
use self::lines::Lines;
pub(super) use self::lines::Place;
use self::meter::Meter;
use self::node::Node;
use self::queue::{Queue, QueueId};
pub(super) use self::route::TopicView;
use self::route::{Topic, TopicId};
use self::scope::Scope;
pub(crate) use self::scope::{Report, Terms};
pub(super) use self::seal::Job;
use self::sequence::Identities;
pub(crate) use self::sequence::Identity;
pub(super) use self::verdict::Verdict;
use super::settings::Limits;
use super::slot::{Fate, Handle, Mailbox};
use crate::error::Error;
use crate::topic::BrokerId;

/// What the driver is to do, and the event with which it answers.
#[derive(Debug)]
pub(super) enum Action {
    /// Follow this topic's metadata: [`Machine::topic_changed`].
    Track(Arc<str>),
    /// Ask for fresh metadata.
    Refresh,
    /// Get a producer id, after backing off for this many failures: [`Machine::identified`].
    Identify(u32),
    /// Open a connection: [`Machine::connected`].
    Connect(BrokerId),
    /// Run the job: [`Machine::sealed`].
    Seal(Job),
    /// Send a request, behind the earlier ones to its broker: [`Machine::answered`].
    Send(Flight, Vec<Shipment>),
}

/// What an event means for those who wait. It must be applied before anybody else sees the machine.
#[derive(Debug, Default)]
pub(super) struct Effects {
    pub(super) fates: Vec<(Handle, Fate)>,
    pub(super) wakers: Vec<Waker>,
}

#[derive(Debug)]
pub(super) struct Machine {
    limits: Limits,
    mailbox: Arc<Mailbox>,
    topic_ids: FxHashMap<Arc<str>, TopicId>,
    topics: Vec<Topic>,
    /// The topic of the last record, which is nearly always that of the next.
    last_topic: Option<TopicId>,
    /// None is ever removed, since sequence numbers must outlive whatever metadata says.
    queues: Vec<Queue>,
    nodes: FxHashMap<BrokerId, Node>,
    due_queues: Agenda<QueueId>,
    due_nodes: Agenda<BrokerId>,
    budget: Budget,
    lines: Lines,
    identities: Identities,
    /// The current transaction, if the producer is transactional.
    scope: Option<Scope>,
    next_batch: u64,
    /// How many batches of each serial have not ended.
    unresolved: BTreeMap<u64, usize>,
    /// Batches with a lower serial no longer linger.
    rush_below: u64,
    /// Why sends are refused, once they are.
    closed: Option<Error>,
    /// Why batches fail, once the producer has given up.
    aborted: Option<Error>,
    /// Why metadata cannot be had, while it cannot.
    metadata_error: Option<Error>,
    /// Why a producer id cannot be had, while it cannot.
    identity_error: Option<Error>,
    identity_failures: u32,
    random: fastrand::Rng,
    meter: Meter,
    actions: VecDeque<Action>,
    pub(super) effects: Effects,
}

impl Machine {
    pub(super) fn new(limits: Limits, mailbox: Arc<Mailbox>, seed: u64) -> Self {
        Self {
            mailbox,
            topic_ids: FxHashMap::default(),
            topics: Vec::new(),
            last_topic: None,
            queues: Vec::new(),
            nodes: FxHashMap::default(),
            due_queues: Agenda::default(),
            due_nodes: Agenda::default(),
            budget: Budget::new(limits.buffer_bytes, limits.batch_bytes),
            lines: Lines::default(),
            identities: Identities::new(limits.idempotent),
            scope: None,
            next_batch: 0,
            unresolved: BTreeMap::new(),
            rush_below: 0,
            closed: None,
            aborted: None,
            metadata_error: None,
            identity_error: None,
            identity_failures: 0,
            random: fastrand::Rng::with_seed(seed),
            meter: Meter::default(),
            actions: VecDeque::new(),
            effects: Effects::default(),
            limits,
        }
    }

    /// Does what is due, and yields the next thing for the driver to do.
    pub(super) fn poll(&mut self, now: Instant) -> Option<Action> {
        while self.actions.is_empty() {
            if let Some(queue) = self.due_queues.pop(now) {
                self.on_timer(queue, now);
            } else if let Some(broker) = self.due_nodes.pop(now) {
                self.dispatch(broker, now);
            } else {
                self.offer_room(now);
                break;
            }
        }
        self.actions.pop_front()
    }

    /// When [`poll`](Self::poll) next has something to do, unless it [has now](Self::has_actions).
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.due_queues.next().into_iter().chain(self.due_nodes.next()).min()
    }

    pub(super) fn has_actions(&self) -> bool {
        !self.actions.is_empty()
    }

    /// Ends the linger of every batch so far, and returns a mark for [`has_flushed`](Self::has_flushed).
    pub(super) fn flush(&mut self, now: Instant) -> u64 {
        self.rush_all(now);
        self.next_batch
    }

    /// Whether every record that was admitted before `mark` has ended.
    pub(super) fn has_flushed(&self, mark: u64) -> bool {
        self.unresolved.first_key_value().is_none_or(|(&oldest, _)| oldest >= mark)
    }

    /// Refuses further records, those of waiting senders too, and sends what is left without lingering.
    pub(super) fn close(&mut self, reason: Error, now: Instant) {
        self.closed.get_or_insert(reason);
        self.lines.wake_all(&mut self.effects.wakers);
        self.stop_lingering(now);
    }

    /// Whether the producer is closed and all its records have ended.
    pub(super) fn is_finished(&self) -> bool {
        self.closed.is_some() && self.unresolved.is_empty()
    }
}
