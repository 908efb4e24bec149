//! The machine under its lock, between senders and the driver.

use std::sync::Arc;
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::failures::FailureLog;
use super::machine::{Effects, ProducerMachine};
use super::promise::DeliveryContext;
use super::settings::Limits;
use crate::stats::{Source, Stats};

/// Locks are taken in this order: the state, a batch, the batch that its records moved to, the failure log.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) deliveries: Arc<DeliveryContext>,
    /// Notified whenever batches have ended.
    pub(super) progress: Notify,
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

impl Shared {
    pub(super) fn new(limits: Limits) -> Arc<Self> {
        let failures = Mutex::new(FailureLog::new(limits.buffer_bytes));
        let deliveries = Arc::new(DeliveryContext { failures, ..DeliveryContext::default() });
        let machine = ProducerMachine::new(limits, Arc::clone(&deliveries), fastrand::u64(..));
        let state =
            Mutex::new(State { machine, driver: DriverState::Awake, last_over_budget: None });
        Arc::new(Self { state, deliveries, progress: Notify::new() })
    }

    /// Gives the machine an event, and sees to what follows from it.
    pub(super) fn update<T>(&self, event: impl FnOnce(&mut ProducerMachine, Instant) -> T) -> T {
        let mut state = self.state.lock();
        let output = event(&mut state.machine, Instant::now());
        self.unlock(state);
        output
    }

    /// Applies the machine's effects, unlocks it, and wakes whoever has something to do.
    pub(super) fn unlock(&self, mut state: MutexGuard<'_, State>) {
        let Effects { completed, mut wakers } = std::mem::take(&mut state.machine.effects);
        let progressed = !completed.is_empty();
        for (promise, result) in completed {
            promise.resolve(result, &mut wakers);
        }
        let needs_driver = state.needs_driver();
        if needs_driver {
            state.driver = DriverState::Awake;
        }
        drop(state);

        wakers.into_iter().for_each(Waker::wake);
        if progressed {
            self.progress.notify_waiters();
        }
        if needs_driver {
            self.deliveries.driver.notify_one();
        }
    }
}

impl State {
    fn needs_driver(&self) -> bool {
        let DriverState::AsleepUntil(timer) = self.driver else { return false };
        let sooner =
            self.machine.deadline().is_some_and(|due| timer.is_none_or(|timer| due < timer));
        sooner || self.machine.has_actions() || self.machine.is_finished()
    }
}

impl Source for Shared {
    fn report(&self, stats: &mut Stats, now: Instant) {
        stats.producers.push(self.state.lock().machine.stats(now));
    }
}
