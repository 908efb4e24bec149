//! The producer's decisions. Events and the time go in; [`Action`]s, [`Effects`] and a deadline come out.
//!
//! Nothing here awaits, locks or reads a clock. A record is admitted to the open batch of its partition's
//! [`Queue`]. A queue with a batch to send is in the ready set of its leader's [`Node`]. A node that may send, and a
//! queue with a timer, are in [`Deadlines`]. After any change to a queue, [`ProducerMachine::reschedule`] puts it
//! where it now belongs. So an event costs the same however many partitions and brokers there are.

mod admit;
mod attempt;
mod batch;
mod blocked;
mod budget;
mod complete;
mod deadlines;
mod deque;
mod dispatch;
mod meter;
mod node;
mod queue;
mod recover;
mod repack;
mod route;
mod schedule;
mod seal;
mod sequence;
mod setup;
mod sticky;
#[cfg(test)]
mod tests;
mod txn;
mod waits;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

pub(super) use self::admit::AdmitError;
pub(super) use self::attempt::AttemptResult;
pub(super) use self::batch::BatchKey;
use self::blocked::BlockedSenders;
pub(super) use self::blocked::WaitToken;
use self::budget::Budget;
use self::deadlines::Deadlines;
pub(super) use self::dispatch::{InFlightRequest, PartitionBatch};
use self::meter::Meter;
use self::node::Node;
use self::queue::{Queue, QueueId};
pub(super) use self::route::TopicMetadata;
use self::route::{Topic, TopicId};
pub(super) use self::seal::SealJob;
pub(crate) use self::sequence::ProducerIdAndEpoch;
use self::sequence::ProducerIdState;
use self::txn::CurrentTxn;
pub(crate) use self::txn::{TxnIdentity, TxnProgress};
use super::promise::{BatchPromise, BatchResult, DeliveryContext};
use super::settings::Limits;
use crate::error::Error;
use crate::topic::BrokerId;

/// What the driver is to do, and the event with which it answers.
#[derive(Debug)]
pub(super) enum Action {
    /// Follow this topic's metadata: [`ProducerMachine::on_topic_metadata`].
    TrackTopic(Arc<str>),
    /// Ask for fresh metadata.
    RefreshMetadata,
    /// Get a producer id, after backing off for this many failures: [`ProducerMachine::on_producer_id`].
    InitProducerId(u32),
    /// Open a connection: [`ProducerMachine::on_connect_result`].
    Connect(BrokerId),
    /// Run the job: [`ProducerMachine::on_sealed`].
    Seal(SealJob),
    /// Send a request, behind the earlier ones to its broker: [`ProducerMachine::on_produce_result`].
    Produce(InFlightRequest, Vec<PartitionBatch>),
}

/// What an event means for those who wait. It must be applied before anybody else sees the machine.
#[derive(Debug, Default)]
pub(super) struct Effects {
    pub(super) completed: Vec<(BatchPromise, BatchResult)>,
    pub(super) wakers: Vec<Waker>,
}

#[derive(Debug)]
pub(super) struct ProducerMachine {
    limits: Limits,
    deliveries: Arc<DeliveryContext>,
    topic_ids: FxHashMap<Arc<str>, TopicId>,
    topics: Vec<Topic>,
    /// The topic of the last record, which is nearly always that of the next.
    last_topic: Option<TopicId>,
    /// None is ever removed, since sequence numbers must outlive whatever metadata says.
    queues: Vec<Queue>,
    nodes: FxHashMap<BrokerId, Node>,
    due_queues: Deadlines<QueueId>,
    due_nodes: Deadlines<BrokerId>,
    budget: Budget,
    blocked: BlockedSenders,
    producer_id: ProducerIdState,
    /// The current transaction, if the producer is transactional.
    txn: Option<CurrentTxn>,
    next_batch: u64,
    /// How many batches of each serial have not ended.
    unresolved: BTreeMap<u64, usize>,
    /// Batches with a lower serial no longer linger.
    linger_from: u64,
    /// Why sends are refused, once they are.
    closed: Option<Error>,
    /// Why batches fail, once the producer has given up.
    aborted: Option<Error>,
    /// Why metadata cannot be had, while it cannot.
    metadata_error: Option<Error>,
    /// Why a producer id cannot be had, while it cannot.
    producer_id_error: Option<Error>,
    producer_id_failures: u32,
    rng: fastrand::Rng,
    meter: Meter,
    actions: VecDeque<Action>,
    pub(super) effects: Effects,
}

impl ProducerMachine {
    pub(super) fn new(limits: Limits, deliveries: Arc<DeliveryContext>, seed: u64) -> Self {
        Self {
            deliveries,
            topic_ids: FxHashMap::default(),
            topics: Vec::new(),
            last_topic: None,
            queues: Vec::new(),
            nodes: FxHashMap::default(),
            due_queues: Deadlines::default(),
            due_nodes: Deadlines::default(),
            budget: Budget::new(limits.buffer_bytes, limits.batch_bytes),
            blocked: BlockedSenders::default(),
            producer_id: ProducerIdState::new(limits.idempotent),
            txn: None,
            next_batch: 0,
            unresolved: BTreeMap::new(),
            linger_from: 0,
            closed: None,
            aborted: None,
            metadata_error: None,
            producer_id_error: None,
            producer_id_failures: 0,
            rng: fastrand::Rng::with_seed(seed),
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
                self.wake_blocked_senders(now);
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
        self.end_all_linger(now);
        self.next_batch
    }

    /// Whether every record that was admitted before `mark` has ended.
    pub(super) fn has_flushed(&self, mark: u64) -> bool {
        self.unresolved.first_key_value().is_none_or(|(&oldest, _)| oldest >= mark)
    }

    /// Refuses further records, those of waiting senders too, and sends what is left without lingering.
    pub(super) fn close(&mut self, reason: Error, now: Instant) {
        self.closed.get_or_insert(reason);
        self.blocked.wake_all(&mut self.effects.wakers);
        self.stop_lingering(now);
    }

    /// Whether the producer is closed and all its records have ended.
    pub(super) fn is_finished(&self) -> bool {
        self.closed.is_some() && self.unresolved.is_empty()
    }
}
