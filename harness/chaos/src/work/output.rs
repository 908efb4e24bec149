//! Sending records, and recording how that ends.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use tidegate::{Delivery, Record, Result};

use super::Worker;
use crate::history::{Event, FILLER, Id, Location, Log, Outcome, RECREATED, TOPICS, Writer};

/// A series of sends to one partition.
pub(super) struct Output {
    worker: Arc<Worker>,
    log: Log,
    next: Id,
    transaction: Option<Writer>,
    rng: Rng,
}

/// Records that were admitted, with ids that count up from `first`.
pub(super) struct Admitted {
    worker: Arc<Worker>,
    log: Log,
    first: Id,
    pub(super) deliveries: Vec<Delivery>,
}

impl Output {
    pub(super) fn new(worker: &Arc<Worker>, log: Log, transaction: Option<Writer>) -> Self {
        let next = worker.writer().first_id();
        Self { worker: Arc::clone(worker), log, next, transaction, rng: worker.job.plan.rng(next) }
    }

    /// Gives `count` new records to `send`, until it refuses one. A filler may go before or after them.
    pub(super) async fn send<F: Future<Output = Result<Delivery>>>(
        &mut self,
        count: u64,
        copy_of: Option<Location>,
        send: impl Fn(Record<'static>) -> F,
    ) -> Result<Admitted> {
        let Self { ref worker, log, next: first, transaction, ref mut rng } = *self;
        let timestamp = worker.timestamp();
        let record = || Record::to(TOPICS[log.topic]).partition(log.partition).timestamp(timestamp);
        let mut filler =
            || (log.topic != RECREATED && rng.u8(..3) == 0).then(|| record().key(FILLER).value(""));
        if let Some(filler) = filler() {
            drop(send(filler).await?);
        }
        let end = first + count;
        self.next = end;
        worker.journal.record(Event::Send { ids: first..end, to: log, copy_of, transaction });
        let mut deliveries = Vec::with_capacity(count as usize);
        for id in first..end {
            let sent = send(record().key(id.to_be_bytes()).value(id.to_be_bytes())).await;
            deliveries.push(sent.inspect_err(|_| {
                worker.journal.record(Event::Sent {
                    ids: id..end,
                    outcome: Outcome::Failed,
                    at: None,
                });
            })?);
        }
        if let Some(filler) = filler() {
            drop(send(filler).await?);
        }
        Ok(Admitted { worker: Arc::clone(worker), log, first, deliveries })
    }
}

impl Admitted {
    /// Awaits every delivery, and says whether all were written.
    pub(super) async fn await_deliveries(self) -> bool {
        let Self { worker, log, first, deliveries } = self;
        let Some(runs) = worker.detect_hang("a delivery", outcomes(log, first, deliveries)).await
        else {
            return false;
        };
        let written = runs.iter().all(|(_, outcome, _)| *outcome == Outcome::Ok);
        for (ids, outcome, at) in runs {
            worker.journal.record(Event::Sent { ids, outcome, at });
        }
        written
    }
}

type DeliveryRun = (Range<Id>, Outcome, Option<Location>);

async fn outcomes(log: Log, first: Id, deliveries: Vec<Delivery>) -> Vec<DeliveryRun> {
    let mut runs: Vec<DeliveryRun> = Vec::new();
    for (id, delivery) in (first..).zip(deliveries) {
        let (outcome, location) = match delivery.await {
            Ok(receipt) => (Outcome::Ok, receipt.offset().map(|offset| log.location(offset))),
            Err(error) if error.outcome() == tidegate::Outcome::NotWritten => {
                (Outcome::Failed, None)
            }
            Err(_) => (Outcome::Unknown, None),
        };
        match runs.last_mut() {
            Some((ids, same, at))
                if *same == outcome && at.map(|at| at + (id - ids.start)) == location =>
            {
                ids.end += 1;
            }
            _ => runs.push((id..id + 1, outcome, location)),
        }
    }
    runs
}
