use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::Conversation;
use crate::config::Stream;
use crate::error::{ErrorKind, Result};
use crate::net::dialogue::Dialogue;
use crate::net::{Connector, Peer};
use crate::time::after;

/// A broker refuses a renewal that comes sooner than this after the last.
const RENEWAL_GAP: Duration = Duration::from_secs(1);

/// A login that the broker lets last for a limited time.
///
/// It is renewed only when there is a request to send. A broker accepts that even after the session has ended, so an
/// idle connection costs nothing.
#[derive(Debug)]
pub(in crate::net) struct Session {
    due: Instant,
    not_before: Instant,
    version: i16,
}

impl Session {
    pub(super) fn new(since: Instant, lifetime: Duration, version: i16, is_renewal: bool) -> Self {
        // At random, so that connections opened together do not all pause together.
        let due = after(since, lifetime.mul_f64(0.8 + fastrand::f64() / 10.0));
        let gap = if is_renewal { RENEWAL_GAP } else { Duration::ZERO };
        // However short the session, the request that waited for this login goes out, or none ever would.
        let now = Instant::now();
        Self { due: due.max(now + RENEWAL_GAP / 20), not_before: now + gap, version }
    }

    pub(in crate::net) fn is_due(&self, at: Instant) -> bool {
        at >= self.due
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
        let conversation =
            Conversation::new(Dialogue { stream, peer, connector }, self.version, true);
        let outcome = timeout(time, conversation.run()).await.unwrap_or_else(|_| {
            Err(peer.error(
                ErrorKind::Timeout,
                format!("no login to {peer} was complete within {time:?}"),
            ))
        });
        outcome.map_err(|error| error.context("cannot renew the session").retriable(true))
    }
}
