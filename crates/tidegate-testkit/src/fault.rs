//! Faults as data: which requests, and what happens to them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::{Api, Request};

/// Something that goes wrong with a request, for [`Cluster::inject`](crate::Cluster::inject).
///
/// A constructor chooses what happens, and the other methods narrow which requests it happens to:
/// at first all of them, until it is [released](Injected::release). A request is matched
/// when the broker starts on it, so a long poll that is already parked escapes a new one. Every
/// fault that matches applies.
///
/// ```
/// # use tidegate_testkit::{Api, Fault};
/// const NOT_LEADER_OR_FOLLOWER: i16 = 6;
/// let fault = Fault::error(NOT_LEADER_OR_FOLLOWER).api(Api::Produce).partition("t", 0).times(2);
/// ```
#[derive(Clone, Debug)]
#[must_use = "a fault does nothing until it is injected"]
pub struct Fault {
    pub(crate) action: Action,
    pub(crate) stage: Stage,
    api: Option<Api>,
    broker: Option<i32>,
    client_id: Option<String>,
    topic: Option<String>,
    partition: Option<i32>,
    skip: usize,
    times: usize,
    probability: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Delay(Duration),
    Hold,
    Cut,
    LoseReply,
    Error(i16),
    Throttle(Duration),
}

/// Whether a fault applies before or after its request takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Before,
    After,
}

impl Fault {
    /// The request waits this long before it takes effect, as do those behind it on its connection.
    #[doc(alias = "SleepControl")]
    pub fn delay(duration: Duration) -> Self {
        Self::new(Action::Delay(duration), Stage::Before)
    }

    /// The request takes effect, and its reply waits this long.
    pub fn delay_reply(duration: Duration) -> Self {
        Self::new(Action::Delay(duration), Stage::After)
    }

    /// The request waits to be [released](Injected::release), and then takes effect even if its
    /// sender has hung up.
    pub fn hold() -> Self {
        Self::new(Action::Hold, Stage::Before)
    }

    /// The request takes effect, and its reply waits to be [released](Injected::release).
    pub fn hold_reply() -> Self {
        Self::new(Action::Hold, Stage::After)
    }

    /// The connection closes, and the request has no effect.
    pub fn cut() -> Self {
        Self::new(Action::Cut, Stage::Before)
    }

    /// The request takes effect, and the connection closes instead of carrying its reply.
    pub fn cut_reply() -> Self {
        Self::new(Action::Cut, Stage::After)
    }

    /// The request takes effect, and its connection stays open but carries no more replies.
    pub fn lose_reply() -> Self {
        Self::new(Action::LoseReply, Stage::After)
    }

    /// The request has no effect, and is answered with this Kafka error code. With a
    /// [`topic`](Self::topic) or [`partition`](Self::partition), the rest of it is served. The code
    /// is a number, or anything that converts to one, such as Tidegate's `ErrorCode`.
    ///
    /// # Panics
    /// If the code does not fit an `i16`.
    #[doc(alias("topic_error", "request_errors"))]
    #[track_caller]
    pub fn error(code: impl TryInto<i16>) -> Self {
        // With `Into`, a bare literal would be taken as an `i32`, and refused.
        let Ok(code) = code.try_into() else { panic!("a Kafka error code must fit an i16") };
        Self::new(Action::Error(code), Stage::Before)
    }

    /// Like [`error`](Self::error), but the request takes effect all the same.
    ///
    /// # Panics
    /// If the code does not fit an `i16`.
    #[track_caller]
    pub fn error_after(code: impl TryInto<i16>) -> Self {
        Self { stage: Stage::After, ..Self::error(code) }
    }

    /// The reply reports this throttle time, for which the broker then ignores the connection.
    /// A throttled fetch comes back empty; any other request takes effect.
    pub fn throttle(duration: Duration) -> Self {
        Self::new(Action::Throttle(duration), Stage::After)
    }

    fn new(action: Action, stage: Stage) -> Self {
        Self {
            action,
            stage,
            api: None,
            broker: None,
            client_id: None,
            topic: None,
            partition: None,
            skip: 0,
            times: usize::MAX,
            probability: 1.0,
        }
    }

    /// Only requests of this API.
    pub fn api(self, api: Api) -> Self {
        Self { api: Some(api), ..self }
    }

    /// Only requests to this broker.
    pub fn broker(self, id: i32) -> Self {
        Self { broker: Some(id), ..self }
    }

    /// Only requests from clients with this id.
    pub fn client_id(self, id: &str) -> Self {
        Self { client_id: Some(id.into()), ..self }
    }

    /// Only requests that name this topic, or whose fetch session holds it.
    pub fn topic(self, topic: &str) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// Only requests that name this partition, or whose fetch session holds it.
    pub fn partition(self, topic: &str, partition: i32) -> Self {
        Self { partition: Some(partition), ..self.topic(topic) }
    }

    /// Skips the first `count` requests that match.
    pub fn skip(self, count: usize) -> Self {
        Self { skip: count, ..self }
    }

    /// Applies to at most `count` requests.
    pub fn times(self, count: usize) -> Self {
        Self { times: count, ..self }
    }

    /// Applies to each matching request with this chance, from 0 to 1, drawn from the cluster's
    /// [seed](crate::ClusterBuilder::seed).
    pub fn probability(self, chance: f64) -> Self {
        Self { probability: chance, ..self }
    }

    /// Whether the fault reaches a part of a request. `None` stands for the whole topic.
    pub(crate) fn covers(&self, topic: &str, partition: Option<i32>) -> bool {
        self.topic.as_deref().is_none_or(|own| own == topic)
            && self.partition.is_none_or(|own| Some(own) == partition)
    }

    fn matches(&self, request: &Request, is_in_session: &dyn Fn(&Fault) -> bool) -> bool {
        self.api.is_none_or(|api| api == request.api)
            && self.broker.is_none_or(|id| id == request.broker)
            && self.client_id.as_ref().is_none_or(|id| *id == request.client_id)
            && (self.topic.is_none()
                || request.partitions().iter().any(|p| self.covers(&p.topic, Some(p.partition)))
                || request.topics().any(|topic| self.covers(topic, None))
                || is_in_session(self))
    }
}

/// A fault in force. Dropping this handle leaves it in force.
#[derive(Clone, Debug)]
pub struct Injected {
    pub(crate) fault: Arc<Fault>,
    state: watch::Sender<FaultState>,
}

#[derive(Debug, Default)]
struct FaultState {
    skipped: usize,
    hits: usize,
    released: bool,
}

impl Injected {
    /// How many requests it has applied to.
    pub fn hits(&self) -> usize {
        self.state.borrow().hits
    }

    /// Waits, without a deadline, until it has applied to `count` requests. For a fault on replies,
    /// those have then taken effect unless they wait for something, as a long poll does.
    ///
    /// # Cancel safety
    /// Cancelling changes nothing.
    pub async fn hit(&self, count: usize) {
        self.until(|state| state.hits >= count).await;
    }

    /// Ends the fault, and lets go of whatever it holds.
    pub fn release(&self) {
        self.state.send_modify(|state| state.released = true);
    }

    pub(crate) async fn released(&self) {
        self.until(|state| state.released).await;
    }

    async fn until(&self, reached: impl FnMut(&FaultState) -> bool) {
        // The channel cannot close while `self` holds its sender.
        let _ = self.state.subscribe().wait_for(reached).await;
    }

    fn try_trigger(&self, rng: &mut fastrand::Rng) -> bool {
        self.state.send_if_modified(|state| {
            if state.skipped < self.fault.skip {
                state.skipped += 1;
                return false;
            }
            let is_hit = state.hits < self.fault.times && rng.f64() < self.fault.probability;
            if is_hit {
                state.hits += 1;
            }
            is_hit
        })
    }
}

/// The faults in force.
#[derive(Debug)]
pub(crate) struct Faults {
    active: Vec<Injected>,
    rng: fastrand::Rng,
}

impl Faults {
    pub(crate) fn new(seed: u64) -> Self {
        Self { active: Vec::new(), rng: fastrand::Rng::with_seed(seed) }
    }

    pub(crate) fn add(&mut self, fault: Fault) -> Injected {
        let injected = Injected { fault: Arc::new(fault), state: watch::Sender::default() };
        self.active.retain(|old| !old.state.borrow().released);
        self.active.push(injected.clone());
        injected
    }

    pub(crate) fn release_all(&mut self) {
        for injected in self.active.drain(..) {
            injected.release();
        }
    }

    /// The faults that apply to `request`. `is_in_session` says whether its fetch session holds a
    /// fault's partition.
    pub(crate) fn trigger(
        &mut self,
        request: &Request,
        is_in_session: &dyn Fn(&Fault) -> bool,
    ) -> Vec<Injected> {
        self.active
            .iter()
            .filter(|injected| !injected.state.borrow().released)
            .filter(|injected| injected.fault.matches(request, is_in_session))
            .filter(|injected| injected.try_trigger(&mut self.rng))
            .cloned()
            .collect()
    }
}
