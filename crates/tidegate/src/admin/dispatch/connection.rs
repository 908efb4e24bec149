//! The connection on which one attempt is made.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tidegate_wire::protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse,
};
use tidegate_wire::protocol::{Request, Response};
use tokio::time::Instant;

use super::Dispatcher;
use crate::cluster::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::net::{Call, Connection};
use crate::position::Isolation;
use crate::time::{from_millis, to_millis};
use crate::topic::TopicPartition;

pub(in crate::admin) struct BrokerConnection<'a> {
    dispatcher: &'a Dispatcher,
    connection: Connection,
    throttle: Mutex<Duration>,
}

impl<'a> BrokerConnection<'a> {
    pub(super) fn new(dispatcher: &'a Dispatcher, connection: Connection) -> Self {
        Self { dispatcher, connection, throttle: Mutex::default() }
    }

    pub(in crate::admin) fn dispatcher(&self) -> &Dispatcher {
        self.dispatcher
    }

    /// The broker's id, or -1 for one that is known only by its bootstrap address.
    pub(in crate::admin) fn id(&self) -> i32 {
        self.connection.peer().id.unwrap_or(-1)
    }

    pub(in crate::admin) fn isolation(&self) -> Isolation {
        self.dispatcher.admin.isolation
    }

    pub(in crate::admin) fn version<R: Request>(&self) -> Option<i16> {
        self.connection.version::<R>().ok()
    }

    /// How long the broker may work on a request: short enough for its answer to arrive in time.
    pub(in crate::admin) fn timeout_ms(&self) -> i32 {
        let left = self.dispatcher.deadline.saturating_duration_since(Instant::now());
        to_millis(left.min(self.dispatcher.cluster().config().request_timeout) / 10 * 9).max(1)
    }

    pub(in crate::admin) async fn send<R: Request<Response: Default>>(
        &self,
        request: R,
    ) -> Result<R::Response> {
        self.send_up_to(R::API.max_version, request).await
    }

    pub(in crate::admin) async fn send_up_to<R: Request<Response: Default>>(
        &self,
        version: i16,
        request: R,
    ) -> Result<R::Response> {
        let reply = self.connection.send(&request, Call::new().max_version(version)).await?;
        *self.throttle.lock() = from_millis(reply.throttle_time_ms());
        Ok(reply)
    }

    /// This broker's view of these topics, or of all. It creates none of them.
    pub(in crate::admin) async fn metadata(
        &self,
        topics: Option<Vec<String>>,
    ) -> Result<MetadataResponse> {
        let topic = |name| MetadataRequestTopic { name: Some(name), ..Default::default() };
        let request = MetadataRequest {
            topics: topics.map(|names| names.into_iter().map(topic).collect()),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        let reply = self.send(request).await?;
        self.check(reply.error_code, None)?;
        if reply.brokers.is_empty() {
            // Its empty lists would pass for a cluster without topics or groups.
            let peer = self.connection.peer();
            return Err(peer.error(ErrorKind::Network, format!("{peer} is still starting")));
        }
        for broker in &reply.brokers {
            self.dispatcher.cluster().update_broker(broker.node_id, &broker.host, broker.port);
        }
        Ok(reply)
    }

    /// Sends a request to every live broker that this one knows of, and fails if any does not answer.
    pub(in crate::admin) async fn send_to_all<R: Request<Response: Default> + Clone>(
        &self,
        request: R,
        error_code: fn(&R::Response) -> i16,
    ) -> Result<Vec<R::Response>> {
        let brokers = self.metadata(Some(Vec::new())).await?.brokers;
        let replies = brokers.into_iter().map(|live| {
            let request = request.clone();
            async move {
                let broker = self.dispatcher.connect(&Target::Broker(live.node_id)).await?;
                let reply = broker.send(request).await?;
                broker.check(error_code(&reply), None).map(|()| reply)
            }
        });
        try_join_all(replies).await
    }

    /// `Ok` for a code of zero, and otherwise this broker's refusal.
    pub(in crate::admin) fn check(&self, code: i16, text: Option<&str>) -> Result<()> {
        let peer = self.connection.peer();
        Error::check(code, text, format_args!("{peer} refused"))
            .map_err(|error| error.at_broker(peer.id))
    }

    /// The error for a request that is not sent because this broker is too old for it.
    pub(in crate::admin) fn unsupported(&self, reason: &str) -> Error {
        let peer = self.connection.peer();
        peer.error(ErrorKind::Unsupported, format!("{peer} {reason}")).unsent()
    }

    pub(in crate::admin) fn missing_from_reply(&self) -> Error {
        let peer = self.connection.peer();
        peer.error(ErrorKind::Protocol, format!("{peer} left it out of its reply"))
    }

    pub(super) fn throttle(&self) -> Duration {
        *self.throttle.lock()
    }
}

/// The reverse of [`by_topic`](crate::topic::by_topic), for a reply. `entry` gives a partition's
/// number and its value.
pub(in crate::admin) fn by_partition<P, T, C: FromIterator<(TopicPartition, T)>>(
    topics: impl IntoIterator<Item = (String, Vec<P>)>,
    entry: impl Fn(P) -> (i32, T),
) -> C {
    let entries = topics.into_iter().flat_map(|(name, partitions)| {
        let name = Arc::<str>::from(name);
        let entries = partitions.into_iter().map(&entry);
        entries.map(move |(index, value)| (TopicPartition::new(Arc::clone(&name), index), value))
    });
    entries.collect()
}
