//! An Apache Kafka client for async Rust.

// Each module imports only from the paragraphs above its own.
mod error;
mod message;
mod position;
mod record;
mod time;
mod topic;

mod config;
mod runtime;
pub mod stats;

mod net;

mod cluster;

mod client;

pub mod admin;
mod fetch;
mod group;
mod producer;

pub mod consumer;
#[cfg(feature = "metrics")]
mod metrics;
pub mod reader;

mod transaction;

pub use client::Client;
pub use config::{Config, properties, security};
pub use error::{Error, ErrorCode, ErrorKind, Result};
pub use fetch::*;
pub use message::*;
#[cfg(feature = "metrics")]
pub use metrics::Metrics;
pub use position::*;
pub use producer::*;
pub use record::*;
pub use topic::TopicPartition;
pub use transaction::*;
