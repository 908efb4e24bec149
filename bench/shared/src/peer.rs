//! The cells' work, written once for every client that runs on tokio and offers send, flush and poll.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bytes::Bytes;
use tokio::runtime::Builder;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use crate::{Corpus, Job, Latencies, RateLimiter, Report, TICK, Work, start};

/// How long one poll may wait.
pub const POLL: Duration = Duration::from_secs(1);

/// How often a pipeline waits for its output and commits its input.
const CHECKPOINT: Duration = Duration::from_secs(1);

/// A batch size that suits clients modelled on Java's, whose default of 16 KiB costs them dearly.
pub const BATCH_BYTES: usize = 256 << 10;

/// An idempotent producer for the job's topic. Each sender has a clone.
pub trait Producer: Clone + Send + 'static {
    fn connect(job: &Job) -> impl Future<Output = Result<Self>>;
    /// Waits for room, not for the broker. The bytes are static wherever the work allows, so cloning them is free.
    fn send(&mut self, key: &'static [u8], value: Bytes)
    -> impl Future<Output = Result<()>> + Send;
    fn flush(&mut self) -> impl Future<Output = Result<()>> + Send;
}

/// A consumer of the job's topic from its beginning: in a group if [`Job::in_group`], and otherwise by assignment.
pub trait Consumer: Sized {
    fn connect(job: &Job) -> impl Future<Output = Result<Self>>;
    /// Passes the value of each record that has arrived to `each`.
    fn poll(&mut self, each: impl FnMut(Option<&[u8]>)) -> impl Future<Output = Result<()>>;
    fn commit(&mut self) -> impl Future<Output = Result<()>>;
}

/// A consumer that can feed its client's producer.
pub trait Relay<P>: Consumer {
    /// Counts each record that has arrived, and sends it on with its key and partition.
    fn forward(&mut self, to: &mut P, report: &mut Report) -> impl Future<Output = Result<()>>;
}

/// Does the job in this process's arguments.
pub fn main<P: Producer, C: Relay<P>>() -> Result<()> {
    let job = &Job::from_args()?;
    block_on(job, async {
        match job.work {
            Work::Produce => produce::<P>(job).await,
            Work::Paced => paced::<P>(job).await,
            Work::Consume | Work::Group => consume::<C>(job).await,
            Work::Pipeline => pipeline::<P, C>(job).await,
            Work::EndToEnd => end_to_end::<P, C>(job).await,
            other => bail!("{other:?} is not written for this client"),
        }
    })
}

/// Runs `work` on a runtime of the job's size.
pub fn block_on(job: &Job, work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut builder =
        if job.threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(job.threads).enable_all().build()?.block_on(work)
}

/// Settings for a producer that takes the Java client's properties.
pub fn producer_properties(job: &Job) -> Vec<(String, String)> {
    let (linger, batch) = match job.work {
        Work::EndToEnd => (0, 16 << 10),
        Work::Paced => (5, 16 << 10),
        _ => (5, BATCH_BYTES),
    };
    let own = owned(&[
        ("enable.idempotence", "true"),
        ("acks", "all"),
        ("compression.type", job.codec.name()),
        ("linger.ms", &linger.to_string()),
        ("batch.size", &batch.to_string()),
        ("max.request.size", "8388608"),
        ("send.buffer.bytes", "-1"),
    ]);
    [connection_properties(job), own].concat()
}

/// Settings for a consumer that takes the Java client's properties.
pub fn consumer_properties(job: &Job) -> Vec<(String, String)> {
    let mut properties = connection_properties(job);
    properties.extend(owned(&[
        ("auto.offset.reset", "earliest"),
        ("isolation.level", "read_committed"),
        ("check.crcs", "true"),
        ("max.poll.records", "10000"),
        ("receive.buffer.bytes", "-1"),
        ("group.protocol", "consumer"),
        ("enable.auto.commit", &(job.work == Work::Group).to_string()),
    ]));
    if job.in_group() {
        properties.extend(owned(&[("group.id", &job.group)]));
    }
    properties
}

fn connection_properties(job: &Job) -> Vec<(String, String)> {
    let mut properties = owned(&[("bootstrap.servers", &job.bootstrap)]);
    if let Some(trust) = &job.trust {
        properties.extend(owned(&[
            ("security.protocol", "SSL"),
            ("ssl.truststore.type", "PEM"),
            ("ssl.truststore.location", &trust.to_string_lossy()),
        ]));
    }
    properties
}

fn owned(properties: &[(&str, &str)]) -> Vec<(String, String)> {
    properties.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

async fn produce<P: Producer>(job: &Job) -> Result<()> {
    let (mut producer, corpus) = warmed_up::<P>(job).await?;
    start()?;
    let share =
        |sender| send_each(producer.clone(), corpus.share(sender, job.senders, job.records));
    let senders: JoinSet<_> = (0..job.senders).map(share).collect();
    senders.join_all().await.into_iter().collect::<Result<()>>()?;
    producer.flush().await?;
    Report::sent(job.records).finish()
}

/// Does [`Work::Paced`].
pub async fn paced<P: Producer>(job: &Job) -> Result<()> {
    let (mut producer, corpus) = warmed_up::<P>(job).await?;
    start()?;
    let limiter = RateLimiter::new(job.rate);
    let records = corpus.take(job.records);
    tokio::spawn(send_paced(producer.clone(), limiter, records, Bytes::from_static)).await??;
    producer.flush().await?;
    Report::sent(job.records).finish()
}

async fn warmed_up<P: Producer>(job: &Job) -> Result<(P, Corpus)> {
    let mut producer = P::connect(job).await?;
    let corpus = Corpus::load(job)?;
    send_each(producer.clone(), corpus.take(job.warm_up)).await?;
    producer.flush().await?;
    Ok((producer, corpus))
}

async fn send_paced(
    mut producer: impl Producer,
    mut limiter: RateLimiter,
    records: impl Iterator<Item = (&'static [u8], &'static [u8])>,
    prepare: fn(&'static [u8]) -> Bytes,
) -> Result<()> {
    // A sleep of one tick lasts two on tokio's timer, which would halve the wake-ups that other clients pay for.
    let mut records = records.peekable();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    while records.peek().is_some() {
        for (key, value) in records.by_ref().take(limiter.due()) {
            producer.send(key, prepare(value)).await?;
        }
        ticks.tick().await;
    }
    Ok(())
}

async fn send_each(
    mut producer: impl Producer,
    records: impl Iterator<Item = (&'static [u8], &'static [u8])>,
) -> Result<()> {
    for (key, value) in records {
        producer.send(key, Bytes::from_static(value)).await?;
    }
    Ok(())
}

async fn consume<C: Consumer>(job: &Job) -> Result<()> {
    start()?;
    let mut consumer = C::connect(job).await?;
    let mut report = Report::default();
    while report.records < job.records {
        consumer.poll(|value| report.count(value)).await?;
    }
    if job.work == Work::Group {
        consumer.commit().await?;
    }
    report.finish()
}

async fn pipeline<P: Producer, C: Relay<P>>(job: &Job) -> Result<()> {
    start()?;
    let mut producer = P::connect(&Job { topic: job.output.clone(), ..job.clone() }).await?;
    let mut consumer = C::connect(job).await?;
    let mut report = Report::default();
    while report.records < job.records {
        let since = Instant::now();
        while report.records < job.records && since.elapsed() < CHECKPOINT {
            consumer.forward(&mut producer, &mut report).await?;
        }
        producer.flush().await?;
        consumer.commit().await?;
    }
    report.finish()
}

/// Does [`Work::EndToEnd`].
pub async fn end_to_end<P: Producer, C: Consumer>(job: &Job) -> Result<()> {
    let ((producer, corpus), mut consumer) = (warmed_up::<P>(job).await?, C::connect(job).await?);
    let records = corpus.take(job.records);
    let mut early = Report::default();
    while early.records < job.warm_up {
        consumer.poll(|value| early.count(value)).await?;
    }
    start()?;
    let stamp = |value| Latencies::stamp(value).into();
    let sender =
        tokio::spawn(send_paced(producer.clone(), RateLimiter::new(job.rate), records, stamp));
    let mut latencies = Latencies::default();
    let mut stamped = Ok(());
    while latencies.count() < job.records && stamped.is_ok() {
        consumer
            .poll(|value| {
                latencies.record_stamp(value).unwrap_or_else(|error| stamped = Err(error))
            })
            .await?;
    }
    stamped.and(sender.await?)?;
    latencies.report().finish()
}
