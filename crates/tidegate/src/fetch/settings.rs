//! The settings that readers and consumers share.

use std::time::Duration;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::position::{Isolation, Reset};

/// Less than this leaves no room for a reply's own framing.
const MIN_BUDGET: usize = 16 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) budget: usize,
    pub(crate) low_watermark: usize,
    pub(crate) high_watermark: usize,
    pub(crate) max_unpacked_bytes: usize,
    pub(crate) isolation: Isolation,
    pub(crate) reset: Reset,
    pub(crate) verify_checksums: bool,
    pub(crate) max_wait: Duration,
    pub(crate) lag_interval: Duration,
    pub(crate) stall_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            budget: 64 << 20,
            // A lone partition gets half the high watermark per round trip: 57 MiB/s at 70 ms.
            low_watermark: 4 << 20,
            high_watermark: 8 << 20,
            max_unpacked_bytes: 256 << 20,
            isolation: Isolation::default(),
            reset: Reset::default(),
            verify_checksums: true,
            // Data ends the wait at once, so a long one costs no latency and keeps idling cheap.
            max_wait: Duration::from_secs(5),
            lag_interval: Duration::from_secs(5),
            stall_timeout: Duration::from_secs(60),
        }
    }
}

impl Settings {
    /// The defaults, under whatever the client's properties said.
    pub(crate) fn new(config: &Config) -> Self {
        let (given, usual) = (&config.defaults.fetch, Self::default());
        Self {
            budget: given.budget.unwrap_or(usual.budget),
            isolation: given.isolation.unwrap_or(usual.isolation),
            reset: given.reset.unwrap_or(usual.reset),
            verify_checksums: given.verify_checksums.unwrap_or(usual.verify_checksums),
            max_wait: given.max_wait.unwrap_or(usual.max_wait),
            ..usual
        }
    }

    pub(super) fn check(&self) -> Result<()> {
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

/// Expands, in a builder's `impl`, to the setters of the [`Settings`] at this path under `self`.
macro_rules! setters {
    ($($field:ident).+) => {
        /// The most memory that fetched data may take, over all brokers and partitions. The
        /// default is 64 MiB.
        ///
        /// Only three things can exceed it: the batches that the application is reading or holding,
        /// one oversized reply that a waiting receive needs, and spare buffers for unpacking, of up
        /// to an eighth of it. One reply may take an eighth of it.
        pub fn budget(mut self, bytes: usize) -> Self {
            self.$($field).+.budget = bytes;
            self
        }

        /// A partition with `high` bytes unread is not fetched until it is read down to `low`.
        /// The defaults are 4 and 8 MiB.
        ///
        /// Both shrink in proportion when more partitions have a backlog than the budget can fill.
        pub fn watermarks(mut self, low: usize, high: usize) -> Self {
            self.$($field).+.low_watermark = low;
            self.$($field).+.high_watermark = high;
            self
        }

        /// The most that one compressed batch may unpack to. The default is 256 MiB.
        pub fn max_unpacked_bytes(mut self, bytes: usize) -> Self {
            self.$($field).+.max_unpacked_bytes = bytes;
            self
        }

        /// Which records of transactions are read. The default is committed ones only.
        pub fn isolation(mut self, isolation: $crate::Isolation) -> Self {
            self.$($field).+.isolation = isolation;
            self
        }

        /// What happens when the log no longer holds the position. The default is an error.
        pub fn reset(mut self, policy: $crate::Reset) -> Self {
            self.$($field).+.reset = policy;
            self
        }

        /// Whether each batch is checked against its checksum, as it is by default.
        pub fn verify_checksums(mut self, verify: bool) -> Self {
            self.$($field).+.verify_checksums = verify;
            self
        }

        /// How long a broker may hold a fetch for which it has no data. The default is 5 s.
        ///
        /// It answers as soon as data arrives, so a shorter wait does not lower latency.
        pub fn max_wait(mut self, wait: ::std::time::Duration) -> Self {
            self.$($field).+.max_wait = wait;
            self
        }

        /// How often lag is refreshed for partitions that are not being fetched, and stalls are
        /// looked for. The default is 5 s.
        pub fn lag_interval(mut self, interval: ::std::time::Duration) -> Self {
            self.$($field).+.lag_interval = interval;
            self
        }

        /// How long a partition may have data and make no progress before it is reported as
        /// stalled. The default is 60 s.
        pub fn stall_timeout(mut self, timeout: ::std::time::Duration) -> Self {
            self.$($field).+.stall_timeout = timeout;
            self
        }
    };
}

pub(crate) use setters;
