//! Follows topics without a group, seeks back now and then, and must reach their ends.

use std::collections::BTreeMap;

use tidegate::reader::Merged;
use tidegate::{Error, ErrorKind, Position, Result, Start, TopicPartition};
use tokio::time::{sleep, timeout};

use super::Worker;
use crate::history::{Event, Log, RECREATED, RecordRun, TOPICS};

pub(super) async fn run(worker: &Worker, topics: &[usize]) -> Result<()> {
    let (plan, mut rng) = (&worker.job.plan, worker.rng());
    // An offset of one of its logs means nothing in the next, so it is read only from the beginning.
    let is_recreated = topics == [RECREATED];
    // Far enough back to cover what the last reader missed, and often inside a transaction.
    let start = if is_recreated { Start::Earliest } else { Start::BeforeEnd(plan.burst * 30) };
    let names = Vec::from_iter(topics.iter().map(|&topic| TOPICS[topic]));
    let mut input = worker.retry(|| worker.client.reader(&names, start).build()).await?.merged();
    let mut ends = None;
    // Where to go on, in each log that it has left for a look at older records.
    let mut returns = BTreeMap::new();
    loop {
        if ends.is_none() && worker.is_stopping() {
            ends = Some(worker.retry(|| find_ends(worker, topics)).await?);
        }
        let reached = |(partition, end): &(TopicPartition, Position)| {
            input.position(partition).is_some_and(|at| at.offset() >= end.offset())
        };
        if ends.as_ref().is_some_and(|ends| ends.iter().all(reached)) {
            return Ok(());
        }
        let batch = match timeout(plan.tick, input.recv_batch(worker.limit(&mut rng))).await {
            Ok(Ok(Some(batch))) => batch,
            Ok(Ok(None)) => return Ok(()),
            Ok(Err(error)) if is_recreated => {
                start_again(worker, &mut input, error).await?;
                ends = None;
                continue;
            }
            Ok(Err(error)) => return Err(error),
            Err(_) => continue,
        };
        let log = Log::named(batch.topic_partition());
        worker.record_read(&RecordRun::all_in(batch.topic_partition(), &batch));
        let offset = match (returns.remove(&log), rng.u8(..50)) {
            (Some(offset), _) => offset,
            _ if is_recreated => continue,
            (None, 0) => (batch.first_offset() - rng.i64(0..plan.burst as i64 * 3)).max(0),
            // Compaction reaches only records that are well behind the end.
            (None, 1) => {
                returns.insert(log, batch.next_position().offset());
                rng.i64(0..=batch.first_offset())
            }
            _ => continue,
        };
        input.seek(batch.topic_partition(), Position::new(offset))?;
        worker.journal.record(Event::Restart { log, at: Some(log.location(offset)) });
    }
}

/// Goes back to the beginning of a partition whose topic was deleted. Any other error is passed on.
async fn start_again(worker: &Worker, input: &mut Merged, error: Error) -> Result<()> {
    let is_deleted = matches!(error.kind(), ErrorKind::Diverged | ErrorKind::UnknownTopic);
    let Some(partition) = error.partition().filter(|_| is_deleted) else { return Err(error) };
    worker.journal.note(format!("starting again: {error}"));
    input.seek(partition, Start::Earliest)?;
    worker.journal.record(Event::Restart { log: Log::named(partition), at: None });
    // An error that came back at once must not stop a paused clock.
    sleep(worker.job.plan.tick / 10).await;
    Ok(())
}

async fn find_ends(worker: &Worker, topics: &[usize]) -> Result<Vec<(TopicPartition, Position)>> {
    let logs = topics.iter().flat_map(|&topic| worker.job.plan.logs(topic));
    let ends = Vec::from_iter(logs.map(|log| (log.topic_partition(), Start::Latest)));
    worker.client.admin().list_offsets(ends).await.all()
}
