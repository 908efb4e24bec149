//! Offers records at a fixed rate, and sheds those for which there is no room.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use anyhow::Result;
use bench_shared::{Corpus, Job, RateLimiter, Report, Route, TICK, start};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message};

use super::produce::{self, Record};

/// Counts acknowledgements, and holds each partition to the job's limit, for which librdkafka has no setting.
struct Accounts {
    acknowledged: AtomicU64,
    limit: Option<u64>,
    /// The records outstanding in each partition, if there is a limit.
    outstanding: Vec<AtomicU64>,
}

pub(super) fn run(job: &Job) -> Result<()> {
    let corpus = Corpus::load(job)?;
    let producer: BaseProducer<_> = produce::config(job).create_with_context(Accounts {
        acknowledged: AtomicU64::new(0),
        limit: job.partition_limit,
        outstanding: (0..job.partitions).map(|_| AtomicU64::new(0)).collect(),
    })?;
    for ((key, value), to) in corpus.take(job.warm_up).zip((0..job.partitions).cycle()) {
        try_send(&producer, Record::to(&job.topic).key(key).payload(value).partition(to))?;
    }
    while producer.in_flight_count() > 0 {
        produce::await_progress(&producer);
    }
    producer.context().acknowledged.store(0, Relaxed);

    let endless = || produce::records(job, corpus.take(u64::MAX));
    let mut stalled =
        endless().zip(job.stalled.iter().cycle()).map(|(record, &to)| record.partition(to));
    let healthy = job.healthy_partitions().into_iter().cycle();
    let mut offered = endless().zip(healthy).map(|(record, to)| match job.route {
        Route::Keyless => record,
        _ => record.partition(to),
    });
    start()?;
    let mut limiter = RateLimiter::new(job.rate);
    let mut shed = 0;
    while limiter.elapsed() < job.duration() {
        while let Some(record) = stalled.next()
            && try_send(&producer, record)?
        {}
        for record in offered.by_ref().take(limiter.due()) {
            shed += u64::from(!try_send(&producer, record)?);
        }
        produce::serve_reports(&producer);
        thread::sleep(TICK);
    }
    Report { shed, ..Report::sent(producer.context().acknowledged.load(Relaxed)) }.finish()
}

/// Says whether there was room.
fn try_send(producer: &BaseProducer<Accounts>, record: Record<'_>) -> Result<bool> {
    let accounts = producer.context();
    let (Some(limit), Some(partition)) = (accounts.limit, record.partition) else {
        return Ok(produce::try_send(producer, record)?.is_none());
    };
    let outstanding = &accounts.outstanding[partition as usize];
    let sent = outstanding.load(Relaxed) < limit && produce::try_send(producer, record)?.is_none();
    outstanding.fetch_add(sent.into(), Relaxed);
    Ok(sent)
}

impl ClientContext for Accounts {}

impl ProducerContext for Accounts {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.acknowledged.fetch_add(result.is_ok().into(), Relaxed);
        let (Ok(message) | Err((_, message))) = result;
        if self.limit.is_some() {
            self.outstanding[message.partition() as usize].fetch_sub(1, Relaxed);
        }
    }
}
