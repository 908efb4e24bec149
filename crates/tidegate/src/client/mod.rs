//! The handle that everything else is made from.

mod blocking;
mod context;
mod health;
mod shutdown;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

pub(crate) use context::Context;
pub(crate) use shutdown::{Role, ShutdownGuard};

use crate::config::Config;
use crate::error::Result;
use crate::runtime::{self, Executor};
use crate::stats::{Events, Stats};

/// A connection to one cluster, from which producers, readers and consumers are made.
///
/// Clones share everything, so make one client and clone it. Dropping it never blocks, and what was made from it
/// goes on working.
///
/// It keeps to the cluster that it first reached: metadata with another cluster id is refused, and counts as an
/// outage.
#[derive(Clone)]
#[doc(alias = "KafkaClient", alias = "rd_kafka_t")]
pub struct Client {
    pub(crate) context: Context,
}

impl Client {
    /// Connects to a cluster, given a [`Config`] or just its bootstrap addresses.
    ///
    /// ```no_run
    /// # async fn run() -> tidegate::Result<()> {
    /// let client = tidegate::Client::connect("localhost:9092").await?;
    /// # client.close().await }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails at once on an invalid setting or a refused login, and with the last cause if no broker has answered
    /// within the [connect timeout](Config::connect_timeout).
    ///
    /// # Cancel safety
    ///
    /// Cancelling leaves nothing running.
    #[doc(alias = "new", alias = "create", alias = "NewClient", alias = "rd_kafka_new")]
    pub async fn connect(config: impl Into<Config>) -> Result<Self> {
        let config = config.into();
        config.check()?;
        let executor = Arc::new(Executor::new(&config)?);
        Ok(Self { context: Context::connect(config, executor).await? })
    }

    /// A snapshot of what the client is doing. The figures are always kept, whether or not they are asked for.
    #[doc(alias = "statistics", alias = "stats_cb", alias = "statistics.interval.ms")]
    pub fn stats(&self) -> Stats {
        let mut stats = self.context.stats().snapshot();
        let failure = self.context.cluster().metadata().failure.clone();
        stats.metadata_error = failure.map(|error| error.to_string());
        stats
    }

    /// Subscribes to the events that happen from now on.
    #[doc(alias = "error_cb", alias = "throttle_cb", alias = "ClientContext", alias = "WithHooks")]
    pub fn events(&self) -> Events {
        self.context.stats().subscribe()
    }

    /// Ends all input: every receive, pending or later, returns `None`. Producers still accept records, so that work
    /// in hand can finish. Consumers wait for that work, commit and leave their groups within `grace`.
    ///
    /// Call it from a signal handler, and call [`close`](Self::close) when your loops have ended.
    #[doc(alias = "wakeup", alias = "unsubscribe")]
    pub fn stop(&self, grace: Duration) {
        self.context.shutdown().stop(grace);
    }

    /// Resolves once [`stop`](Self::stop) or [`close`](Self::close) has been called, however long that takes, or
    /// when the client and all its handles are gone. The future does not borrow the client.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect.
    #[doc(alias = "cancelled")]
    pub fn stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        self.context.stopped().map(drop)
    }

    /// Shuts down in good order: stops input, waits for Acks, commits, leaves groups, and flushes producers.
    ///
    /// It waits for work, never for handles. It takes at most what is left of the grace given to [`stop`](Self::stop),
    /// or, when none is left or none was given, the [close timeout](Config::close_timeout).
    ///
    /// # Errors
    ///
    /// Says what was left undone: records that failed and that nobody has heard of, Acks that never came, or offsets
    /// that could not be committed.
    ///
    /// # Cancel safety
    ///
    /// Once polled, closing goes on in the background. Another call waits for the same outcome.
    #[doc(alias = "shutdown", alias = "rd_kafka_destroy", alias = "LeaveGroup")]
    pub async fn close(&self) -> Result<()> {
        let context = self.context.clone();
        self.context
            .spawn(async move { context.close().await })
            .await
            .map_err(|_| runtime::shut_down())?
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("bootstrap", &self.context.config().bootstrap)
            .finish_non_exhaustive()
    }
}
