//! An application that sends.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::Result;
use futures_util::stream;
use parking_lot::Mutex;
use tidegate::{Delivery, ErrorKind, Producer, Record};
use tokio::task::coop::unconstrained;
use tokio::time::sleep;

use crate::heap::outside;
use crate::layout::Layout;
use crate::meter::Meter;
use crate::payload::Payload;
use crate::shape::{KIB, Occasional, RECORD_OVERHEAD, Routing, Shape, Way};
use crate::tasks::{self, Task};

/// It has one partition, on broker 1.
pub(super) const OCCASIONAL_TOPIC: &str = "occasional";

/// The wall clock would make batches differ from run to run.
const TIMESTAMP: i64 = 1_700_000_000_000;

pub(super) struct Application {
    pub shape: Shape,
    pub layout: Layout,
    pub producer: Producer,
    pub payload: Payload,
    /// A flow for each sender, and a last one for what the occasional sender adds to partition 0.
    pub meter: Meter,
    /// Whether the senders go through all the partitions between them, and end.
    pub is_finite: bool,
    pub admissions: Mutex<Admissions>,
}

/// In records.
pub(super) struct Admissions {
    pub by_partition: Vec<usize>,
    pub to_first_broker: usize,
    pub most_overtaking: Overtaking,
}

/// The most records that were admitted while one send waited that had as good a claim.
#[derive(Clone, Copy, Default)]
pub(crate) struct Overtaking {
    pub eager: usize,
    pub occasional: usize,
}

/// The records in one call.
pub(super) fn records_per_send(shape: &Shape) -> usize {
    if shape.way == Way::SendAll { (16 * KIB / shape.record).clamp(2, 100) } else { 1 }
}

impl Application {
    pub(super) fn task(self: &Arc<Self>) -> Task {
        let shape = &self.shape;
        let mut all = outside(|| Vec::with_capacity(1 + shape.senders + shape.absent));
        if shape.occasional != Occasional::None {
            all.push(tasks::task(shape, 0, Arc::clone(self).send_occasionally()));
        }
        let in_main = all.len() + 1;
        for number in 0..shape.senders {
            all.push(tasks::task(shape, number, Arc::clone(self).send(number)));
        }
        for number in 0..shape.absent {
            all.push(tasks::task(shape, number, Arc::clone(self).begin_to_wait(number)));
        }
        let all = tasks::run_all(shape.order, in_main, stream::iter(all.into_iter().map(Ok)));
        outside(|| Box::pin(all))
    }

    async fn send(self: Arc<Self>, sender: usize) -> Result<()> {
        let (count, limit) = (records_per_send(&self.shape), self.meter.limit(sender));
        let partition = sender % self.shape.partitions;
        for number in (0..limit).step_by(count) {
            let before = self.admissions.lock().by_partition[partition];
            let record = self.record(sender, number);
            match self.shape.way {
                Way::SendAll => {
                    let records = (number..number + count).map(|it| self.record(sender, it));
                    let mut sending = self.producer.send_all(records);
                    let mut counted = 0;
                    let sending = poll_fn(|cx| {
                        let outcome = Pin::new(&mut sending).poll(cx);
                        self.admitted(partition, sending.admitted() - counted);
                        counted = sending.admitted();
                        outcome
                    });
                    sending.await?;
                }
                Way::TrySend => {
                    self.try_until_admitted(&record).await?;
                    self.admitted(partition, 1);
                }
                way => {
                    let delivery = self.producer.send(record).await?;
                    {
                        let mut admissions = self.admissions.lock();
                        let overtaking = admissions.by_partition[partition] - before;
                        let most = &mut admissions.most_overtaking.eager;
                        *most = overtaking.max(*most);
                    }
                    self.admitted(partition, 1);
                    if way == Way::SendAndWait {
                        self.wait_for(delivery).await?;
                    }
                }
            }
            self.meter.moved(sender, count, count * (self.shape.record + RECORD_OVERHEAD)).await;
        }
        Ok(())
    }

    /// Only a sender that names one partition knows where its records go.
    fn admitted(&self, partition: usize, records: usize) {
        if self.shape.routing == Routing::Named && !self.is_finite {
            let mut admissions = self.admissions.lock();
            admissions.by_partition[partition] += records;
            if self.layout.places[partition].broker == 1 {
                admissions.to_first_broker += records;
            }
        }
    }

    async fn try_until_admitted(&self, record: &Record<'_>) -> Result<()> {
        let drain = self.shape.budget as f64 / self.shape.bandwidth as f64;
        let pause = (Duration::from_secs_f64(drain) + self.shape.round_trip()) / 4;
        loop {
            match self.producer.try_send(record) {
                Err(error) if error.kind() == ErrorKind::Full => {}
                outcome => return Ok(outcome.map(drop)?),
            }
            sleep(pause.clamp(Duration::from_millis(1), Duration::from_secs(1))).await;
        }
    }

    async fn wait_for(&self, delivery: Delivery) -> Result<()> {
        match delivery.await {
            Err(error) if self.shape.timeout_s == 0 => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn send_occasionally(self: Arc<Self>) -> Result<()> {
        let has_own_topic = self.shape.occasional == Occasional::OwnTopic;
        let rivals = |admissions: &Admissions| match has_own_topic {
            true => admissions.to_first_broker,
            false => admissions.by_partition[0],
        };
        loop {
            sleep(Duration::from_millis(5)).await;
            let record = if has_own_topic { self.occasional_record() } else { self.named(0, 0) };
            let before = rivals(&self.admissions.lock());
            let delivery = self.producer.send(record).await?;
            {
                let mut admissions = self.admissions.lock();
                let overtaking = rivals(&admissions) - before;
                let most = &mut admissions.most_overtaking.occasional;
                *most = overtaking.max(*most);
            }
            if !has_own_topic {
                self.admitted(0, 1);
                self.meter.moved(self.shape.senders, 1, self.shape.record + RECORD_OVERHEAD).await;
            }
            self.wait_for(delivery).await?;
            // Its own data must not count beside that of the others.
            let record_time = self.shape.record as f64 / self.shape.bandwidth as f64;
            sleep(Duration::from_secs_f64(20.0 * record_time)).await;
        }
    }

    /// Sends now and then until a send has to wait, and keeps that one without polling it.
    async fn begin_to_wait(self: Arc<Self>, number: usize) -> Result<()> {
        const TRIES: usize = 4;

        let busy = self.shape.senders.min(self.shape.partitions);
        for _ in 0..TRIES {
            sleep(Duration::from_millis(1) + self.shape.round_trip()).await;
            let mut send = pin!(unconstrained(self.producer.send(self.named(number % busy, 0))));
            match poll_fn(|cx| Poll::Ready(send.as_mut().poll(cx))).await {
                Poll::Ready(admitted) => drop(admitted?),
                Poll::Pending => pending().await,
            }
            self.admitted(number % busy, 1);
        }
        Ok(())
    }

    fn record(&self, sender: usize, number: usize) -> Record<'_> {
        let Shape { senders, partitions, .. } = self.shape;
        let unique = sender + number * senders;
        if self.is_finite && senders < partitions {
            let own = (partitions - sender).div_ceil(senders);
            return self.named(sender + number % own * senders, unique);
        }
        let topic = &self.layout.topics[(sender + number) % self.layout.topics.len()];
        match self.shape.routing {
            Routing::Named => self.named(sender % partitions, sender + number),
            Routing::Keyed => self.to(topic, sender + number).key((unique as u32).to_be_bytes()),
            Routing::Keyless => self.to(topic, sender + number),
        }
    }

    pub(super) fn occasional_record(&self) -> Record<'_> {
        self.to(OCCASIONAL_TOPIC, 0).partition(0)
    }

    fn named(&self, index: usize, number: usize) -> Record<'_> {
        let (topic, partition) = self.layout.name(index);
        self.to(topic, number).partition(partition)
    }

    fn to<'a>(&'a self, topic: &'a str, number: usize) -> Record<'a> {
        Record::to(topic).value(self.payload.value(number, self.shape.record)).timestamp(TIMESTAMP)
    }
}
