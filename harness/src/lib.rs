//! Runs Apache Kafka and other clients for tests.
//!
//! | To | Use |
//! |---|---|
//! | attach to the cluster that `cargo xtask kafka up` left | [`Kafka::shared`] |
//! | start a cluster whose brokers may be stopped, killed or frozen | [`Kafka::builder`] |
//! | create topics, move leaders, read offsets | [`Kafka::admin`] |
//! | write or read with the Java client or librdkafka | [`Peer`] |
//! | run a Kerberos realm | [`Kdc`] |
//! | add latency or faults, and count requests | `Proxy` |
//! | run one test on both the testkit and Kafka | `scenario!` |
//!
//! A test that needs Kafka or Java is `#[ignore]`d; `cargo xtask test` runs those too, and
//! `cargo xtask test-on` runs them on other brokers.

mod admin;
mod java;
mod json_lines;
mod kafka;
mod kdc;
#[cfg(doctest)]
mod manual;
mod peer;
mod port;
mod probe;
#[cfg(feature = "proxy")]
mod proxy;
#[cfg(feature = "scenario")]
mod scenario;
mod schemas;
mod support;

pub use admin::{Admin, Resource, Topic};
pub use anyhow::Result;
#[cfg(feature = "scenario")]
#[doc(hidden)]
pub use deadline::Test;
pub use java::vendors::command as vendors_command;
pub use java::version::{
    DEFAULT_VERSION, KFAKE, SKIP_PREFIX, VERSION_VARIABLE, is_before, is_on_kafka_4,
};
pub use java::{client as java_command, jars};
pub use kafka::{BOOTSTRAP_VARIABLE, Builder, Kafka, PrivateKafka, QUEUED_TIMEOUT, down, tool};
pub use kdc::{Kdc, REALM};
pub use peer::{
    BUILD_LIBRDKAFKA_PEER, Codec, Isolation, MockCluster, Observation, Peer, PeerKind, Protocol,
    Record, TransactionEnd, librdkafka_directory,
};
pub use port::ReservedPort;
pub use probe::Placement;
#[cfg(feature = "proxy")]
pub use proxy::{Api, Counts, Dialing, Fault, Injected, Proxy, Requests, Stream};
#[cfg(feature = "scenario")]
pub use scenario::Cluster;
pub use schemas::{ConfluentSerializers, Srfake, python_with};
pub use support::{cargo, unique, workspace};

/// A broker's node id. The harness numbers Kafka's brokers from 1.
pub type BrokerId = i32;
