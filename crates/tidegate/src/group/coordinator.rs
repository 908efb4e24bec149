//! A member's connection to its coordinator, in a group of any type.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_wire::protocol::Request;

use crate::cluster::{Cluster, Link, Target};
use crate::error::{Error, Result};
use crate::net::{Call, Connection};
use crate::topic::BrokerId;

/// However short the session, a busy coordinator is given this long to answer.
const MIN_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection of the member's own that follows the coordinator.
#[derive(Debug)]
pub(crate) struct CoordinatorConnection {
    pub(super) cluster: Cluster,
    pub(super) group: Arc<str>,
    link: Mutex<Option<Link>>,
    /// Short enough to find a new coordinator before the session runs out.
    timeout: Duration,
}

impl CoordinatorConnection {
    pub(crate) fn new(cluster: &Cluster, group: &Arc<str>, longest_silence: Duration) -> Arc<Self> {
        Arc::new(Self {
            cluster: cluster.clone(),
            group: Arc::clone(group),
            link: Mutex::default(),
            timeout: longest_silence.max(MIN_TIMEOUT).min(cluster.config().request_timeout),
        })
    }

    /// For a request that the coordinator answers at once.
    pub(crate) fn immediate(&self) -> Call {
        Call::new().timeout(self.timeout)
    }

    pub(crate) async fn call<R: Request<Response: Default>>(
        &self,
        request: &R,
        call: Call,
    ) -> Result<R::Response> {
        Ok(self.call_with_version(request, call).await?.0)
    }

    pub(super) async fn call_with_version<R: Request<Response: Default>>(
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

    pub(crate) fn on_error(&self, error: &Error) {
        self.cluster.on_request_error(&self.target(), error);
    }

    fn target(&self) -> Target {
        Target::Group(Arc::clone(&self.group))
    }
}
