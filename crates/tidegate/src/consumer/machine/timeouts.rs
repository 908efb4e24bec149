//! The settings that the machine's timers follow.

use std::time::Duration;

use crate::config::{Config, ConsumerSettings};
use crate::time::Backoff;

/// An offset is refreshed within two rounds of its last commit, and a minute is the shortest retention that a broker
/// can have.
const REFRESH_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeouts {
    pub(super) commit_interval: Duration,
    pub(super) refresh_interval: Duration,
    pub(super) revoke: Duration,
    pub(super) rebalance: Duration,
    pub(super) request: Duration,
    pub(super) close: Duration,
    /// Set if the member is to leave over a stall.
    pub(super) stall: Option<Duration>,
    pub(super) backoff: Backoff,
}

impl Timeouts {
    pub(crate) fn new(settings: &ConsumerSettings, config: &Config) -> Self {
        Self {
            commit_interval: settings.commit_interval,
            refresh_interval: REFRESH_INTERVAL,
            revoke: settings.revoke_timeout(),
            rebalance: settings.group.rebalance_timeout,
            request: config.request_timeout,
            close: config.close_timeout,
            stall: settings.leave_when_stalled.then_some(settings.fetch.stall_timeout),
            backoff: config.backoff,
        }
    }
}
