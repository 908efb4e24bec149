//! A member of a classic group.

use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse, SyncGroupResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::state::millis;

type AwaitedResponse<R> = Option<oneshot::Sender<Result<R, ResponseError>>>;

#[derive(Debug)]
pub(crate) struct Member {
    pub id: StrBytes,
    pub instance_id: Option<StrBytes>,
    pub client_id: StrBytes,
    pub assignment: Bytes,
    pub(super) protocols: Vec<JoinGroupRequestProtocol>,
    pub(super) session_timeout: Duration,
    pub(super) rebalance_timeout: Duration,
    pub(super) last_heartbeat: Instant,
    pub(super) awaiting_join: AwaitedResponse<JoinGroupResponse>,
    pub(super) awaiting_sync: AwaitedResponse<SyncGroupResponse>,
    /// Whether it has asked for this generation's assignment.
    pub(super) synced: bool,
}

impl Member {
    pub(crate) fn new(id: StrBytes, client_id: StrBytes, request: &JoinGroupRequest) -> Self {
        let rebalance_timeout = match request.rebalance_timeout_ms {
            ..=0 => request.session_timeout_ms,
            given => given,
        };
        Self {
            id,
            instance_id: request.group_instance_id.clone(),
            client_id,
            assignment: Bytes::new(),
            protocols: request.protocols.clone(),
            session_timeout: millis(request.session_timeout_ms),
            rebalance_timeout: millis(rebalance_timeout),
            last_heartbeat: Instant::now(),
            awaiting_join: None,
            awaiting_sync: None,
            synced: false,
        }
    }

    /// Becomes `next`, keeping the assignment, and returns what it was.
    pub(super) fn replace(&mut self, next: Self) -> Self {
        let next = Self { assignment: self.assignment.clone(), synced: self.synced, ..next };
        std::mem::replace(self, next)
    }

    /// When its session ends. It cannot end while the member waits for the coordinator.
    pub(super) fn expiry(&self) -> Option<Instant> {
        (self.awaiting_join.is_none() && self.awaiting_sync.is_none())
            .then(|| self.last_heartbeat + self.session_timeout)
    }

    pub(super) fn respond_to_join(&mut self, result: Result<JoinGroupResponse, ResponseError>) {
        respond(&mut self.awaiting_join, result, &mut self.last_heartbeat);
    }

    pub(super) fn respond_to_sync(&mut self, result: Result<SyncGroupResponse, ResponseError>) {
        respond(&mut self.awaiting_sync, result, &mut self.last_heartbeat);
    }

    pub(super) fn fail_requests(&mut self, error: ResponseError) {
        self.respond_to_join(Err(error));
        self.respond_to_sync(Err(error));
    }

    pub(crate) fn metadata(&self, protocol: &StrBytes) -> Option<Bytes> {
        let found = self.protocols.iter().find(|offered| offered.name == *protocol);
        found.map(|offered| offered.metadata.clone())
    }

    pub(crate) fn subscribes_to(&self, topic: &str) -> bool {
        let lists = self.protocols.iter().filter_map(|p| array(&mut p.metadata.get(2..)?, string));
        lists.flatten().any(|name| name == topic)
    }

    /// Its assignment, if that is in the consumer protocol's format.
    pub(crate) fn partitions(&self) -> Option<Vec<(String, i32)>> {
        let topics = array(&mut self.assignment.get(2..)?, |from| {
            let topic = string(from)?;
            array(from, |from| Some((topic.clone(), from.try_get_i32().ok()?)))
        });
        Some(topics?.concat())
    }
}

fn respond<R>(
    awaited: &mut AwaitedResponse<R>,
    result: Result<R, ResponseError>,
    last_heartbeat: &mut Instant,
) {
    if let Some(reply) = awaited.take() {
        *last_heartbeat = Instant::now();
        // A member whose connection has gone stays until its session ends.
        let _ = reply.send(result);
    }
}

// These bytes are opaque to a broker and may be anything, so no count in them is trusted.
fn array<T>(from: &mut &[u8], mut item: impl FnMut(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    (0..from.try_get_i32().ok()?).map(|_| item(from)).collect()
}

fn string(from: &mut &[u8]) -> Option<String> {
    let len = from.try_get_u16().ok()?;
    String::from_utf8(from.split_off(..usize::from(len))?.into()).ok()
}
