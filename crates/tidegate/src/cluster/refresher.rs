//! The task that keeps metadata fresh.

use std::ops::ControlFlow::{self, Break, Continue};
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
use super::metadata::MergeResult;
use super::rounds::{RefreshScope, Urgency, is_overlong};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::net::{Call, Connection};
use crate::time::after;
use crate::{log, runtime};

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
    /// When the next full round is due if nobody asks for one.
    full_at: Instant,
    /// When the back-off ends, if the last round left something waiting for that.
    retry_at: Option<Instant>,
    rng: Rng,
}

impl Refresher {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            timeout: INITIAL_TIMEOUT,
            unchanged_rounds: 0,
            full_at: Instant::now(),
            retry_at: None,
            rng: Rng::new(),
        }
    }

    pub(super) async fn run(mut self) {
        loop {
            let scope = self.next_round().await;
            let outcome = self.fetch(&scope).await;
            if scope.is_full {
                self.full_at = after(Instant::now(), self.shared.connector.config.metadata_max_age);
            }
            self.publish(outcome, scope);
        }
    }

    /// Rounds for new topics put off neither a retry nor the routine refresh.
    async fn next_round(&mut self) -> RefreshScope {
        let backoff = self.shared.connector.config.backoff;
        let last = Instant::now();
        let delay = backoff.delay(self.unchanged_rounds.saturating_add(1), &mut self.rng);
        let retry_at = self.retry_at.take().into_iter().fold(after(last, delay), Instant::min);
        let scope = loop {
            match self.begin_if_due(retry_at) {
                Break(scope) => break scope,
                Continue(due) => _ = timeout_at(due, self.shared.wake_refresher.notified()).await,
            }
        };
        // After a long pause, whatever caused the back-off is taken to be over.
        if last.elapsed() > backoff.max.saturating_mul(2) {
            self.unchanged_rounds = 0;
        }
        scope
    }

    /// Begins a round, or says when one will be due.
    fn begin_if_due(&mut self, retry_at: Instant) -> ControlFlow<RefreshScope, Instant> {
        let now = Instant::now();
        let mut rounds = self.shared.rounds.lock();
        if now >= self.full_at {
            rounds.request_full(Urgency::Now);
        }
        let has_retry = rounds.is_requested(Urgency::Soon);
        let has_backed_off = has_retry && now >= retry_at;
        if !has_backed_off && !rounds.is_requested(Urgency::Now) {
            return Continue(if has_retry { retry_at.min(self.full_at) } else { self.full_at });
        }
        let scope = rounds.begin(&self.shared.interests.lock(), has_backed_off);
        self.retry_at = rounds.is_requested(Urgency::Soon).then_some(retry_at);
        Break(scope)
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
        let topics = scope.topics.iter().filter(|(name, _)| !is_overlong(name));
        let (to_create, to_read): (Vec<_>, Vec<_>) = topics.partition(|(_, create)| **create);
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
        // As in the Java client, any code is worth asking again, and another broker is asked.
        Error::check(reply.error_code, None, format_args!("{peer} refused Metadata"))
            .map_err(|error| error.retriable(true))?;
        self.shared.snapshot().check_cluster_id(&reply, peer)?;
        if reply.brokers.is_empty() {
            return Err(peer.error(
                ErrorKind::Network,
                format!("{peer} knows of no brokers; it may be starting"),
            ));
        }
        Ok(reply)
    }

    fn publish(&mut self, outcome: Result<(Vec<MetadataResponse>, i16)>, scope: RefreshScope) {
        let failure = outcome.as_ref().err().cloned();
        let mut to_retry = Vec::new();
        let merge = self.shared.publish(|metadata| {
            metadata.round = scope.round;
            metadata.failure = failure.clone();
            let Ok((replies, version)) = outcome else { return MergeResult::default() };
            let merge = metadata.merge(replies, version, &scope);
            to_retry
                .extend(scope.topics.keys().filter(|it| merge.stale || metadata.needs_retry(it)));
            merge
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

        // A broker that has come or gone may lead partitions of the topics that were not asked about.
        let needs_full = if scope.is_full { merge.stale } else { merge.brokers_changed };
        let mut rounds = self.shared.rounds.lock();
        if failure.is_some() {
            rounds.on_failure(scope);
        } else if needs_full {
            rounds.request_full(Urgency::Soon);
        } else if !to_retry.is_empty() {
            rounds.request_topics(Urgency::Soon, to_retry);
        }
    }
}

/// However the task ends, even with its runtime, nobody is left waiting for metadata.
impl Drop for Refresher {
    fn drop(&mut self) {
        self.shared.close(runtime::shut_down());
    }
}
