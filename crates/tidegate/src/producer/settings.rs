//! What a producer can be told, and the limits that follow from it.

use std::sync::Arc;
use std::time::Duration;

use tidegate_wire::batch::{self, Codec};

use super::partitioner::{KeyHash, Partitioner};
use crate::config::{Config, defaults};
use crate::error::{Error, Result};
use crate::time::Backoff;

/// Which replicas must have a record before it counts as written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Acks {
    /// Every replica that is in sync. Only this survives the loss of the leader.
    #[default]
    All,
    /// The leader alone.
    Leader,
    /// None: a record counts as written once the socket has taken it, and the broker reports nothing.
    None,
}

/// How batches are compressed. A batch that would not shrink is sent as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// Gzip, with levels from 1 to 9. The default level is 6.
    Gzip,
    /// Snappy, which has no levels.
    Snappy,
    /// LZ4, which has no levels.
    Lz4,
    /// Zstandard, with levels up to 22; negative ones are the fastest. The default level is 3.
    Zstd,
}

/// A producer's settings as they were given.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) acks: Acks,
    pub(crate) idempotent: Option<bool>,
    pub(crate) compression: Compression,
    pub(crate) compression_level: Option<i32>,
    pub(crate) linger: Option<Duration>,
    pub(crate) batch_bytes: usize,
    pub(crate) buffer_bytes: usize,
    pub(crate) max_request_bytes: usize,
    pub(crate) max_in_flight: usize,
    pub(crate) delivery_timeout: Duration,
    pub(crate) missing_topic_timeout: Duration,
    pub(crate) create_topics: bool,
    pub(crate) partitioner: Arc<dyn Partitioner>,
}

impl Settings {
    /// The defaults, where the client's properties do not say otherwise.
    pub(crate) fn new(config: &Config) -> Self {
        let given = &config.defaults.producer;
        Self {
            acks: match given.acks {
                None | Some(defaults::Acks::All) => Acks::All,
                Some(defaults::Acks::Leader) => Acks::Leader,
                Some(defaults::Acks::None) => Acks::None,
            },
            idempotent: given.idempotent,
            compression: match given.compression.unwrap_or_default() {
                Codec::None => Compression::None,
                Codec::Gzip => Compression::Gzip,
                Codec::Snappy => Compression::Snappy,
                Codec::Lz4 => Compression::Lz4,
                Codec::Zstd => Compression::Zstd,
            },
            compression_level: given.compression_level,
            linger: given.linger,
            // Just under the 1,048,588 bytes that a broker accepts by default, and the request limit below.
            batch_bytes: given.batch_bytes.unwrap_or(1_000_000),
            buffer_bytes: given.buffer_bytes.unwrap_or(32 << 20),
            // The most that Azure Event Hubs takes without closing the connection.
            max_request_bytes: given.max_request_bytes.unwrap_or(1_046_528),
            max_in_flight: given.max_in_flight.unwrap_or(5),
            delivery_timeout: given.delivery_timeout.unwrap_or(Duration::from_secs(120)),
            missing_topic_timeout: given.missing_topic_timeout.unwrap_or(Duration::from_secs(15)),
            create_topics: given.create_topics.unwrap_or(true),
            partitioner: Arc::new(match given.key_hash {
                None | Some(defaults::KeyHash::Murmur2) => KeyHash::Murmur2,
                Some(defaults::KeyHash::Crc32) => KeyHash::Crc32,
                Some(defaults::KeyHash::Fnv1a) => KeyHash::Fnv1a,
            }),
        }
    }
}

/// Settings that have been checked, in the form in which the producer uses them.
#[derive(Clone, Debug)]
pub(super) struct Limits {
    pub(super) acks: Acks,
    pub(super) idempotent: bool,
    pub(super) compression: batch::Compression,
    /// The most that is compressed on the runtime's own threads.
    pub(super) inline_bytes: usize,
    pub(super) linger: Option<Duration>,
    pub(super) batch_bytes: usize,
    pub(super) buffer_bytes: usize,
    /// What a request can hold besides its own fields.
    pub(super) request_bytes: usize,
    pub(super) max_in_flight: usize,
    pub(super) delivery_timeout: Duration,
    pub(super) missing_topic_timeout: Duration,
    pub(super) create_topics: bool,
    pub(super) backoff: Backoff,
    pub(super) partitioner: Arc<dyn Partitioner>,
}

/// More than the fields of a Produce request take in any version, its client id aside.
const REQUEST_OVERHEAD: usize = 48;

/// Below this, a buffer or a request would hold little but bookkeeping.
const MIN_BYTES: usize = 1024;

/// Above this, a request's length does not fit its prefix.
const MAX_REQUEST_BYTES: usize = i32::MAX as usize;

impl Settings {
    pub(super) fn check(self, config: &Config) -> Result<Limits> {
        let overhead = REQUEST_OVERHEAD + config.client_id.len();
        let idempotent = self.idempotent.unwrap_or(self.acks == Acks::All);
        require(
            !idempotent || self.acks == Acks::All,
            "idempotence needs Acks::All; drop one of the two settings",
        )?;
        require(self.max_in_flight > 0, "max_in_flight must be at least 1")?;
        require(self.batch_bytes > 0, "batch_bytes must be at least 1")?;
        require(self.buffer_bytes >= MIN_BYTES, "buffer_bytes must be at least 1024")?;
        require(
            self.max_request_bytes >= MIN_BYTES.max(2 * overhead),
            "max_request_bytes must be at least 1024, and well above the length of the client id",
        )?;
        require(
            self.delivery_timeout > self.linger.unwrap_or_default(),
            "delivery_timeout must be longer than the linger, and than zero, or no record could leave in time",
        )?;
        Ok(Limits {
            acks: self.acks,
            idempotent,
            compression: self.codec()?,
            inline_bytes: self.inline_bytes(),
            linger: self.linger,
            // A buffer must hold a window of batches and some to spare, or partitions could not share it.
            batch_bytes: self.batch_bytes.min(self.buffer_bytes / 8),
            buffer_bytes: self.buffer_bytes,
            request_bytes: self.max_request_bytes.min(MAX_REQUEST_BYTES) - overhead,
            max_in_flight: self.max_in_flight,
            delivery_timeout: self.delivery_timeout,
            missing_topic_timeout: self.missing_topic_timeout.min(self.delivery_timeout),
            create_topics: self.create_topics,
            backoff: config.backoff,
            partitioner: self.partitioner,
        })
    }

    fn codec(&self) -> Result<batch::Compression> {
        let codec = match self.compression {
            Compression::None => Codec::None,
            Compression::Gzip => Codec::Gzip,
            Compression::Snappy => Codec::Snappy,
            Compression::Lz4 => Codec::Lz4,
            Compression::Zstd => Codec::Zstd,
        };
        batch::Compression::new(codec, self.compression_level).map_err(|cause| {
            Error::config("compression_level does not suit the compression").caused_by(cause)
        })
    }

    /// What each codec gets through in a few hundred microseconds. Less is not worth waking another thread for.
    fn inline_bytes(&self) -> usize {
        match (self.compression, self.compression_level) {
            (Compression::None, _) => usize::MAX,
            (Compression::Snappy | Compression::Lz4, _) => 256 << 10,
            (Compression::Zstd, None | Some(..=3)) => 64 << 10,
            (Compression::Gzip, None | Some(..=6)) => 8 << 10,
            (Compression::Zstd | Compression::Gzip, Some(_)) => 0,
        }
    }
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::config(otherwise)) }
}
