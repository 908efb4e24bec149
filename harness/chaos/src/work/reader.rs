//! Follows two topics without a group, seeks back now and then, and must reach their ends.

use tidegate::{Position, Result, Start, TopicPartition};
use tokio::time::timeout;

use super::{Worker, retry};
use crate::history::{Event, Log, TOPICS};

pub(super) async fn run(worker: &Worker, topic: usize) -> Result<()> {
    let (plan, mut rng) = (&worker.job.plan, worker.rng());
    // Far enough back to cover what the last reader missed, and often inside a transaction.
    let start = Start::BeforeEnd(plan.burst * 30);
    let build = || worker.client.reader([TOPICS[topic], TOPICS[topic + 1]], start).build();
    let mut input = retry(&worker.journal, build).await?.merged();
    let mut ends = None;
    loop {
        if ends.is_none() && worker.is_stopping() {
            ends = Some(retry(&worker.journal, || find_ends(worker, topic)).await?);
        }
        let reached = |(partition, end): &(TopicPartition, Position)| {
            input.position(partition).is_some_and(|at| at.offset() >= end.offset())
        };
        if ends.as_ref().is_some_and(|ends| ends.iter().all(reached)) {
            return Ok(());
        }
        let Ok(received) = timeout(plan.tick, input.recv_batch(worker.limit(&mut rng))).await
        else {
            continue;
        };
        let Some(batch) = received? else { return Ok(()) };
        worker.record_read(&batch);
        if rng.u8(..50) == 0 {
            let log = Log::named(batch.topic_partition());
            let offset = (batch.first_offset() - rng.i64(0..plan.burst as i64 * 3)).max(0);
            input.seek(batch.topic_partition(), Position::new(offset))?;
            worker.journal.record(Event::Restart { log, at: Some(log.location(offset)) });
        }
    }
}

async fn find_ends(worker: &Worker, topic: usize) -> Result<Vec<(TopicPartition, Position)>> {
    let logs = worker.job.plan.logs(topic).flat_map(|log| [log, log.downstream()]);
    let ends = logs.map(|log| (log.topic_partition(), Start::Latest));
    worker.client.admin().list_offsets(ends).await.all()
}
