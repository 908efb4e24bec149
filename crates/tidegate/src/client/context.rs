use std::sync::{Arc, OnceLock};

use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::health::Monitor;
use super::shutdown::Shutdown;
use super::{Role, ShutdownGuard};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::error::Result;
use crate::net::Connector;
use crate::runtime::{Blocking, Executor};
use crate::stats::Registry;

/// What a producer, reader or consumer needs from its client. The client's tasks and threads last until the last
/// clone is dropped.
#[derive(Clone, Debug)]
pub(crate) struct Context(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    cluster: Cluster,
    executor: Arc<Executor>,
    stats: Arc<Registry>,
    shutdown: Shutdown,
    /// Started by the first question about health.
    monitor: OnceLock<Monitor>,
}

impl Context {
    pub(super) async fn connect(config: Config, executor: Arc<Executor>) -> Result<Self> {
        let stats = Arc::new(Registry::new());
        let connector = Connector::new(config, Arc::clone(&executor), Arc::clone(&stats));
        let cluster = Cluster::connect(connector).await?;
        let (shutdown, monitor) = (Shutdown::default(), OnceLock::new());
        Ok(Self(Arc::new(Inner { cluster, executor, stats, shutdown, monitor })))
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    pub(crate) fn config(&self) -> &Config {
        self.0.cluster.config()
    }

    pub(crate) fn stats(&self) -> &Registry {
        &self.0.stats
    }

    /// Runs a task on the client's runtime.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.0.executor.spawn(task)
    }

    /// Runs heavy work on the blocking pool, a few jobs at a time.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.0.executor.blocking(Blocking::Compute, job).await
    }

    /// Runs `job` on one of the threads for compression.
    pub(crate) async fn compress<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.0.executor.blocking(Blocking::Compress, job).await
    }

    /// Makes `close` wait for a driver. Fails once the client is closing, or its runtime has shut down.
    pub(crate) fn shutdown_guard(&self, role: Role) -> Result<ShutdownGuard> {
        self.0.cluster.check_open()?;
        self.0.shutdown.shutdown_guard(role)
    }

    /// Whether input has stopped. It is cheap enough to ask for every record.
    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.0.shutdown.is_stopped()
    }

    /// Resolves when input stops, with the end of the grace.
    pub(crate) fn stopped(&self) -> impl Future<Output = Instant> + Send + use<> {
        self.0.shutdown.stopped()
    }

    pub(super) fn monitor(&self) -> &Monitor {
        self.0.monitor.get_or_init(|| Monitor::start(self))
    }

    pub(super) fn shutdown(&self) -> &Shutdown {
        &self.0.shutdown
    }

    pub(super) async fn close(&self) -> Result<()> {
        let outcome = self.0.shutdown.close(self.config().close_timeout).await;
        self.0.cluster.close();
        outcome
    }
}
