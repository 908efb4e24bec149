//! What goes into the machine, and what comes out.

use std::sync::Arc;

use tidegate_wire::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use tidegate_wire::protocol::messages::heartbeat::HeartbeatRequest;
use tidegate_wire::protocol::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use tidegate_wire::protocol::messages::leave_group::LeaveGroupRequest;
use tidegate_wire::protocol::messages::offset_commit::{OffsetCommitRequest, OffsetCommitResponse};
use tidegate_wire::protocol::messages::offset_fetch::{OffsetFetchRequest, OffsetFetchResponse};
use tidegate_wire::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};

use super::GroupSnapshot;
use crate::error::{Error, Result};
use crate::group::Protocol;
use crate::position::Position;
use crate::topic::TopicPartition;

/// What the member tells its owner, in order.
#[derive(Debug)]
pub(crate) enum GroupEvent {
    /// These are now owned. Each is `OffsetFetched` later.
    Assigned(Vec<TopicPartition>),
    /// The committed position of a partition that was assigned, if it has one.
    OffsetFetched(TopicPartition, Option<Position>),
    /// These must be released.
    Revoked(Vec<TopicPartition>),
    /// Nothing is owned any more, and nothing more can be committed.
    Lost,
    /// The outcome of an attempt to commit. After a retriable error there will be another.
    Committed(TopicPartition, Result<Commit>),
    /// No partition is on its way to any member. It holds until the next assignment, revocation or loss.
    Stable,
    /// A topic has been missing or forbidden for an operation timeout. The member goes on.
    TopicUnavailable(Error),
    /// The member cannot go on. `Lost`, if anything was owned, and `Left` follow.
    Failed(Error),
    /// The last event.
    Left,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Commit {
    pub(crate) position: Position,
    /// The owner's number for this commit. Offsets cannot order commits, since a seek may go back.
    pub(crate) revision: u64,
}

/// A request to send. Each is followed by its [`Response`], except that a step of a classic rebalance
/// (`JoinGroup`, `Metadata`, `SyncGroup`) takes the place of an unanswered one.
#[derive(Debug)]
pub(in crate::group) enum Action {
    ConsumerGroupHeartbeat(ConsumerGroupHeartbeatRequest),
    /// The heartbeat with which a member leaves.
    ConsumerGroupLeave(ConsumerGroupHeartbeatRequest),
    JoinGroup(JoinGroupRequest),
    /// Keep these topics in the metadata, and respond when it has been refreshed.
    Metadata(Vec<Arc<str>>),
    SyncGroup(SyncGroupRequest),
    Heartbeat(HeartbeatRequest),
    LeaveGroup(LeaveGroupRequest),
    OffsetFetch(OffsetFetchRequest),
    OffsetCommit(OffsetCommitRequest),
    /// ConsumerGroupDescribe or DescribeGroups, as the protocol requires.
    DescribeGroup(Protocol),
    /// DescribeGroups, for a static member that may have taken its predecessor's place.
    DescribeTakeover,
}

#[derive(Debug)]
pub(in crate::group) enum Response {
    ConsumerGroupHeartbeat(Result<ConsumerGroupHeartbeatResponse>),
    /// With the version that the request was sent in.
    JoinGroup(Result<(JoinGroupResponse, i16)>),
    Metadata,
    SyncGroup(Result<SyncGroupResponse>),
    Heartbeat(Result<()>),
    /// To `ConsumerGroupLeave` or `LeaveGroup`.
    LeaveGroup(Result<()>),
    OffsetFetch(Result<OffsetFetchResponse>),
    OffsetCommit(Result<OffsetCommitResponse>),
    DescribeGroup(Result<GroupSnapshot>),
    DescribeTakeover(Result<GroupSnapshot>),
}
