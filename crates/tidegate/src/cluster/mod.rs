//! What the client knows of the cluster, and how it reaches each broker.

mod interest;
mod link;
mod logs;
mod metadata;
mod metadata_connection;
mod refresher;
mod rounds;
mod routing;
mod watcher;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};

pub(crate) use interest::Interest;
use interest::Interests;
pub(crate) use link::Link;
use metadata::{MergeResult, Partition};
pub(crate) use metadata::{Metadata, Topic};
use metadata_connection::MetadataConnection;
use refresher::Refresher;
use rounds::{Rounds, Urgency};
use routing::Purpose;
pub(crate) use routing::Target;
pub(crate) use watcher::Watcher;

use crate::config::{Address, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::net::Connector;
use crate::time::after;
use crate::topic::BrokerId;

/// How long a topic may be missing before that is an error. A new topic takes a moment to reach each broker.
const UNKNOWN_TOPIC_GRACE: Duration = Duration::from_secs(3);

/// A handle to the cluster. Metadata is kept fresh until the last one is dropped.
#[derive(Clone, Debug)]
pub(crate) struct Cluster(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    shared: Arc<Shared>,
    refresher: AbortHandle,
    /// Connections for short requests, which anyone may use.
    links: Mutex<BTreeMap<(BrokerId, Purpose), Link>>,
    coordinators: Mutex<BTreeMap<Target, BrokerId>>,
}

/// What the refresher, links and interests hold. It does not keep the refresher running.
#[derive(Debug)]
struct Shared {
    connector: Connector,
    metadata_connection: MetadataConnection,
    /// It is changed in place, unless somebody holds a snapshot. Then the map of topics is copied.
    metadata: watch::Sender<Arc<Metadata>>,
    /// Locks are taken in this order: the rounds, the interests, a watcher's inbox.
    rounds: Mutex<Rounds>,
    interests: Mutex<Interests>,
    wake_refresher: Notify,
}

impl Cluster {
    /// Resolves once a broker has answered with metadata, which proves the address, TLS and the login.
    pub(crate) async fn connect(connector: Connector) -> Result<Self> {
        let shared = Arc::new(Shared {
            metadata_connection: MetadataConnection::new(Address::parse_list(
                &connector.config.bootstrap.0,
            )?),
            connector,
            metadata: watch::Sender::default(),
            rounds: Mutex::default(),
            interests: Mutex::default(),
            wake_refresher: Notify::new(),
        });
        let refresher = shared
            .connector
            .executor
            .spawn(Refresher::new(Arc::clone(&shared)).run())
            .abort_handle();
        let cluster = Self(Arc::new(Inner {
            shared,
            refresher,
            links: Mutex::default(),
            coordinators: Mutex::default(),
        }));

        // A little past the first attempt's own deadline, whose error says more.
        let time = cluster.config().connect_timeout.saturating_add(Duration::from_millis(100));
        match cluster.await_round(1, after(Instant::now(), time)).await {
            Ok(_) => Ok(cluster),
            Err(error) => {
                Err(error
                    .context(format!("cannot reach Kafka at {}", cluster.config().bootstrap.0)))
            }
        }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.shared.connector.config
    }

    /// A snapshot. Hold it briefly: a refresh meanwhile has to copy the map of topics.
    pub(crate) fn metadata(&self) -> Arc<Metadata> {
        self.0.shared.snapshot()
    }

    pub(crate) fn watcher(&self) -> Watcher {
        Watcher::new(&self.0.shared)
    }

    /// Asks for a refresh of every tracked topic soon. Calls are merged, and backed off while nothing changes.
    pub(crate) fn refresh(&self) {
        self.0.shared.request_refresh(Urgency::Soon);
    }

    /// Like [`refresh`](Self::refresh), for one topic that the caller tracks.
    pub(crate) fn refresh_topic(&self, topic: &Arc<str>) {
        self.0.shared.request_topics(Urgency::Soon, [topic]);
    }

    /// Like [`refresh`](Self::refresh), for those of these topics that anybody tracks.
    pub(crate) fn on_topics_changed<'a>(&self, topics: impl Iterator<Item = &'a str>) {
        let interests = self.0.shared.interests.lock();
        let has_all_topics = interests.has_all_topics();
        let tracked = topics.filter(|topic| interests.creates(topic).is_some());
        let tracked = Vec::from_iter(tracked.map(Arc::from));
        drop(interests);
        if has_all_topics {
            self.refresh();
        } else if !tracked.is_empty() {
            self.0.shared.request_topics(Urgency::Soon, &tracked);
        }
    }

    /// Like [`fresh`](Self::fresh), for some topics that the caller tracks.
    pub(crate) async fn fresh_topics(&self, topics: &[Arc<str>]) -> Result<Arc<Metadata>> {
        let round = self.0.shared.request_topics(Urgency::Now, topics);
        self.await_round(round, self.operation_deadline()).await
    }

    /// Metadata that is asked for at once, and awaited for the operation timeout. In a loop, back off yourself.
    pub(crate) async fn fresh(&self) -> Result<Arc<Metadata>> {
        self.await_round(self.0.shared.request_refresh(Urgency::Now), self.operation_deadline())
            .await
    }

    /// Current metadata for topics that the caller [tracks](Watcher::track), in their order. A missing one is an error.
    pub(crate) async fn resolve(&self, topics: &[Arc<str>]) -> Result<Vec<Arc<Topic>>> {
        let (started, deadline) = (Instant::now(), self.operation_deadline());
        let mut round = self.0.shared.request_topics(Urgency::Now, topics);
        loop {
            let metadata = self.await_round(round, deadline).await?;
            let error = match topics.iter().map(|name| metadata.require(name).cloned()).collect() {
                Ok(topics) => return Ok(topics),
                Err::<_, Error>(error) => error,
            };
            let time_limit = match error.kind() {
                ErrorKind::UnknownTopic => UNKNOWN_TOPIC_GRACE,
                _ => deadline - started,
            };
            if !error.is_retriable() || started.elapsed() >= time_limit {
                return Err(error);
            }
            let unusable = topics.iter().filter(|name| metadata.require(name).is_err());
            round = self.0.shared.request_topics(Urgency::Soon, unusable);
        }
    }

    async fn await_round(&self, round: u64, deadline: Instant) -> Result<Arc<Metadata>> {
        let mut watch = self.0.shared.metadata.subscribe();
        let is_done = |metadata: &Arc<Metadata>| {
            metadata.round >= round
                && metadata.failure.as_ref().is_none_or(|failure| !failure.is_retriable())
        };
        let (metadata, in_time) = match timeout_at(deadline, watch.wait_for(is_done)).await {
            Ok(Ok(metadata)) => (Arc::clone(&metadata), true),
            _ => (self.metadata(), false),
        };
        match metadata.failure.clone() {
            Some(failure) => Err(failure),
            None if in_time => Ok(metadata),
            None => Err(Error::new(ErrorKind::Timeout, "timed out waiting for metadata")),
        }
    }

    /// Takes a new leader from a Produce or Fetch reply, which saves a refresh. An older epoch is ignored.
    pub(crate) fn update_leader(&self, topic: &str, partition: i32, leader: BrokerId, epoch: i32) {
        let mut old = None;
        self.0.shared.update(|metadata| {
            old = metadata.move_leader(topic, partition, leader, epoch);
            old.is_some()
        });
        if let Some(old) = old {
            self.0.shared.tell_watchers([&topic.into()], false);
            logs::log_leader(topic, partition, old, Partition { leader: Some(leader), epoch });
        }
    }

    /// Takes a broker's address from a reply other than Metadata.
    pub(crate) fn update_broker(&self, broker: BrokerId, host: &str, port: i32) {
        let Some(address) = Address::advertised(host, port) else { return };
        let mut old = None;
        self.0.shared.update(|metadata| {
            old = metadata.brokers.get(&broker).cloned();
            metadata.set_broker(broker, address.clone())
        });
        logs::log_broker(broker, old.as_ref(), &address);
    }

    /// A connection to `broker` for the caller alone, opened on demand.
    pub(crate) fn link(&self, broker: BrokerId) -> Link {
        Link::new(&self.0.shared, broker)
    }

    pub(crate) fn operation_deadline(&self) -> Instant {
        after(Instant::now(), self.config().operation_timeout)
    }

    /// Fails once the client is closed, or its runtime has shut down.
    pub(crate) fn check_open(&self) -> Result<()> {
        self.0.shared.metadata.borrow().check_open()
    }

    /// Closes the shared connections, and lets no more be opened.
    pub(crate) fn close(&self) {
        self.0.shared.close(Error::closed());
        self.0.refresher.abort();
        self.0.shared.metadata_connection.disconnect();
        let links = std::mem::take(&mut *self.0.links.lock());
        drop(links);
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.refresher.abort();
    }
}

impl Shared {
    /// Asks for a full round of refreshing, and returns the number of the next round.
    fn request_refresh(&self, urgency: Urgency) -> u64 {
        let round = self.rounds.lock().request_full(urgency);
        self.wake_refresher.notify_one();
        round
    }

    /// Asks about these topics alone, and returns the number of the next round.
    fn request_topics<'a>(
        &self,
        urgency: Urgency,
        topics: impl IntoIterator<Item = &'a Arc<str>>,
    ) -> u64 {
        let round = self.rounds.lock().request_topics(urgency, topics);
        self.wake_refresher.notify_one();
        round
    }

    /// Ends every wait for metadata with `reason`, unless it has been closed before.
    fn close(&self, reason: Error) {
        self.publish(|metadata| {
            metadata.close(reason);
            MergeResult::default()
        });
    }

    /// The metadata, without the lock that borrowing it holds.
    fn snapshot(&self) -> Arc<Metadata> {
        Arc::clone(&self.metadata.borrow())
    }

    /// Changes the metadata in place, under its lock. `change` says whether it changed anything, and so does this.
    fn update(&self, change: impl FnOnce(&mut Metadata) -> bool) -> bool {
        self.metadata.send_if_modified(|metadata| change(Arc::make_mut(metadata)))
    }

    /// Changes the metadata, unless it is closed. Then it tells the watchers, and logs the difference.
    ///
    /// The old failure outlives the lock, since dropping it may run a dialer's code.
    fn publish(&self, change: impl FnOnce(&mut Metadata) -> MergeResult) -> MergeResult {
        let mut outcome = None;
        self.update(|metadata| {
            if metadata.is_closed() {
                return false;
            }
            let old = metadata.without_topics();
            let merge = change(metadata);
            outcome = Some((old, metadata.without_topics(), merge));
            true
        });
        let Some((old, new, merge)) = outcome else { return MergeResult::default() };
        let is_general = merge.is_full || old.failure.is_some() || new.failure.is_some();
        self.tell_watchers(merge.topics.iter().map(|(_, topic)| &topic.name), is_general);
        logs::log_changes(&old, &new, &merge);
        merge
    }
}
