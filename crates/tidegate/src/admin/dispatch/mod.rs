//! Takes the items of a call to the brokers that must answer them, and retries each by itself.

mod exchange;
mod route;
mod slot;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, timeout_at};

pub(super) use exchange::{Exchange, by_partition};
pub(super) use route::Route;
use slot::Slot;

use super::{Admin, Outcomes};
use crate::client::Context;
use crate::cluster::{Cluster, Target};
use crate::error::Result;
use crate::time::after;

/// One thing to ask of the cluster. Items of a type that go to the same broker share a request.
pub(super) trait Item: PartialEq + Sized + Send + Sync + 'static {
    type Key: Clone + Ord + Send + Sync;
    type Value: Send + Sync;

    /// Whether it changes something, so that a lost reply leaves its outcome open.
    const WRITES: bool;

    fn key(&self) -> Self::Key;

    fn keys(items: &[&Self]) -> Vec<Self::Key> {
        items.iter().map(|item| item.key()).collect()
    }

    /// What follows "cannot" in an error.
    fn action(&self) -> String;

    fn route(&self) -> Route<'_>;

    /// What is wrong with the item, if it must not be sent at all.
    fn flaw(&self) -> Option<&'static str> {
        None
    }

    /// Whether a success still tells the truth if an earlier attempt has taken effect unseen.
    fn is_conclusive(_: &Self::Value) -> bool {
        true
    }

    /// One attempt at one or more items. An error of the whole counts against each of them.
    fn ask(
        broker: &Exchange<'_>,
        items: &[&Self],
    ) -> impl Future<Output = Result<Answers<Self>>> + Send;
}

/// What a broker said of each item, in any order.
pub(super) type Answers<I> = Vec<(<I as Item>::Key, Result<<I as Item>::Value>)>;

/// Carries out one operation, all of whose steps share a deadline.
pub(super) struct Dispatcher {
    admin: Admin,
    deadline: Instant,
}

/// Items that travel together. Batches advance independently, so a silent broker holds up only its own.
struct Batch<'a, I: Item> {
    slots: Vec<&'a mut Slot<I>>,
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

    pub(super) async fn one<I: Item>(&self, item: I) -> Result<I::Value> {
        self.each(vec![item]).await.single()
    }

    pub(super) async fn each<I: Item>(&self, items: Vec<I>) -> Outcomes<I::Key, I::Value> {
        let mut slots = Slot::for_each_key(items);
        // What the deadline leaves unsettled says so when it is finished.
        let _ = timeout_at(self.deadline, self.settle(&mut slots)).await;
        Outcomes(slots.into_iter().map(|slot| slot.finish(self.admin.timeout)).collect())
    }

    async fn settle<I: Item>(&self, slots: &mut [Slot<I>]) {
        let slots = slots.iter_mut().collect();
        let first = Batch { slots, failures: 0, next: Step::RouteAfter(Duration::ZERO) };
        let mut steps = FuturesUnordered::from_iter([self.advance(first)]);
        while let Some(batches) = steps.next().await {
            steps.extend(batches.into_iter().map(|batch| self.advance(batch)));
        }
    }

    /// Takes a batch one step further, and returns the batches that follow from it.
    fn advance<'a, I: Item>(&'a self, batch: Batch<'a, I>) -> BoxFuture<'a, Vec<Batch<'a, I>>> {
        let Batch { mut slots, failures, next } = batch;
        slots.retain(|slot| !slot.is_settled());
        async move {
            match next {
                _ if slots.is_empty() => Vec::new(),
                Step::RouteAfter(pause) => {
                    if !pause.is_zero() {
                        sleep(pause).await;
                    }
                    let (routed, unrouted) = self.route(slots).await;
                    let send = |(to, slots)| Batch { slots, failures, next: Step::SendTo(to) };
                    let again = self.again(unrouted, failures, Duration::ZERO);
                    routed.into_iter().map(send).chain([again]).collect()
                }
                Step::SendTo(target) => {
                    let throttle = self.attempt(&target, &mut slots).await;
                    self.doubt(&slots);
                    vec![self.again(slots, failures, throttle)]
                }
            }
        }
        .boxed()
    }

    fn again<'a, I: Item>(
        &self,
        slots: Vec<&'a mut Slot<I>>,
        failures: u32,
        throttle: Duration,
    ) -> Batch<'a, I> {
        let failures = failures.saturating_add(1);
        let pause = self
            .cluster()
            .config()
            .backoff
            .delay(failures, &mut fastrand::Rng::new())
            .max(throttle);
        Batch { slots, failures, next: Step::RouteAfter(pause) }
    }

    /// Asks one broker once, and returns how long it wants to be left alone.
    async fn attempt<I: Item>(&self, target: &Target, slots: &mut [&mut Slot<I>]) -> Duration {
        let broker = match self.connect(target).await {
            Ok(broker) => broker,
            Err(error) => {
                slots.iter_mut().for_each(|slot| slot.fail(error.clone()));
                return Duration::ZERO;
            }
        };
        slots.iter_mut().for_each(|slot| slot.send());
        let items: Vec<_> = slots.iter().map(|slot| slot.item()).collect();
        let (mut answers, otherwise): (BTreeMap<_, _>, _) = match I::ask(&broker, &items).await {
            Ok(answers) => (answers.into_iter().collect(), broker.omission()),
            Err(error) => (BTreeMap::new(), error),
        };
        for slot in slots {
            let answer = answers.remove(&slot.item().key());
            slot.hear(answer.unwrap_or_else(|| Err(otherwise.clone())));
        }
        broker.throttle()
    }

    pub(super) async fn connect(&self, target: &Target) -> Result<Exchange<'_>> {
        Ok(Exchange::new(self, self.cluster().connection(target).await?))
    }

    /// Has the cluster look again for the controller or coordinator of whatever must be retried.
    fn doubt<I: Item>(&self, slots: &[&mut Slot<I>]) {
        for slot in slots {
            if let (Route::To(target), Some(error)) = (slot.item().route(), slot.setback()) {
                self.cluster().doubt(&target, error);
            }
        }
    }
}
