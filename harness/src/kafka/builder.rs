//! What cluster to start.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::Result;

use super::{Kafka, PrivateKafka, detached};
use crate::java::{Tuning, cache, version};
use crate::support::run_blocking;

/// Describes a cluster. Its controller is a process of its own, so any broker can be killed. Before
/// Kafka 3.3 that process is ZooKeeper.
///
/// Broker `n` is in rack `rack-n`, and topics get up to three replicas by default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(super) brokers: u8,
    pub(super) version: String,
    pub(super) tuning: Tuning,
    one_process: bool,
    pub(super) properties: BTreeMap<String, String>,
    pub(super) system_properties: BTreeMap<String, String>,
    pub(super) features: BTreeMap<String, u16>,
    /// Passwords by user.
    pub(super) scram_users: BTreeMap<String, String>,
    /// Security protocols by listener name.
    pub(super) listeners: BTreeMap<String, String>,
}

/// A deadline, in seconds, for a test that may queue behind several others in [`Builder::start`].
pub const QUEUED_TIMEOUT: u64 = 900;

/// The listener that brokers, the harness and most tests use.
pub(super) const PLAINTEXT: &str = "PLAINTEXT";

impl Default for Builder {
    fn default() -> Self {
        Self {
            brokers: 1,
            version: version::chosen(),
            tuning: Tuning::QuickStart,
            one_process: false,
            properties: BTreeMap::new(),
            system_properties: BTreeMap::new(),
            features: BTreeMap::new(),
            scram_users: BTreeMap::new(),
            listeners: [(PLAINTEXT.into(), PLAINTEXT.into())].into(),
        }
    }
}

impl Builder {
    /// The number of brokers. The default is one.
    pub fn brokers(mut self, brokers: u8) -> Self {
        self.brokers = brokers;
        self
    }

    /// The version of Kafka. The default is the environment's `TIDEGATE_KAFKA_VERSION`, or else
    /// [`DEFAULT_VERSION`](crate::DEFAULT_VERSION).
    pub fn version(mut self, version: &str) -> Self {
        self.version = version.into();
        self
    }

    /// Gives the brokers the optimising compiler and larger heaps.
    pub fn benchmark(mut self) -> Self {
        self.tuning = Tuning::Throughput;
        self
    }

    /// Runs every node in one JVM, which needs far less CPU. No broker can then be stopped, killed or
    /// frozen. A release that needs ZooKeeper ignores this.
    pub fn one_process(mut self) -> Self {
        self.one_process = true;
        self
    }

    /// Sets a server property on the brokers and the controller.
    pub fn property(mut self, name: &str, value: impl Display) -> Self {
        self.properties.insert(name.into(), value.to_string());
        self
    }

    /// Sets a system property of the nodes' JVMs.
    pub fn system_property(mut self, name: &str, value: impl Display) -> Self {
        self.system_properties.insert(name.into(), value.to_string());
        self
    }

    /// Formats the cluster with a feature, such as `transaction.version`, at `level`.
    pub fn feature(mut self, name: &str, level: u16) -> Self {
        self.features.insert(name.into(), level);
        self
    }

    /// Formats the cluster with a user for SCRAM-SHA-256. That needs Kafka 3.5.
    pub fn scram_user(mut self, name: &str, password: &str) -> Self {
        self.scram_users.insert(name.into(), password.into());
        self
    }

    /// Adds a listener with a security protocol such as `SASL_SSL` to every broker. Configure it
    /// with [`property`](Self::property) and find it with [`PrivateKafka::listener`].
    pub fn listener(mut self, name: &str, protocol: &str) -> Self {
        self.listeners.insert(name.into(), protocol.into());
        self
    }

    pub(super) fn is_one_process(&self) -> bool {
        self.one_process && !self.has_zookeeper()
    }

    pub(super) fn has_zookeeper(&self) -> bool {
        version::is_before(&self.version, [3, 3])
    }

    /// Starts a cluster that ends when it is dropped, or when this process does.
    ///
    /// Such clusters queue across the machine, since several at once starve each other. A test
    /// that needs a second cluster uses the shared one or [`start_out_of_turn`](Self::start_out_of_turn).
    pub async fn start(self) -> Result<PrivateKafka> {
        version::check_chosen(&self.version)?;
        run_blocking(move || PrivateKafka::start(&self, Some(cache::lock("private-cluster")?)))
            .await
    }

    /// Like [`start`](Self::start), but neither waits for other clusters nor holds them up.
    pub async fn start_out_of_turn(self) -> Result<PrivateKafka> {
        version::check_chosen(&self.version)?;
        run_blocking(move || PrivateKafka::start(&self, None)).await
    }

    /// Starts the shared cluster, which runs until [`down`](super::down).
    ///
    /// Its files are in the directory that `TIDEGATE_KAFKA_DIR` names, or else in `target/kafka`.
    pub async fn up(self) -> Result<Kafka> {
        run_blocking(move || detached::up(&self)).await
    }
}
