//! The settings of producers, plain and transactional.

use std::time::Duration;

use tidegate_wire::batch::{self, Codec};

use super::macros::settings;
use super::{Config, KeyHash, Partitioning, require};
use crate::error::{Error, Result};

/// More than the fields of a Produce request take in any version, its client id aside.
const REQUEST_OVERHEAD: usize = 48;

/// Below this, a buffer or a request would hold little but bookkeeping.
const MIN_BYTES: usize = 1024;

/// Just under the 1,048,588 bytes that a broker accepts by default, and `max_request_bytes`.
const BATCH_BYTES: usize = 1_000_000;

/// Without replies, a batch above the topic's `max.message.bytes` is lost unseen. This is the Java client's size, so
/// it fits every topic that works with that client's defaults.
const UNANSWERED_BATCH_BYTES: usize = 16 << 10;

settings! {
    /// A producer's settings as they were given.
    #[derive(Clone, Debug)]
    pub(crate) struct ProducerSettings {
        /// How often a batch may be sent again. It holds only without idempotence, where a retry can repeat records.
        retries: Option<u32> = None,
        compression: Compression = Compression::None,
    }

    macro producer_setters(self.settings) {
        /// The level of [`Compression::Gzip`] or [`Compression::Zstd`].
        #[doc(alias = "compression.level")]
        #[doc(alias = "compression.gzip.level")]
        #[doc(alias = "compression.zstd.level")]
        compression_level: Option<i32> = None => |level: i32| Some(level),

        /// Makes every batch wait this long for more records, unless it fills, a flush comes or the buffer runs short.
        ///
        /// By default a batch is sent at once when traffic is light or you await it, and otherwise within 5 ms or when
        /// its broker is free.
        #[doc(alias = "linger.ms", alias = "queue.buffering.max.ms")]
        linger: Option<Duration> = None => |linger: Duration| Some(linger),

        /// The size at which a batch is full, before compression. A larger record travels alone.
        /// Default: 1,000,000, or 16,384 with [`Acks::None`](crate::Acks::None), where a broker cannot say that a
        /// batch was too large.
        /// It is held to an eighth of the buffer, and to what fits a request.
        #[doc(alias = "batch.size")]
        batch_bytes: Option<usize> = None => |bytes: usize| Some(bytes),

        /// The memory for batches that are queued, in flight or waiting to be retried. Default: 32 MiB.
        ///
        /// One partition can take half of it, and all brokers together about three quarters. A fifth is kept for the
        /// brokers that answer, however many hang.
        #[doc(alias = "buffer.memory", alias = "queue.buffering.max.kbytes")]
        buffer_bytes: usize = 32 << 20,

        /// The largest request, and so the largest record, before compression. Default: 1,046,528.
        #[doc(alias = "max.request.size", alias = "message.max.bytes")]
        // The most that Azure Event Hubs takes without closing the connection.
        max_request_bytes: usize = 1_046_528,

        /// How many requests each broker may have unanswered.
        ///
        /// By default that is 5 for full requests. Others take only as many as cover the round trip, since a broker
        /// serves them one at a time. A limit that you set is used in full.
        ///
        /// It may be higher with idempotence too: each partition still keeps to five batches.
        #[doc(alias = "max.in.flight.requests.per.connection", alias = "max.in.flight")]
        max_in_flight: Option<usize> = None => |requests: usize| Some(requests),

        /// How long after its admission a record fails, if it has not been written. Default: 2 minutes.
        ///
        /// The records of a batch share the deadline of its first.
        #[doc(alias = "delivery.timeout.ms", alias = "message.timeout.ms")]
        delivery_timeout: Duration = Duration::from_secs(120),

        /// Replaces the delivery timeout, if it is shorter, for a topic or partition that the cluster says does not
        /// exist and that this producer has never seen. Default: 15 seconds, since it may be about to appear.
        #[doc(alias = "topic.metadata.propagation.max.ms")]
        missing_topic_timeout: Duration = Duration::from_secs(15),

        /// Whether a broker may create a missing topic, if its `auto.create.topics.enable` is on. Default: yes.
        #[doc(alias = "allow.auto.create.topics")]
        create_topics: bool = true,

        /// How a record's partition is chosen. Default: [`KeyHash::Murmur2`](crate::KeyHash::Murmur2), as in Java.
        #[doc(alias = "partitioner.class", alias = "partitioner.ignore.keys")]
        partitioner: Partitioning = Partitioning::KeyHash(KeyHash::Murmur2)
            => |partitioner: impl Partitioner| crate::config::Partitioning::new(partitioner),
    } and {
        /// How batches are compressed. Default: not at all.
        #[doc(alias = "compression.type", alias = "compression.codec")]
        pub fn compression(mut self, compression: Compression) -> Self {
            // A level belongs to the codec that it was given for, perhaps by the client's properties.
            let previous = self.settings.compression;
            if previous != compression && previous != Compression::None {
                self.settings.compression_level = None;
            }
            self.settings.compression = compression;
            self
        }
    }

    // A transactional producer has no choice in these.
    macro durability_setters(self.settings) {
        /// Which replicas must have a record. Default: [`Acks::All`]. Any other turns idempotence off.
        #[doc(alias = "request.required.acks")]
        acks: Acks = Acks::All,

        /// Whether brokers drop repeats and enforce order. Default: on with [`Acks::All`], which it needs.
        ///
        /// Without it a retry can store a record twice and, unless [`max_in_flight`](Self::max_in_flight) is 1, out of
        /// order.
        #[doc(alias = "enable.idempotence")]
        idempotent: Option<bool> = None => |idempotent: bool| Some(idempotent),
    }
}

impl ProducerSettings {
    pub(crate) fn new(config: &Config) -> Self {
        config.producer.clone()
    }

    pub(crate) fn validate(&self, config: &Config) -> Result<()> {
        require(
            !self.is_idempotent() || self.acks == Acks::All,
            "idempotence needs Acks::All; drop one of the two settings",
        )?;
        require(self.max_in_flight != Some(0), "max_in_flight must be at least 1")?;
        require(self.batch_size() > 0, "batch_bytes must be at least 1")?;
        require(self.buffer_bytes >= MIN_BYTES, "buffer_bytes must be at least 1024")?;
        require(
            self.max_request_bytes >= MIN_BYTES.max(2 * config.produce_overhead()),
            "max_request_bytes must be at least 1024, and well above the length of the client id",
        )?;
        require(
            self.delivery_timeout > self.linger.unwrap_or_default(),
            "delivery_timeout must be longer than the linger, and than zero, or no record could leave in time",
        )
    }

    pub(crate) fn batch_size(&self) -> usize {
        let default = if self.acks == Acks::None { UNANSWERED_BATCH_BYTES } else { BATCH_BYTES };
        self.batch_bytes.unwrap_or(default)
    }

    pub(crate) fn is_idempotent(&self) -> bool {
        self.idempotent.unwrap_or(self.acks == Acks::All)
    }
}

impl Config {
    /// The bytes of a Produce request that are not its topics and batches.
    pub(crate) fn produce_overhead(&self) -> usize {
        REQUEST_OVERHEAD + self.client_id.len()
    }
}

/// Which replicas must have a record before it counts as written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "RequiredAcks")]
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
#[doc(alias = "CompressionType", alias = "CompressionCodec")]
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

impl Compression {
    /// Fails if the codec has no such level.
    pub(crate) fn with_level(self, level: Option<i32>) -> Result<batch::Compression> {
        let codec = match self {
            Self::None => Codec::None,
            Self::Gzip => Codec::Gzip,
            Self::Snappy => Codec::Snappy,
            Self::Lz4 => Codec::Lz4,
            Self::Zstd => Codec::Zstd,
        };
        batch::Compression::new(codec, level).map_err(|cause| {
            Error::config("compression_level does not suit the compression").caused_by(cause)
        })
    }
}
