//! Answering probes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

use super::{Client, Context};
use crate::cluster::Cluster;
use crate::stats::{Health, HealthCheck};

/// The pause between two of the monitor's requests.
const INTERVAL: Duration = Duration::from_secs(2);

/// Long enough to give up on one broker that hangs, and ask another.
const TIMEOUT: Duration = Duration::from_secs(5);

impl Client {
    /// Whether the client is ready and live, and why not. It does not wait for the network.
    ///
    /// An idle client would not notice an outage. So from the first call on, the client asks a broker for a sign of
    /// life every 2 s, and an outage shows within 7 s.
    ///
    /// ```no_run
    /// # fn probe(client: &tidegate::Client) -> (u16, String) {
    /// let health = client.health();
    /// (if health.is_ready() { 200 } else { 503 }, health.to_string())
    /// # }
    /// ```
    #[doc(alias("ping", "readiness", "liveness"))]
    pub fn health(&self) -> Health {
        let (context, now) = (&self.context, Instant::now());
        let monitor = context.monitor();
        let mut health = HealthCheck::default();
        if context.is_stopped() {
            health.not_ready("the client has been stopped".to_owned());
        } else if let Err(error) = context.cluster().check_open() {
            health.failed(error.to_string());
        } else {
            let outage = monitor.state.lock().outage.clone();
            if let Some(cause) = outage {
                health.outage(format!("no broker answers: {cause}"));
            }
            context.stats().check_health(&mut health, now);
        }
        health.finish(&mut monitor.state.lock().last_outage, now)
    }
}

/// Keeps asking whether any broker answers, until it is dropped.
#[derive(Debug)]
pub(super) struct Monitor {
    state: Arc<Mutex<State>>,
    task: AbortHandle,
}

#[derive(Debug)]
struct State {
    /// Why the latest request failed, if it did.
    outage: Option<String>,
    /// When the cluster, or a producer's part of it, was last seen to be out.
    last_outage: Option<Instant>,
}

impl Monitor {
    pub(super) fn start(context: &Context) -> Self {
        let cluster = context.cluster().clone();
        let state = Arc::new(Mutex::new(State { outage: failure(&cluster), last_outage: None }));
        Self { task: context.spawn(run(cluster, Arc::clone(&state))).abort_handle(), state }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn run(cluster: Cluster, state: Arc<Mutex<State>>) {
    while cluster.check_open().is_ok() {
        let outage = match timeout(TIMEOUT, cluster.fresh_topics(&[])).await {
            Ok(outcome) => outcome.err().map(|error| error.to_string()),
            Err(_) => failure(&cluster).or_else(|| Some(format!("no reply within {TIMEOUT:?}"))),
        };
        {
            let mut state = state.lock();
            if outage.is_some() || state.outage.is_some() {
                state.last_outage = Some(Instant::now());
            }
            state.outage = outage;
        }
        sleep(INTERVAL).await;
    }
}

fn failure(cluster: &Cluster) -> Option<String> {
    cluster.metadata().failure.as_ref().map(ToString::to_string)
}
