//! Jobs that read each partition at its own pace, by pausing it or by giving it a queue of its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bench_shared::{Job, Progress, Report, exit_on_error, start};
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, Consumer, DefaultConsumerContext};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message, TopicPartitionList};

use super::consume;

/// Tidegate's default budget, so that both have the same room.
const BUDGET: usize = 64 << 20;

/// Tidegate's default high watermark, so that both may ask for as much in a round trip.
const LONG_LINK_FETCH_BYTES: usize = 8 << 20;

/// A little over one compressed batch, since all that is fetched is unpacked at once.
const SLOW_TASK_FETCH_BYTES: usize = 256 << 10;

type Queue = PartitionQueue<DefaultConsumerContext>;

pub(super) fn one_live(job: &Job) -> Result<()> {
    let mut config = consume::config(job);
    config.set("max.partition.fetch.bytes", LONG_LINK_FETCH_BYTES.to_string());
    let consumer = config.create()?;
    consume::assign(&consumer, job)?;
    let progress = Progress::new(1);
    let topic = job.topic.clone();
    thread::spawn(move || exit_on_error(read_first_and_pause_others(&consumer, &topic, progress)));
    progress.measure(job)
}

fn read_first_and_pause_others(
    consumer: &BaseConsumer,
    topic: &str,
    progress: Progress,
) -> Result<()> {
    let mut held = Vec::new();
    loop {
        let message = consume::receive(consumer)?;
        if message.partition() == 0 {
            progress.count(0);
        } else {
            let mut stalled = TopicPartitionList::new();
            stalled.add_partition(topic, message.partition());
            consumer.pause(&stalled)?;
            // A borrowed message would keep the whole reply that it came in.
            held.push(message.detach());
        }
    }
}

pub(super) fn slow_tasks(job: &Job) -> Result<()> {
    let mut config = consume::config(job);
    config.set("max.partition.fetch.bytes", SLOW_TASK_FETCH_BYTES.to_string());
    let progress = Progress::new(job.partitions as usize);
    let pace = job.time_per_record();
    for (task, queue) in queues(job, config)?.into_iter().enumerate() {
        let work = move || loop {
            let _message = receive(&queue)?;
            thread::sleep(pace);
            progress.count(task);
        };
        thread::spawn(move || exit_on_error(work()));
    }
    progress.measure(job)
}

/// The partitions hold equal shares of the records.
pub(super) fn by_time(job: &Job) -> Result<()> {
    start()?;
    let queues = queues(job, consume::config(job))?;
    let share = (job.records / queues.len() as u64).cast_signed();
    let mut heads = queues.iter().map(receive).collect::<Result<Vec<_>>>()?;
    let rank = |message: &BorrowedMessage| {
        Reverse((message.timestamp().to_millis(), message.partition() as usize))
    };
    let mut order: BinaryHeap<_> = heads.iter().map(rank).collect();
    let mut report = Report::default();
    let mut latest = None;
    while let Some(Reverse((timestamp, partition))) = order.pop() {
        ensure!(timestamp >= latest, "record {} is out of order", report.records);
        latest = timestamp;
        report.count(heads[partition].payload());
        if heads[partition].offset() + 1 < share {
            heads[partition] = receive(&queues[partition])?;
            order.push(rank(&heads[partition]));
        }
    }
    report.finish()
}

/// A queue for each partition, with an equal share of the budget.
fn queues(job: &Job, mut config: ClientConfig) -> Result<Vec<Queue>> {
    let share = job.budget.unwrap_or(BUDGET) / job.partitions as usize;
    config
        .set("queued.max.messages.kbytes", share.div_ceil(1024).to_string())
        // A queue that runs dry waits for the long poll of the partitions that are at their ends.
        .set("fetch.wait.max.ms", "10");
    let consumer: Arc<BaseConsumer> = Arc::new(config.create()?);
    // Before assigning, or the first records could reach the main queue.
    let queues = (0..job.partitions)
        .map(|partition| consumer.split_partition_queue(&job.topic, partition))
        .collect::<Option<_>>()
        .context("a partition has no queue")?;
    consume::assign(&consumer, job)?;
    thread::spawn(move || exit_on_error(serve_main_queue(&consumer)));
    Ok(queues)
}

fn serve_main_queue(consumer: &BaseConsumer) -> Result<()> {
    let message = consume::receive(consumer)?;
    bail!("a record of partition {} missed its queue", message.partition())
}

/// Waits as long as it takes: the runner ends a client that overruns.
fn receive(queue: &Queue) -> Result<BorrowedMessage<'_>> {
    loop {
        if let Some(message) = queue.poll(Duration::from_secs(1)) {
            return Ok(message?);
        }
    }
}
