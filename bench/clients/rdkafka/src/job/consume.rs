use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use bench_shared::{CONNECT_TIME, Job, RateLimiter, Report, TICK, Work, start};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

pub(super) fn all(job: &Job) -> Result<()> {
    start()?;
    let consumer = Arc::new(assigned(job)?);
    let _unread: Vec<_> = job
        .stalled
        .iter()
        .map(|&partition| consumer.split_partition_queue(&job.topic, partition))
        .collect();
    let mut report = Report::default();
    while report.records < job.records {
        let message = receive(&consumer)?;
        if !job.stalled.contains(&message.partition()) {
            report.count(message.payload());
        }
    }
    report.finish()
}

pub(super) fn group(job: &Job) -> Result<()> {
    start()?;
    let consumer = subscribed(job)?;
    let mut report = Report::default();
    while report.records < job.records {
        let message = receive(&consumer)?;
        report.count(message.payload());
        consumer.store_offset_from_message(&message)?;
    }
    commit(&consumer)?;
    report.finish()
}

pub(super) fn slow_read(job: &Job) -> Result<()> {
    start()?;
    let consumer = assigned(job)?;
    let mut limiter = RateLimiter::new(job.rate);
    let mut report = Report::default();
    while limiter.elapsed() < job.duration() {
        for _ in 0..limiter.due_without_catching_up() {
            report.count(receive(&consumer)?.payload());
        }
        thread::sleep(TICK);
    }
    report.finish()
}

pub(super) fn idle(job: &Job) -> Result<()> {
    let consumer = assigned(job)?;
    thread::sleep(CONNECT_TIME);
    start()?;
    let received = consumer.poll(job.duration());
    ensure!(received.is_none(), "an empty topic gave {received:?}");
    Report::default().finish()
}

pub(super) fn assigned(job: &Job) -> Result<BaseConsumer> {
    let consumer = config(job).create()?;
    assign(&consumer, job)?;
    Ok(consumer)
}

pub(super) fn assign(consumer: &BaseConsumer, job: &Job) -> Result<()> {
    // Assigning before the leaders are known costs half a second, until its next look at them.
    consumer.fetch_metadata(Some(&job.topic), Duration::from_secs(30))?;
    let mut assignment = TopicPartitionList::new();
    for partition in 0..job.partitions {
        assignment.add_partition_offset(&job.topic, partition, Offset::Beginning)?;
    }
    Ok(consumer.assign(&assignment)?)
}

pub(super) fn subscribed(job: &Job) -> Result<BaseConsumer> {
    let consumer: BaseConsumer = config(job).create()?;
    consumer.subscribe(&[&job.topic])?;
    Ok(consumer)
}

/// Waits as long as it takes: the runner ends a client that overruns.
pub(super) fn receive(consumer: &BaseConsumer) -> Result<BorrowedMessage<'_>> {
    loop {
        if let Some(message) = consumer.poll(Duration::from_secs(1)) {
            return Ok(message?);
        }
    }
}

pub(super) fn commit(consumer: &BaseConsumer) -> Result<()> {
    match consumer.commit_consumer_state(CommitMode::Sync) {
        Err(error)
            if error.rdkafka_error_code() != Some(rdkafka::error::RDKafkaErrorCode::NoOffset) =>
        {
            Err(error.into())
        }
        _ => Ok(()),
    }
}

pub(super) fn config(job: &Job) -> ClientConfig {
    let mut config = super::connection(job);
    config
        .set("group.id", &job.group)
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.commit", (job.in_group() && job.work != Work::Transactions).to_string())
        .set("enable.auto.offset.store", "false")
        .set("check.crcs", "true")
        // By default it stops fetching for a second whenever its queue fills.
        .set("fetch.queue.backoff.ms", "10");
    if let Some(budget) = job.budget {
        config.set("queued.max.messages.kbytes", (budget / 1024).to_string());
    }
    config
}
