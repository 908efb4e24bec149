//! Copies each record on a task of its own, at least once, with handlers that fail and are retried.

use std::sync::Arc;

use tidegate::consumer::Keyed;
use tidegate::{ErrorKind, Message, Producer, Result};
use tokio::sync::Mutex;

use super::Worker;
use super::output::Output;
use crate::history::{Log, RecordRun};
use crate::plan::Stage;

const HANDLERS: usize = 64;
const KEYS: i64 = 32;

struct Copier {
    producer: Producer,
    /// One for each partition. The lock keeps its ids in the order of their sends.
    outputs: Vec<Mutex<Output>>,
    rng: parking_lot::Mutex<fastrand::Rng>,
}

pub(super) async fn run(worker: &Arc<Worker>, stage: Stage) -> Result<()> {
    let output = |log| Mutex::new(Output::new(worker, log, None));
    let copier = Arc::new(Copier {
        producer: worker.producer().await?,
        outputs: worker.job.plan.logs(stage.output()).map(output).collect(),
        rng: worker.rng().into(),
    });
    loop {
        let work = Keyed::new(HANDLERS).key_by(|it| Some(it.offset() % KEYS)).passing(|_| true);
        let copier = Arc::clone(&copier);
        let handler = move |message| Arc::clone(&copier).copy(message);
        match worker.consumer(stage).await?.for_each_keyed(work, handler).await {
            // A copy that nobody awaited has failed.
            Err(error) if error.kind() == ErrorKind::Unacknowledged => {
                worker.journal.note(format!("joining again: {error}"));
            }
            Err(error) if error.kind() == ErrorKind::Timeout && worker.is_stopping() => {
                return Ok(());
            }
            outcome => return outcome,
        }
    }
}

impl Copier {
    async fn copy(self: Arc<Self>, message: Message) -> anyhow::Result<()> {
        let choice = self.rng.lock().u8(..100);
        anyhow::ensure!(choice > 0, "the work has failed on purpose");
        let partition = message.topic_partition();
        for run in RecordRun::all_in(partition, [message.view()]) {
            let mut output = self.outputs[Log::named(partition).partition as usize].lock().await;
            let copy =
                output.send(run.count, Some(run.location), |it| self.producer.send(it)).await?;
            drop(output);
            // The others are dropped, and must hold the commit all the same.
            if choice < 50 {
                anyhow::ensure!(copy.await_deliveries().await, "the copy was not written");
            }
        }
        Ok(())
    }
}
