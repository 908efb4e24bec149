//! The settings of a consumer.

use std::time::Duration;

use super::macros::settings;
use super::{Config, FetchSettings, GroupSettings};
use crate::error::{Error, Result};

settings! {
    #[derive(Clone, Debug)]
    pub(crate) struct ConsumerSettings {
        group: GroupSettings = GroupSettings::default(),
        fetch: FetchSettings = FetchSettings::default(),
    }

    macro consumer_setters(self.settings) {
        /// How long a hand-over waits for unfinished work, which the next owner then repeats. It must
        /// be below the rebalance timeout. The default is half of that, and so 30 s.
        revoke_timeout: Option<Duration> = None => |timeout: Duration| Some(timeout),

        /// How many Acks a partition may have handed out, counting from its oldest unfinished one. When
        /// that many are out, the partition waits. The default is 16,384.
        #[doc(alias = "max.poll.records")]
        // At a million records a second, this covers 16 ms of an output's latency.
        ack_window: usize = 16_384,

        /// How soon finished work is committed, and so about how much a crash repeats. The default is
        /// 1 s. Nothing is sent while nothing finishes.
        #[doc(alias = "auto.commit.interval.ms")]
        commit_interval: Duration = Duration::from_secs(1),

        /// Whether to leave the group, and fail every receive, when a partition has been
        /// [stalled](Self::stall_timeout). By default that is only reported: a slow member is not a dead one.
        leave_when_stalled: bool = false,
    }
}

impl ConsumerSettings {
    pub(crate) fn new(group: &str, config: &Config) -> Self {
        Self { group: GroupSettings::new(group, config), ..config.consumer.clone() }
    }

    pub(crate) fn revoke_timeout(&self) -> Duration {
        self.revoke_timeout.unwrap_or(self.group.rebalance_timeout / 2)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.group.check()?;
        let (revoke, rebalance) = (self.revoke_timeout(), self.group.rebalance_timeout);
        let problem = if self.ack_window == 0 {
            "ack_window is zero, so no record could be received".to_owned()
        } else if self.commit_interval < Duration::from_millis(1) {
            "commit_interval must be at least 1 ms".to_owned()
        } else if revoke >= rebalance {
            format!(
                "revoke_timeout ({revoke:?}) must be below rebalance_timeout ({rebalance:?}), \
                 or a slow hand-over would cost the member all its partitions"
            )
        } else {
            return Ok(());
        };
        Err(Error::config(problem))
    }
}
