use std::future::pending;

use anyhow::{Context, Result, ensure};
use bench_shared::{CONNECT_TIME, Job, Progress, RateLimiter, Report, TICK, exit_on_error, start};
use futures_util::StreamExt;
use tidegate::reader::{Partition, Reader, ReaderBuilder, Selection};
use tidegate::{End, Limit, Start, TopicPartition};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub(crate) const ENDED: &str = "the stream ended early";

pub(crate) async fn records(job: &Job) -> Result<()> {
    start()?;
    let mut input = reader(job).await?.merged();
    let mut report = Report::default();
    while report.records < job.records {
        report.count(input.recv().await?.context(ENDED)?.value());
    }
    report.finish()
}

pub(crate) async fn stream(job: &Job) -> Result<()> {
    start()?;
    let mut input = reader(job).await?.merged();
    let mut report = Report::default();
    while report.records < job.records {
        report.count(input.next().await.context(ENDED)??.value());
    }
    report.finish()
}

pub(crate) async fn batches(job: &Job) -> Result<()> {
    start()?;
    let mut input = reader(job).await?.merged();
    let mut report = Report::default();
    while report.records < job.records {
        for message in &input.recv_batch(Limit::default()).await?.context(ENDED)? {
            report.count(message.value());
        }
    }
    report.finish()
}

pub(crate) async fn slow_read(job: &Job) -> Result<()> {
    start()?;
    let mut input = reader(job).await?.merged();
    let mut limiter = RateLimiter::new(job.rate);
    let mut report = Report::default();
    while limiter.elapsed() < job.duration() {
        for _ in 0..limiter.due_without_catching_up() {
            report.count(input.recv().await?.context(ENDED)?.value());
        }
        sleep(TICK).await;
    }
    report.finish()
}

pub(crate) async fn idle(job: &Job) -> Result<()> {
    let mut input = reader(job).await?.merged();
    sleep(CONNECT_TIME).await;
    start()?;
    let received = timeout(job.duration(), input.recv()).await;
    ensure!(received.is_err(), "an empty topic gave {received:?}");
    Report::default().finish()
}

/// The partitions that are read hold equal shares of the records.
pub(crate) async fn streams(job: &Job) -> Result<()> {
    start()?;
    let mut reader = reader(job).await?;
    let share = job.records / job.healthy_partitions().len() as u64;
    let mut tasks = JoinSet::new();
    let mut unread = Vec::new();
    for _ in 0..job.partitions {
        let partition = reader.next().await?.context(ENDED)?.resume();
        if job.stalled.contains(&partition.topic_partition().partition()) {
            unread.push(partition);
        } else {
            tasks.spawn(read_partition(partition, share));
        }
    }
    let mut total = Report::default();
    for report in tasks.join_all().await {
        let Report { records, bytes, .. } = report?;
        total.records += records;
        total.bytes += bytes;
    }
    total.finish()
}

async fn read_partition(mut partition: Partition, records: u64) -> Result<Report> {
    let mut report = Report::default();
    while report.records < records {
        report.count(partition.recv().await?.context(ENDED)?.value());
    }
    Ok(report)
}

pub(crate) async fn one_live(job: &Job) -> Result<()> {
    let progress = Progress::new(1);
    let _reader = spawn_for_each(job, |index, mut partition| async move {
        loop {
            let _message = partition.recv().await?.context(ENDED)?;
            if index > 0 {
                pending::<()>().await;
            }
            progress.count(0);
        }
    })
    .await?;
    progress.measure(job)
}

pub(crate) async fn slow_tasks(job: &Job) -> Result<()> {
    let progress = Progress::new(job.partitions as usize);
    let pace = job.time_per_record();
    let _reader = spawn_for_each(job, |index, mut partition| async move {
        loop {
            let _message = partition.recv().await?.context(ENDED)?;
            sleep(pace).await;
            progress.count(index);
        }
    })
    .await?;
    progress.measure(job)
}

async fn spawn_for_each<F>(job: &Job, task: impl Fn(usize, Partition) -> F) -> Result<Reader>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let mut reader = reader(job).await?;
    for _ in 0..job.partitions {
        let partition = reader.next().await?.context(ENDED)?.resume();
        let work = task(partition.topic_partition().partition() as usize, partition);
        tokio::spawn(async { exit_on_error(work.await) });
    }
    Ok(reader)
}

pub(crate) async fn by_time(job: &Job) -> Result<()> {
    start()?;
    let mut input = builder(job).await?.until(End::Latest).build().await?.merged_by_time();
    let mut report = Report::default();
    let mut latest = i64::MIN;
    while let Some(message) = input.recv().await? {
        ensure!(message.timestamp() >= latest, "record {} is out of order", report.records);
        latest = message.timestamp();
        report.count(message.value());
    }
    report.finish()
}

pub(crate) async fn reader(job: &Job) -> Result<Reader> {
    Ok(builder(job).await?.build().await?)
}

async fn builder(job: &Job) -> Result<ReaderBuilder> {
    let partitions: Selection =
        (0..job.partitions).map(|index| TopicPartition::new(&*job.topic, index)).collect();
    let builder = crate::connect(job).await?.reader(partitions, Start::Earliest);
    Ok(match job.budget {
        Some(bytes) => builder.budget(bytes),
        None => builder,
    })
}
