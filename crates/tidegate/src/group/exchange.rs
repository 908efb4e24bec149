//! Carries a member's requests to its coordinator.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_wire::protocol::messages::consumer_group_describe::ConsumerGroupDescribeRequest;
use tidegate_wire::protocol::messages::describe_groups::DescribeGroupsRequest;
use tidegate_wire::protocol::{Request, Uuid};

use super::machine::{Answer, Ask, Roll};
use super::{Protocol, Settings};
use crate::cluster::{Cluster, Link, Target};
use crate::error::{Error, Result};
use crate::net::{Call, Connection};

/// Later versions of OffsetCommit and OffsetFetch name topics by id alone.
const BY_NAME: i16 = 9;

/// However short the session, a busy coordinator is given this long to answer.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

/// A connection of the member's own that follows the coordinator.
#[derive(Debug)]
pub(super) struct Line {
    cluster: Cluster,
    group: Arc<str>,
    link: Mutex<Option<Link>>,
    /// Short enough to find a new coordinator before the session runs out.
    patience: Duration,
    rebalance_timeout: Duration,
}

impl Line {
    pub(super) fn new(cluster: &Cluster, settings: &Settings) -> Arc<Self> {
        let patience = settings.longest_silence().max(LEAST_PATIENCE);
        Arc::new(Self {
            cluster: cluster.clone(),
            group: Arc::clone(&settings.group),
            link: Mutex::default(),
            patience: patience.min(cluster.config().request_timeout),
            rebalance_timeout: settings.rebalance_timeout,
        })
    }

    pub(super) async fn carry(self: Arc<Self>, ask: Ask) -> Answer {
        let prompt = || Call::new().timeout(self.patience);
        let parked = || Call::new().parked_for(self.rebalance_timeout);
        macro_rules! check {
            ($request:expr, $what:literal) => {
                self.call(&$request, prompt())
                    .await
                    .and_then(|reply| Error::check(reply.error_code, None, $what))
            };
        }
        match ask {
            Ask::Beat(request) => Answer::Beat(self.call(&request, prompt()).await),
            Ask::StepDown(request) => Answer::Leave(check!(request, "cannot leave")),
            Ask::Join(request) => Answer::Join(self.call(&request, parked()).await),
            Ask::Describe(_) => {
                // The leader assigns from what it knows, and rejoins when it learns better.
                let _ = self.cluster.fresh().await;
                Answer::Described
            }
            Ask::Sync(request) => Answer::Sync(self.call(&request, parked()).await),
            Ask::Heartbeat(request) => Answer::Heartbeat(check!(request, "a heartbeat failed")),
            Ask::Leave(request) => Answer::Leave(check!(request, "cannot leave")),
            Ask::Lookup(request) => {
                Answer::Lookup(self.call(&request, prompt().max_version(BY_NAME)).await)
            }
            Ask::Commit(request) => {
                // A commit by id cannot land on a topic that was created again under the same name.
                let has_ids = request.topics.iter().all(|topic| topic.topic_id != Uuid::ZERO);
                let version = if has_ids { i16::MAX } else { BY_NAME };
                Answer::Commit(self.call(&request, prompt().max_version(version)).await)
            }
            Ask::Census(Protocol::Consumer) => {
                let group_ids = vec![self.group.to_string()];
                let request = ConsumerGroupDescribeRequest { group_ids, ..Default::default() };
                Answer::Census(self.call(&request, prompt()).await.and_then(Roll::modern))
            }
            Ask::Census(Protocol::Classic) => {
                let groups = vec![self.group.to_string()];
                let request = DescribeGroupsRequest { groups, ..Default::default() };
                Answer::Census(self.call(&request, prompt()).await.and_then(Roll::classic))
            }
        }
    }

    async fn call<R: Request<Response: Default>>(
        &self,
        request: &R,
        call: Call,
    ) -> Result<R::Response> {
        self.connect().await?.send(request, call).await
    }

    async fn connect(&self) -> Result<Connection> {
        let target = self.target();
        let Some(broker) = self.cluster.locate(&target).await? else {
            return self.cluster.connection(&target).await;
        };
        let link = {
            let mut link = self.link.lock();
            link.take_if(|link| link.broker() != broker);
            link.get_or_insert_with(|| self.cluster.link(broker)).clone()
        };
        link.connect().await
    }

    /// Makes the next request use a new connection, so that it waits behind no abandoned one.
    pub(super) fn hang_up(&self) {
        *self.link.lock() = None;
    }

    pub(super) fn doubt(&self, error: &Error) {
        self.cluster.doubt(&self.target(), error);
    }

    fn target(&self) -> Target {
        Target::Group(Arc::clone(&self.group))
    }
}
