//! An Apache Kafka client for async Rust in which waiting is the only flow control.
//!
//! Everything is made from a [`Client`]:
//!
//! | To | Call | See |
//! |---|---|---|
//! | write records | [`Client::producer`] | [`Producer`] |
//! | read without a group | [`Client::reader`] | [`reader`] |
//! | read as a member of a group | [`Client::consumer`] | [`consumer`] |
//! | take jobs from a queue | [`Client::share_consumer`] | [`share`] |
//! | write and commit atomically | [`Client::transactional`] | [`Transaction`] |
//! | manage topics, groups and ACLs | [`Client::admin`] | [`admin`] |
//! | learn why it is slow | [`Client::stats`] | [`stats`] |
//! | answer a probe | [`Client::health`] | [`stats::Health`] |
//! | send without async code | [`Client::blocking_connect`] | [`Producer::blocking_send`] |
//! | shut down in good order | [`Client::stop`], [`Client::close`] | |
//!
//! ```no_run
//! use tidegate::{Client, End, Record, Start};
//!
//! # async fn run() -> tidegate::Result<()> {
//! let client = Client::connect("localhost:9092").await?;
//!
//! let producer = client.producer().build().await?;
//! let delivery = producer.send(Record::to("greetings").value("hello")).await?; // waits for room
//! delivery.await?; // waits for the broker, and is optional
//!
//! let reader = client.reader("greetings", Start::Earliest).until(End::Latest).build().await?;
//! let mut greetings = reader.merged();
//! while let Some(message) = greetings.recv().await? {
//!     println!("{:?}", message.value());
//! }
//! client.close().await
//! # }
//! ```
//!
//! The client retries whatever can be retried, so an [`Error`] means that retrying has ended. Its
//! futures are meant to be polled within a tokio runtime that has time enabled.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `keystores` | yes | PKCS#12 stores, and encrypted keys |
//! | `p521` | yes | Keys and certificates on the curve P-521 |
//! | `oidc` | no | Tokens from an OpenID Connect provider |
//! | `metrics` | no | Statistics published through version 0.25 of the `metrics` crate |
//! | `opentelemetry-0-33` | no | Records and messages as carriers for the propagators of that version |
//! | `serde` | no | Positions that can be saved, and statistics that serialize |

// The public API can only grow, and says how it fails.
#![warn(clippy::exhaustive_enums, clippy::exhaustive_structs, clippy::missing_errors_doc)]

// Each paragraph is a row. A module imports only from the rows before its own, as `import_order` checks.
mod log;
mod position;
mod record;
mod time;
mod topic;

mod error;
#[cfg(feature = "serde")]
mod stored;

mod config;
mod machine;
mod message;

mod runtime;
pub mod stats;

mod net;

mod cluster;
mod inbound;

mod client;

pub mod admin;
mod fetch;
mod group;
mod producer;

pub mod consumer;
#[cfg(feature = "metrics")]
mod metrics;
pub mod reader;
pub mod share;

mod transaction;

#[doc(hidden)]
pub mod fuzzing;

#[cfg(test)]
mod import_order;

pub use client::Client;
pub use config::{Config, properties, security};
pub use error::{Error, ErrorCode, ErrorKind, Result};
pub use message::{
    Batch, BatchIntoIter, BatchIter, Header, Headers, Limit, Message, MessageRef, TimestampKind,
};
#[cfg(feature = "metrics")]
pub use metrics::Metrics;
pub use net::TlsConnector;
pub use position::{End, Isolation, Position, Reset, Start};
pub use producer::{
    Acks, Compression, Delivery, DeliveryError, Failures, KeyHash, Outcome, Partitioner, Producer,
    ProducerBuilder, Receipt, SendAll,
};
pub use record::{Field, Record};
pub use topic::TopicPartition;
pub use transaction::{Transaction, TransactionalBuilder, TransactionalProducer};
