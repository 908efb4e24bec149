//! What properties said about producers, readers and consumers, for their builders to start from.
//!
//! `None` leaves a builder's own default.

use std::time::Duration;

use tidegate_wire::batch::Codec;

use crate::position::{Isolation, Reset};

#[derive(Clone, Debug, Default)]
pub(crate) struct Defaults {
    pub(crate) producer: Producer,
    pub(crate) fetch: Fetch,
    pub(crate) group: Group,
    pub(crate) transaction_timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Producer {
    pub(crate) acks: Option<Acks>,
    pub(crate) idempotent: Option<bool>,
    pub(crate) compression: Option<Codec>,
    /// It is meant for `compression`, and for no other codec.
    pub(crate) compression_level: Option<i32>,
    pub(crate) linger: Option<Duration>,
    pub(crate) batch_bytes: Option<usize>,
    pub(crate) buffer_bytes: Option<usize>,
    pub(crate) max_request_bytes: Option<usize>,
    pub(crate) max_in_flight: Option<usize>,
    pub(crate) delivery_timeout: Option<Duration>,
    pub(crate) missing_topic_timeout: Option<Duration>,
    pub(crate) create_topics: Option<bool>,
    pub(crate) key_hash: Option<KeyHash>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Fetch {
    pub(crate) budget: Option<usize>,
    pub(crate) isolation: Option<Isolation>,
    pub(crate) reset: Option<Reset>,
    pub(crate) verify_checksums: Option<bool>,
    pub(crate) max_wait: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    pub(crate) assignment: Option<Assignment>,
    pub(crate) instance_id: Option<String>,
    pub(crate) session_timeout: Option<Duration>,
    pub(crate) heartbeat_interval: Option<Duration>,
    pub(crate) rebalance_timeout: Option<Duration>,
    pub(crate) commit_interval: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Acks {
    All,
    Leader,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KeyHash {
    Murmur2,
    Crc32,
    Fnv1a,
}

/// A group protocol, with its assignors if any were named.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Assignment {
    Classic(Vec<Assignor>),
    Consumer(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Assignor {
    CooperativeSticky,
    Range,
    RoundRobin,
}
