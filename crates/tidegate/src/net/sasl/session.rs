use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::Authenticator;
use crate::config::Stream;
use crate::error::{ErrorKind, Result};
use crate::net::serial::SerialChannel;
use crate::net::{Connector, Peer};
use crate::time::after;

/// A broker refuses a renewal that comes sooner than this after the last.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// A login that the broker lets last for a limited time.
///
/// It is renewed only when there is a request to send. A broker accepts that even after the session has ended, so an
/// idle connection costs nothing.
#[derive(Debug)]
pub(in crate::net) struct SaslSession {
    renew_at: Instant,
    not_before: Instant,
    version: i16,
}

impl SaslSession {
    pub(super) fn new(since: Instant, lifetime: Duration, version: i16, is_renewal: bool) -> Self {
        // At random, so that connections opened together do not all pause together.
        let renew_at = after(since, lifetime.mul_f64(0.8 + fastrand::f64() / 10.0));
        let gap = if is_renewal { MIN_RENEWAL_INTERVAL } else { Duration::ZERO };
        // However short the session, the request that waited for this login goes out, or none ever would.
        let now = Instant::now();
        Self {
            renew_at: renew_at.max(now + MIN_RENEWAL_INTERVAL / 20),
            not_before: now + gap,
            version,
        }
    }

    pub(in crate::net) fn is_due(&self, at: Instant) -> bool {
        at >= self.renew_at
    }

    /// Any failure is worth a new connection, where the broker does not insist on the same principal.
    pub(in crate::net) async fn renew(
        self,
        stream: &mut Stream,
        peer: &Peer,
        connector: &Connector,
    ) -> Result<Option<Self>> {
        if Instant::now() < self.not_before {
            sleep_until(self.not_before).await;
        }
        let time = connector.config.connect_timeout;
        let authenticator =
            Authenticator::new(SerialChannel { stream, peer, connector }, self.version, true);
        let outcome = timeout(time, authenticator.run()).await.unwrap_or_else(|_| {
            Err(peer.error(
                ErrorKind::Timeout,
                format!("timed out after {time:?} waiting for the SASL login to {peer}"),
            ))
        });
        outcome.map_err(|error| error.context("cannot renew the session").retriable(true))
    }
}
