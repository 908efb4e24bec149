use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result};
use bench_shared::{Job, Report, TRANSACTION_TIME, start};
use tidegate::consumer::{Keyed, Merged};
use tidegate::{Client, End, Limit, Message, Record, Start};

use crate::produce::producer_of;
use crate::read::ENDED;

pub(crate) async fn consume(job: &Job) -> Result<()> {
    start()?;
    let mut input = join(&crate::connect(job).await?, job).await?;
    let mut report = Report::default();
    while report.records < job.records {
        let (message, ack) = input.recv().await?.context(ENDED)?;
        report.count(message.value());
        ack.done();
    }
    input.commit().await?;
    report.finish()
}

pub(crate) async fn keyed(job: &Job) -> Result<()> {
    static RECORDS: AtomicU64 = AtomicU64::new(0);
    static BYTES: AtomicU64 = AtomicU64::new(0);

    start()?;
    let client = crate::connect(job).await?;
    let consumer = client.consumer(&job.group, [&job.topic], Start::Earliest).until(End::Latest);
    let count = |message: Message| async move {
        RECORDS.fetch_add(1, Relaxed);
        BYTES.fetch_add(message.value().map_or(0, <[u8]>::len) as u64, Relaxed);
        anyhow::Ok(())
    };
    consumer.build().await?.for_each_keyed(Keyed::new(200), count).await?;
    client.close().await?;
    Report { records: RECORDS.load(Relaxed), bytes: BYTES.load(Relaxed), ..Report::default() }
        .finish()
}

pub(crate) async fn pipeline(job: &Job) -> Result<()> {
    start()?;
    let client = crate::connect(job).await?;
    let output = producer_of(&client, job).await?;
    let mut input = join(&client, job).await?;
    let mut report = Report::default();
    while report.records < job.records {
        let (message, mut ack) = input.recv().await?.context(ENDED)?;
        report.count(message.value());
        let record = Record::to(&job.output).key(message.key()).value(message.value());
        ack.after(output.send(record.partition(message.partition())).await?);
        ack.done();
    }
    output.flush().await?;
    input.commit().await?;
    report.finish()
}

pub(crate) async fn transactions(job: &Job) -> Result<()> {
    start()?;
    let client = crate::connect(job).await?;
    let mut output = client.transactional(&job.group).build().await?;
    let mut input = join(&client, job).await?;
    let mut report = Report::default();
    while report.records < job.records {
        let mut transaction = output.begin().await?;
        let since = Instant::now();
        while report.records < job.records && since.elapsed() < TRANSACTION_TIME {
            let (batch, ack) = input.recv_batch(Limit::default()).await?.context(ENDED)?;
            transaction.include(ack);
            for message in &batch {
                report.count(message.value());
                let record = Record::to(&job.output).key(message.key()).value(message.value());
                transaction.send(record.partition(message.partition())).await?;
            }
        }
        transaction.commit().await?;
    }
    report.finish()
}

async fn join(client: &Client, job: &Job) -> Result<Merged> {
    Ok(client.consumer(&job.group, [&job.topic], Start::Earliest).build().await?.merged())
}
