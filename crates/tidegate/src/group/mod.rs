//! Membership of a consumer group, and its committed offsets. Nothing here reads records.
//!
//! A [`Group`] tells its owner which partitions to start reading and which to give back. The member goes on
//! owning a revoked partition until the owner releases it, and so the owner decides when a
//! revocation is complete.

pub(crate) mod assignor;
mod coordinator;
mod driver;
pub(crate) mod heartbeat;
mod machine;
mod metadata;
mod requests;
mod topics;

pub(crate) use coordinator::CoordinatorConnection;
pub(crate) use driver::Group;
pub(crate) use machine::{Commit, GroupEvent};
pub(crate) use metadata::{GroupMetadata, SharedGroupMetadata};
pub use topics::Topics;
pub(crate) use topics::{Subscription, SubscriptionMetadata};

pub use crate::config::{Assignor, Protocol};
