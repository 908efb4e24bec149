//! Writes to every partition of a topic at a steady pace.

use std::sync::Arc;

use tidegate::{ErrorKind, Result};
use tokio::task::JoinSet;

use super::Worker;
use super::output::Output;
use crate::history::RECREATED;

pub(super) async fn run(worker: &Arc<Worker>, topic: usize) -> Result<()> {
    let (plan, mut rng) = (&worker.job.plan, worker.rng());
    let producer = worker.producer().await?;
    let mut outputs: Vec<_> = plan.logs(topic).map(|log| Output::new(worker, log, None)).collect();
    let mut settling = JoinSet::new();
    let mut ticks = tokio::time::interval(plan.tick);
    while !worker.is_stopping() {
        for output in &mut outputs {
            let count = rng.u64(1..plan.burst * 2);
            match output.send(count, None, |record| producer.send(record)).await {
                Err(error) if topic == RECREATED && error.kind() == ErrorKind::UnknownTopic => {}
                admitted => drop(settling.spawn(admitted?.await_deliveries())),
            }
        }
        while settling.try_join_next().is_some() {}
        ticks.tick().await;
    }
    settling.join_all().await;
    Ok(())
}
