//! The settings that readers and consumers share.

use std::time::Duration;

use super::Config;
use super::macros::settings;
use crate::error::{Error, Result};
use crate::position::{Isolation, Reset, ResetPolicy};

/// Less than this leaves no room for a reply's own framing.
const MIN_BUDGET: usize = 16 << 10;

settings! {
    #[derive(Clone, Debug)]
    pub(crate) struct FetchSettings {
        // A lone partition gets half the high watermark per round trip: 57 MiB/s at 70 ms.
        low_watermark: usize = 4 << 20,
        high_watermark: usize = 8 << 20,
    }

    macro fetch_setters(self.settings.fetch) {
        /// The memory for fetched records, packed and unpacked, over all brokers and partitions.
        /// The default is 64 MiB.
        ///
        /// With its spare buffers the client stays within this and a quarter. Beyond that come a
        /// little for each partition and connection, the batch that each thread is reading, one
        /// oversized reply that a waiting receive needs, and the messages that you hold.
        #[doc(alias = "queued.max.messages.kbytes", alias = "fetch.max.bytes")]
        budget: usize = 64 << 20,

        /// The most that one compressed batch may unpack to. The default is 256 MiB.
        max_unpacked_bytes: usize = 256 << 20,

        /// Which records of transactions are read. The default is committed ones only.
        #[doc(alias = "isolation.level")]
        isolation: Isolation = Isolation::default(),

        /// What happens when the log no longer holds the position. The default is an error.
        #[doc(alias = "auto.offset.reset")]
        reset: ResetPolicy = Reset::default().into() => |reset: Reset| reset.into(),

        /// Whether each batch is checked against its checksum, as it is by default.
        #[doc(alias = "check.crcs")]
        verify_checksums: bool = true,

        /// How long a broker may hold a fetch for which it has no data. The default is 5 s.
        ///
        /// It answers as soon as data arrives, so a shorter wait does not lower latency.
        #[doc(alias = "fetch.max.wait.ms", alias = "fetch.wait.max.ms")]
        // Data ends the wait at once, so a long one costs no latency and keeps idling cheap.
        max_wait: Duration = Duration::from_secs(5),

        /// How often lag is refreshed for partitions that are not being fetched, and stalls are
        /// looked for. The default is 5 s.
        lag_interval: Duration = Duration::from_secs(5),

        /// How long a partition may have data and make no progress before it is reported as
        /// stalled. The default is 60 s.
        stall_timeout: Duration = Duration::from_secs(60),
    } and {
        /// A partition with `high` bytes unread is not fetched until it is read down to `low`.
        /// The defaults are 4 and 8 MiB.
        ///
        /// Both shrink in proportion when more partitions have a backlog than the budget can fill,
        /// and least for those that are read fastest.
        #[doc(alias = "max.partition.fetch.bytes", alias = "queued.min.messages")]
        pub fn watermarks(mut self, low: usize, high: usize) -> Self {
            self.settings.fetch.low_watermark = low;
            self.settings.fetch.high_watermark = high;
            self
        }
    }
}

impl FetchSettings {
    pub(crate) fn new(config: &Config) -> Self {
        config.consumer.fetch.clone()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { budget, low_watermark: low, high_watermark: high, .. } = *self;
        let millisecond = Duration::from_millis(1);
        let problem = if budget < MIN_BUDGET {
            format!("a fetch budget of {budget} bytes is too small; the least is {MIN_BUDGET}")
        } else if high == 0 || low > high {
            format!(
                "the watermarks are {low} and {high} bytes; \
                 the high one must be positive, and no less than the low one"
            )
        } else if self.max_unpacked_bytes == 0 {
            "max_unpacked_bytes is zero, so no compressed batch could be read".to_owned()
        } else if self.max_wait < millisecond || self.lag_interval < millisecond {
            "max_wait and lag_interval must be at least 1 ms, or an idle client would spin".into()
        } else {
            return Ok(());
        };
        Err(Error::config(problem))
    }
}
