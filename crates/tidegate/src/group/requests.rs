//! Sends a member's requests to its coordinator.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_wire::protocol::messages::consumer_group_describe::ConsumerGroupDescribeRequest;
use tidegate_wire::protocol::messages::describe_groups::DescribeGroupsRequest;
use tidegate_wire::protocol::{Request, Uuid};

use super::Protocol;
use super::machine::{Action, GroupSnapshot, Response};
use crate::cluster::{Cluster, Link, Target};
use crate::config::GroupSettings;
use crate::error::{Error, Result};
use crate::net::{Call, Connection};
use crate::topic::BrokerId;

/// Later versions of OffsetCommit and OffsetFetch name topics by id alone.
const LAST_VERSION_BY_NAME: i16 = 9;

/// However short the session, a busy coordinator is given this long to answer.
const MIN_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection of the member's own that follows the coordinator.
#[derive(Debug)]
pub(super) struct CoordinatorConnection {
    cluster: Cluster,
    group: Arc<str>,
    link: Mutex<Option<Link>>,
    /// Short enough to find a new coordinator before the session runs out.
    timeout: Duration,
    rebalance_timeout: Duration,
}

impl CoordinatorConnection {
    pub(super) fn new(cluster: &Cluster, settings: &GroupSettings) -> Arc<Self> {
        let timeout = settings.longest_silence().max(MIN_TIMEOUT);
        Arc::new(Self {
            cluster: cluster.clone(),
            group: Arc::clone(&settings.group),
            link: Mutex::default(),
            timeout: timeout.min(cluster.config().request_timeout),
            rebalance_timeout: settings.rebalance_timeout,
        })
    }

    pub(super) async fn send(self: Arc<Self>, action: Action) -> Response {
        let immediate = || Call::new().timeout(self.timeout);
        let parked = || Call::new().parked_for(self.rebalance_timeout);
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
                Response::DescribeGroup(
                    self.call(&request, immediate())
                        .await
                        .and_then(GroupSnapshot::from_consumer_group),
                )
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

    async fn call<R: Request<Response: Default>>(
        &self,
        request: &R,
        call: Call,
    ) -> Result<R::Response> {
        Ok(self.call_with_version(request, call).await?.0)
    }

    async fn call_with_version<R: Request<Response: Default>>(
        &self,
        request: &R,
        call: Call,
    ) -> Result<(R::Response, i16)> {
        let reply = self.connect().await.map_err(Error::unsent)?.send(request, call);
        let version = reply.version();
        Ok((reply.await?, version))
    }

    async fn connect(&self) -> Result<Connection> {
        let target = self.target();
        let Some(broker) = self.cluster.locate(&target).await? else {
            return self.cluster.connection(&target).await;
        };
        self.link_to(broker).connect().await
    }

    fn link_to(&self, broker: BrokerId) -> Link {
        let mut current = self.link.lock();
        let replaced = current.take_if(|link| link.broker() != broker);
        let link = current.get_or_insert_with(|| self.cluster.link(broker)).clone();
        // Dropping a link wakes its connection's task.
        drop(current);
        drop(replaced);
        link
    }

    /// Makes the next request use a new connection, so that it waits behind no abandoned one.
    pub(super) fn disconnect(&self) {
        let link = self.link.lock().take();
        drop(link);
    }

    pub(super) fn on_error(&self, error: &Error) {
        self.cluster.on_request_error(&self.target(), error);
    }

    fn target(&self) -> Target {
        Target::Group(Arc::clone(&self.group))
    }
}
