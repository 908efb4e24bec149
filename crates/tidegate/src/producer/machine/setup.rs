//! What must be in place before a request can leave: a connection and a producer id.

use tokio::time::Instant;

use super::node::Link;
use super::sequence::{Identities, Identity};
use super::{Action, Machine};
use crate::error::Result;
use crate::producer::Acks;
use crate::topic::BrokerId;

impl Machine {
    /// Tells errors what to call a broker.
    pub(in crate::producer) fn name_broker(&mut self, broker: BrokerId, name: String) {
        self.nodes.entry(broker).or_default().name = Some(name);
    }

    /// A failure that can pass leads to another `Connect`, so the driver must space its dials.
    pub(in crate::producer) fn connected(
        &mut self,
        broker: BrokerId,
        result: Result<()>,
        now: Instant,
    ) {
        let node = self.nodes.entry(broker).or_default();
        node.silent_since = None;
        node.link = if result.is_ok() { Link::Up } else { Link::Down };
        if let Err(error) = result {
            node.last_error = Some(error.clone());
            if !error.is_retriable() {
                self.fail_ready(broker, &error, now);
            }
        }
        self.review_node(broker, now);
    }

    /// The connection has closed. Its requests are answered separately.
    pub(in crate::producer) fn disconnected(&mut self, broker: BrokerId, now: Instant) {
        let node = self.nodes.entry(broker).or_default();
        if node.link == Link::Up {
            node.link = Link::Down;
            self.review_node(broker, now);
            // Without replies, hanging up is the only way in which a broker can say that it no longer leads.
            self.actions.extend((self.limits.acks == Acks::None).then_some(Action::Refresh));
        }
    }

    pub(super) fn request_identity(&mut self) {
        if self.identities == Identities::Missing {
            self.identities = Identities::Requested;
            self.actions.push_back(Action::Identify(self.identity_failures));
        }
    }

    pub(in crate::producer) fn identified(&mut self, result: Result<Identity>, now: Instant) {
        self.identity_error = result.as_ref().err().cloned();
        self.identity_failures =
            if result.is_ok() { 0 } else { self.identity_failures.saturating_add(1) };
        let brokers: Vec<_> = self.nodes.keys().copied().collect();
        if let Some(error) = result.as_ref().err().filter(|error| !error.is_retriable()) {
            brokers.iter().for_each(|&broker| self.fail_ready(broker, error, now));
        }
        self.identities = result.map_or(Identities::Missing, Identities::Current);
        brokers.into_iter().for_each(|broker| self.review_node(broker, now));
    }
}
