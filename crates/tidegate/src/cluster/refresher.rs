//! The task that keeps metadata fresh.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tidegate_wire::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse,
};
use tokio::time::{Instant, timeout_at};
use tracing::debug;
use tracing::field::display;

use super::Shared;
use super::interest::{RefreshScope, Urgency};
use super::metadata::MergeResult;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::log;
use crate::net::{Call, Connection};
use crate::time::after;

/// Any broker can answer, so one that hangs is soon replaced. Each timeout in a row doubles this.
const INITIAL_TIMEOUT: Duration = Duration::from_secs(3);

/// After this many refreshes that changed nothing, another broker is asked. One that is cut off from the
/// controller goes on giving stale metadata.
const MAX_UNCHANGED_ROUNDS: u32 = 4;

pub(super) struct Refresher {
    shared: Arc<Shared>,
    timeout: Duration,
    /// Rounds in a row that failed or changed nothing.
    unchanged_rounds: u32,
    rng: Rng,
}

impl Refresher {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, timeout: INITIAL_TIMEOUT, unchanged_rounds: 0, rng: Rng::new() }
    }

    pub(super) async fn run(mut self) {
        loop {
            self.wait_until_due().await;
            let scope = self.shared.interests.lock().begin_round();
            let outcome = self.fetch(&scope).await;
            self.publish(outcome, &scope);
        }
    }

    async fn wait_until_due(&mut self) {
        let config = &self.shared.connector.config;
        let last = Instant::now();
        let backoff = config.backoff.delay(self.unchanged_rounds.saturating_add(1), &mut self.rng);
        let soon = after(last, backoff);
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
        // After a long pause, whatever caused the back-off is taken to be over.
        if last.elapsed() > config.backoff.max.saturating_mul(2) {
            self.unchanged_rounds = 0;
        }
    }

    async fn fetch(&self, scope: &RefreshScope) -> Result<(Vec<MetadataResponse>, i16)> {
        let connection = self.shared.metadata_connection.connect(&self.shared).await?;
        let mut replies = Vec::new();
        for request in Self::requests(scope) {
            replies.push(self.send(&connection, &request).await?);
        }
        Ok((replies, connection.version::<MetadataRequest>()?))
    }

    /// Creation is allowed for a whole request, so the topics that may need it are asked for apart.
    fn requests(scope: &RefreshScope) -> Vec<MetadataRequest> {
        let (to_create, to_read): (Vec<_>, Vec<_>) =
            scope.topics.iter().partition(|(_, create)| **create);
        let request = |topics: Option<Vec<(&Arc<str>, _)>>, allow_auto_topic_creation| {
            let named = |(name, _): (&Arc<str>, _)| MetadataRequestTopic {
                name: Some(name.to_string()),
                ..Default::default()
            };
            let topics = topics.map(|topics| topics.into_iter().map(named).collect());
            MetadataRequest { topics, allow_auto_topic_creation, ..Default::default() }
        };

        let mut requests = Vec::new();
        if scope.all_topics {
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

    async fn send(
        &self,
        connection: &Connection,
        request: &MetadataRequest,
    ) -> Result<MetadataResponse> {
        let timeout = self.timeout.min(self.shared.connector.config.request_timeout);
        let reply = connection.send(request, Call::new().timeout(timeout)).await?;
        let peer = connection.peer();
        Error::check(reply.error_code, None, format_args!("{peer} refused Metadata"))?;
        self.shared.snapshot().check_cluster_id(&reply, peer)?;
        if reply.brokers.is_empty() {
            return Err(peer.error(
                ErrorKind::Network,
                format!("{peer} knows of no brokers; it may be starting"),
            ));
        }
        Ok(reply)
    }

    fn publish(&mut self, outcome: Result<(Vec<MetadataResponse>, i16)>, scope: &RefreshScope) {
        let failure = outcome.as_ref().err().cloned();
        let mut merge = MergeResult::default();
        let mut needs_retry = false;
        self.shared.replace(|metadata| {
            if let Ok((replies, version)) = outcome {
                merge = metadata.merge(replies, version, scope);
            }
            metadata.round = scope.round;
            metadata.failure = failure.clone();
            needs_retry = metadata.needs_retry(scope);
        });

        self.unchanged_rounds =
            if merge.changed { 0 } else { self.unchanged_rounds.wrapping_add(1) };
        if merge.stale {
            debug!(target: log::METADATA, "a broker's metadata is out of date; asking another");
        }
        if let Some(error) = &failure {
            let code = error.code().map(display);
            debug!(target: log::METADATA, code, %error, "cannot refresh metadata; retrying");
            if error.kind() == ErrorKind::Timeout {
                self.timeout = self.timeout.saturating_mul(2);
            }
            if error.code() == Some(ErrorCode::REBOOTSTRAP_REQUIRED) {
                self.shared.metadata_connection.prefer_bootstrap();
            }
        } else {
            self.timeout = INITIAL_TIMEOUT.max(self.timeout / 2);
        }
        if failure.is_some()
            || merge.stale
            || self.unchanged_rounds % MAX_UNCHANGED_ROUNDS == MAX_UNCHANGED_ROUNDS - 1
        {
            self.shared.metadata_connection.disconnect();
        }
        if failure.is_some() || merge.stale || needs_retry {
            self.shared.interests.lock().request_refresh(Urgency::Soon);
        }
    }
}
