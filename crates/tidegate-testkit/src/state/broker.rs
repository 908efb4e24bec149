//! Brokers, and which of them coordinates what.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::protocol::StrBytes;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::api::FetchSessions;
use crate::builder::Settings;
use crate::net::Link;

#[derive(Debug)]
pub(crate) struct Broker {
    pub id: i32,
    pub host: StrBytes,
    pub port: u16,
    pub rack: Option<StrBytes>,
    /// Whether the cluster counts it as alive.
    pub running: bool,
    /// Whether it accepts connections.
    pub listening: bool,
    pub listener: Option<JoinHandle<()>>,
    pub network: watch::Sender<NetworkConditions>,
    pub link: Arc<Link>,
    pub sessions: FetchSessions,
    pub frozen_metadata: Option<MetadataResponse>,
}

/// The conditions on all of a broker's connections.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NetworkConditions {
    pub round_trip: Duration,
    pub paused: bool,
}

/// A group id or a transactional id, as FindCoordinator takes it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CoordinatorKey {
    Group(String),
    Transaction(String),
}

#[derive(Debug)]
pub(crate) struct Brokers {
    all: Vec<Broker>,
    pub moved_coordinators: BTreeMap<CoordinatorKey, i32>,
}

impl Brokers {
    pub(super) fn new(settings: &Settings) -> Self {
        let mut racks = settings.racks.iter().cycle();
        let all = (1..=settings.brokers).map(|id| Broker {
            id,
            host: settings.host.clone().into(),
            port: 0,
            rack: racks.next().cloned().map(Into::into),
            running: true,
            listening: false,
            listener: None,
            network: watch::Sender::new(NetworkConditions {
                round_trip: settings.round_trip,
                paused: false,
            }),
            link: Arc::new(Link::new(settings.bandwidth)),
            sessions: FetchSessions::default(),
            frozen_metadata: None,
        });
        Self { all: all.collect(), moved_coordinators: BTreeMap::new() }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Broker> {
        self.all.iter()
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = &Broker> {
        self.iter().filter(|broker| broker.running)
    }

    pub(crate) fn controller(&self) -> i32 {
        self.running().next().map_or(-1, |broker| broker.id)
    }

    /// The broker that the id hashes to or was moved to, or else the next one that is running.
    pub(crate) fn coordinator(&self, key: &CoordinatorKey) -> Option<&Broker> {
        let (CoordinatorKey::Group(id) | CoordinatorKey::Transaction(id)) = key;
        let preferred = match self.moved_coordinators.get(key) {
            Some(broker) => *broker as usize - 1,
            None => crc32c::crc32c(id.as_bytes()) as usize % self.all.len(),
        };
        let (before, from_preferred) = self.all.split_at(preferred);
        from_preferred.iter().chain(before).find(|broker| broker.running)
    }

    pub(crate) fn check_coordinator(
        &self,
        key: &CoordinatorKey,
        id: i32,
    ) -> Result<(), ResponseError> {
        match self.coordinator(key) {
            Some(broker) if broker.id == id => Ok(()),
            _ => Err(ResponseError::NotCoordinator),
        }
    }
}

impl Index<i32> for Brokers {
    type Output = Broker;

    fn index(&self, id: i32) -> &Broker {
        &self.all[id as usize - 1]
    }
}

impl IndexMut<i32> for Brokers {
    fn index_mut(&mut self, id: i32) -> &mut Broker {
        &mut self.all[id as usize - 1]
    }
}
