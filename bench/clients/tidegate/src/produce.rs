use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anyhow::Result;
use bench_shared::{
    Codec, Corpus, Job, Latencies, Progress, RateLimiter, Report, Route, TICK, exit_on_error, start,
};
use tidegate::{Client, Compression, Config, ErrorKind, Producer, Record};
use tokio::runtime::Builder;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub(crate) async fn all(job: &Job) -> Result<()> {
    let (producer, corpus) = warmed_up(job).await?;
    start()?;
    let mut senders = JoinSet::new();
    for sender in 0..job.senders {
        let share = records(job, corpus.share(sender, job.senders, job.records));
        let producer = producer.clone();
        if job.batch_api {
            senders.spawn(async move { Ok(producer.send_all(share).await.map(drop)?) });
        } else {
            senders.spawn(send_each(producer, share));
        }
    }
    senders.join_all().await.into_iter().collect::<Result<()>>()?;
    producer.flush().await?;
    Report::sent(job.records).finish()
}

/// The application has this thread, and all of the clients share one more.
pub(crate) async fn many_clusters(job: &Job) -> Result<()> {
    let io =
        Box::leak(Box::new(Builder::new_multi_thread().worker_threads(1).enable_all().build()?));
    let mut producers = Vec::new();
    for job in job.per_cluster() {
        let client =
            Client::connect(Config::new(&job.bootstrap).runtime(io.handle().clone())).await?;
        producers.push(producer_of(&client, &job).await?);
    }
    let records = records(job, Corpus::load(job)?.take(job.records));
    start()?;
    for (record, producer) in records.zip(producers.iter().cycle()) {
        producer.send(record).await?;
    }
    for producer in &producers {
        producer.flush().await?;
    }
    Report::sent(job.records).finish()
}

pub(crate) async fn flood(job: &Job) -> Result<()> {
    let (producer, corpus) = warmed_up(job).await?;
    start()?;
    let mut offered = 0;
    let endless = records(job, corpus.take(u64::MAX)).inspect(|_| offered += 1);
    timeout(job.duration(), send_each(producer, endless)).await.unwrap_or(Ok(()))?;
    // The last one was still waiting.
    Report::sent(offered - 1).finish()
}

pub(crate) async fn many_senders(job: &Job) -> Result<()> {
    let (producer, corpus) = warmed_up(job).await?;
    let progress = Progress::new(job.partitions as usize);
    for to in 0..job.partitions {
        let endless = records(job, corpus.share(to as u64, job.partitions as u64, u64::MAX));
        let producer = producer.clone();
        let work = async move {
            for record in endless {
                producer.send(record.partition(to)).await?;
                progress.count(to as usize);
            }
            Ok(())
        };
        tokio::spawn(async { exit_on_error(work.await) });
    }
    progress.measure(job)
}

pub(crate) async fn awaiting_senders(job: &Job) -> Result<()> {
    let (producer, corpus) = warmed_up(job).await?;
    let progress = Progress::new(1).settling_for(Duration::from_secs(1));
    for sender in 0..job.senders {
        let endless = records(job, corpus.share(sender, job.senders, u64::MAX));
        let producer = producer.clone();
        let work = async move {
            for record in endless {
                producer.send(record).await?.await?;
                progress.count(0);
            }
            Ok(())
        };
        tokio::spawn(async { exit_on_error(work.await) });
    }
    progress.measure(job)
}

pub(crate) async fn offer(job: &Job) -> Result<()> {
    let (producer, corpus) = warmed_up(job).await?;
    let endless = || records(job, corpus.take(u64::MAX));
    let healthy = job.healthy_partitions().into_iter().cycle();
    let mut offered = endless().zip(healthy).map(|(record, to)| match job.route {
        Route::Keyless => record,
        _ => record.partition(to),
    });
    start()?;
    for &to in &job.stalled {
        tokio::spawn(send_each(
            producer.clone(),
            endless().map(move |record| record.partition(to)),
        ));
    }
    let mut limiter = RateLimiter::new(job.rate);
    let mut report = Report::default();
    let mut deliveries = Vec::new();
    while limiter.elapsed() < job.duration() {
        for record in offered.by_ref().take(limiter.due()) {
            match producer.try_send(&record) {
                Ok(delivery) => deliveries.push(delivery),
                Err(error) if error.kind() == ErrorKind::Full => report.shed += 1,
                Err(error) => return Err(error.into()),
            }
        }
        sleep(TICK).await;
    }
    for mut delivery in deliveries {
        let outcome = Pin::new(&mut delivery).poll(&mut Context::from_waker(Waker::noop()));
        report.records += u64::from(matches!(outcome, Poll::Ready(Ok(_))));
    }
    report.finish()
}

/// With no senders it sends from the main thread, which is not one of the runtime's workers.
pub(crate) async fn lone(job: &Job) -> Result<()> {
    let (producer, corpus) = warmed_up(job).await?;
    let topic = job.topic.clone();
    let records = corpus.take(job.records);
    let sending = async move {
        let mut latencies = Latencies::default();
        for (key, value) in records {
            let value = Latencies::stamp(value);
            producer.send(Record::to(&topic).key(key).value(&value)).await?.await?;
            latencies.record_stamp(Some(&value))?;
            // As long a pause as the peer's. The runtime's timer would round it up, and the machine would cool further.
            std::thread::sleep(TICK * 2);
        }
        latencies.report().finish()
    };
    start()?;
    if job.senders == 0 { sending.await } else { tokio::spawn(sending).await? }
}

pub(crate) async fn producer(job: &Job) -> Result<Producer> {
    producer_of(&crate::connect(job).await?, job).await
}

pub(crate) async fn producer_of(client: &Client, job: &Job) -> Result<Producer> {
    let mut builder = client.producer().compression(match job.codec {
        Codec::None => Compression::None,
        Codec::Lz4 => Compression::Lz4,
        Codec::Zstd => Compression::Zstd,
    });
    if let Some(bytes) = job.budget {
        builder = builder.buffer_bytes(bytes);
    }
    if let Some(level) = job.compression_level {
        builder = builder.compression_level(level);
    }
    if let Some(requests) = job.max_in_flight {
        builder = builder.max_in_flight(requests);
    }
    if let Some(bytes) = job.batch_bytes {
        builder = builder.batch_bytes(bytes);
    }
    if let Some(linger) = job.linger_ms {
        builder = builder.linger(Duration::from_millis(linger));
    }
    Ok(builder.build().await?)
}

async fn warmed_up(job: &Job) -> Result<(Producer, Corpus)> {
    let producer = producer(job).await?;
    let corpus = Corpus::load(job)?;
    producer
        .send_all(
            corpus
                .take(job.warm_up)
                .map(|(key, value)| Record::to(&job.topic).key(key).value(value)),
        )
        .await?;
    producer.flush().await?;
    Ok((producer, corpus))
}

fn records<I>(job: &Job, pairs: I) -> impl Iterator<Item = Record<'static>> + use<I>
where
    I: Iterator<Item = (&'static [u8], &'static [u8])>,
{
    let topic: &'static str = job.topic.clone().leak();
    let route = job.route;
    let partitions = i64::from(job.partitions);
    let first = job.first_timestamp();
    pairs.zip(0..).map(move |((key, value), index)| {
        let record = Record::to(topic).value(value);
        match route {
            Route::Keyed => record.key(key),
            Route::Keyless => record,
            Route::InTurn | Route::OneByOne => {
                record.key(key).partition((index % partitions) as i32).timestamp(first + index)
            }
        }
    })
}

async fn send_each(
    producer: Producer,
    records: impl Iterator<Item = Record<'static>>,
) -> Result<()> {
    for record in records {
        producer.send(record).await?;
    }
    Ok(())
}
