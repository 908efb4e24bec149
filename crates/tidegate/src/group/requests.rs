//! Sends the requests of a consumer group's member to its coordinator.

use std::sync::Arc;
use std::time::Duration;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::consumer_group_describe::ConsumerGroupDescribeRequest;
use tidegate_wire::protocol::messages::describe_groups::DescribeGroupsRequest;

use super::Protocol;
use super::coordinator::CoordinatorConnection;
use super::machine::{Action, GroupSnapshot, Response};
use crate::error::{Error, Result};
use crate::net::Call;

/// Later versions of OffsetCommit and OffsetFetch name topics by id alone.
const LAST_VERSION_BY_NAME: i16 = 9;

impl CoordinatorConnection {
    pub(super) async fn send(
        self: Arc<Self>,
        action: Action,
        rebalance_timeout: Duration,
    ) -> Response {
        let immediate = || self.immediate();
        let parked = || Call::new().parked_for(rebalance_timeout);
        match action {
            Action::ConsumerGroupHeartbeat(request) => {
                Response::ConsumerGroupHeartbeat(self.call(&request, immediate()).await)
            }
            Action::ConsumerGroupLeave(request) => {
                let reply = self.call(&request, immediate()).await;
                Response::LeaveGroup(
                    reply.and_then(|reply| Error::check(reply.error_code, None, "cannot leave")),
                )
            }
            Action::JoinGroup(request) => {
                Response::JoinGroup(self.call_with_version(&request, parked()).await)
            }
            Action::Metadata(topics) => {
                // If this fails the leader assigns from the metadata that it has, and rejoins when that changes.
                let _ = self.cluster.fresh_topics(&topics).await;
                Response::Metadata
            }
            Action::SyncGroup(request) => Response::SyncGroup(self.call(&request, parked()).await),
            Action::Heartbeat(request) => {
                let reply = self.call(&request, immediate()).await;
                Response::Heartbeat(
                    reply.and_then(|reply| {
                        Error::check(reply.error_code, None, "a heartbeat failed")
                    }),
                )
            }
            Action::LeaveGroup(request) => {
                let reply = self.call(&request, immediate()).await;
                Response::LeaveGroup(reply.and_then(|reply| {
                    let mut codes = reply.members.iter().map(|member| member.error_code);
                    Error::check(reply.error_code, None, "cannot leave")?;
                    codes.try_for_each(|code| Error::check(code, None, "cannot leave"))
                }))
            }
            Action::OffsetFetch(request) => Response::OffsetFetch(
                self.call(&request, immediate().max_version(LAST_VERSION_BY_NAME)).await,
            ),
            Action::OffsetCommit(request) => {
                // A commit by id cannot land on a topic that was created again under the same name.
                let has_ids = request.topics.iter().all(|topic| topic.topic_id != Uuid::ZERO);
                let version = if has_ids { i16::MAX } else { LAST_VERSION_BY_NAME };
                Response::OffsetCommit(self.call(&request, immediate().max_version(version)).await)
            }
            Action::DescribeGroup(Protocol::Consumer) => {
                let group_ids = vec![self.group.to_string()];
                let request = ConsumerGroupDescribeRequest { group_ids, ..Default::default() };
                let reply = self.call(&request, immediate()).await;
                let snapshot =
                    |reply| GroupSnapshot::from_consumer_group(reply, &self.cluster.metadata());
                Response::DescribeGroup(reply.and_then(snapshot))
            }
            Action::DescribeGroup(Protocol::Classic) => {
                Response::DescribeGroup(self.describe_classic(immediate()).await)
            }
            Action::DescribeTakeover => {
                Response::DescribeTakeover(self.describe_classic(immediate()).await)
            }
        }
    }

    async fn describe_classic(&self, call: Call) -> Result<GroupSnapshot> {
        let request =
            DescribeGroupsRequest { groups: vec![self.group.to_string()], ..Default::default() };
        self.call(&request, call).await.and_then(GroupSnapshot::from_classic_group)
    }
}
