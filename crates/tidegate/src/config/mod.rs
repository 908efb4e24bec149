//! Every setting, with its default and its check.
//!
//! A [`Config`] holds the client's own settings, and those that its builders start from. To add one, declare it in a
//! [`settings!`](macros::settings) block, name its properties in [`properties`], and give it a row in
//! `docs/settings.md`.

mod address;
mod client;
mod consumer;
mod dialer;
mod fetch;
mod group;
mod macros;
mod partitioner;
mod producer;
pub mod properties;
pub mod security;
mod share;
mod transaction;

pub(crate) use address::Address;
pub use client::Config;
pub(crate) use client::Threads;
pub(crate) use consumer::{ConsumerSettings, consumer_setters};
pub(crate) use dialer::{Dialer, Stream};
pub(crate) use fetch::{FetchSettings, fetch_setters};
pub use group::{Assignor, Protocol};
pub(crate) use group::{GroupSettings, RANGE, group_setters};
pub(crate) use macros::setter;
pub(crate) use partitioner::Partitioning;
pub use partitioner::{KeyHash, Partitioner};
pub use producer::{Acks, Compression};
pub(crate) use producer::{ProducerSettings, durability_setters, producer_setters};
pub(crate) use share::{ShareSettings, share_setters};
pub(crate) use transaction::{TransactionSettings, transaction_setters};

use crate::error::{Error, Result};

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::config(otherwise)) }
}
