//! What ties a request to its key, its versions and its response.

use std::fmt::Debug;

use super::reader::Decode;
use super::writer::Encode;

/// A message that a client sends.
#[expect(private_bounds, reason = "only generated messages implement it")]
pub trait Request: Encode + Debug + Send + Sync + 'static {
    /// The API that this request calls.
    const API: Api;
    /// What the broker answers with.
    type Response: Response;
}

/// A message that a broker answers with.
#[expect(private_bounds, reason = "only generated messages implement it")]
pub trait Response: Decode + Debug + Send + Sync + 'static {
    /// For how many milliseconds the broker will ignore the connection.
    fn throttle_time_ms(&self) -> i32 {
        0
    }
}

/// One of Kafka's APIs, and the versions of it that this crate supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Api {
    /// The number that identifies it in a request header.
    pub key: i16,
    /// Kafka's name for it, such as `Fetch`.
    pub name: &'static str,
    /// The oldest version.
    pub min_version: i16,
    /// The newest stable version.
    pub max_version: i16,
    /// The first version with compact lengths and tagged fields, or `i16::MAX` if there is none.
    pub flexible_from: i16,
}

impl Api {
    pub(super) fn supports(&self, version: i16) -> bool {
        (self.min_version..=self.max_version).contains(&version)
    }

    pub(super) fn is_flexible(&self, version: i16) -> bool {
        version >= self.flexible_from
    }
}
