//! Controls over transactions.

use super::Cluster;
use crate::state::CoordinatorKey;

impl Cluster {
    /// Whether a transactional id has a transaction open.
    pub fn in_transaction(&self, id: &str) -> bool {
        self.shared.lock().transactions.get(id).is_some_and(|known| known.deadline().is_some())
    }

    /// Times out a transactional id's open transaction now.
    ///
    /// # Panics
    /// If it has none.
    #[track_caller]
    pub fn expire_transaction(&self, id: &str) {
        assert!(self.in_transaction(id), "transactional id {id:?} has no open transaction");
        self.shared.change(|state| state.force_abort(id));
    }

    /// Changes [the feature's level](crate::ClusterBuilder::transaction_version), as an upgrade
    /// does. Clients see it on their next connection.
    #[doc(hidden)]
    pub fn set_transaction_version(&self, level: i16) {
        let mut state = self.shared.lock();
        state.settings.transaction_version = level;
        state.ids.features_epoch += 1;
    }

    /// The broker that coordinates a transactional id, unless all are stopped.
    pub fn transaction_coordinator(&self, id: &str) -> Option<i32> {
        self.coordinator(&CoordinatorKey::Transaction(id.into()))
    }

    /// Moves a transactional id, which need not exist yet, to another coordinator.
    ///
    /// # Panics
    /// If there is no such broker.
    #[track_caller]
    pub fn move_transaction_coordinator(&self, id: &str, broker: i32) {
        self.change_broker(broker, |state| {
            state.brokers.moved_coordinators.insert(CoordinatorKey::Transaction(id.into()), broker);
        });
    }
}
