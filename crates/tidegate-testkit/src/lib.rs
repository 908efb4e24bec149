//! A Kafka cluster inside your test's process, with faults on demand.
//!
//! It speaks Kafka's protocol, so any client can use it: over loopback TCP, or in memory, where it
//! also runs on tokio's paused clock and a minute of timeouts takes no time. It starts no thread,
//! and the same seed and inputs give the same run.
//!
//! ```
//! use tidegate_testkit::{Api, Cluster, Fault, Record};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! let cluster = Cluster::builder().brokers(3).topic("orders", 6).in_memory().start().await?;
//! cluster.append("orders", 0, [Record::new("first"), Record::new("second")]);
//!
//! // The next write is stored, but its connection is cut before the reply.
//! cluster.inject(Fault::cut_reply().api(Api::Produce).times(1));
//!
//! // Give `cluster.bootstrap()` and `cluster.dialer()` to the client under test, then look:
//! assert_eq!(cluster.records("orders", 0).len(), 2);
//! # Ok(())
//! # }
//! ```
//!
//! [`Cluster`] has the controls and the inspection, and [`Fault`] the things that can go wrong
//! with a request. The feature `registry` adds `SchemaRegistry`, a small schema registry.
//!
//! What this documentation shows stays compatible in every later release. Items that are hidden
//! from it serve Tidegate's own tests, and may change or go. So may the text of errors and panics,
//! the ids that the cluster makes up, and the run that a given seed leads to.

mod api;
mod builder;
mod cluster;
mod fault;
mod group;
mod log;
mod net;
#[cfg(feature = "registry")]
mod registry;
mod request_log;
mod state;

pub use api::Api;
pub use builder::{ClusterBuilder, Release, Topic};
pub use cluster::{Cluster, Member};
pub use fault::{Fault, Injected};
pub use log::Record;
pub use net::{Dial, Socket};
#[cfg(feature = "registry")]
pub use registry::SchemaRegistry;
#[doc(hidden)]
pub use request_log::{Request, RequestedPartition};
