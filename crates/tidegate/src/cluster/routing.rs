//! Short requests on shared connections, and finding the broker that each must go to.

use std::sync::Arc;

use tidegate_wire::protocol::Request;
use tidegate_wire::protocol::messages::find_coordinator::FindCoordinatorRequest;
use tracing::debug;

use super::{Cluster, Link};
use crate::error::{Error, ErrorCode, Result};
use crate::log;
use crate::net::{Call, Connection};
use crate::topic::BrokerId;

/// Coordinators remembered at once. A tool that visits every group starts over when it gets here.
const COORDINATOR_LIMIT: usize = 1024;

/// Who must answer a request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Target {
    /// Any broker. This shares a connection with metadata, so it is for requests that are answered at once.
    Any,
    Broker(BrokerId),
    Controller,
    /// The coordinator of this group.
    Group(Arc<str>),
    /// The coordinator of this transactional id.
    Transaction(Arc<str>),
}

/// Whose requests a shared connection carries. A broker serves one at a time on each, and its throttle holds them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Admin,
    Transaction,
    Lookup,
}

impl Target {
    fn group(&self) -> Option<&str> {
        if let Self::Group(group) = self { Some(group) } else { None }
    }

    fn transactional_id(&self) -> Option<&str> {
        if let Self::Transaction(id) = self { Some(id) } else { None }
    }
}

impl Cluster {
    /// One attempt at a request.
    pub(crate) async fn call<R: Request<Response: Default>>(
        &self,
        target: &Target,
        request: &R,
        call: Call,
    ) -> Result<R::Response> {
        self.connection(target).await?.send(request, call).await
    }

    /// The shared connection to a target, for a transaction's request or a look-up.
    pub(crate) async fn connection(&self, target: &Target) -> Result<Connection> {
        let purpose = match target {
            Target::Group(_) | Target::Transaction(_) => Purpose::Transaction,
            Target::Any | Target::Broker(_) | Target::Controller => Purpose::Lookup,
        };
        self.connection_for(purpose, target).await
    }

    /// The connection to a target that administration shares.
    pub(crate) async fn admin_connection(&self, target: &Target) -> Result<Connection> {
        self.connection_for(Purpose::Admin, target).await
    }

    async fn connection_for(&self, purpose: Purpose, target: &Target) -> Result<Connection> {
        let broker = self.locate(target).await.map_err(Error::unsent)?;
        let link = broker.map(|broker| {
            let mut links = self.0.links.lock();
            links.entry((broker, purpose)).or_insert_with(|| self.link(broker)).clone()
        });
        self.shared_connection(link).await
    }

    /// The link's connection, or else the one for metadata.
    ///
    /// Dialling holds a lock that others need, so it is not left to a future that the application may stop polling.
    async fn shared_connection(&self, link: Option<Link>) -> Result<Connection> {
        let shared = Arc::clone(&self.0.shared);
        if let Some(open) =
            link.as_ref().map_or_else(|| shared.metadata_connection.current(), Link::current)
        {
            return Ok(open);
        }
        let dialling = async move {
            match link {
                Some(link) => link.connect().await,
                None => shared.metadata_connection.connect(&shared).await,
            }
        };
        self.0.shared.connector.executor.run(dialling).await.map_err(Error::unsent)?
    }

    /// The broker that a target stands for, or `None` if any will do. A coordinator is cached until a request to it fails.
    pub(crate) async fn locate(&self, target: &Target) -> Result<Option<BrokerId>> {
        let (key, key_type, owner) = match target {
            Target::Any => return Ok(None),
            Target::Broker(broker) => return Ok(Some(*broker)),
            Target::Controller => return Ok(self.metadata().controller),
            Target::Group(group) => (group, 0, "group"),
            Target::Transaction(id) => (id, 1, "transactional id"),
        };
        if let Some(&broker) = self.0.coordinators.lock().get(target) {
            return Ok(Some(broker));
        }
        let found = self.find_coordinator(key, key_type).await;
        let broker = found.map_err(|error| {
            error.context(format!("cannot find the coordinator of {owner} `{key}`"))
        })?;
        debug!(
            target: log::METADATA,
            group = target.group(),
            transactional_id = target.transactional_id(),
            broker,
            "found a coordinator"
        );

        let mut coordinators = self.0.coordinators.lock();
        if coordinators.len() >= COORDINATOR_LIMIT {
            coordinators.clear();
        }
        coordinators.insert(target.clone(), broker);
        Ok(Some(broker))
    }

    /// Handles a failed request: if the error says that the target may be elsewhere, it is looked up again.
    pub(crate) fn on_request_error(&self, target: &Target, error: &Error) {
        let busy = [
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
            ErrorCode::CONCURRENT_TRANSACTIONS,
            ErrorCode::UNSTABLE_OFFSET_COMMIT,
        ];
        match target {
            _ if error.code().is_some_and(|code| busy.contains(&code)) => {}
            Target::Group(_) | Target::Transaction(_) => {
                let Some(broker) = self.0.coordinators.lock().remove(target) else { return };
                debug!(
                    target: log::METADATA,
                    group = target.group(),
                    transactional_id = target.transactional_id(),
                    broker,
                    code = error.code().map(tracing::field::display),
                    %error,
                    "a coordinator may have moved"
                );
            }
            Target::Any | Target::Broker(_) | Target::Controller => self.refresh(),
        }
    }

    async fn find_coordinator(&self, key: &str, key_type: i8) -> Result<BrokerId> {
        let request = FindCoordinatorRequest {
            key: key.to_owned(),
            key_type,
            coordinator_keys: vec![key.to_owned()],
        };
        let connection = self.shared_connection(None).await?;
        let reply =
            connection.send(&request, Call::new().timeout(self.config().connect_timeout)).await?;

        // From version 4 the answer is in a list.
        let (code, text, broker, host, port) = match reply.coordinators.first() {
            Some(found) => {
                (found.error_code, &found.error_message, found.node_id, &found.host, found.port)
            }
            None => {
                (reply.error_code, &reply.error_message, reply.node_id, &reply.host, reply.port)
            }
        };
        Error::check(
            code,
            text.as_deref(),
            format_args!("{} refused FindCoordinator", connection.peer()),
        )?;
        self.update_broker(broker, host, port);
        Ok(broker)
    }
}
