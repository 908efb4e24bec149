//! Everything that the cluster knows, under one lock that is never held across an await.

mod broker;
mod config;
mod expiration;
mod share;
mod timeouts;
mod topic;
mod transaction;

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kafka_protocol::ResponseError;
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinHandle};
use tokio::time::Instant;

pub(crate) use self::broker::{Brokers, CoordinatorKey, NetworkConditions};
pub(crate) use self::config::TopicConfig;
pub(crate) use self::expiration::Expiration;
pub(crate) use self::share::{GroupConfig, ShareSession, ShareSessionKey};
pub(crate) use self::timeouts::enforce_timeouts;
pub(crate) use self::topic::{MAX_PARTITIONS, Partition, Topic, TopicRef, Topics};
pub(crate) use self::transaction::Participant;
use self::transaction::TransactionMetadata;
use crate::builder::Settings;
use crate::fault::Faults;
use crate::group::Group;
use crate::request_log::RequestLog;

/// Where an in-memory cluster's wall clock starts, so that its runs repeat exactly.
const FIXED_START: Duration = Duration::from_secs(1_700_000_000);

pub(crate) type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Debug)]
pub(crate) struct Shared {
    state: Mutex<State>,
    runtime: Handle,
    wrap_task: Option<fn(Task) -> Task>,
    /// Tells waiting tests to look again.
    pub changed: Notify,
}

impl Shared {
    pub(crate) fn new(state: State) -> Arc<Self> {
        let wrap_task = state.settings.wrap_task;
        let state = Mutex::new(state);
        Arc::new(Self { state, runtime: Handle::current(), wrap_task, changed: Notify::new() })
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        let task: Task = Box::pin(task);
        self.runtime.spawn(match self.wrap_task {
            Some(wrap) => wrap(task),
            None => task,
        })
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Makes a change that a test may be waiting for.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_waiters();
        result
    }
}

#[derive(Debug)]
pub(crate) struct State {
    pub settings: Settings,
    pub brokers: Brokers,
    pub topics: Topics,
    pub groups: BTreeMap<String, Group>,
    pub group_configs: BTreeMap<String, GroupConfig>,
    pub share_sessions: BTreeMap<ShareSessionKey, ShareSession>,
    pub transactions: BTreeMap<String, TransactionMetadata>,
    /// Tells the task that enforces timeouts to look again.
    pub deadlines_changed: Arc<Notify>,
    pub connections: BTreeMap<u64, Connection>,
    pub faults: Faults,
    pub request_log: RequestLog,
    pub clock: Clock,
    pub ids: Ids,
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub broker: i32,
    /// False once the client has hung up, while its last requests are still being served.
    pub open: bool,
    pub task: AbortHandle,
}

impl State {
    pub(crate) fn new(settings: Settings) -> Self {
        let since_epoch = if settings.in_memory {
            FIXED_START
        } else {
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
        };
        Self {
            brokers: Brokers::new(&settings),
            topics: Topics::default(),
            groups: BTreeMap::new(),
            group_configs: BTreeMap::new(),
            share_sessions: BTreeMap::new(),
            transactions: BTreeMap::new(),
            deadlines_changed: Arc::default(),
            connections: BTreeMap::new(),
            faults: Faults::new(settings.seed),
            request_log: RequestLog::default(),
            clock: Clock { started: Instant::now(), since_epoch },
            ids: Ids::default(),
            settings,
        }
    }

    pub(crate) fn disconnect(&mut self, broker: i32) {
        let cut = self.connections.extract_if(.., |_, connection| connection.broker == broker);
        for (_, connection) in cut {
            connection.task.abort();
        }
        self.close_disconnected_share_sessions();
    }

    /// Takes a broker off the network without telling the rest of the cluster.
    pub(crate) fn unplug(&mut self, id: i32) {
        let broker = &mut self.brokers[id];
        broker.listening = false;
        if let Some(listener) = &broker.listener {
            listener.abort();
        }
        self.disconnect(id);
    }

    /// Replaces each leader that is not running with the first replica that is.
    pub(crate) fn elect_leaders(&mut self) {
        let running = |id: &i32| self.brokers[*id].running;
        for partition in self.topics.partitions_mut() {
            let leader = partition.leader.iter().chain(&partition.replicas).copied().find(running);
            if leader != partition.leader {
                partition.elect(leader);
            }
        }
    }
}

/// Wall time that follows tokio's clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    started: Instant,
    since_epoch: Duration,
}

impl Clock {
    pub(crate) fn now_ms(self) -> i64 {
        (self.since_epoch + self.started.elapsed()).as_millis() as i64
    }
}

/// The last id given out of each kind.
#[derive(Debug, Default)]
pub(crate) struct Ids {
    pub connection: u64,
    pub producer: i64,
    pub fetch_session: i32,
    pub member: u64,
    pub features_epoch: i64,
}

/// An error code, with the text that some replies can carry beside it.
#[derive(Clone, Debug)]
pub(crate) struct ApiError {
    pub error: ResponseError,
    pub message: Option<String>,
}

impl ApiError {
    pub(crate) fn new(error: ResponseError, message: impl Into<String>) -> Self {
        Self { error, message: Some(message.into()) }
    }
}

impl From<ResponseError> for ApiError {
    fn from(error: ResponseError) -> Self {
        Self { error, message: None }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.message {
            Some(message) => f.write_str(message),
            None => self.error.fmt(f),
        }
    }
}

/// A duration from the wire, where a negative one means none.
pub(crate) fn millis(ms: i32) -> Duration {
    Duration::from_millis(ms.max(0) as u64)
}
