//! Takes the items of a call to the brokers that must answer them, and retries each by itself.

mod connection;
mod item_state;
mod route;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, timeout_at};

pub(super) use connection::{BrokerConnection, by_partition};
use item_state::ItemState;
pub(super) use route::Route;

use super::{Admin, Outcomes};
use crate::client::Context;
use crate::cluster::{Cluster, Target};
use crate::error::Result;
use crate::log;
use crate::time::{Backoff, after};

/// One topic, group, partition or ACL of a call. Items of a type that go to the same broker share a request.
pub(super) trait Item: PartialEq + Sized + Send + Sync + 'static {
    type Key: Clone + Ord + Send + Sync;
    type Value: Send + Sync;

    /// Whether it changes something, so that a lost reply leaves its outcome unknown.
    const WRITES: bool;

    fn key(&self) -> Self::Key;

    fn keys(items: &[&Self]) -> Vec<Self::Key> {
        items.iter().map(|item| item.key()).collect()
    }

    /// What follows "cannot" in an error.
    fn action(&self) -> String;

    fn route(&self) -> Route<'_>;

    /// What is wrong with the item, if it must not be sent at all.
    fn problem(&self) -> Option<&'static str> {
        None
    }

    /// Whether this success can be trusted after an earlier attempt whose outcome is unknown.
    fn is_conclusive(_: &Self::Value) -> bool {
        true
    }

    /// One attempt at one or more items. An error of the whole counts against each of them.
    fn send(
        broker: &BrokerConnection<'_>,
        items: &[&Self],
    ) -> impl Future<Output = Result<ItemResults<Self>>> + Send;
}

/// The result of each item in one attempt, in any order.
pub(super) type ItemResults<I> = Vec<(<I as Item>::Key, Result<<I as Item>::Value>)>;

/// Carries out one operation, all of whose steps share a deadline.
pub(super) struct Dispatcher {
    admin: Admin,
    deadline: Instant,
}

/// Items that share their next step. Sets advance independently, so a silent broker holds up only its own.
struct ItemSet<'a, I: Item> {
    states: Vec<&'a mut ItemState<I>>,
    failures: u32,
    next: Step,
}

enum Step {
    RouteAfter(Duration),
    SendTo(Target),
}

impl Dispatcher {
    pub(super) fn start(admin: Admin) -> Self {
        Self { deadline: after(Instant::now(), admin.timeout), admin }
    }

    pub(super) fn context(&self) -> &Context {
        &self.admin.context
    }

    pub(super) fn cluster(&self) -> &Cluster {
        self.context().cluster()
    }

    pub(super) fn deadline(&self) -> Instant {
        self.deadline
    }

    pub(super) fn delay(&self, backoff: Backoff, failures: u32) -> Duration {
        backoff.delay(failures, &mut self.admin.rng.lock())
    }

    pub(super) async fn dispatch_one<I: Item>(&self, item: I) -> Result<I::Value> {
        self.dispatch_all(vec![item]).await.single()
    }

    pub(super) async fn dispatch_all<I: Item>(&self, items: Vec<I>) -> Outcomes<I::Key, I::Value> {
        let mut states = ItemState::for_each_key(items);
        // An item that has no result at the deadline gets its timeout error from `finish`.
        let _ = timeout_at(self.deadline, self.run(&mut states)).await;
        Outcomes(states.into_iter().map(|state| state.finish(self.admin.timeout)).collect())
    }

    async fn run<I: Item>(&self, states: &mut [ItemState<I>]) {
        let states = states.iter_mut().collect();
        let first = ItemSet { states, failures: 0, next: Step::RouteAfter(Duration::ZERO) };
        let mut steps = FuturesUnordered::from_iter([self.advance(first)]);
        while let Some(sets) = steps.next().await {
            steps.extend(sets.into_iter().map(|set| self.advance(set)));
        }
    }

    /// Takes a set one step further, and returns the sets that follow from it.
    fn advance<'a, I: Item>(&'a self, set: ItemSet<'a, I>) -> BoxFuture<'a, Vec<ItemSet<'a, I>>> {
        let ItemSet { mut states, failures, next } = set;
        states.retain(|state| !state.is_finished());
        async move {
            match next {
                _ if states.is_empty() => Vec::new(),
                Step::RouteAfter(delay) => {
                    if !delay.is_zero() {
                        sleep(delay).await;
                    }
                    let (routed, unrouted) = self.route(states).await;
                    let send = |(to, states)| ItemSet { states, failures, next: Step::SendTo(to) };
                    let retry = self.retry(unrouted, failures, Duration::ZERO);
                    routed.into_iter().map(send).chain([retry]).collect()
                }
                Step::SendTo(target) => {
                    let throttle = self.attempt(&target, &mut states).await;
                    self.invalidate_routes(&states);
                    vec![self.retry(states, failures, throttle)]
                }
            }
        }
        .boxed()
    }

    /// Schedules another attempt for those of the items that have no result yet.
    fn retry<'a, I: Item>(
        &self,
        states: Vec<&'a mut ItemState<I>>,
        failures: u32,
        throttle: Duration,
    ) -> ItemSet<'a, I> {
        let failures = failures.saturating_add(1);
        let delay = self.delay(self.cluster().config().backoff, failures).max(throttle);
        for state in &states {
            let Some(error) = state.last_error() else { continue };
            tracing::debug!(
                target: log::ADMIN,
                action = state.item().action(),
                broker = error.broker(),
                code = error.code().map(tracing::field::display),
                %error,
                failures,
                backoff = ?delay,
                "retrying"
            );
        }
        ItemSet { states, failures, next: Step::RouteAfter(delay) }
    }

    /// Makes one attempt on one broker, and returns the broker's throttle time.
    async fn attempt<I: Item>(
        &self,
        target: &Target,
        states: &mut [&mut ItemState<I>],
    ) -> Duration {
        let broker = match self.connect(target).await {
            Ok(broker) => broker,
            Err(error) => {
                for state in states {
                    state.on_error(error.clone());
                }
                return Duration::ZERO;
            }
        };
        for state in states.iter_mut() {
            state.on_sent();
        }
        let items: Vec<_> = states.iter().map(|state| state.item()).collect();
        let (results, fallback_error) = match I::send(&broker, &items).await {
            Ok(results) => (results, broker.missing_from_reply()),
            Err(error) => (Vec::new(), error),
        };
        let mut results = BTreeMap::from_iter(results);
        for state in states {
            let result = results.remove(&state.item().key());
            state.on_response(result.unwrap_or_else(|| Err(fallback_error.clone())));
        }
        broker.throttle()
    }

    pub(super) async fn connect(&self, target: &Target) -> Result<BrokerConnection<'_>> {
        Ok(BrokerConnection::new(self, self.cluster().admin_connection(target).await?))
    }

    /// Has the cluster look again for the controller or coordinator of whatever must be retried.
    fn invalidate_routes<I: Item>(&self, states: &[&mut ItemState<I>]) {
        for state in states {
            if let (Route::To(target), Some(error)) = (state.item().route(), state.last_error()) {
                self.cluster().on_request_error(&target, error);
            }
        }
    }
}
