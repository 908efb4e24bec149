//! Copies all of a member's partitions in transactions, and abandons some of those on purpose.

use std::collections::BTreeSet;
use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use fastrand::Rng;
use tidegate::consumer::Merged;
use tidegate::{ErrorKind, Result, Transaction, TransactionalProducer};
use tokio::time::{Instant, sleep, timeout_at};

use super::input::{Leases, Received};
use super::output::Output;
use super::{DELIVERY_TIMEOUT, Order, TRANSACTION_TIMEOUT, Worker, is_instance_fenced};
use crate::history::{Event, Log, Outcome, RecordRun, Writer};
use crate::plan::Stage;

/// On a backlog, a transaction without a bound grows until its deliveries time out.
const MAX_RECEIVES: usize = 40;

struct Copier<'a> {
    worker: &'a Arc<Worker>,
    input: Merged,
    rng: Rng,
    leases: Leases,
    /// The inputs of a transaction that is not known to have committed.
    included: BTreeSet<Log>,
}

pub(super) async fn run(worker: &Arc<Worker>, stage: Stage) -> Result<()> {
    while copy_until_outcome_unknown(worker, stage).await?.is_continue() {}
    Ok(())
}

/// Continues if only a new consumer can learn where the group stands.
async fn copy_until_outcome_unknown(worker: &Arc<Worker>, stage: Stage) -> Result<ControlFlow<()>> {
    // This comes first: it ends any transaction whose offsets the consumer would wait for.
    let mut producer = producer_for(worker).await?;
    let input = worker.consumer(stage).await?.merged();
    let mut copier = Copier {
        worker,
        input,
        rng: worker.rng(),
        leases: Leases::default(),
        included: BTreeSet::new(),
    };
    loop {
        if worker.order() == Order::Idle {
            drop(copier);
            worker.journal.record(Event::Idle);
            worker.await_stop().await;
            return Ok(Break(()));
        }
        let error = match copier.transact(&mut producer).await {
            Ok(Continue(())) => continue,
            Ok(Break(())) => return Ok(Break(())),
            Err(error) => error,
        };
        worker.journal.note(format!("{:?}: {error}", error.kind()));
        match error.kind() {
            ErrorKind::OutcomeUnknown if error.partition().is_some() => return Ok(Continue(())),
            ErrorKind::Aborted | ErrorKind::OutcomeUnknown | ErrorKind::Timeout => {}
            _ if is_instance_fenced(&error) => return Err(error),
            // A zombie that fights back is harder on its successor than one that gives up.
            ErrorKind::Fenced => {
                worker.journal.record(Event::Fenced);
                drop(producer);
                sleep(worker.job.plan.tick * 2).await;
                producer = producer_for(worker).await?;
            }
            _ => return Err(error),
        }
    }
}

async fn producer_for(worker: &Worker) -> Result<TransactionalProducer> {
    let (compression, batch_bytes) = worker.batching();
    let build = || {
        let builder = worker.client.transactional(&worker.job.role.to_string());
        let builder =
            builder.transaction_timeout(TRANSACTION_TIMEOUT).delivery_timeout(DELIVERY_TIMEOUT);
        builder.compression(compression).batch_bytes(batch_bytes).build()
    };
    worker.retry(build).await
}

impl Copier<'_> {
    async fn transact(&mut self, producer: &mut TransactionalProducer) -> Result<ControlFlow<()>> {
        let worker = self.worker;
        let Some(begun) = worker.detect_hang("begin", producer.begin()).await else {
            return Ok(Break(()));
        };
        let (mut transaction, name) = (begun?, worker.writer());
        // The last transaction has ended, and any rewind has happened.
        for log in mem::take(&mut self.included) {
            worker.journal.record(Event::Restart { log, at: None });
        }
        let mut received = self.receive().await?;
        if received.is_empty() {
            return Ok(Break(()));
        }
        let deadline = Instant::now() + worker.job.plan.tick.mul_f64(self.rng.f64() * 2.0);
        for receives in 1.. {
            // Every Ack of a chunk is included before anything that can fail.
            let parts = received.into_iter().filter_map(|it| self.include(it, &mut transaction));
            for (log, runs) in Vec::from_iter(parts) {
                self.copy(log, runs, &transaction, name).await?;
            }
            if receives == MAX_RECEIVES || Instant::now() >= deadline {
                break;
            }
            let Ok(next) = timeout_at(deadline, self.receive()).await else { break };
            received = next?;
            if received.is_empty() {
                break;
            }
        }
        self.end(transaction, name).await.map(Continue)
    }

    /// Nothing means the end. A chunk may be cancelled while it waits, and be followed by another kind of receive.
    async fn receive(&mut self) -> Result<Vec<Received>> {
        let limit = self.worker.limit(&mut self.rng);
        Ok(match self.rng.u8(..3) {
            0 => Vec::from_iter(Received::record(self.input.recv().await?)),
            1 => Vec::from_iter(Received::batch(self.input.recv_batch(limit).await?)),
            _ => Received::chunk(
                self.input.recv_chunk(limit.wait(self.worker.job.plan.tick / 2)).await?,
            ),
        })
    }

    /// Gives what there is to copy.
    fn include(
        &mut self,
        Received { log, runs, ack }: Received,
        transaction: &mut Transaction<'_>,
    ) -> Option<(Log, Vec<RecordRun>)> {
        self.leases.note(&ack, &self.worker.journal);
        // With nothing to copy it needs no transaction, and leads to a commit outside one.
        if runs.is_empty() {
            ack.done();
            return None;
        }
        self.included.insert(log);
        transaction.include(ack);
        self.worker.record_read(&runs);
        Some((log, runs))
    }

    async fn copy(
        &mut self,
        log: Log,
        runs: Vec<RecordRun>,
        transaction: &Transaction<'_>,
        name: Writer,
    ) -> Result<()> {
        let mut output = Output::new(self.worker, log.downstream(), Some(name));
        for run in runs {
            let send = |record| transaction.send(record);
            let admitted = output.send(run.count, Some(run.location), send).await?;
            // A failure must force an abort whether or not anybody awaits it.
            if self.rng.bool() {
                tokio::spawn(admitted.await_deliveries());
            }
        }
        Ok(())
    }

    async fn end(&mut self, transaction: Transaction<'_>, name: Writer) -> Result<()> {
        let worker = self.worker;
        match self.rng.u8(..30) {
            0 => return Ok(()),
            1 => return worker.detect_hang("abort", transaction.abort()).await.unwrap_or(Ok(())),
            _ => {}
        }
        worker.journal.record(Event::Commit(name));
        let Some(result) = worker.detect_hang("commit", transaction.commit()).await else {
            return Ok(());
        };
        let outcome = match &result {
            Ok(()) => Outcome::Ok,
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Outcome::Unknown,
            Err(_) => Outcome::Failed,
        };
        worker.journal.record(Event::Committed(name, outcome));
        result.map(|()| self.included.clear())
    }
}
