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
use crate::config::Config;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::producer::contents::draft;
use crate::producer::machine::{Action, Flight, Identity, Machine, Shipment, TopicView, Verdict};
use crate::producer::settings::Settings;
use crate::producer::{Compression, Delivery, DeliveryError, Receipt};
use crate::record::Record;
use crate::time::Backoff;
use crate::topic::BrokerId;

const BROKERS: usize = 2;
const PARTITIONS: usize = 3;
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Connection {
    unread: VecDeque<(Flight, Vec<Shipment>)>,
    replies: VecDeque<(Flight, Vec<Verdict>)>,
}

pub(super) struct World {
    pub(super) machine: Machine,
    pub(super) logs: [Log; PARTITIONS],
    pub(super) outcomes: BTreeMap<u32, Result<Receipt, DeliveryError>>,
    /// How many producer ids have been given out.
    pub(super) identities: u64,
    random: fastrand::Rng,
    now: Instant,
    /// The chance, in percent, that something that can fail does.
    misfortune: u8,
    leaders: [BrokerId; PARTITIONS],
    connections: [Connection; BROKERS],
    /// Requests that their sender has given up on, and that may yet reach their broker.
    strays: Vec<(BrokerId, Vec<Shipment>)>,
    chores: Vec<Action>,
    pending: Vec<(u32, Instant, Delivery)>,
    sent: u32,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        // The jitter of back-offs comes from this thread's generator.
        fastrand::seed(seed);
        let settings = Settings {
            batch_bytes: random.usize(1..2 * MAX_BATCH_BYTES),
            buffer_bytes: 64 << 10,
            max_in_flight: random.usize(1..12),
            linger: (random.u8(..4) == 0).then_some(Duration::from_millis(20)),
            compression: if random.u8(..8) == 0 { Compression::Snappy } else { Compression::None },
            delivery_timeout: DELIVERY_TIMEOUT,
            ..Settings::new(&Config::new(""))
        };
        let backoff = Backoff { min: Duration::from_millis(2), max: Duration::from_millis(50) };
        let limits = settings.check(&Config { backoff, ..Config::new("") }).unwrap();
        let (logs, outcomes, connections, strays, chores, pending) = Default::default();
        Self {
            machine: Machine::new(limits, Arc::default(), seed),
            misfortune: random.u8(..20),
            leaders: [0, 1, 0],
            now: Instant::now(),
            identities: 0,
            sent: 0,
            random,
            logs,
            outcomes,
            connections,
            strays,
            chores,
            pending,
        }
    }

    pub(super) fn step(&mut self) {
        let broker = self.random.usize(..BROKERS);
        match self.random.u8(..100) {
            0..25 => (0..self.random.u8(1..5)).for_each(|_| self.send()),
            25..43 => self.serve(broker),
            43..58 => self.reply(broker),
            58..84 => self.do_chore(),
            84..92 => self.now += Duration::from_millis(self.random.u64(..10)),
            92..94 => self.deliver_stray(),
            94..96 => self.tell_metadata(),
            _ if !(0..5).any(|_| self.is_unlucky()) => {}
            96..98 => self.cut(broker),
            98 => self.leaders[self.random.usize(..PARTITIONS)] = broker as BrokerId,
            _ => self.now += DELIVERY_TIMEOUT.mul_f64(self.random.f64()),
        }
        self.drive();
    }

    /// Ends the faults, and runs until nothing is left to happen.
    pub(super) fn settle(&mut self) {
        self.misfortune = 0;
        self.tell_metadata();
        loop {
            self.drive();
            let busy =
                self.connections.iter().position(|c| !c.unread.is_empty() || !c.replies.is_empty());
            match (busy, self.machine.deadline()) {
                _ if !self.chores.is_empty() => self.do_chore(),
                (Some(broker), _) => {
                    self.serve(broker);
                    self.reply(broker);
                }
                (None, Some(deadline)) => self.now = self.now.max(deadline),
                (None, None) => break,
            }
        }
        assert!(self.pending.is_empty(), "some records never ended");
        while !self.strays.is_empty() {
            self.deliver_stray();
        }
    }

    fn drive(&mut self) {
        while let Some(action) = self.machine.poll(self.now) {
            match action {
                Action::Send(flight, shipments) => {
                    self.connections[flight.broker as usize].unread.push_back((flight, shipments));
                }
                chore => self.chores.push(chore),
            }
        }
        for (handle, fate) in self.machine.effects.fates.drain(..) {
            handle.resolve(fate, &mut Vec::new());
        }
        let is_sealing = self.chores.iter().any(|chore| matches!(chore, Action::Seal(_)));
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

    fn send(&mut self) {
        self.sent += 1;
        let mut value = self.sent.to_le_bytes().to_vec();
        let longest = if self.is_unlucky() { MAX_BATCH_BYTES + 100 } else { 100 };
        value.resize(self.random.usize(4..longest), 0);
        let record =
            Record::to("t").value(value).key(self.random.bool().then(|| [self.random.u8(..)]));
        if let Ok((handle, index)) =
            self.machine.admit(&record, &draft(&record, i64::default), None, || self.now)
        {
            self.pending.push((self.sent, self.now, Delivery::new(handle, index)));
        }
    }

    fn do_chore(&mut self) {
        if self.chores.is_empty() {
            return;
        }
        let outcome = if self.is_unlucky() { Err(network_error()) } else { Ok(()) };
        match self.chores.swap_remove(self.random.usize(..self.chores.len())) {
            Action::Track(_) | Action::Refresh => self.tell_metadata(),
            Action::Connect(broker) => self.machine.connected(broker, outcome, self.now),
            Action::Identify(_) => self.identify(outcome),
            Action::Seal(mut job) => {
                job.run(self.machine.limits.compression, &mut Compressor::default());
                self.machine.sealed(job, self.now);
            }
            Action::Send(..) => unreachable!("requests go straight to their connection"),
        }
    }

    /// Gives out epochs that soon run out, and starts the first sequences just short of wrapping.
    fn identify(&mut self, outcome: Result<(), Error>) {
        let identity =
            Identity { id: self.identities as i64, epoch: i16::MAX - self.random.i16(1..30) };
        self.identities += u64::from(outcome.is_ok());
        self.machine.identified(outcome.map(|()| identity), self.now);
        for queue in self.machine.queues.iter_mut().filter(|_| identity.id == 0) {
            queue.sequence = self.machine.identities.start_sequence();
            queue
                .sequence
                .iter_mut()
                .for_each(|sequence| sequence.next = i32::MAX - self.random.i32(0..20));
        }
    }

    fn tell_metadata(&mut self) {
        let leaders = self.leaders.map(|leader| (!self.is_unlucky()).then_some(leader)).to_vec();
        let view = match self.is_unlucky() {
            true => Err(Error::refused("missing", ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None)),
            false => Ok(TopicView { uuid: Uuid::ZERO, leaders }),
        };
        self.machine.topic_changed("t", view, self.now);
    }

    fn serve(&mut self, broker: usize) {
        let Some((flight, shipments)) = self.connections[broker].unread.pop_front() else { return };
        let verdicts =
            shipments.iter().map(|shipment| self.append(flight.broker, shipment)).collect();
        self.connections[broker].replies.push_back((flight, verdicts));
    }

    fn append(&mut self, broker: BrokerId, shipment: &Shipment) -> Verdict {
        use ErrorCode as Code;
        let partition = shipment.partition.partition as usize;
        if self.leaders[partition] != broker {
            return refusal(Code::NOT_LEADER_OR_FOLLOWER);
        }
        if self.is_unlucky() {
            let before = [
                Code::NOT_ENOUGH_REPLICAS,
                Code::REQUEST_TIMED_OUT,
                Code::TOPIC_AUTHORIZATION_FAILED,
            ];
            return refusal(self.random.choice(before).unwrap());
        }
        let verdict = self.logs[partition].append(&shipment.records);
        if self.is_unlucky() {
            let after =
                [Code::NOT_LEADER_OR_FOLLOWER, Code::REQUEST_TIMED_OUT, Code::UNKNOWN_SERVER_ERROR];
            return refusal(self.random.choice(after).unwrap());
        }
        verdict
    }

    fn reply(&mut self, broker: usize) {
        let Some((flight, verdicts)) = self.connections[broker].replies.pop_front() else { return };
        let throttle = Duration::from_millis(if self.is_unlucky() { 5 } else { 0 });
        self.machine.answered(flight, verdicts, throttle, self.now);
    }

    fn cut(&mut self, broker: usize) {
        let Connection { unread, replies } = std::mem::take(&mut self.connections[broker]);
        let mut lost: Vec<_> =
            replies.into_iter().map(|(flight, _)| (flight, network_error())).collect();
        let written = self.random.usize(..=unread.len());
        for (at, (flight, shipments)) in unread.into_iter().enumerate() {
            self.strays.extend((at < written).then_some((flight.broker, shipments)));
            lost.push((
                flight,
                if at < written { network_error() } else { network_error().unsent() },
            ));
        }
        self.random.shuffle(&mut lost);
        for (flight, error) in lost {
            let verdicts = vec![Verdict::Lost(error); flight.batches.len()];
            self.machine.answered(flight, verdicts, Duration::ZERO, self.now);
        }
        self.machine.disconnected(broker as BrokerId, self.now);
    }

    fn deliver_stray(&mut self) {
        if !self.strays.is_empty() {
            let (broker, shipments) =
                self.strays.swap_remove(self.random.usize(..self.strays.len()));
            shipments.iter().for_each(|shipment| _ = self.append(broker, shipment));
        }
    }

    fn is_unlucky(&mut self) -> bool {
        self.random.u8(..100) < self.misfortune
    }
}

fn network_error() -> Error {
    Error::new(ErrorKind::Network, "the connection broke")
}
