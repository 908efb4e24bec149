//! What must be in place before a request can leave: a connection and a producer id.

use tokio::time::Instant;

use super::node::ConnectionState;
use super::sequence::{ProducerIdAndEpoch, ProducerIdState};
use super::{Action, ProducerMachine};
use crate::error::Result;
use crate::producer::Acks;
use crate::topic::BrokerId;

impl ProducerMachine {
    /// Tells errors what to call a broker.
    pub(in crate::producer) fn set_broker_name(&mut self, broker: BrokerId, name: String) {
        self.nodes.entry(broker).or_default().name = Some(name);
    }

    /// A failure that can pass leads to another `Connect`, so the driver must space its dials.
    pub(in crate::producer) fn on_connect_result(
        &mut self,
        broker: BrokerId,
        result: Result<()>,
        now: Instant,
    ) {
        let node = self.nodes.entry(broker).or_default();
        node.silent_since = None;
        node.connection =
            if result.is_ok() { ConnectionState::Connected } else { ConnectionState::Disconnected };
        if result.is_ok() {
            node.answered_at = Some(now);
        }
        if let Err(error) = result {
            node.last_error = Some(error.clone());
            self.log_connect_failure(broker, error.clone());
            if !error.is_retriable() {
                self.fail_ready(broker, &error, now);
            }
        }
        self.reschedule_node(broker, now);
        self.update_health(broker, now);
    }

    /// The connection has closed. Its requests are answered separately.
    pub(in crate::producer) fn on_disconnected(&mut self, broker: BrokerId, now: Instant) {
        let node = self.nodes.entry(broker).or_default();
        if node.connection == ConnectionState::Connected {
            node.connection = ConnectionState::Disconnected;
            self.reschedule_node(broker, now);
            // Without replies, hanging up is the only way in which a broker can say that it no longer leads.
            if self.limits.acks == Acks::None {
                self.actions.push_back(Action::RefreshMetadata);
            }
        }
    }

    pub(super) fn request_producer_id(&mut self) {
        if self.producer_id == ProducerIdState::Missing {
            self.producer_id = ProducerIdState::Requested;
        }
    }

    pub(super) fn producer_id_deadline(&self, now: Instant) -> Option<Instant> {
        let is_waiting = self.producer_id == ProducerIdState::Requested
            && !self.producer_id_retry.is_in_flight();
        is_waiting.then(|| self.producer_id_retry.deadline(now).unwrap_or(now))
    }

    pub(in crate::producer) fn on_producer_id(
        &mut self,
        result: Result<ProducerIdAndEpoch>,
        now: Instant,
    ) {
        self.producer_id_error = result.as_ref().err().cloned();
        match &result {
            Ok(producer) => {
                self.producer_id_retry.on_success(now);
                self.log_producer_id(*producer);
            }
            Err(error) => {
                let retry_at =
                    self.producer_id_retry.on_failure(now, self.limits.backoff, &mut self.rng);
                self.log_producer_id_failure(error.clone(), retry_at - now);
            }
        }
        let brokers: Vec<_> = self.nodes.keys().copied().collect();
        if let Some(error) = result.as_ref().err().filter(|error| !error.is_passing()) {
            for &broker in &brokers {
                self.fail_ready(broker, error, now);
            }
        }
        self.producer_id = result.map_or(ProducerIdState::Missing, ProducerIdState::Current);
        for broker in brokers {
            self.reschedule_node(broker, now);
        }
    }
}
