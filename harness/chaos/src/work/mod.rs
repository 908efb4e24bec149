//! The applications under test. They use the client as its manual says, and record what it tells them.

mod at_least_once;
mod exactly_once;
mod output;
mod reader;
mod source;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use tidegate::consumer::{Assignor, Consumer, Protocol};
use tidegate::{Batch, Client, Compression, Config, ErrorKind, Limit, Producer, Result, Start};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::history::{Event, Journal, RecordRun, TOPICS, Writer};
use crate::plan::{Plan, Role, Stage};
use crate::timeout::stepped_timeout;

// Faults last up to 12 s, so each of these runs out at times.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(7);
const OPERATION_TIMEOUT: Duration = Duration::from_secs(8);
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const SESSION_TIMEOUT: Duration = Duration::from_secs(6);
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(1500);

/// A call that takes this long has hung: it is several times any timeout and any fault.
pub(crate) const HANG_TIMEOUT: Duration = Duration::from_secs(60);

/// What one process is to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) plan: Plan,
    pub(crate) role: Role,
    pub(crate) process: u32,
    /// For every record. The wall clock would change the size of batches from run to run.
    pub(crate) timestamp: i64,
}

struct Worker {
    job: Job,
    client: Client,
    journal: Journal,
    stopping: AtomicBool,
    writers: AtomicU32,
}

/// Works until `stop` is sent or dropped, then closes the client.
pub(crate) async fn run(job: Job, config: Config, journal: Journal, stop: oneshot::Receiver<()>) {
    journal.record(Event::Started(job.role));
    let config = with_short_timeouts(config).client_id(job.role.to_string());
    let client =
        match stepped_timeout(HANG_TIMEOUT, retry(&journal, || Client::connect(config.clone())))
            .await
        {
            Some(Ok(client)) => client,
            Some(Err(error)) => {
                journal.record(Event::Error(error.to_string()));
                return;
            }
            None => {
                journal.record(Event::Hang("connecting".into()));
                return;
            }
        };
    let worker =
        Arc::new(Worker { job, client, journal, stopping: false.into(), writers: 0.into() });
    tokio::select! {
        biased;
        () = worker.work() => {}
        () = worker.stop_on(stop) => worker.journal.record(Event::Hang("stopping".into())),
    }
    if let Some(Err(error)) = worker.detect_hang("close", worker.client.close()).await {
        worker.journal.note(format!("close: {error}"));
    }
}

/// Shortens the client's timeouts to suit the length of faults.
pub(crate) fn with_short_timeouts(config: Config) -> Config {
    config
        .connect_timeout(REQUEST_TIMEOUT)
        .request_timeout(REQUEST_TIMEOUT)
        .operation_timeout(OPERATION_TIMEOUT)
        .close_timeout(OPERATION_TIMEOUT)
}

/// Repeats `attempt` while a fault could be why it fails.
async fn retry<T, F>(journal: &Journal, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    loop {
        match attempt().await {
            Err(error) if matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Network) => {
                journal.note(format!("trying again: {error}"));
                sleep(Duration::from_millis(500)).await;
            }
            outcome => return outcome,
        }
    }
}

impl Worker {
    async fn work(self: &Arc<Self>) {
        let outcome = match self.job.role {
            Role::Source { topic } => source::run(self, topic).await,
            Role::Reader { topic } => reader::run(self, topic).await,
            Role::Member { stage, .. } if stage.exactly_once => {
                exactly_once::run(self, stage).await
            }
            Role::Member { stage, .. } => at_least_once::run(self, stage).await,
        };
        let problem = match outcome {
            Ok(()) if self.is_stopping() => return,
            Err(error) if error.kind() == ErrorKind::Closed && self.is_stopping() => return,
            Ok(()) => "the input ended by itself".into(),
            Err(error) => format!("{:?}: {error}", error.kind()),
        };
        self.journal.record(Event::Error(problem));
    }

    /// Returns only if the work outlasts the signal by far.
    async fn stop_on(&self, stop: oneshot::Receiver<()>) {
        let _ = stop.await;
        self.stopping.store(true, Ordering::Relaxed);
        if matches!(self.job.role, Role::Member { .. }) {
            self.client.stop(OPERATION_TIMEOUT);
        }
        stepped_timeout(HANG_TIMEOUT, std::future::pending::<()>()).await;
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Records a hang, and gives `None`, if `call` does not return.
    async fn detect_hang<T>(&self, name: &str, call: impl Future<Output = T>) -> Option<T> {
        let output = stepped_timeout(HANG_TIMEOUT, call).await;
        if output.is_none() {
            self.journal.record(Event::Hang(name.into()));
        }
        output
    }

    fn writer(&self) -> Writer {
        Writer::new(self.job.process, self.writers.fetch_add(1, Ordering::Relaxed))
    }

    fn rng(&self) -> Rng {
        self.job.plan.rng(self.writer().first_id())
    }

    async fn producer(&self) -> Result<Producer> {
        let (compression, batch_bytes) = self.batching();
        let builder = || self.client.producer().delivery_timeout(DELIVERY_TIMEOUT);
        let build = || builder().compression(compression).batch_bytes(batch_bytes).build();
        retry(&self.journal, build).await
    }

    fn batching(&self) -> (Compression, usize) {
        use Compression::{Gzip, Lz4, Snappy, Zstd};

        let mut rng = self.rng();
        let small = self.job.plan.small_batch_bytes;
        let codecs = [Compression::None, Compression::None, Gzip, Snappy, Lz4, Zstd];
        (codecs[rng.usize(..codecs.len())], if rng.bool() { small } else { 256 << 10 })
    }

    async fn consumer(&self, stage: Stage) -> Result<Consumer> {
        let build = || {
            let builder = self
                .client
                .consumer(&stage.group(), TOPICS[stage.input], Start::Earliest)
                .session_timeout(SESSION_TIMEOUT)
                .heartbeat_interval(HEARTBEAT_INTERVAL)
                .rebalance_timeout(REBALANCE_TIMEOUT);
            let eager = self.job.plan.rng(stage.input as u64).bool();
            match (stage.classic, eager) {
                (true, true) => builder.assignor(Assignor::Range).build(),
                (true, false) => builder.assignor(Assignor::CooperativeSticky).build(),
                (false, _) => builder.protocol(Protocol::Consumer).build(),
            }
        };
        retry(&self.journal, build).await
    }

    /// A receive takes part of a burst or several, so that Acks and stored batches do not line up.
    fn limit(&self, rng: &mut Rng) -> Limit {
        Limit::default().records(rng.usize(1..=self.job.plan.burst as usize * 4))
    }

    fn record_read(&self, batch: &Batch) -> Vec<RecordRun> {
        let runs = RecordRun::all_in(batch);
        for &run in &runs {
            self.journal.record(Event::Read(run));
        }
        runs
    }
}
