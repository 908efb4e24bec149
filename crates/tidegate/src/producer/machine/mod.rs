//! The producer's decisions. Events and the time go in; [`Action`]s, [`Effects`] and a deadline come out.
//!
//! Nothing here awaits, locks or reads a clock. A record is admitted to the open batch of its partition's
//! [`Queue`]. A queue with a batch to send is in the ready set of its leader's [`Node`]. A node that may send, and a
//! queue with a timer, are in [`Deadlines`]. After any change to a queue, [`ProducerMachine::reschedule`] puts it
//! where it now belongs. So an event costs the same however many partitions and brokers there are.

mod admission;
mod admit;
mod attempt;
mod batch;
mod blocked;
mod budget;
mod complete;
mod contend;
mod deadlines;
mod deque;
mod dispatch;
mod handout;
mod health;
mod logs;
mod meter;
mod node;
mod partition;
mod pool;
mod queue;
mod recover;
mod repack;
mod rotation;
mod round_trips;
mod route;
mod schedule;
mod seal;
mod sequence;
mod setup;
mod sticky;
#[cfg(test)]
mod tests;
mod turns;
mod txn;
mod waits;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use fastrand::Rng;
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use self::admission::Admission;
pub(super) use self::admit::{AdmitError, Sender};
pub(super) use self::attempt::AttemptResult;
pub(super) use self::batch::BatchKey;
pub(super) use self::blocked::WaitToken;
use self::budget::Budget;
use self::deadlines::Deadlines;
pub(super) use self::dispatch::{InFlightRequest, PartitionBatch};
use self::meter::Meter;
use self::node::Node;
pub(super) use self::node::STALL_TIMEOUT;
pub(super) use self::partition::{PartitionChoice, PartitionJob};
use self::queue::{Queue, QueueId};
pub(super) use self::route::TopicMetadata;
use self::route::{Topic, TopicId};
pub(super) use self::seal::SealJob;
pub(crate) use self::sequence::ProducerIdAndEpoch;
use self::sequence::ProducerIdState;
use self::txn::CurrentTxn;
pub(crate) use self::txn::{TxnIdentity, TxnProgress};
use super::limits::Limits;
use super::promise::{BatchPromise, BatchResult, DeliveryContext};
use crate::error::Error;
use crate::machine::{Effects, Machine, Pacer};
use crate::topic::BrokerId;

/// What the driver is to do, and the event with which it answers.
#[derive(Debug)]
pub(super) enum Action {
    /// Follow this topic's metadata: [`ProducerMachine::on_topic_metadata`].
    TrackTopic(Arc<str>),
    /// Ask for fresh metadata.
    RefreshMetadata,
    /// Ask for fresh metadata of this topic alone.
    RefreshTopic(Arc<str>),
    /// Get a producer id: [`ProducerMachine::on_producer_id`].
    InitProducerId,
    /// Run the job: [`ProducerMachine::on_partitioned`].
    Partition(PartitionJob),
    /// Open a connection: [`ProducerMachine::on_connect_result`].
    Connect(BrokerId),
    /// Ask the broker anything: [`ProducerMachine::on_probe_result`].
    Probe(BrokerId),
    /// Run the job: [`ProducerMachine::on_sealed`].
    Seal(SealJob),
    /// Send a request, behind the earlier ones to its broker: [`ProducerMachine::on_produce_result`].
    Produce(InFlightRequest, Vec<PartitionBatch>),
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
    admission: Admission,
    /// No broker that is silent now will count as stalled before this.
    next_stall: Option<Instant>,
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
    producer_id_retry: Pacer,
    rng: Rng,
    meter: Meter,
    actions: VecDeque<Action>,
    /// Batches that have ended, and whose deliveries have yet to learn of it.
    completed: Vec<(BatchPromise, BatchResult)>,
    effects: Effects,
}

impl ProducerMachine {
    pub(super) fn new(limits: Limits, deliveries: Arc<DeliveryContext>, rng: Rng) -> Self {
        Self {
            deliveries,
            topic_ids: FxHashMap::default(),
            topics: Vec::new(),
            last_topic: None,
            queues: Vec::new(),
            nodes: FxHashMap::default(),
            due_queues: Deadlines::default(),
            due_nodes: Deadlines::default(),
            budget: Budget::new(limits.buffer_bytes),
            admission: Admission::default(),
            next_stall: None,
            producer_id: ProducerIdState::new(limits.idempotent),
            txn: None,
            next_batch: 0,
            unresolved: BTreeMap::new(),
            linger_from: 0,
            closed: None,
            aborted: None,
            metadata_error: None,
            producer_id_error: None,
            producer_id_retry: Pacer::default(),
            rng,
            meter: Meter::default(),
            actions: VecDeque::new(),
            completed: Vec::new(),
            effects: Effects::default(),
            limits,
        }
    }

    /// The batches that have ended. They must be resolved before anybody else sees the machine, or a flush could
    /// return ahead of their deliveries and failures.
    pub(super) fn take_completed(&mut self) -> Vec<(BatchPromise, BatchResult)> {
        std::mem::take(&mut self.completed)
    }

    /// Whether an event has left an action for the next poll.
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
        if self.closed.is_none() {
            self.closed = Some(reason);
            self.log_close();
        }
        self.dismiss_senders(now);
        self.stop_lingering(now);
    }

    /// Whether the producer is closed and all its records have ended.
    pub(super) fn is_finished(&self) -> bool {
        self.closed.is_some() && self.unresolved.is_empty()
    }
}

impl Machine for ProducerMachine {
    type Action = Action;

    fn poll(&mut self, now: Instant) -> Option<Action> {
        while self.actions.is_empty() {
            if self.producer_id == ProducerIdState::Requested
                && self.producer_id_retry.try_start(now)
            {
                self.actions.push_back(Action::InitProducerId);
            } else if let Some(queue) = self.due_queues.pop(now) {
                self.on_timer(queue, now);
            } else if let Some(broker) = self.due_nodes.pop(now) {
                self.dispatch(broker, now);
            } else if let Some(timer) = self.admission.timers.pop(now) {
                self.on_admission_timer(timer, now);
            } else if !self.hand_out(now) {
                break;
            }
        }
        self.actions.pop_front()
    }

    /// It also holds after an event that no poll has followed, unless that [left an action](Self::has_actions).
    fn deadline(&self, now: Instant) -> Option<Instant> {
        [
            self.due_queues.next(),
            self.due_nodes.next(),
            self.admission.timers.next(),
            self.producer_id_deadline(now),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    #[inline]
    fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }
}
