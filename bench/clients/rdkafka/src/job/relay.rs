//! Jobs that both produce and consume.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bench_shared::{Corpus, Job, Latencies, RateLimiter, Report, TICK, TRANSACTION_TIME, start};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::{consume, produce};

/// Records between two looks at the delivery reports.
const STORE_EVERY: u64 = 10_000;

/// Records between two looks at the clock.
const CHECK_EVERY: u64 = 1000;

const TIMEOUT: Duration = Duration::from_secs(20);

/// For each input partition, the offset after the last record that the output has stored. A record keeps its partition
/// number, so reports for one input arrive in order.
struct Progress {
    next: Vec<AtomicI64>,
    failure: OnceLock<KafkaError>,
}

pub(super) fn pipeline(job: &Job) -> Result<()> {
    start()?;
    let next = (0..job.partitions).map(|_| AtomicI64::new(0)).collect();
    let producer: BaseProducer<_> =
        produce::config(job).create_with_context(Progress { next, failure: OnceLock::new() })?;
    let consumer = consume::subscribed(job)?;
    let mut report = Report::default();
    while report.records < job.records {
        let message = consume::receive(&consumer)?;
        report.count(message.payload());
        let record = BaseRecord::with_opaque_to(&job.output, message.offset() as usize)
            .partition(message.partition());
        produce::send(
            &producer,
            BaseRecord { key: message.key(), payload: message.payload(), ..record },
        )?;
        if report.records % STORE_EVERY == 0 {
            produce::serve_reports(&producer);
            producer.context().store(&consumer, &job.topic)?;
        }
    }
    while producer.in_flight_count() > 0 {
        produce::await_progress(&producer);
    }
    producer.context().store(&consumer, &job.topic)?;
    consume::commit(&consumer)?;
    report.finish()
}

pub(super) fn transactions(job: &Job) -> Result<()> {
    start()?;
    let mut config = produce::config(job);
    config.set("transactional.id", &job.group).set("delivery.report.only.error", "true");
    let producer: BaseProducer<_> = config.create_with_context(produce::Outcomes::default())?;
    producer.init_transactions(TIMEOUT)?;
    let consumer = consume::subscribed(job)?;
    let mut report = Report::default();
    while report.records < job.records {
        producer.begin_transaction()?;
        let since = Instant::now();
        while report.records < job.records {
            let message = consume::receive(&consumer)?;
            report.count(message.payload());
            let record = BaseRecord::to(&job.output).partition(message.partition());
            produce::send(
                &producer,
                BaseRecord { key: message.key(), payload: message.payload(), ..record },
            )?;
            if report.records % CHECK_EVERY == 0 && since.elapsed() >= TRANSACTION_TIME {
                break;
            }
        }
        let group = consumer.group_metadata().context("the consumer is in no group")?;
        producer.send_offsets_to_transaction(&consumer.position()?, &group, TIMEOUT)?;
        produce::flush(&producer)?;
        producer.commit_transaction(TIMEOUT)?;
    }
    report.finish()
}

pub(super) fn end_to_end(job: &Job) -> Result<()> {
    let corpus = Corpus::load(job)?;
    let mut config = produce::config(job);
    config.set("linger.ms", "0").set("delivery.report.only.error", "true");
    let producer = produce::warmed_up(job, &config, corpus)?;
    let consumer = consume::assigned(job)?;
    (0..job.warm_up).try_for_each(|_| consume::receive(&consumer).map(drop))?;
    start()?;
    let count = job.records;
    let receiver = thread::spawn(move || -> Result<_> {
        let mut latencies = Latencies::default();
        while latencies.count() < count {
            latencies.record_stamp(consume::receive(&consumer)?.payload())?;
        }
        Ok((latencies, consumer))
    });
    let mut limiter = RateLimiter::new(job.rate);
    let mut records = corpus.take(count).peekable();
    while records.peek().is_some() {
        for (key, value) in records.by_ref().take(limiter.due()) {
            produce::send(
                &producer,
                BaseRecord::to(&job.topic).key(key).payload(Latencies::stamp(value).as_slice()),
            )?;
        }
        thread::sleep(TICK);
    }
    produce::flush(&producer)?;
    let (latencies, _still_open) =
        receiver.join().map_err(|_| anyhow!("the receiver panicked"))??;
    latencies.report().finish()
}

impl Progress {
    fn store(&self, consumer: &BaseConsumer, topic: &str) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)?;
        let mut offsets = TopicPartitionList::new();
        for (partition, next) in (0..).zip(&self.next) {
            offsets.add_partition_offset(topic, partition, Offset::Offset(next.load(Relaxed)))?;
        }
        Ok(consumer.store_offsets(&offsets)?)
    }
}

impl ClientContext for Progress {}

impl ProducerContext for Progress {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, offset: usize) {
        match result {
            Ok(message) => {
                self.next[message.partition() as usize].store(offset as i64 + 1, Relaxed)
            }
            Err((error, _)) => _ = self.failure.set(error.clone()),
        }
    }
}
