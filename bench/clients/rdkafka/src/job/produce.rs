use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bench_shared::{
    Corpus, Job, Latencies, Progress, RateLimiter, Report, Route, TICK, Work, exit_on_error, start,
};
use rdkafka::error::{KafkaError, RDKafkaErrorCode::QueueFull};
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext, Message};

/// Tidegate's default budget, so that both have the same room.
const BUDGET: usize = 32 << 20;

/// How long one of hundreds of senders sleeps when the queue is full. At a tick, their wake-ups would take every core.
const RETRY_AMONG_MANY: Duration = Duration::from_millis(20);

pub(super) type Record<'a, Opaque = ()> = BaseRecord<'a, [u8], [u8], Opaque>;

/// Keeps the first failure.
#[derive(Default)]
pub(super) struct Outcomes {
    failure: OnceLock<KafkaError>,
}

/// Hands each acknowledged value back from the polling thread.
struct Echo(Sender<Result<Vec<u8>, KafkaError>>);

pub(super) fn all(job: &Job) -> Result<()> {
    let corpus = Corpus::load(job)?;
    let producer = &warmed_up(job, config(job).set("delivery.report.only.error", "true"), corpus)?;
    start()?;
    thread::scope(|scope| {
        let share = |sender| records(job, corpus.share(sender, job.senders, job.records));
        let senders: Vec<_> = (0..job.senders)
            .map(|sender| {
                scope.spawn(move || share(sender).try_for_each(|record| send(producer, record)))
            })
            .collect();
        senders
            .into_iter()
            .try_for_each(|sender| sender.join().map_err(|_| anyhow!("a sender panicked"))?)
    })?;
    flush(producer)?;
    Report::sent(job.records).finish()
}

pub(super) fn paced(job: &Job) -> Result<()> {
    let corpus = Corpus::load(job)?;
    let producer = warmed_up(job, config(job).set("delivery.report.only.error", "true"), corpus)?;
    start()?;
    let mut limiter = RateLimiter::new(job.rate);
    let mut records = records(job, corpus.take(job.records)).peekable();
    while records.peek().is_some() {
        records.by_ref().take(limiter.due()).try_for_each(|record| send(&producer, record))?;
        thread::sleep(TICK);
    }
    flush(&producer)?;
    Report::sent(job.records).finish()
}

pub(super) fn many_clusters(job: &Job) -> Result<()> {
    let corpus = Corpus::load(job)?;
    let producers = job.per_cluster().map(|job| warmed_up(&job, &config(&job), corpus));
    let producers = producers.collect::<Result<Vec<_>>>()?;
    start()?;
    let mut turns = records(job, corpus.take(job.records)).zip(producers.iter().cycle());
    turns.try_for_each(|(record, producer)| send(producer, record))?;
    producers.iter().try_for_each(flush)?;
    Report::sent(job.records).finish()
}

pub(super) fn flood(job: &Job) -> Result<()> {
    let corpus = Corpus::load(job)?;
    let producer = warmed_up(job, &config(job), corpus)?;
    start()?;
    let started = Instant::now();
    let mut admitted = 0;
    let mut endless = records(job, corpus.take(u64::MAX));
    while started.elapsed() < job.duration() {
        admitted += fill(&producer, &mut endless)?;
        // Long, so that retrying adds nothing to the CPU figure.
        thread::sleep(TICK * 100);
    }
    Report::sent(admitted).finish()
}

pub(super) fn many_senders(job: &Job) -> Result<()> {
    let corpus = Corpus::load(job)?;
    let producer = warmed_up(job, config(job).set("delivery.report.only.error", "true"), corpus)?;
    let progress = Progress::new(job.partitions as usize);
    let send_to = |to: i32| {
        for record in records(job, corpus.share(to as u64, job.partitions as u64, u64::MAX)) {
            let mut record = record.partition(to);
            while let Some(refused) = try_send(&producer, record)? {
                record = refused;
                thread::sleep(RETRY_AMONG_MANY);
            }
            progress.count(to as usize);
        }
        Ok(())
    };
    thread::scope(|scope| {
        for to in 0..job.partitions {
            scope.spawn(move || exit_on_error(send_to(to)));
        }
        scope.spawn(|| exit_on_error(await_failure(&producer)));
        exit_on_error(progress.measure(job));
    });
    Ok(())
}

fn await_failure(producer: &BaseProducer<Outcomes>) -> Result<()> {
    loop {
        producer.poll(Duration::ZERO);
        if let Some(error) = producer.context().failure.get() {
            return Err(error.clone().into());
        }
        thread::sleep(RETRY_AMONG_MANY);
    }
}

pub(super) fn lone(job: &Job) -> Result<()> {
    let corpus = Corpus::load(job)?;
    let (echo, echoes) = channel();
    let producer: ThreadedProducer<_> =
        config(job).set("linger.ms", "0").create_with_context(Echo(echo))?;
    let mut latencies = Latencies::default();
    start()?;
    for (key, value) in corpus.take(job.records) {
        let value = Latencies::stamp(value);
        producer
            .send(Record::to(&job.topic).key(key).payload(&value))
            .map_err(|(error, _)| error)?;
        latencies.record_stamp(Some(&echoes.recv()??))?;
        thread::sleep(TICK * 2);
    }
    latencies.report().finish()
}

pub(super) fn config(job: &Job) -> ClientConfig {
    let mut config = super::connection(job);
    config
        .set("enable.idempotence", "true")
        .set("partitioner", "murmur2_random")
        .set("compression.type", job.codec.name())
        .set("queue.buffering.max.kbytes", (job.budget.unwrap_or(BUDGET) / 1024).to_string());
    match (job.budget, job.work) {
        (Some(_), _) => config.set("queue.buffering.max.messages", "0"),
        // A short queue stays in the processor's cache, and costs less per record than the default.
        (None, Work::Produce | Work::Pipeline | Work::Transactions) => {
            config.set("queue.buffering.max.messages", "20000")
        }
        (None, _) => &mut config,
    };
    let linger = job.linger_ms.map(|ms| ms as usize);
    for (name, value) in [
        ("max.in.flight", job.max_in_flight),
        ("batch.size", job.batch_bytes),
        ("linger.ms", linger),
    ] {
        if let Some(value) = value {
            config.set(name, value.to_string());
        }
    }
    config
}

pub(super) fn warmed_up(
    job: &Job,
    config: &ClientConfig,
    corpus: Corpus,
) -> Result<BaseProducer<Outcomes>> {
    let producer = config.create_with_context(Outcomes::default())?;
    for (key, value) in corpus.take(job.warm_up) {
        send(&producer, Record::to(&job.topic).key(key).payload(value))?;
    }
    flush(&producer)?;
    Ok(producer)
}

pub(super) fn records(
    job: &Job,
    pairs: impl Iterator<Item = (&'static [u8], &'static [u8])>,
) -> impl Iterator<Item = Record<'_>> {
    let first = job.first_timestamp();
    pairs.zip(0..).map(move |((key, value), index)| {
        let record = Record::to(&job.topic).payload(value);
        match job.route {
            Route::Keyed => record.key(key),
            Route::Keyless => record,
            Route::InTurn => record
                .key(key)
                .partition((index % i64::from(job.partitions)) as i32)
                .timestamp(first + index),
            Route::OneByOne => {
                let (partition, millis) = job.one_by_one(index);
                record.key(key).partition(partition).timestamp(first + millis)
            }
        }
    })
}

/// Sends until the queue is full, and returns how many records it took.
fn fill<'a>(
    producer: &BaseProducer<Outcomes>,
    records: &mut impl Iterator<Item = Record<'a>>,
) -> Result<u64> {
    let mut admitted = 0;
    while let Some(record) = records.next()
        && try_send(producer, record)?.is_none()
    {
        admitted += 1;
    }
    Ok(admitted)
}

pub(super) fn send<C: ProducerContext>(
    producer: &BaseProducer<C>,
    mut record: Record<'_, C::DeliveryOpaque>,
) -> Result<()> {
    while let Some(refused) = try_send(producer, record)? {
        record = refused;
        await_progress(producer);
    }
    Ok(())
}

/// Gives the record back if the queue is full.
pub(super) fn try_send<'a, C: ProducerContext>(
    producer: &BaseProducer<C>,
    record: Record<'a, C::DeliveryOpaque>,
) -> Result<Option<Record<'a, C::DeliveryOpaque>>> {
    match producer.send(record) {
        Ok(()) => Ok(None),
        Err((KafkaError::MessageProduction(QueueFull), record)) => Ok(Some(record)),
        Err((error, _)) => Err(error.into()),
    }
}

pub(super) fn flush(producer: &BaseProducer<Outcomes>) -> Result<()> {
    while producer.in_flight_count() > 0 {
        await_progress(producer);
    }
    producer.context().failure.get().map_or(Ok(()), |error| Err(error.clone().into()))
}

/// Sleeps rather than polling with a timeout, because such a poll spins through its last millisecond.
pub(super) fn await_progress<C: ProducerContext>(producer: &BaseProducer<C>) {
    if !serve_reports(producer) {
        thread::sleep(TICK);
    }
}

/// Runs the callbacks that are waiting, and says whether there were any.
pub(super) fn serve_reports<C: ProducerContext>(producer: &BaseProducer<C>) -> bool {
    let served_one = || {
        let before = producer.in_flight_count();
        producer.poll(Duration::ZERO);
        (producer.in_flight_count() < before).then_some(())
    };
    std::iter::from_fn(served_one).count() > 0
}

impl ClientContext for Outcomes {}

impl ProducerContext for Outcomes {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            _ = self.failure.set(error.clone());
        }
    }
}

impl ClientContext for Echo {}

impl ProducerContext for Echo {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        let value = result.as_ref().map(|message| message.payload().unwrap_or_default().to_vec());
        self.0.send(value.map_err(|(error, _)| error.clone())).ok();
    }
}
