//! Faults as data: an action, and the requests that it applies to.

use std::time::Duration;

use tokio::sync::watch;

use super::Api;

/// Something for a [`Proxy`](super::Proxy) to do. It applies to every request until narrowed.
///
/// A connection keeps its order, so whatever is delayed or held holds up what follows it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault {
    action: Action,
    api: Option<Api>,
    broker: Option<String>,
    skip: u64,
    times: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Refuse,
    StopReading,
    Garble(&'static str),
    Request(Effect),
    Reply(Effect),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    Delay(Duration),
    Hold,
    Cut,
}

impl Fault {
    /// Delays a request. It reaches the broker even if the client has hung up by then.
    pub fn delay_request(by: Duration) -> Self {
        Self::new(Action::Request(Effect::Delay(by)))
    }

    /// Delays a reply.
    pub fn delay_reply(by: Duration) -> Self {
        Self::new(Action::Reply(Effect::Delay(by)))
    }

    /// Holds a request until the fault is released. It then reaches the broker even if the client has
    /// hung up.
    pub fn hold_request() -> Self {
        Self::new(Action::Request(Effect::Hold))
    }

    /// Holds a reply until the fault is released.
    pub fn hold_reply() -> Self {
        Self::new(Action::Reply(Effect::Hold))
    }

    /// Cuts the connection in place of passing a request on.
    pub fn cut_request() -> Self {
        Self::new(Action::Request(Effect::Cut))
    }

    /// Lets the broker act on a request, then cuts the connection in place of the reply.
    pub fn cut_reply() -> Self {
        Self::new(Action::Reply(Effect::Cut))
    }

    /// Changes the first letter of `text` wherever a request holds it, as to spoil a login.
    pub fn garble_request(text: &'static str) -> Self {
        Self::new(Action::Garble(text))
    }

    /// Leaves a request in the client's socket until the fault is released, so that its writes block.
    pub fn stop_reading() -> Self {
        Self::new(Action::StopReading)
    }

    /// Refuses new connections.
    pub fn refuse_connections() -> Self {
        Self::new(Action::Refuse)
    }

    /// Only for one kind of request.
    pub fn api(self, api: Api) -> Self {
        Self { api: Some(api), ..self }
    }

    /// Only for the broker whose own address is this `host:port`.
    pub fn broker(self, broker: &str) -> Self {
        Self { broker: Some(broker.into()), ..self }
    }

    /// Lets the first matches pass.
    pub fn skip(self, skip: u64) -> Self {
        Self { skip, ..self }
    }

    /// Strikes at most this often.
    pub fn times(self, times: u64) -> Self {
        Self { times, ..self }
    }

    fn new(action: Action) -> Self {
        Self { action, api: None, broker: None, skip: 0, times: u64::MAX }
    }
}

/// A fault in force. Dropping this leaves it in force.
#[derive(Clone, Debug)]
pub struct Injected {
    pub(super) action: Action,
    state: watch::Sender<State>,
}

#[derive(Debug)]
struct State {
    fault: Fault,
    hits: u64,
    released: bool,
}

impl Injected {
    pub(super) fn new(fault: Fault) -> Self {
        let action = fault.action;
        Self { action, state: watch::Sender::new(State { fault, hits: 0, released: false }) }
    }

    /// How many requests or connections it has picked. A fault on replies picks their requests.
    pub fn hits(&self) -> u64 {
        self.state.borrow().hits
    }

    /// Waits until it has picked `hits` of them. The caller's test sets the deadline.
    pub async fn hit(&self, hits: u64) {
        self.until(|state| state.hits >= hits).await;
    }

    /// Ends the fault, and lets go of what it holds.
    pub fn release(&self) {
        self.state.send_modify(|state| state.released = true);
    }

    pub(super) async fn released(&self) {
        self.until(|state| state.released).await;
    }

    /// Whether it picks this request, or this new connection if there is no `api`.
    pub(super) fn picks(&self, broker: &str, api: Option<Api>) -> bool {
        self.state.send_if_modified(|State { fault, hits, released }| {
            let matches = (fault.action == Action::Refuse) == api.is_none()
                && fault.api.is_none_or(|only| Some(only) == api)
                && fault.broker.as_deref().is_none_or(|only| only == broker);
            if !matches || *released || *hits == fault.times {
                return false;
            }
            if fault.skip > 0 {
                fault.skip -= 1;
                return false;
            }
            *hits += 1;
            true
        })
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // This cannot fail, as `self` keeps the channel open.
        let _ = self.state.subscribe().wait_for(condition).await;
    }
}
