//! The applications under test. They use the client as its manual says, and record what it tells them.

mod at_least_once;
mod by_time;
mod exactly_once;
mod input;
mod keyed;
mod output;
mod reader;
mod share;
mod source;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use tidegate::consumer::{Assignor, Consumer, Protocol};
use tidegate::{
    Client, Compression, Config, Error, ErrorCode, ErrorKind, Limit, Producer, Result, Start,
};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::history::{Event, Journal, RECREATED, RecordRun, TOPICS, Writer};
use crate::plan::{ClassicAssignor, Plan, Role, Stage};
use crate::timeout::stepped_timeout;

// Faults last up to 12 s, so each of these runs out at times.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(7);
const OPERATION_TIMEOUT: Duration = Duration::from_secs(8);
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const REBALANCE_TIMEOUT: Duration = Duration::from_secs(10);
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
    /// Records are stamped from this on. The wall clock would change the size of batches from run to run.
    pub(crate) timestamp: i64,
}

/// What the campaign wants of a worker now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    Work,
    /// Only a member of an exactly-once stage heeds this.
    Idle,
    Stop,
}

struct Worker {
    job: Job,
    client: Client,
    journal: Journal,
    order: watch::Receiver<Order>,
    started_at: Instant,
    writers: AtomicU32,
}

/// Works until it is told to stop, then closes the client.
pub(crate) async fn run(job: Job, config: Config, journal: Journal, order: watch::Receiver<Order>) {
    let started_at = Instant::now();
    journal.record(Event::Started(job.role));
    let config = with_short_timeouts(config).client_id(job.role.to_string());
    let connect = || async {
        let connected = stepped_timeout(HANG_TIMEOUT, Client::connect(config.clone())).await;
        connected.transpose()
    };
    // A client whose first login is refused fails at once, by design.
    let client = match retry_also(&journal, Some(ErrorKind::Authentication), connect).await {
        Ok(Some(client)) => client,
        Ok(None) => return journal.record(Event::Hang("connecting".into())),
        Err(error) => return journal.record(Event::Error(error.to_string())),
    };
    let worker = Arc::new(Worker { job, client, journal, order, started_at, writers: 0.into() });
    tokio::select! {
        biased;
        () = worker.work() => {}
        () = worker.stop_when_told() => worker.journal.record(Event::Hang("stopping".into())),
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

/// Repeats `attempt` while a fault could be why it fails, as it also could with the kind `also`.
async fn retry_also<T, F>(
    journal: &Journal,
    also: Option<ErrorKind>,
    attempt: impl Fn() -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let is_passing =
        |kind| matches!(kind, ErrorKind::Timeout | ErrorKind::Network) || Some(kind) == also;
    loop {
        match attempt().await {
            Err(error) if is_passing(error.kind()) => {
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
            Role::Reader { topic } => reader::run(self, &[topic, topic + 1]).await,
            Role::Member { stage, .. } => self.copy(stage).await,
            Role::ShareMember { .. } => {
                share::run(self, self.job.plan.shared_topic().unwrap_or_default()).await
            }
            Role::Echo => {
                let (writing, reading) =
                    (source::run(self, RECREATED), reader::run(self, &[RECREATED]));
                tokio::try_join!(writing, reading).map(drop)
            }
            Role::JavaMember { .. } => unreachable!("that role has a program of its own"),
        };
        let problem = match outcome {
            Ok(()) if self.is_stopping() => return,
            Err(error) if error.kind() == ErrorKind::Closed && self.is_stopping() => return,
            Ok(()) => "the input ended by itself".into(),
            Err(error) => format!("{:?}: {error}", error.kind()),
        };
        self.journal.record(Event::Error(problem));
    }

    /// A static member that another has fenced joins again, as a supervisor would have it do.
    async fn copy(self: &Arc<Self>, stage: Stage) -> Result<()> {
        loop {
            let outcome = match self.job.process % 4 {
                _ if stage.exactly_once => exactly_once::run(self, stage).await,
                0 => keyed::run(self, stage).await,
                1 => by_time::run(self, stage).await,
                _ => at_least_once::run(self, stage).await,
            };
            match outcome {
                Err(error) if stage.is_static && is_instance_fenced(&error) => {
                    self.journal.note(format!("joining again: {error}"));
                    sleep(self.job.plan.tick * 2).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Returns only if the work outlasts the order by far.
    async fn stop_when_told(&self) {
        self.await_stop().await;
        if matches!(self.job.role, Role::Member { .. } | Role::ShareMember { .. }) {
            self.client.stop(OPERATION_TIMEOUT);
        }
        stepped_timeout(HANG_TIMEOUT, std::future::pending::<()>()).await;
    }

    async fn await_stop(&self) {
        let _ = self.order.clone().wait_for(|order| *order == Order::Stop).await;
    }

    fn order(&self) -> Order {
        *self.order.borrow()
    }

    fn is_stopping(&self) -> bool {
        self.order() == Order::Stop
    }

    /// Repeats `attempt` while a fault could be why it fails.
    async fn retry<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let also = (self.job.role == Role::Echo).then_some(ErrorKind::UnknownTopic);
        retry_also(&self.journal, also, attempt).await
    }

    fn timestamp(&self) -> i64 {
        self.job.timestamp + self.started_at.elapsed().as_millis() as i64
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
        self.retry(build).await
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
            let mut builder = self
                .client
                .consumer(&stage.group(), TOPICS[stage.input], Start::Earliest)
                .session_timeout(SESSION_TIMEOUT)
                .heartbeat_interval(HEARTBEAT_INTERVAL)
                .rebalance_timeout(REBALANCE_TIMEOUT);
            if stage.is_static {
                builder = builder.instance_id(self.job.role.to_string());
            }
            match stage.classic {
                Some(ClassicAssignor::Range) => builder.assignor(Assignor::Range),
                Some(ClassicAssignor::CooperativeSticky) => {
                    builder.assignor(Assignor::CooperativeSticky)
                }
                None => builder.protocol(Protocol::Consumer),
            }
            .build()
        };
        self.retry(build).await
    }

    /// A receive takes part of a burst or several, so that Acks and stored batches do not line up.
    fn limit(&self, rng: &mut Rng) -> Limit {
        Limit::default().records(rng.usize(1..=self.job.plan.burst as usize * 4))
    }

    fn record_read(&self, runs: &[RecordRun]) {
        for &run in runs {
            self.journal.record(Event::Read(run));
        }
    }
}

/// Whether a static member has met another with its instance id, or a late join of its own.
fn is_instance_fenced(error: &Error) -> bool {
    matches!(error.code(), Some(ErrorCode::FENCED_INSTANCE_ID | ErrorCode::UNRELEASED_INSTANCE_ID))
}
