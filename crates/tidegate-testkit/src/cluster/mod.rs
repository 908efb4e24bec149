//! The handle that a test holds: addresses, faults and inspection here, controls beside it.

mod brokers;
mod groups;
mod logs;
mod topics;
mod transactions;

use std::fmt;
use std::sync::Arc;

use tokio::task::JoinHandle;

pub use self::groups::Member;
use crate::state::{Shared, State, enforce_timeouts};
use crate::{Api, Builder, Dial, Fault, Injected, Request, net};

/// A running cluster. Clones share it, and it stops when the last one is dropped.
///
/// # Panics
/// A control that names a broker, topic, partition, group or member that does not exist panics,
/// as a failed assertion does: that is a mistake in the test.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    _owner: Arc<Owner>,
}

/// The cluster's tasks keep `Shared` alive, so something else must end them.
struct Owner {
    shared: Arc<Shared>,
    timeouts: JoinHandle<()>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.timeouts.abort();
        let mut state = self.shared.lock();
        (1..=state.settings.brokers).for_each(|id| state.unplug(id));
    }
}

impl Cluster {
    /// Describes a cluster to start.
    pub fn builder() -> Builder {
        Builder::new()
    }

    pub(crate) fn own(shared: Arc<Shared>) -> Self {
        let timeouts = shared.runtime.spawn(enforce_timeouts(shared.clone()));
        Self { _owner: Arc::new(Owner { shared: shared.clone(), timeouts }), shared }
    }

    /// The addresses of the first three brokers, as `host:port` joined by commas.
    pub fn bootstrap(&self) -> String {
        let count = self.shared.lock().settings.brokers.min(3);
        (1..=count).map(|id| self.address(id)).collect::<Vec<_>>().join(",")
    }

    /// A function from a host and port to a connection, for a client to use instead of TCP. It
    /// reaches this cluster's brokers, over loopback or in memory, and refuses any other address.
    pub fn dialer(&self) -> impl Fn(String, u16) -> Dial + Clone + Send + Sync + use<> {
        let shared = self.shared.clone();
        move |host, port| Box::pin(net::dial(shared.clone(), host, port))
    }

    /// Puts a fault in force.
    pub fn inject(&self, fault: Fault) -> Injected {
        self.shared.lock().faults.add(fault)
    }

    /// [Releases](Injected::release) every fault.
    pub fn release_faults(&self) {
        self.shared.lock().faults.release_all();
    }

    /// The [latest](Builder::request_log) requests, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().journal.latest.iter().cloned().collect()
    }

    /// The latest requests of one API, oldest first.
    pub fn requests_of(&self, api: Api) -> Vec<Request> {
        let state = self.shared.lock();
        state.journal.latest.iter().filter(|request| request.api == api).cloned().collect()
    }

    /// How many requests of this API there have been, including those no longer in the log.
    pub fn count(&self, api: Api) -> usize {
        self.shared.lock().journal.counts.get(&api).copied().unwrap_or(0)
    }

    /// The total size of the replies to this API.
    pub fn reply_bytes(&self, api: Api) -> usize {
        self.shared.lock().journal.reply_bytes.get(&api).copied().unwrap_or(0)
    }

    /// Empties the request log, and zeroes [`count`](Self::count) and
    /// [`reply_bytes`](Self::reply_bytes).
    pub fn clear_requests(&self) {
        self.shared.lock().journal = Default::default();
    }

    /// How many connections are open, to all brokers together.
    pub fn connections(&self) -> usize {
        self.shared.lock().connections.values().filter(|connection| connection.open).count()
    }

    /// How many connections are open to one broker.
    pub fn connections_to(&self, broker: i32) -> usize {
        let state = self.shared.lock();
        state.connections.values().filter(|c| c.open && c.broker == broker).count()
    }

    /// Waits until `condition` holds, testing it again whenever the cluster changes. It has no
    /// deadline: wrap it in [`tokio::time::timeout`] for one.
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

    /// Runs a control, and fails the test if it is refused.
    #[track_caller]
    fn control<T, E: fmt::Display>(
        &self,
        subject: fmt::Arguments<'_>,
        control: impl FnOnce(&mut State) -> Result<T, E>,
    ) -> T {
        expect(subject, self.shared.change(control))
    }
}

#[track_caller]
fn expect<T>(subject: fmt::Arguments<'_>, result: Result<T, impl fmt::Display>) -> T {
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
