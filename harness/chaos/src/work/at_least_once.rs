//! Copies each partition on a task of its own, with Acks that finish out of order.

use std::sync::Arc;

use fastrand::Rng;
use tidegate::consumer::{Ack, Partition};
use tidegate::{ErrorKind, Producer, Result};
use tokio::time::sleep;

use super::Worker;
use super::input::Received;
use super::output::{Admitted, Output};
use crate::history::{Event, Log};
use crate::plan::Stage;

pub(super) async fn run(worker: &Arc<Worker>, stage: Stage) -> Result<()> {
    let producer = worker.producer().await?;
    let handler = |input| {
        let (worker, producer) = (Arc::clone(worker), producer.clone());
        async move { Ok(copy(&worker, input, &producer).await?) }
    };
    worker.consumer(stage).await?.for_each_partition(handler).await
}

async fn copy(worker: &Arc<Worker>, mut input: Partition, producer: &Producer) -> Result<()> {
    let (log, mut rng) = (Log::named(input.topic_partition()), worker.rng());
    let mut output = Output::new(worker, log.downstream(), None);
    worker.journal.record(Event::Restart { log, at: None });
    loop {
        let received = match rng.bool() {
            true => input.recv().await.map(Received::record),
            false => input.recv_batch(worker.limit(&mut rng)).await.map(Received::batch),
        };
        let Received { runs, ack, .. } = match received {
            Ok(Some(received)) => received,
            Ok(None) => return Ok(()),
            // A partition that is dropped is offered again.
            Err(error) if error.kind() == ErrorKind::Unacknowledged && rng.bool() => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Unacknowledged => {
                input.rewind();
                worker.journal.record(Event::Restart { log, at: None });
                continue;
            }
            Err(error) => return Err(error),
        };
        worker.record_read(&runs);
        match rng.u8(..200) {
            // The work fails, and drops its Ack.
            0 => continue,
            1..5 => sleep(worker.job.plan.tick * 2).await,
            _ => {}
        }
        let mut copies = Vec::new();
        for run in runs {
            let send = |record| producer.send(record);
            copies.push(output.send(run.count, Some(run.location), send).await?);
        }
        finish(ack, copies, &mut rng);
    }
}

/// Leaves the deliveries to the Ack, which hides their outcomes from the history, or awaits them.
pub(super) fn finish(mut ack: Ack, copies: Vec<Admitted>, rng: &mut Rng) {
    if rng.bool() {
        for delivery in copies.into_iter().flat_map(|it| it.deliveries) {
            ack.after(delivery);
        }
        ack.done();
        return;
    }
    let delay = std::time::Duration::from_millis(rng.u64(..700));
    tokio::spawn(async move {
        let mut written = true;
        for admitted in copies {
            written &= admitted.await_deliveries().await;
        }
        sleep(delay).await;
        if written {
            ack.done();
        }
    });
}
