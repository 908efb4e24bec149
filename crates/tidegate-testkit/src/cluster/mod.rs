//! The handle that a test holds: its addresses and faults here, and its controls by subject beside it.

mod brokers;
mod groups;
mod logs;
mod requests;
mod share;
mod topics;
mod transactions;

use std::fmt;
use std::sync::Arc;

use tokio::task::JoinHandle;

pub use self::groups::Member;
use crate::state::{Shared, State, enforce_timeouts};
use crate::{ClusterBuilder, Dial, Fault, Injected, net};

/// A running cluster. Clones share it, and it stops when the last one is dropped.
///
/// # Panics
/// Naming a broker, topic or partition that does not exist is a mistake in the test, so it panics
/// as a failed assertion does. Each method says when.
#[doc(alias(
    "MockCluster",
    "kfake",
    "EmbeddedKafkaCluster",
    "EmbeddedKafkaBroker",
    "KafkaClusterTestKit",
    "MockBroker",
    "rd_kafka_mock_cluster_new"
))]
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    _shutdown: Arc<ShutdownGuard>,
}

/// The cluster's tasks keep `Shared` alive, so something else must end them.
struct ShutdownGuard {
    shared: Arc<Shared>,
    timeouts: JoinHandle<()>,
}

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        self.timeouts.abort();
        let mut state = self.shared.lock();
        for id in 1..=state.settings.brokers {
            state.unplug(id);
        }
    }
}

impl Cluster {
    /// Describes a cluster to start.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::new()
    }

    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        let timeouts = shared.spawn(enforce_timeouts(shared.clone()));
        Self { _shutdown: Arc::new(ShutdownGuard { shared: shared.clone(), timeouts }), shared }
    }

    /// The addresses of the first three brokers, as `host:port` joined by commas.
    #[doc(alias("bootstrap_servers", "bootstrapServers", "bootstrap.servers", "ListenAddrs"))]
    pub fn bootstrap(&self) -> String {
        let count = self.shared.lock().settings.brokers.min(3);
        (1..=count).map(|id| self.address(id)).collect::<Vec<_>>().join(",")
    }

    /// A function from a host and port to a connection, for a client to use instead of TCP. It
    /// reaches this cluster's brokers, over loopback or in memory, and refuses any other address.
    pub fn dialer(&self) -> impl Fn(String, u16) -> Dial + Clone + Send + Sync + use<> {
        let shared = self.shared.clone();
        move |host, port| Dial::new(net::dial(shared.clone(), host, port))
    }

    /// Puts a fault in force.
    #[doc(alias("request_errors", "rd_kafka_mock_push_request_errors", "ControlKey"))]
    pub fn inject(&self, fault: Fault) -> Injected {
        self.shared.lock().faults.add(fault)
    }

    /// [Releases](Injected::release) every fault.
    #[doc(alias = "clear_request_errors")]
    pub fn release_faults(&self) {
        self.shared.lock().faults.release_all();
    }

    /// How many connections are open, to all brokers together.
    pub fn connection_count(&self) -> usize {
        self.shared.lock().connections.values().filter(|connection| connection.open).count()
    }

    /// Waits until `condition` holds, testing it again whenever the cluster changes. It has no
    /// deadline: wrap it in [`tokio::time::timeout`] for one.
    ///
    /// A topic that a client is yet to create cannot be asked about without a panic, so test
    /// [`partition_count`](Self::partition_count) first.
    ///
    /// ```no_run
    /// # async fn example(cluster: tidegate_testkit::Cluster) {
    /// cluster.until(|cluster| cluster.end_offset("orders", 0) == 100).await;
    /// # }
    /// ```
    ///
    /// # Cancel safety
    /// Cancelling changes nothing.
    pub async fn until(&self, mut condition: impl FnMut(&Self) -> bool) {
        loop {
            let changed = self.shared.changed.notified();
            if condition(self) {
                return;
            }
            changed.await;
        }
    }

    /// Makes a change, and fails the test if it is refused.
    #[track_caller]
    fn change_or_panic<T, E: fmt::Display>(
        &self,
        subject: fmt::Arguments<'_>,
        change: impl FnOnce(&mut State) -> Result<T, E>,
    ) -> T {
        or_panic(subject, self.shared.change(change))
    }
}

#[track_caller]
fn or_panic<T>(subject: fmt::Arguments<'_>, result: Result<T, impl fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(why) => panic!("the test cluster cannot act on {subject}: {why}"),
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("bootstrap", &self.bootstrap()).finish_non_exhaustive()
    }
}
