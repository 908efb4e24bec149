//! Clusters of Apache Kafka on loopback.

mod builder;
mod detached;
mod node;
mod private;
mod properties;
mod tiered;

use std::collections::BTreeMap;
use std::env;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};

pub use self::builder::{Builder, QUEUED_TIMEOUT};
pub use self::detached::down;
pub use self::private::PrivateKafka;
use crate::support::{output_of, run_blocking};
use crate::{Admin, BrokerId, Peer, PeerKind, java, probe};

/// The environment variable that holds the shared cluster's bootstrap address.
pub const BOOTSTRAP_VARIABLE: &str = "TIDEGATE_KAFKA";

/// A running cluster.
#[derive(Clone, Debug)]
pub struct Kafka {
    bootstrap: String,
    brokers: Arc<BTreeMap<BrokerId, String>>,
    admin: Admin,
}

impl Kafka {
    /// Attaches to the cluster that `TIDEGATE_KAFKA` names, or else to the one that
    /// `cargo xtask kafka up` left. Other tests use it too: give topics [`unique`](crate::unique) names.
    pub fn shared() -> Result<Self> {
        // The tests of a process share one, and so one JVM for administration.
        static SHARED: OnceLock<Kafka> = OnceLock::new();

        if let Some(kafka) = SHARED.get() {
            return Ok(kafka.clone());
        }
        let bootstrap = env::var(BOOTSTRAP_VARIABLE).ok().or_else(detached::bootstrap);
        let kafka =
            bootstrap.context("none is running").and_then(Self::attach).with_context(|| {
                format!("this needs Kafka: run `cargo xtask kafka up`, or set {BOOTSTRAP_VARIABLE}")
            })?;
        Ok(SHARED.get_or_init(|| kafka).clone())
    }

    /// Describes a cluster to start.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn attach(bootstrap: String) -> Result<Self> {
        let brokers = bootstrap
            .split(',')
            .find_map(|address| probe::live_brokers(address).ok().map(Arc::new))
            .with_context(|| format!("no broker answers at `{bootstrap}`"))?;
        Ok(Self { bootstrap, admin: Admin::new(Arc::clone(&brokers)), brokers })
    }

    /// The brokers' addresses, separated by commas.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// The brokers' ids in order, including any that were stopped since.
    pub fn brokers(&self) -> Vec<BrokerId> {
        self.brokers.keys().copied().collect()
    }

    /// A broker's `host:port`.
    pub fn address(&self, broker: BrokerId) -> Result<&str> {
        let address = self.brokers.get(&broker).map(String::as_str);
        address.with_context(|| format!("there is no broker {broker} among {:?}", self.brokers()))
    }

    /// Administers this cluster.
    pub fn admin(&self) -> &Admin {
        &self.admin
    }

    /// Starts another client of this cluster.
    pub async fn peer(&self, kind: PeerKind) -> Result<Peer> {
        Peer::start(kind, &self.bootstrap).await
    }

    /// Runs a class such as `org.apache.kafka.tools.TopicCommand` against this cluster, and returns
    /// what it printed. `--bootstrap-server` is supplied.
    pub async fn tool(&self, class: &str, arguments: &[&str]) -> Result<String> {
        tool(class, &[&["--bootstrap-server", &self.bootstrap], arguments].concat()).await
    }
}

/// Runs any class of Kafka's with exactly these arguments, and returns what it printed.
pub async fn tool(class: &str, arguments: &[&str]) -> Result<String> {
    let class = class.to_owned();
    let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
    run_blocking(move || output_of(java::client(&class)?.args(arguments))).await
}
