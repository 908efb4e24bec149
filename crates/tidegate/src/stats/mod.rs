//! What a client is doing, and what it is waiting for: see [`Client::stats`](crate::Client::stats).

mod broker;
mod event;
mod group;
mod health;
mod input;
mod latency;
mod output;
mod registry;
#[cfg(feature = "serde")]
mod serialize;
mod share;
mod traffic;
mod waits;

use std::fmt;

pub(crate) use broker::ConnectionMeter;
pub use broker::{BrokerStats, ConnectionState};
pub use event::{Event, Events};
pub use group::GroupStats;
pub use health::Health;
pub(crate) use health::{FAILING_TIMEOUT, HealthCheck, and_others};
pub use input::{InputPartitionStats, InputStats, InputWait};
pub(crate) use latency::Histogram;
pub use latency::Latency;
pub(crate) use output::OutputCounts;
pub use output::{OutputStats, OutputWait, ProducerStats};
pub(crate) use registry::{Registry, StatsSource};
pub use share::{SharePartitionStats, ShareStats};
pub use traffic::{InFlight, RequestStats, Traffic};
pub(crate) use waits::Waits;

/// A snapshot of a client. Counts and times run from when the client connected.
///
/// `Display` prints a short table, whose layout may change. With the `serde` feature it serializes, with every
/// duration in microseconds under a name that ends in `_us`. Later releases only add fields.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[doc(alias = "Statistics")]
#[doc(alias = "statistics.interval.ms")]
#[doc(alias = "stats_cb")]
pub struct Stats {
    traffic: Traffic,
    brokers: Vec<BrokerStats>,
    pub(crate) metadata_error: Option<String>,
    pub(crate) producers: Vec<ProducerStats>,
    pub(crate) inputs: Vec<InputStats>,
    pub(crate) groups: Vec<GroupStats>,
    pub(crate) shares: Vec<ShareStats>,
}

impl Stats {
    /// Requests to all brokers together.
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// Each broker or bootstrap address that the client has dialled.
    pub fn brokers(&self) -> &[BrokerStats] {
        &self.brokers
    }

    /// Why the latest refresh of metadata failed, until one succeeds. Brokers may be connected all the same, as when
    /// they belong to another cluster. Once the client is closed, or its runtime has shut down, it says so.
    pub fn metadata_error(&self) -> Option<&str> {
        self.metadata_error.as_deref()
    }

    /// Each live producer.
    pub fn producers(&self) -> &[ProducerStats] {
        &self.producers
    }

    /// Each live reader and consumer.
    pub fn inputs(&self) -> &[InputStats] {
        &self.inputs
    }

    /// Each live consumer's membership of its group.
    pub fn groups(&self) -> &[GroupStats] {
        &self.groups
    }

    /// Each live share consumer.
    pub fn shares(&self) -> &[ShareStats] {
        &self.shares
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        broker::write_table(f, &self.brokers)?;
        if let Some(error) = &self.metadata_error {
            writeln!(f, "cannot refresh metadata: {error}")?;
        }
        for producer in &self.producers {
            write!(f, "\n{producer}")?;
        }
        for input in &self.inputs {
            write!(f, "\n{input}")?;
        }
        for group in &self.groups {
            write!(f, "\n{group}")?;
        }
        for share in &self.shares {
            write!(f, "\n{share}")?;
        }
        Ok(())
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
