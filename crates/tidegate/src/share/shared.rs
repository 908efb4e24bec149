//! What a share consumer, its Acks and its driver all hold.

use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::machine::ShareMachine;
use crate::client::Context;
use crate::config::ShareSettings;
use crate::inbound::{Pool, Unpackers};
use crate::machine::Machine;
use crate::stats::{HealthCheck, Stats, StatsSource};

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) context: Context,
    pub(super) settings: ShareSettings,
    pub(super) pool: Pool,
    pub(super) unpackers: Arc<Unpackers>,
    pub(super) driver_notify: Notify,
    machine: Mutex<ShareMachine>,
}

impl Shared {
    pub(super) fn new(context: &Context, settings: ShareSettings) -> Self {
        let pool = Pool::new(settings.fetch.budget);
        Self {
            context: context.clone(),
            machine: Mutex::new(ShareMachine::new(settings.clone(), context.config(), Rng::new())),
            unpackers: Arc::new(Unpackers::new(&settings.fetch, pool.clone())),
            pool,
            settings,
            driver_notify: Notify::new(),
        }
    }

    /// Runs `event` under the lock, and its effects after.
    #[inline]
    pub(super) fn with<T>(&self, event: impl FnOnce(&mut ShareMachine) -> T) -> T {
        let mut machine = self.machine.lock();
        let result = event(&mut machine);
        let (effects, needs_poll) = (machine.take_effects(), machine.take_needs_poll());
        drop(machine);
        effects.run();
        if needs_poll {
            self.driver_notify.notify_one();
        }
        result
    }
}

impl StatsSource for Shared {
    fn report(&self, stats: &mut Stats, now: Instant) {
        let snapshot = self.machine.lock().snapshot(now);
        stats.shares.push(snapshot.into_stats());
    }

    fn check_health(&self, health: &mut HealthCheck, now: Instant) {
        let snapshot = self.machine.lock().snapshot(now);
        snapshot.check_health(health, now);
    }
}
