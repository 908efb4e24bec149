//! Plays the driver, the network and the cluster, and lets a seed choose what happens next.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use tidegate_wire::batch::Compressor;
use tidegate_wire::protocol::Uuid;
use tokio::time::Instant;

use super::model::{Log, MAX_BATCH_BYTES, refusal};
use super::senders::{Send, Task, check_lines};
use crate::config::Config;
use crate::config::{KeyHash, Partitioning, ProducerSettings};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::machine::{Effects, Machine};
use crate::producer::encoding::new_record;
use crate::producer::machine::queue::QueueId;
use crate::producer::machine::{
    Action, AdmitError, AttemptResult, InFlightRequest, PartitionBatch, PartitionChoice,
    ProducerIdAndEpoch, ProducerMachine, Sender, TopicMetadata,
};
use crate::producer::{Compression, Delivery, DeliveryError, Receipt};
use crate::record::Record;
use crate::time::Backoff;
use crate::topic::BrokerId;

const BROKERS: usize = 2;
const PARTITIONS: usize = 3;
const TASKS: usize = 5;
const MAX_STEPS_TO_END: usize = 10_000;
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Connection {
    unread: VecDeque<(InFlightRequest, Vec<PartitionBatch>)>,
    replies: VecDeque<(InFlightRequest, Vec<AttemptResult>)>,
}

pub(super) struct World {
    pub(super) machine: ProducerMachine,
    pub(super) logs: [Log; PARTITIONS],
    pub(super) outcomes: BTreeMap<u32, Result<Receipt, DeliveryError>>,
    /// How many producer ids have been given out.
    pub(super) producer_ids: u64,
    /// How many records took the buffer past its limit.
    pub(super) overdrafts: u64,
    rng: fastrand::Rng,
    pub(super) now: Instant,
    /// The chance, in percent, that something that can fail does.
    fault_percent: u8,
    leaders: [BrokerId; PARTITIONS],
    connections: [Connection; BROKERS],
    /// Requests that their sender has given up on, and that may yet reach their broker.
    late_requests: Vec<(BrokerId, Vec<PartitionBatch>)>,
    actions: Vec<Action>,
    pending: Vec<(u32, Instant, Delivery)>,
    sent: u32,
    tasks: [Task; TASKS],
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);

        let settings = ProducerSettings {
            batch_bytes: Some(rng.usize(1..2 * MAX_BATCH_BYTES)),
            buffer_bytes: 1 << rng.u32(12..=16),
            max_in_flight: Some(rng.usize(1..12)).filter(|&limit| limit != 5 && limit < 10),
            linger: (rng.u8(..4) == 0).then_some(Duration::from_millis(20)),
            compression: if rng.u8(..8) == 0 { Compression::Snappy } else { Compression::None },
            delivery_timeout: DELIVERY_TIMEOUT,
            partitioner: if rng.bool() {
                Partitioning::new(KeyHash::Murmur2)
            } else {
                Partitioning::new(by_first_byte)
            },
            ..ProducerSettings::new(&Config::new(""))
        };
        let backoff = Backoff { min: Duration::from_millis(2), max: Duration::from_millis(50) };
        let config = Config { backoff, ..Config::new("") }.compression_threads(rng.usize(1..5));
        let limits = settings.check(&config).unwrap();

        Self {
            machine: ProducerMachine::new(limits, Arc::default(), rng.fork()),
            fault_percent: rng.u8(..20),
            leaders: [0, 1, 0],
            now: Instant::now(),
            producer_ids: 0,
            overdrafts: 0,
            sent: 0,
            tasks: Default::default(),
            rng,
            logs: Default::default(),
            outcomes: BTreeMap::new(),
            connections: Default::default(),
            late_requests: Vec::new(),
            actions: Vec::new(),
            pending: Vec::new(),
        }
    }

    pub(super) fn step(&mut self) {
        let (broker, task) = (self.rng.usize(..BROKERS), self.rng.usize(..TASKS));
        match self.rng.u8(..100) {
            0..10 => {
                for _ in 0..self.rng.u8(1..5) {
                    self.try_send();
                }
            }
            10..24 => self.run_task(task),
            24 => self.cancel_send(task),
            25..43 => self.serve(broker),
            43..58 => self.reply(broker),
            58..84 => self.do_action(),
            84..92 => self.now += Duration::from_millis(self.rng.u64(..10)),
            92..94 => self.deliver_late_request(),
            94..96 => self.tell_metadata(),
            _ if !(0..5).any(|_| self.has_fault()) => {}
            96..98 => self.cut(broker),
            98 => self.leaders[self.rng.usize(..PARTITIONS)] = broker as BrokerId,
            _ => self.now += DELIVERY_TIMEOUT.mul_f64(self.rng.f64()),
        }
        self.drive();
    }

    /// Ends the faults, and runs until nothing is left to happen.
    pub(super) fn run_to_end(&mut self) {
        self.fault_percent = 0;
        self.tell_metadata();
        for step in 0.. {
            assert!(step < MAX_STEPS_TO_END, "the producer spins without progress");
            self.drive();
            let busy =
                self.connections.iter().position(|c| !c.unread.is_empty() || !c.replies.is_empty());
            if let Some(task) = self.tasks.iter().position(Task::is_woken) {
                self.poll_task(task);
                continue;
            }
            match (busy, self.machine.deadline(self.now)) {
                _ if !self.actions.is_empty() => self.do_action(),
                (Some(broker), _) => {
                    self.serve(broker);
                    self.reply(broker);
                }
                (None, Some(deadline)) => self.now = self.now.max(deadline),
                (None, None) => break,
            }
        }
        assert!(self.pending.is_empty(), "some records never ended");
        assert!(self.machine.admission.is_idle(), "some senders were never woken");
        while !self.late_requests.is_empty() {
            self.deliver_late_request();
        }
    }

    fn drive(&mut self) {
        while let Some(action) = self.machine.poll(self.now) {
            match action {
                Action::Produce(request, partition_batches) => {
                    self.connections[request.broker as usize]
                        .unread
                        .push_back((request, partition_batches));
                }
                action => self.actions.push(action),
            }
        }
        for (promise, result) in self.machine.take_completed() {
            promise.resolve(result, &mut Effects::default());
        }
        self.machine.take_effects().run();
        check_lines(&self.machine, &self.tasks);
        let is_sealing = self.actions.iter().any(|action| matches!(action, Action::Seal(_)));
        self.pending.retain_mut(|(number, admitted, delivery)| {
            match delivery.poll_unpin(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(outcome) => drop(self.outcomes.insert(*number, outcome)),
                Poll::Pending => assert!(
                    is_sealing || self.now < *admitted + DELIVERY_TIMEOUT,
                    "{number} is overdue"
                ),
            }
            !self.outcomes.contains_key(number)
        });
    }

    fn new_send(&mut self) -> Send {
        let longest = if self.has_fault() { MAX_BATCH_BYTES + 100 } else { 100 };
        let key = self.rng.bool().then(|| self.rng.u8(..));
        Send { size: self.rng.usize(4..longest), key, token: None }
    }

    fn try_send(&mut self) {
        let mut send = self.new_send();
        self.poll_send(&mut send, None);
    }

    /// A task mostly sends until it has to wait, and now and then begins another send meanwhile.
    fn run_task(&mut self, task: usize) {
        self.poll_task(task);
        let waker = self.tasks[task].waker();
        for _ in 0..self.rng.u8(1..12) {
            if !self.tasks[task].sends.is_empty() && self.rng.u8(..8) > 0 {
                break;
            }
            let mut send = self.new_send();
            self.poll_send(&mut send, Some(&waker));
            self.tasks[task].sends.extend(send.token.map(|_| send));
        }
    }

    fn poll_task(&mut self, task: usize) {
        if self.tasks[task].take_woken() {
            let waker = self.tasks[task].waker();
            let mut sends = std::mem::take(&mut self.tasks[task].sends);
            self.rng.shuffle(&mut sends);
            for send in &mut sends {
                self.poll_send(send, Some(&waker));
            }
            sends.retain(|send| send.token.is_some());
            self.tasks[task].sends = sends;
        }
    }

    fn cancel_send(&mut self, task: usize) {
        if let Some(mut send) = self.tasks[task].sends.pop() {
            self.machine.stop_waiting(&mut send.token, self.now);
        }
    }

    /// Does what a send does under the lock.
    fn poll_send(&mut self, send: &mut Send, waker: Option<&Waker>) {
        let mut value = (self.sent + 1).to_le_bytes().to_vec();
        value.resize(send.size, 0);
        let record = Record::to("t").value(value).key(send.key.map(|key| [key]));
        let new_record = new_record(&record, i64::default);
        // A ticket reserves nothing for a record that fits, so its sender would spin if it cost anything.
        for id in (0..self.machine.queues.len()).map(QueueId) {
            if new_record.size_alone() <= self.machine.queues[id].spare_capacity() {
                assert_eq!(self.machine.growth(id, &new_record).cost, 0);
            }
        }
        let mut sender = Sender { token: &mut send.token, waker };
        let (mut choice, used) = (None, self.machine.budget.used());
        let delivery = loop {
            match self
                .machine
                .admit(&record, &new_record, &mut sender, choice.as_ref(), || self.now)
            {
                Ok((promise, index)) => break Delivery::new(promise, index),
                Err(AdmitError::NeedsPartition { partition_count }) => {
                    let partitioner = &self.machine.limits.partitioner;
                    choice = Some(PartitionChoice::new(partitioner, &record, partition_count));
                }
                Err(AdmitError::NoRoom) => return,
                Err(AdmitError::Fatal(error)) => panic!("{error}"),
            }
        };
        self.sent += 1;
        self.pending.push((self.sent, self.now, delivery));
        self.overdrafts +=
            u64::from(self.machine.budget.used() > used.max(self.machine.limits.buffer_bytes));
    }

    fn do_action(&mut self) {
        if self.actions.is_empty() {
            return;
        }
        let outcome = if self.has_fault() { Err(network_error()) } else { Ok(()) };
        match self.actions.swap_remove(self.rng.usize(..self.actions.len())) {
            Action::TrackTopic(_) | Action::RefreshTopic(_) | Action::RefreshMetadata => {
                self.tell_metadata()
            }
            Action::Connect(broker) => self.machine.on_connect_result(broker, outcome, self.now),
            Action::Probe(broker) => {
                self.machine.on_probe_result(broker, outcome.is_ok(), self.now)
            }
            Action::InitProducerId => self.init_producer_id(outcome),
            Action::Partition(mut job) => {
                job.run(&self.machine.limits.partitioner);
                self.machine.on_partitioned(job, self.now);
            }
            Action::Seal(mut job) => {
                job.run(self.machine.limits.compression, &mut Compressor::default());
                self.machine.on_sealed(job, self.now);
            }
            Action::Produce(..) => unreachable!("requests go straight to their connection"),
        }
    }

    /// Gives out epochs that soon run out, and starts the first sequences just short of wrapping.
    fn init_producer_id(&mut self, outcome: Result<(), Error>) {
        let producer = ProducerIdAndEpoch {
            id: self.producer_ids as i64,
            epoch: i16::MAX - self.rng.i16(1..30),
        };
        self.producer_ids += u64::from(outcome.is_ok());
        self.machine.on_producer_id(outcome.map(|()| producer), self.now);
        for queue in self.machine.queues.iter_mut().filter(|_| producer.id == 0) {
            queue.sequence = self.machine.producer_id.start_sequence();
            if let Some(sequence) = &mut queue.sequence {
                sequence.next = i32::MAX - self.rng.i32(0..20);
            }
        }
    }

    fn tell_metadata(&mut self) {
        let leaders = self.leaders.map(|leader| (!self.has_fault()).then_some(leader)).to_vec();
        let metadata = match self.has_fault() {
            true => Err(Error::refused("missing", ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None)),
            false => Ok(TopicMetadata { uuid: Uuid::ZERO, leaders }),
        };
        self.machine.on_topic_metadata("t", metadata, self.now);
    }

    fn serve(&mut self, broker: usize) {
        let Some((request, partition_batches)) = self.connections[broker].unread.pop_front() else {
            return;
        };
        let results = partition_batches
            .iter()
            .map(|partition_batch| self.append(request.broker, partition_batch))
            .collect();
        self.connections[broker].replies.push_back((request, results));
    }

    fn append(&mut self, broker: BrokerId, partition_batch: &PartitionBatch) -> AttemptResult {
        use ErrorCode as Code;
        let partition = partition_batch.partition.partition as usize;
        if self.leaders[partition] != broker {
            return refusal(Code::NOT_LEADER_OR_FOLLOWER);
        }
        if self.has_fault() {
            let before = [
                Code::NOT_ENOUGH_REPLICAS,
                Code::REQUEST_TIMED_OUT,
                Code::TOPIC_AUTHORIZATION_FAILED,
            ];
            return refusal(self.rng.choice(before).unwrap());
        }
        let result = self.logs[partition].append(&partition_batch.records);
        if self.has_fault() {
            let after =
                [Code::NOT_LEADER_OR_FOLLOWER, Code::REQUEST_TIMED_OUT, Code::UNKNOWN_SERVER_ERROR];
            return refusal(self.rng.choice(after).unwrap());
        }
        result
    }

    fn reply(&mut self, broker: usize) {
        let Some((request, results)) = self.connections[broker].replies.pop_front() else { return };
        let throttle = Duration::from_millis(if self.has_fault() { 5 } else { 0 });
        self.machine.on_produce_result(request, results, throttle, self.now);
    }

    fn cut(&mut self, broker: usize) {
        let Connection { unread, replies } = std::mem::take(&mut self.connections[broker]);
        let mut lost: Vec<_> =
            replies.into_iter().map(|(request, _)| (request, network_error())).collect();
        let written = self.rng.usize(..=unread.len());
        for (at, (request, partition_batches)) in unread.into_iter().enumerate() {
            self.late_requests
                .extend((at < written).then_some((request.broker, partition_batches)));
            lost.push((
                request,
                if at < written { network_error() } else { network_error().unsent() },
            ));
        }
        self.rng.shuffle(&mut lost);
        for (request, error) in lost {
            let results = vec![AttemptResult::Lost(error); request.batches.len()];
            self.machine.on_produce_result(request, results, Duration::ZERO, self.now);
        }
        self.machine.on_disconnected(broker as BrokerId, self.now);
    }

    fn deliver_late_request(&mut self) {
        if !self.late_requests.is_empty() {
            let (broker, partition_batches) =
                self.late_requests.swap_remove(self.rng.usize(..self.late_requests.len()));
            for partition_batch in &partition_batches {
                self.append(broker, partition_batch);
            }
        }
    }

    fn has_fault(&mut self) -> bool {
        self.rng.u8(..100) < self.fault_percent
    }
}

fn by_first_byte(record: &Record<'_>, partitions: i32) -> Option<i32> {
    Some(i32::from(*record.get_key()?.first()?) % partitions)
}

fn network_error() -> Error {
    Error::new(ErrorKind::Network, "the connection broke")
}
