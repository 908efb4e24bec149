//! Membership of a consumer group, and its committed offsets. Nothing here reads records.
//!
//! A [`Group`] tells its owner which partitions to take up and which to give back. It goes on
//! claiming a revoked partition until the owner releases it, and so the owner decides when a
//! hand-over is complete.

mod assignor;
mod badge;
mod driver;
mod exchange;
mod machine;
mod topics;

pub(crate) use badge::{Badge, Credentials};
pub(crate) use driver::Group;
pub(crate) use machine::{Commit, News};
pub(crate) use topics::Subscription;
pub use topics::Topics;

pub(crate) use crate::config::GroupSettings as Settings;
pub use crate::config::{Assignor, Protocol};
