//! Runs Apache Kafka for tests.
//!
//! Most tests attach to the cluster that `cargo xtask kafka up` left, with [`Kafka::shared`]. A test
//! that harms brokers starts its own with [`Kafka::builder`].

mod java;
mod kafka;
mod support;

pub use java::{DEFAULT_VERSION, jars};
pub use kafka::{BOOTSTRAP_VARIABLE, Builder, Kafka, PrivateKafka, down, tool};
pub use support::{cargo, unique, workspace};

/// A broker's node id. The harness numbers brokers from 1.
pub type BrokerId = i32;
