//! The cluster and its brokers.

use super::dispatch::{BrokerConnection, Item, ItemResults, Route};
use super::{Admin, Operation};
use crate::config::Address;
use crate::error::Result;

impl Admin {
    /// The cluster's id and its live brokers, at the addresses that they advertise.
    ///
    /// # Errors
    ///
    /// Fails if no broker answers in time.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "describeCluster", alias = "ListBrokers")]
    pub fn describe_cluster(&self) -> Operation<Result<ClusterDescription>> {
        self.dispatch_one(DescribeCluster)
    }
}

/// A cluster, as one of its brokers sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "DescribeClusterResult")]
pub struct ClusterDescription {
    id: Option<String>,
    controller: Option<i32>,
    brokers: Vec<Broker>,
}

impl ClusterDescription {
    /// The cluster's id, which some services leave out.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The broker that takes requests for the controller. Under KRaft clients cannot see the real
    /// controller, and this is a broker picked at random.
    pub fn controller(&self) -> Option<i32> {
        self.controller
    }

    /// The live brokers, by id.
    pub fn brokers(&self) -> &[Broker] {
        &self.brokers
    }
}

/// A live broker.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "Node", alias = "BrokerMetadata")]
pub struct Broker {
    id: i32,
    host: String,
    port: u16,
    rack: Option<String>,
}

impl Broker {
    /// Its node id.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// The host that it advertises, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port that it advertises, or zero if that is no port at all.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Host and port, in the form of a bootstrap address.
    pub fn address(&self) -> String {
        Address { host: self.host.as_str().into(), port: self.port }.to_string()
    }

    /// Its `broker.rack`.
    pub fn rack(&self) -> Option<&str> {
        self.rack.as_deref()
    }
}

#[derive(PartialEq)]
struct DescribeCluster;

impl Item for DescribeCluster {
    type Key = ();
    type Value = ClusterDescription;
    const WRITES: bool = false;

    fn key(&self) {}

    fn action(&self) -> String {
        "describe the cluster".into()
    }

    fn route(&self) -> Route<'_> {
        Route::ANY
    }

    async fn send(broker: &BrokerConnection<'_>, _: &[&Self]) -> Result<ItemResults<Self>> {
        let reply = broker.metadata(Some(Vec::new())).await?;
        let brokers = reply.brokers.into_iter().map(|node| Broker {
            id: node.node_id,
            host: node.host.trim_matches(['[', ']']).to_owned(),
            port: node.port.try_into().unwrap_or(0),
            rack: node.rack,
        });
        let mut brokers = Vec::from_iter(brokers);
        brokers.sort_by_key(Broker::id);
        let controller = Some(reply.controller_id).filter(|id| *id >= 0);
        Ok(vec![((), Ok(ClusterDescription { id: reply.cluster_id, controller, brokers }))])
    }
}
