//! The machine under its lock, between senders and the driver.

use std::sync::Arc;
use std::task::Waker;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::failures::FailureLog;
use super::limits::Limits;
use super::machine::ProducerMachine;
use super::promise::DeliveryContext;
use crate::config::Partitioning;
use crate::machine::{Effects, Machine};
use crate::stats::{HealthCheck, Stats, StatsSource, and_others};

/// Locks are taken in this order: the state, a batch, the batch that its records moved to, the failure log.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) deliveries: Arc<DeliveryContext>,
    /// Notified whenever batches have ended.
    pub(super) progress: Notify,
    /// For senders to call while they do not hold the lock.
    pub(super) partitioner: Partitioning,
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) machine: ProducerMachine,
    pub(super) driver: DriverState,
    /// The last sender to find that its task had used up its cooperative budget.
    pub(super) last_over_budget: Option<Waker>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum DriverState {
    /// The driver will poll the machine before it sleeps.
    Awake,
    AsleepUntil(Option<Instant>),
}

/// Who must be woken now that the machine has been unlocked.
#[must_use]
pub(super) struct Wakeups {
    effects: Effects,
    flushes: bool,
    driver: bool,
}

impl Shared {
    pub(super) fn new(limits: Limits) -> Arc<Self> {
        let failures = Mutex::new(FailureLog::new(limits.buffer_bytes));
        let deliveries = Arc::new(DeliveryContext { failures, ..DeliveryContext::default() });
        let partitioner = limits.partitioner.clone();
        let machine = ProducerMachine::new(limits, Arc::clone(&deliveries), Rng::new());
        let state =
            Mutex::new(State { machine, driver: DriverState::Awake, last_over_budget: None });
        Arc::new(Self { state, deliveries, progress: Notify::new(), partitioner })
    }

    /// Gives the machine an event, and sees to what follows from it.
    pub(super) fn update<T>(&self, event: impl FnOnce(&mut ProducerMachine, Instant) -> T) -> T {
        let mut state = self.state.lock();
        let output = event(&mut state.machine, Instant::now());
        self.unlock(state);
        output
    }

    /// Like [`update`](Self::update), for a caller that holds a lock of its own and runs `effects` after releasing it.
    pub(super) fn update_deferred(
        self: &Arc<Self>,
        effects: &mut Effects,
        event: impl FnOnce(&mut ProducerMachine, Instant),
    ) {
        let mut state = self.state.lock();
        event(&mut state.machine, Instant::now());
        let wakeups = state.take_wakeups();
        drop(state);
        let shared = Arc::clone(self);
        effects.defer(move || shared.wake(wakeups));
    }

    /// Unlocks the machine, and then runs its effects and wakes whoever has something to do.
    pub(super) fn unlock(&self, mut state: MutexGuard<'_, State>) {
        let wakeups = state.take_wakeups();
        drop(state);
        self.wake(wakeups);
    }

    pub(super) fn wake(&self, wakeups: Wakeups) {
        // The driver goes first, so that it is not left asleep if a logger or a waker panics.
        if wakeups.driver {
            self.deliveries.driver.notify_one();
        }
        wakeups.effects.run();
        if wakeups.flushes {
            self.progress.notify_waiters();
        }
    }
}

impl State {
    /// Resolves the batches that have ended, which takes only the producer's own locks.
    pub(super) fn take_wakeups(&mut self) -> Wakeups {
        let mut effects = self.machine.take_effects();
        let completed = self.machine.take_completed();
        let flushes = !completed.is_empty();
        for (promise, result) in completed {
            promise.resolve(result, &mut effects);
        }
        let driver = self.needs_driver();
        if driver {
            self.driver = DriverState::Awake;
        }
        Wakeups { effects, flushes, driver }
    }

    fn needs_driver(&self) -> bool {
        let DriverState::AsleepUntil(timer) = self.driver else { return false };
        let deadline = self.machine.deadline(Instant::now());
        let sooner = deadline.is_some_and(|due| timer.is_none_or(|timer| due < timer));
        sooner || self.machine.has_actions() || self.machine.is_finished()
    }
}

impl StatsSource for Shared {
    fn report(&self, stats: &mut Stats, now: Instant) {
        stats.producers.push(self.state.lock().machine.stats(now));
    }

    fn check_health(&self, health: &mut HealthCheck, now: Instant) {
        let failing = self.state.lock().machine.failing_topics(now);
        if let Some((topic, time)) = failing.first() {
            let others = and_others(failing.len());
            health.outage(format!(
                "records for `{topic}`{others} have gone unwritten for {time:.0?}"
            ));
        }
    }
}
