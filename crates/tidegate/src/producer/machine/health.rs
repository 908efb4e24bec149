//! Telling the brokers that answer from those that hang.

use tokio::time::Instant;

use super::blocked::Destination;
use super::budget::{Account, Health};
use super::queue::QueueId;
use super::{Action, ProducerMachine};
use crate::topic::BrokerId;

impl ProducerMachine {
    pub(super) fn health(&self, account: Account, now: Instant) -> Health {
        match account {
            Account::Broker(broker) => match self.nodes.get(&broker) {
                Some(node) if node.is_stalled(self.budget.used_by(account), now) => Health::Stalled,
                Some(node) if node.has_answered_lately(now) => Health::Answering,
                _ => Health::Unknown,
            },
            Account::Unrouted => Health::Answering,
            Account::Stuck => Health::Stalled,
        }
    }

    pub(super) fn drains(&self, id: QueueId, now: Instant) -> bool {
        self.health(self.queues[id].account(), now) != Health::Stalled
    }

    /// Tells the budget whether a broker is stalled, and notes when it would come to be.
    pub(super) fn update_health(&mut self, broker: BrokerId, now: Instant) {
        let Some(node) = self.nodes.get(&broker) else { return };
        let stalls_at = node.stalls_at().filter(|&at| now < at);
        if stalls_at.is_some_and(|at| self.next_stall.is_none_or(|next| at < next)) {
            self.next_stall = stalls_at;
            self.admission.has_changed = true;
        }
        let is_stalled = node.last_error.is_some() || node.is_stalled(0, now);
        if self.budget.set_stalled(broker, is_stalled) {
            let lines = self.admission.lines.keys();
            let keyless = lines.filter(|destination| matches!(destination, Destination::Any(_)));
            self.admission.misplaced.extend(keyless);
        }
    }

    /// No timer runs for this unless a sender waits, so it is called before the budget is asked.
    pub(super) fn find_stalled_brokers(&mut self, now: Instant) {
        if self.next_stall.take_if(|at| *at <= now).is_some() {
            for broker in Vec::from_iter(self.nodes.keys().copied()) {
                self.update_health(broker, now);
            }
        }
    }

    /// Finds out whether an idle broker answers. A batch would show that too, but would be lost to the others for a
    /// long time if it does not.
    pub(super) fn probe_if_unknown(&mut self, broker: BrokerId, now: Instant) {
        if self.budget.has_stalled_bytes()
            && self.health(Account::Broker(broker), now) == Health::Unknown
            && let node = self.nodes.entry(broker).or_default()
            && node.silent_since.is_none()
            && !std::mem::replace(&mut node.is_probing, true)
        {
            self.actions.push_back(Action::Probe(broker));
        }
    }

    /// A failure can lead to another `Probe` at once, so the driver must be slow to report one.
    pub(in crate::producer) fn on_probe_result(
        &mut self,
        broker: BrokerId,
        has_answered: bool,
        now: Instant,
    ) {
        let node = self.nodes.entry(broker).or_default();
        node.is_probing = false;
        if has_answered {
            node.answered_at = Some(now);
            node.last_error = None;
        }
        self.admission.has_changed = true;
        self.update_health(broker, now);
    }
}
