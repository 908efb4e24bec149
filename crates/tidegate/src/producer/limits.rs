//! The limits that follow from a producer's settings.

use std::time::Duration;

use tidegate_wire::batch;

use crate::config::{Acks, Compression, Config, Partitioning, ProducerSettings};
use crate::error::Result;
use crate::time::Backoff;

/// Settings that have been checked, in the form in which the producer uses them.
#[derive(Clone, Debug)]
pub(super) struct Limits {
    pub(super) acks: Acks,
    pub(super) idempotent: bool,
    /// How often a batch may be sent again, if anything but its deadline limits that.
    pub(super) retries: Option<u32>,
    pub(super) compression: batch::Compression,
    /// The most that is compressed on the runtime's own threads.
    pub(super) inline_bytes: usize,
    /// How many requests for one broker may be sealed at once.
    pub(super) max_sealing: usize,
    pub(super) linger: Option<Duration>,
    pub(super) batch_bytes: usize,
    pub(super) buffer_bytes: usize,
    /// What a request can hold besides its own fields.
    pub(super) request_bytes: usize,
    pub(super) max_in_flight: usize,
    /// Whether it keeps fewer in flight where more would only queue at the broker.
    pub(super) adapts_in_flight: bool,
    pub(super) delivery_timeout: Duration,
    pub(super) missing_topic_timeout: Duration,
    pub(super) create_topics: bool,
    pub(super) backoff: Backoff,
    pub(super) partitioner: Partitioning,
}

/// Above this, a request's length does not fit its prefix.
const MAX_REQUEST_BYTES: usize = i32::MAX as usize;

/// As many as one partition can use with idempotence.
const MAX_IN_FLIGHT: usize = 5;

impl ProducerSettings {
    pub(super) fn check(self, config: &Config) -> Result<Limits> {
        self.validate(config)?;
        Ok(Limits {
            acks: self.acks,
            idempotent: self.is_idempotent(),
            retries: self.retries.filter(|_| !self.is_idempotent()),
            compression: self.compression.with_level(self.compression_level)?,
            inline_bytes: self.inline_bytes(),
            max_sealing: config.compression_thread_count(),
            linger: self.linger,
            // A buffer must hold a window of batches and some to spare, or partitions could not share it.
            batch_bytes: self.batch_size().min(self.buffer_bytes / 8),
            buffer_bytes: self.buffer_bytes,
            request_bytes: self.max_request_bytes.min(MAX_REQUEST_BYTES)
                - config.produce_overhead(),
            max_in_flight: self.max_in_flight.unwrap_or(MAX_IN_FLIGHT),
            adapts_in_flight: self.max_in_flight.is_none(),
            delivery_timeout: self.delivery_timeout,
            missing_topic_timeout: self.missing_topic_timeout.min(self.delivery_timeout),
            create_topics: self.create_topics,
            backoff: config.backoff,
            partitioner: self.partitioner,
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
