//! Sends one request, and gives its outcome to the machine.

use std::future::poll_fn;
use std::sync::Arc;

use tidegate_wire::protocol::messages::fetch::{FetchRequest, FetchResponse};
use tidegate_wire::protocol::messages::list_offsets::ListOffsetsRequest;
use tidegate_wire::protocol::messages::offset_for_leader_epoch::OffsetForLeaderEpochRequest;
use tidegate_wire::protocol::{FetchSplitter, Uuid};
use tokio::sync::oneshot;

use super::fetcher::Shared;
use super::machine::{Request, RequestKind, SplitResponse};
use crate::cluster::{Cluster, Link, Target};
use crate::error::Result;
use crate::inbound::ReplyReader;
use crate::net::Call;
use crate::time::from_millis;
use crate::topic::BrokerId;

/// The last version of Fetch that names topics by name.
const MAX_FETCH_VERSION_WITH_NAMES: i16 = 12;

/// Before this version OffsetForLeaderEpoch needs a permission that only brokers have.
const MIN_OFFSET_FOR_LEADER_EPOCH_VERSION: i16 = 3;

/// A fetch goes over `link`, and a look-up over the shared connection to the same broker.
pub(super) async fn send_request(shared: &Arc<Shared>, link: Link, request: Request) {
    let (broker, kind) = (link.broker(), request.kind());
    let outcome = match request {
        Request::Fetch { request, use_topic_ids, .. } => {
            fetch(shared, &link, kind, request, use_topic_ids).await
        }
        Request::ListOffsets(request) => list_offsets(shared, broker, request).await,
        Request::OffsetForLeaderEpoch(request) => {
            offset_for_leader_epoch(shared, broker, request).await
        }
    };
    if let Err(error) = outcome {
        shared.with(|machine, now| machine.on_request_error(broker, kind, &error, now));
    }
}

async fn fetch(
    shared: &Arc<Shared>,
    link: &Link,
    kind: RequestKind,
    request: FetchRequest,
    use_topic_ids: bool,
) -> Result<()> {
    let broker = link.broker();
    let connection = link.connect().await?;
    let max_version = if use_topic_ids { i16::MAX } else { MAX_FETCH_VERSION_WITH_NAMES };
    let version = connection.version::<FetchRequest>()?.min(max_version);
    let (chunks_sender, mut chunks_receiver) = oneshot::channel();
    let for_gate = Arc::clone(shared);
    let call = Call::new().max_version(version).parked_for(from_millis(request.max_wait_ms)).gate(
        move |length| async move {
            admit(&for_gate, (broker, kind), length).await;
            ReplyReader::new(
                FetchSplitter::new(version, length),
                for_gate.pool.clone(),
                chunks_sender,
            )
        },
    );

    let reply = connection.send(&request, call);
    drop(request);
    let reply = reply.await?;
    learn_leaders(shared.context.cluster(), &reply);

    let chunks = chunks_receiver.try_recv().unwrap_or_default();
    let reply = SplitResponse::new(reply, chunks, shared.settings.isolation);
    shared.with(|machine, now| machine.on_fetch_response(broker, kind, reply, now));
    Ok(())
}

/// Waits until the budget has room for a reply.
async fn admit(shared: &Shared, request: (BrokerId, RequestKind), length: usize) {
    poll_fn(|cx| shared.with(|machine, now| machine.poll_admit(request, length, cx.waker(), now)))
        .await;
}

/// Passes on the new leaders that a reply names, which saves waiting for metadata.
fn learn_leaders(cluster: &Cluster, reply: &FetchResponse) {
    for node in &reply.node_endpoints {
        cluster.update_broker(node.node_id, &node.host, node.port);
    }
    // Only an id shows that the epochs are those of the topic as it is now known.
    for topic in reply.responses.iter().filter(|topic| topic.topic_id != Uuid::ZERO) {
        for data in topic.partitions.iter().filter(|data| data.current_leader.leader_id >= 0) {
            let Some(name) = cluster.metadata().topic_name(topic.topic_id) else { break };
            let leader = &data.current_leader;
            cluster.update_leader(
                &name,
                data.partition_index,
                leader.leader_id,
                leader.leader_epoch,
            );
        }
    }
}

async fn list_offsets(
    shared: &Shared,
    broker: BrokerId,
    request: ListOffsetsRequest,
) -> Result<()> {
    let connection = shared.context.cluster().connection(&Target::Broker(broker)).await?;
    let reply = connection.send(&request, Call::new()).await?;
    shared.with(|machine, now| machine.on_list_offsets_response(broker, reply, now));
    Ok(())
}

async fn offset_for_leader_epoch(
    shared: &Shared,
    broker: BrokerId,
    request: OffsetForLeaderEpochRequest,
) -> Result<()> {
    let connection = shared.context.cluster().connection(&Target::Broker(broker)).await?;
    let version = connection.version::<OffsetForLeaderEpochRequest>();
    if !version.is_ok_and(|version| version >= MIN_OFFSET_FOR_LEADER_EPOCH_VERSION) {
        shared.with(|machine, now| machine.on_validation_unsupported(broker, now));
        return Ok(());
    }
    let reply = connection.send(&request, Call::new()).await?;
    shared.with(|machine, now| machine.on_offset_for_leader_epoch_response(broker, reply, now));
    Ok(())
}
