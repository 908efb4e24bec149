//! One request's way to its broker, and its reply's way into the machine.

use std::future::poll_fn;
use std::sync::Arc;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::fetch::{FetchRequest, FetchResponse};
use tidegate_wire::protocol::messages::list_offsets::ListOffsetsRequest;
use tidegate_wire::protocol::messages::offset_for_leader_epoch::OffsetForLeaderEpochRequest;
use tokio::sync::oneshot;

use super::fetcher::Shared;
use super::landing::Landing;
use super::machine::{Fetched, Lane, Request};
use crate::cluster::{Cluster, Link, Target};
use crate::error::Result;
use crate::net::Call;
use crate::time::from_millis;
use crate::topic::BrokerId;

/// The last version of Fetch that names topics by name.
const FETCH_BY_NAME: i16 = 12;

/// Before this version OffsetForLeaderEpoch needs a permission that only brokers have.
const EPOCHS_FOR_CLIENTS: i16 = 3;

/// A fetch goes over `link`, and a look-up over the shared connection to the same broker.
pub(super) async fn exchange(shared: &Arc<Shared>, link: Link, request: Request) {
    let (broker, lane) = (link.broker(), request.lane());
    let outcome = match request {
        Request::Fetch { request, by_id, .. } => fetch(shared, &link, lane, request, by_id).await,
        Request::Offsets(request) => offsets(shared, broker, request).await,
        Request::Epochs(request) => epochs(shared, broker, request).await,
    };
    if let Err(error) = outcome {
        shared.with(|machine, now| machine.failed(broker, lane, &error, now));
    }
}

async fn fetch(
    shared: &Arc<Shared>,
    link: &Link,
    lane: Lane,
    request: FetchRequest,
    by_id: bool,
) -> Result<()> {
    let broker = link.broker();
    let connection = link.connect().await?;
    let version =
        connection.version::<FetchRequest>()?.min(if by_id { i16::MAX } else { FETCH_BY_NAME });
    let (gatekeeper, (deliver, mut landed)) = (Arc::clone(shared), oneshot::channel());
    let call = Call::new().max_version(version).parked_for(from_millis(request.max_wait_ms)).gate(
        move |length| async move {
            admit(&gatekeeper, (broker, lane), length).await;
            Landing::new(version, length, gatekeeper.pool.clone(), deliver)
        },
    );

    let reply = connection.send(&request, call);
    drop(request);
    let reply = reply.await?;
    follow_leaders(shared.context.cluster(), &reply);

    let records = landed.try_recv().unwrap_or_default();
    let reply = Fetched::new(reply, records, shared.settings.isolation);
    shared.with(|machine, now| machine.fetch_replied(broker, lane, reply, now));
    Ok(())
}

/// Waits until the budget has room for a reply.
async fn admit(shared: &Shared, request: (BrokerId, Lane), length: usize) {
    poll_fn(|cx| shared.with(|machine, now| machine.poll_admit(request, length, cx.waker(), now)))
        .await;
}

/// Passes on the new leaders that a reply names, which saves waiting for metadata.
fn follow_leaders(cluster: &Cluster, reply: &FetchResponse) {
    for node in &reply.node_endpoints {
        cluster.learn(node.node_id, &node.host, node.port);
    }
    // Only an id shows that the epochs are those of the topic as it is now known.
    for topic in reply.responses.iter().filter(|topic| topic.topic_id != Uuid::ZERO) {
        for data in topic.partitions.iter().filter(|data| data.current_leader.leader_id >= 0) {
            let (metadata, leader) = (cluster.metadata(), &data.current_leader);
            let known = metadata.topics.values().find(|known| known.id == topic.topic_id);
            let Some(name) = known.map(|known| Arc::clone(&known.name)) else { break };
            // Updating a snapshot that is still held would copy it.
            drop(metadata);
            cluster.moved(&name, data.partition_index, leader.leader_id, leader.leader_epoch);
        }
    }
}

async fn offsets(shared: &Shared, broker: BrokerId, request: ListOffsetsRequest) -> Result<()> {
    let connection = shared.context.cluster().connection(&Target::Broker(broker)).await?;
    let reply = connection.send(&request, Call::new()).await?;
    shared.with(|machine, now| machine.offsets_replied(broker, reply, now));
    Ok(())
}

async fn epochs(
    shared: &Shared,
    broker: BrokerId,
    request: OffsetForLeaderEpochRequest,
) -> Result<()> {
    let connection = shared.context.cluster().connection(&Target::Broker(broker)).await?;
    if !connection.version::<OffsetForLeaderEpochRequest>().is_ok_and(|v| v >= EPOCHS_FOR_CLIENTS) {
        shared.with(|machine, now| machine.epochs_unsupported(broker, now));
        return Ok(());
    }
    let reply = connection.send(&request, Call::new()).await?;
    shared.with(|machine, now| machine.epochs_replied(broker, reply, now));
    Ok(())
}
