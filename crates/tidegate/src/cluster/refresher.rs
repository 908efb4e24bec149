//! The task that keeps metadata fresh.

use std::sync::Arc;
use std::time::Duration;

use tidegate_wire::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse,
};
use tokio::time::{Instant, timeout_at};

use super::Shared;
use super::interest::{Urgency, Wanted};
use super::metadata::News;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::net::{Call, Connection};
use crate::time::after;

/// Any broker can answer, so one that hangs is soon passed over. Each timeout in a row doubles this.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);

/// After this many refreshes that were asked for and brought no news, another broker is asked. One that is cut off
/// from the controller goes on describing the past.
const FRUITLESS_LIMIT: u32 = 4;

pub(super) struct Refresher {
    shared: Arc<Shared>,
    patience: Duration,
    /// Rounds in a row that failed or brought no news.
    fruitless: u32,
}

impl Refresher {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, patience: FIRST_PATIENCE, fruitless: 0 }
    }

    pub(super) async fn run(mut self) {
        loop {
            self.wait_until_due().await;
            let wanted = self.shared.interests.lock().begin_round();
            let outcome = self.ask(&wanted).await;
            self.publish(outcome, &wanted);
        }
    }

    async fn wait_until_due(&mut self) {
        let config = &self.shared.connector.config;
        let last = Instant::now();
        let soon = after(
            last,
            config.backoff.delay(self.fruitless.saturating_add(1), &mut fastrand::Rng::new()),
        );
        loop {
            let due = match self.shared.interests.lock().urgency {
                Urgency::Now => return,
                Urgency::Soon => soon,
                Urgency::Routine => after(last, config.metadata_max_age),
            };
            if timeout_at(due, self.shared.wake_refresher.notified()).await.is_err() {
                break;
            }
        }
        // A quiet spell ends the trouble that the back-off was for.
        if last.elapsed() > config.backoff.max.saturating_mul(2) {
            self.fruitless = 0;
        }
    }

    async fn ask(&self, wanted: &Wanted) -> Result<(Vec<MetadataResponse>, i16)> {
        let connection = self.shared.anchor.connect(&self.shared).await?;
        let mut replies = Vec::new();
        for request in Self::requests(wanted) {
            replies.push(self.exchange(&connection, &request).await?);
        }
        Ok((replies, connection.version::<MetadataRequest>()?))
    }

    /// Creation is allowed for a whole request, so the topics that may need it are asked for apart.
    fn requests(wanted: &Wanted) -> Vec<MetadataRequest> {
        let (to_create, to_read): (Vec<_>, Vec<_>) =
            wanted.topics.iter().partition(|(_, create)| **create);
        let request = |topics: Option<Vec<(&Arc<str>, _)>>, allow_auto_topic_creation| {
            let named = |(name, _): (&Arc<str>, _)| MetadataRequestTopic {
                name: Some(name.to_string()),
                ..Default::default()
            };
            let topics = topics.map(|topics| topics.into_iter().map(named).collect());
            MetadataRequest { topics, allow_auto_topic_creation, ..Default::default() }
        };

        let mut requests = Vec::new();
        if wanted.everything {
            requests.push(request(None, false));
        }
        // Named even beside everything, because only then does the broker say why one is missing.
        if !to_read.is_empty() || (requests.is_empty() && to_create.is_empty()) {
            requests.push(request(Some(to_read), false));
        }
        if !to_create.is_empty() {
            requests.push(request(Some(to_create), true));
        }
        requests
    }

    async fn exchange(
        &self,
        connection: &Connection,
        request: &MetadataRequest,
    ) -> Result<MetadataResponse> {
        let patience = self.patience.min(self.shared.connector.config.request_timeout);
        let reply = connection.send(request, Call::new().timeout(patience)).await?;
        let peer = connection.peer();
        Error::check(reply.error_code, None, format_args!("{peer} gave no metadata"))?;
        self.shared.metadata.borrow().check_origin(&reply, peer)?;
        if reply.brokers.is_empty() {
            return Err(peer.error(
                ErrorKind::Network,
                format!("{peer} knows of no brokers; it may be starting"),
            ));
        }
        Ok(reply)
    }

    fn publish(&mut self, outcome: Result<(Vec<MetadataResponse>, i16)>, wanted: &Wanted) {
        let failure = outcome.as_ref().err().cloned();
        let (mut news, mut unsettled) = (News::default(), false);
        self.shared.update(|metadata| {
            if metadata.is_closed() {
                return false;
            }
            if let Ok((replies, version)) = outcome {
                news = metadata.absorb(replies, version, wanted);
            }
            (metadata.round, metadata.failure) = (wanted.round, failure.clone());
            unsettled = metadata.is_unsettled(wanted);
            true
        });

        self.fruitless = if news.changed { 0 } else { self.fruitless.wrapping_add(1) };
        if let Some(error) = &failure {
            tracing::debug!(%error, "cannot refresh metadata");
            if error.kind() == ErrorKind::Timeout {
                self.patience = self.patience.saturating_mul(2);
            }
            if error.code() == Some(ErrorCode::REBOOTSTRAP_REQUIRED) {
                self.shared.anchor.prefer_seeds();
            }
        } else {
            self.patience = FIRST_PATIENCE.max(self.patience / 2);
        }
        if failure.is_some()
            || news.stale
            || self.fruitless % FRUITLESS_LIMIT == FRUITLESS_LIMIT - 1
        {
            self.shared.anchor.release();
        }
        if failure.is_some() || news.stale || unsettled {
            self.shared.interests.lock().ask(Urgency::Soon);
        }
    }
}
