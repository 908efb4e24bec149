//! Sends one request, and gives its outcome to the machine.

use std::future::poll_fn;
use std::sync::Arc;

use tidegate_wire::protocol::messages::share_acknowledge::ShareAcknowledgeRequest;
use tidegate_wire::protocol::messages::share_fetch::ShareFetchRequest;
use tidegate_wire::protocol::messages::share_group_heartbeat::ShareGroupHeartbeatRequest;
use tidegate_wire::protocol::{FetchSplitter, Uuid};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::machine::{PartitionResponse, Request, Response};
use super::shared::Shared;
use super::split::split;
use crate::admin::ConfigResource;
use crate::client::Client;
use crate::cluster::{Cluster, Link};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::group::CoordinatorConnection;
use crate::inbound::ReplyReader;
use crate::net::{Call, Connection};
use crate::time::from_millis;

/// The first version of ShareFetch that acquires no more than it is asked to, and renews locks.
const MIN_VERSION: i16 = 2;

const REFUSED_ACKS: &str = "the broker refused the acknowledgements";

pub(super) fn check_support(connection: &Connection) -> Result<()> {
    if connection.version::<ShareFetchRequest>().is_ok_and(|version| version >= MIN_VERSION) {
        return Ok(());
    }
    let peer = connection.peer();
    let message =
        format!("share groups need ShareFetch version 2, from Kafka 4.2 on, and {peer} lacks it");
    Err(peer.error(ErrorKind::Unsupported, message))
}

/// Says whether the assignment has to be matched with the metadata again.
pub(super) async fn heartbeat(
    shared: Arc<Shared>,
    coordinator: Arc<CoordinatorConnection>,
    request: ShareGroupHeartbeatRequest,
) -> bool {
    let reply = coordinator.call(&request, coordinator.immediate()).await.and_then(|reply| {
        Error::check(reply.error_code, reply.error_message.as_deref(), "a heartbeat failed")?;
        Ok(reply)
    });
    if let Err(error) = &reply {
        coordinator.on_error(error);
    }
    shared.with(|machine| machine.on_heartbeat(reply, Instant::now()))
}

/// The default stays if the login may not read the group's configs, or the broker has no such config.
pub(super) async fn look_up_delivery_limit(shared: Arc<Shared>) {
    let admin = Client { context: shared.context.clone() }.admin();
    let group = ConfigResource::group(&*shared.settings.group);
    let configs = admin.describe_configs([group]).await.single().unwrap_or_default();
    let limit = configs.get("share.delivery.count.limit").and_then(|it| it.value()?.parse().ok());
    if let Some(limit) = limit {
        shared.with(|machine| machine.set_delivery_limit(limit));
    }
}

pub(super) async fn send(shared: Arc<Shared>, link: Link, request: Request) {
    let response = match request {
        Request::Fetch(request) => fetch(&shared, &link, request).await,
        Request::Acknowledge(request) => acknowledge(&shared, &link, request).await,
    };
    shared.with(|machine| machine.on_response(link.broker(), response, Instant::now()));
}

/// A session cannot go on over a new connection.
fn current(link: &Link) -> Result<Connection> {
    let broker = link.broker();
    let message = || format!("the connection to broker {broker} has closed");
    link.current()
        .ok_or_else(|| Error::new(ErrorKind::Network, message()).at_broker(broker).unsent())
}

async fn fetch(shared: &Arc<Shared>, link: &Link, request: ShareFetchRequest) -> Result<Response> {
    let broker = link.broker();
    let connection =
        if request.share_session_epoch == 0 { link.connect().await? } else { current(link)? };
    check_support(&connection)?;
    let (chunks_sender, mut chunks_receiver) = oneshot::channel();
    let for_gate = Arc::clone(shared);
    let call = Call::new().parked_for(from_millis(request.max_wait_ms));
    let call = call.gate(move |length| async move {
        poll_fn(|cx| for_gate.with(|machine| machine.poll_admit(broker, length, cx.waker()))).await;
        ReplyReader::new(FetchSplitter::share(length), for_gate.pool.clone(), chunks_sender)
    });
    let reply = connection.send(&request, call);
    drop(request);
    let reply = reply.await?;
    let what = format_args!("{} refused ShareFetch", connection.peer());
    Error::check(reply.error_code, reply.error_message.as_deref(), what)?;

    let cluster = shared.context.cluster();
    for node in &reply.node_endpoints {
        cluster.update_broker(node.node_id, &node.host, node.port);
    }
    let mut chunks = chunks_receiver.try_recv().unwrap_or_default().into_iter();
    let mut partitions = Vec::new();
    for topic in reply.responses {
        for data in topic.partitions {
            let key = (topic.topic_id, data.partition_index);
            let leader = (data.current_leader.leader_id, data.current_leader.leader_epoch);
            learn_leader(cluster, key, [data.error_code, data.acknowledge_error_code], leader);
            let ack_text = data.acknowledge_error_message.as_deref();
            partitions.push(PartitionResponse {
                key,
                acknowledged: Error::check(data.acknowledge_error_code, ack_text, REFUSED_ACKS),
                fetched: Error::check(
                    data.error_code,
                    data.error_message.as_deref(),
                    "ShareFetch failed",
                ),
                acquired: split(&chunks.next().unwrap_or_default(), &data.acquired_records)?,
            });
        }
    }
    let lock_duration = from_millis(reply.acquisition_lock_timeout_ms);
    Ok(Response { lock_duration, is_throttled: reply.throttle_time_ms > 0, partitions })
}

async fn acknowledge(
    shared: &Shared,
    link: &Link,
    request: ShareAcknowledgeRequest,
) -> Result<Response> {
    let connection = current(link)?;
    let reply = connection.send(&request, Call::new()).await?;
    let what = format_args!("{} refused ShareAcknowledge", connection.peer());
    Error::check(reply.error_code, reply.error_message.as_deref(), what)?;

    let cluster = shared.context.cluster();
    for node in &reply.node_endpoints {
        cluster.update_broker(node.node_id, &node.host, node.port);
    }
    let mut partitions = Vec::new();
    for topic in reply.responses {
        for data in topic.partitions {
            let key = (topic.topic_id, data.partition_index);
            let leader = (data.current_leader.leader_id, data.current_leader.leader_epoch);
            learn_leader(cluster, key, [data.error_code], leader);
            partitions.push(PartitionResponse {
                key,
                acknowledged: Error::check(
                    data.error_code,
                    data.error_message.as_deref(),
                    REFUSED_ACKS,
                ),
                fetched: Ok(()),
                acquired: None,
            });
        }
    }
    let lock_duration = from_millis(reply.acquisition_lock_timeout_ms);
    Ok(Response { lock_duration, is_throttled: reply.throttle_time_ms > 0, partitions })
}

/// Beside any other code the leader is 0 in epoch 0, which means nothing.
fn learn_leader(
    cluster: &Cluster,
    (topic_id, partition): (Uuid, i32),
    codes: impl IntoIterator<Item = i16>,
    (leader, epoch): (i32, i32),
) {
    let names_leader = |code| {
        matches!(
            ErrorCode::new(code),
            ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH
        )
    };
    if leader >= 0 && codes.into_iter().any(names_leader) {
        let topic = cluster.metadata().topic_name(topic_id);
        if let Some(topic) = topic {
            cluster.update_leader(&topic, partition, leader, epoch);
        }
    }
}
