//! Takes records in a share group. It accepts most at once, and keeps, releases or rejects some.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tidegate::share::Ack;
use tidegate::{Message, Result};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Worker;
use crate::history::{Event, Journal, Location, Log, TOPICS};
use crate::plan::SHARE_GROUP;

/// Longer than a lock, so that it needs renewals.
const LONG_JOB: Duration = Duration::from_secs(5);

pub(super) async fn run(worker: &Arc<Worker>, topic: usize) -> Result<()> {
    let build = || worker.client.share_consumer(SHARE_GROUP, TOPICS[topic]).build();
    let (mut jobs, mut rng) = (worker.retry(build).await?, worker.rng());
    let mut tasks = JoinSet::new();
    while let Some(records) = jobs.recv_batch(worker.limit(&mut rng)).await? {
        let mut accepted = Vec::new();
        for (message, ack) in records {
            let (at, count) = (location(&message), ack.delivery_count());
            worker.journal.record(Event::Delivered { at, count });
            match rng.u16(..400) {
                0 if worker.job.plan.has_dead_letters => drop(ack.reject()),
                1 | 2 => drop(ack.release()),
                3 => drop(ack),
                _ => accepted.push((at, ack)),
            }
        }
        let work = if rng.u8(..100) == 0 { LONG_JOB } else { Duration::from_millis(rng.u64(..50)) };
        tasks.spawn(accept(accepted, work, worker.journal.clone()));
        while tasks.try_join_next().is_some() {}
    }
    tasks.join_all().await;
    Ok(())
}

fn location(message: &Message) -> Location {
    Log::named(message.topic_partition()).location(message.offset())
}

async fn accept(records: Vec<(Location, Ack)>, work: Duration, journal: Journal) {
    sleep(work).await;
    journal.record(Event::Processed(records.iter().map(|(at, _)| *at).collect()));
    let confirmations = records.into_iter().map(|(at, ack)| {
        let (count, confirmation) = (ack.delivery_count(), ack.accept());
        async move { confirmation.await.ok().map(|()| (at, count)) }
    });
    journal.record(Event::Accepted(join_all(confirmations).await.into_iter().flatten().collect()));
}
