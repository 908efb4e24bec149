//! Copies all of a member's partitions in the order of their timestamps, at least once.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate::{ErrorKind, Result};

use super::Worker;
use super::at_least_once::finish;
use super::input::{Leases, Received};
use super::output::Output;
use crate::history::{Event, Log};
use crate::plan::Stage;

pub(super) async fn run(worker: &Arc<Worker>, stage: Stage) -> Result<()> {
    let producer = worker.producer().await?;
    let mut input = worker.consumer(stage).await?.merged_by_time();
    let (mut leases, mut outputs, mut rng) = (Leases::default(), BTreeMap::new(), worker.rng());
    loop {
        let Received { log, runs, ack } = match input.recv().await.map(Received::record) {
            Ok(Some(received)) => received,
            Ok(None) => return Ok(()),
            Err(error) => {
                let failed =
                    error.partition().filter(|_| error.kind() == ErrorKind::Unacknowledged);
                let Some(partition) = failed else { return Err(error) };
                // It fails only if the partition has gone since.
                _ = input.rewind(partition);
                worker.journal.record(Event::Restart { log: Log::named(partition), at: None });
                continue;
            }
        };
        leases.note(&ack, &worker.journal);
        worker.record_read(&runs);
        let output =
            outputs.entry(log).or_insert_with(|| Output::new(worker, log.downstream(), None));
        let mut copies = Vec::new();
        for run in runs {
            copies.push(output.send(run.count, Some(run.location), |it| producer.send(it)).await?);
        }
        finish(ack, copies, &mut rng);
    }
}
