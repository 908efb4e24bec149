//! The settings of a share consumer.

use std::sync::Arc;
use std::time::Duration;

use super::macros::settings;
use super::{Config, FetchSettings};
use crate::error::{Error, Result};
use crate::time::Backoff;

/// A stop has to wait for a fetch that is parked, so this is far shorter than a reader's wait.
const MAX_WAIT: Duration = Duration::from_millis(500);

settings! {
    #[derive(Clone, Debug)]
    pub(crate) struct ShareSettings {
        group: Arc<str> = Arc::default(),
        fetch: FetchSettings = FetchSettings::default(),
        // Five attempts then span half a minute.
        failure_backoff: Backoff = Backoff { min: Duration::from_secs(2), max: Duration::from_secs(60) },
    }

    macro share_setters(self.settings) {
        /// The most records that this member has acquired and not finished, over all brokers. It is
        /// also how many handlers [`for_each`](crate::share::ShareConsumer::for_each) runs at once.
        /// The default is 500.
        #[doc(alias = "max.poll.records")]
        max_in_progress: usize = 500,

        /// For how long the lock on an unfinished record is renewed. After that it expires, and the
        /// record goes to any member again. The default is 5 min, and zero turns renewal off.
        #[doc(alias = "RENEW")]
        max_renewal: Duration = Duration::from_secs(300),

        /// How often the broker delivers a record before it gives up, which tells this member which
        /// attempt is the last. It changes nothing on the broker. The default is the group's
        /// `share.delivery.count.limit` if that can be read, and otherwise 5.
        delivery_limit: Option<u16> = None => |attempts: u16| Some(attempts),
    } and {
        /// How long [`for_each`](crate::share::ShareConsumer::for_each) keeps a record that has
        /// failed, before it releases it. The wait doubles from `min` to `max` with each delivery,
        /// and for as long as every record fails. The defaults are 2 s and 60 s.
        pub fn failure_backoff(mut self, min: Duration, max: Duration) -> Self {
            self.settings.failure_backoff = crate::time::Backoff { min, max };
            self
        }

        /// The memory for fetched records that have not been received. The default is 64 MiB.
        ///
        /// With its spare buffers the client stays within this and a quarter. Beyond that come a
        /// little for each partition and connection, the batch that is being received, one
        /// oversized reply, and the messages that you hold.
        #[doc(alias = "fetch.max.bytes")]
        pub fn budget(mut self, budget: usize) -> Self {
            self.settings.fetch.budget = budget;
            self
        }

        /// The most that one compressed batch may unpack to. The default is 256 MiB.
        pub fn max_unpacked_bytes(mut self, max_unpacked_bytes: usize) -> Self {
            self.settings.fetch.max_unpacked_bytes = max_unpacked_bytes;
            self
        }

        /// How long a broker may hold a fetch while no record of it is unfinished. The default is
        /// 500 ms. It answers as soon as a record arrives, but a stop may take this long.
        #[doc(alias = "fetch.max.wait.ms")]
        pub fn max_wait(mut self, max_wait: Duration) -> Self {
            self.settings.fetch.max_wait = max_wait;
            self
        }
    }
}

impl ShareSettings {
    pub(crate) fn new(group: &str, config: &Config) -> Self {
        let mut fetch = FetchSettings::new(config);
        fetch.max_wait = fetch.max_wait.min(MAX_WAIT);
        Self { group: group.into(), fetch, ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.fetch.check()?;
        let problem = if self.group.trim().is_empty() || self.group.len() > i16::MAX as usize {
            "the group's id must be 1 to 32767 bytes, and not blank"
        } else if !(1..=i32::MAX as usize).contains(&self.max_in_progress) {
            "max_in_progress must be 1 to 2147483647"
        } else if self.delivery_limit == Some(0) {
            "delivery_limit must be at least 1"
        } else if self.failure_backoff.min > self.failure_backoff.max {
            "the least failure_backoff must not be above the greatest"
        } else {
            return Ok(());
        };
        Err(Error::config(problem))
    }
}
