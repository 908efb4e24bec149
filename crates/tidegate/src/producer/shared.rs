//! The machine under its lock, between senders and the driver.

use std::sync::Arc;
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::failures::FailureLog;
use super::machine::{Effects, Machine};
use super::settings::Limits;
use super::slot::Mailbox;
use crate::stats::{Source, Stats};

/// Locks are taken in this order: the state, a slot, the slot that its records moved to, the failure log.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) mailbox: Arc<Mailbox>,
    /// Told whenever batches have ended.
    pub(super) progress: Notify,
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) machine: Machine,
    pub(super) driver: Driving,
    /// The last sender to find that its task had used up its turn on the runtime.
    pub(super) hog: Option<Waker>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Driving {
    /// The driver will poll the machine before it sleeps.
    Awake,
    AsleepUntil(Option<Instant>),
}

impl Shared {
    pub(super) fn new(limits: Limits) -> Arc<Self> {
        let failures = Mutex::new(FailureLog::new(limits.buffer_bytes));
        let mailbox = Arc::new(Mailbox { failures, ..Mailbox::default() });
        let machine = Machine::new(limits, Arc::clone(&mailbox), fastrand::u64(..));
        let state = Mutex::new(State { machine, driver: Driving::Awake, hog: None });
        Arc::new(Self { state, mailbox, progress: Notify::new() })
    }

    /// Gives the machine an event, and sees to what follows from it.
    pub(super) fn update<T>(&self, event: impl FnOnce(&mut Machine, Instant) -> T) -> T {
        let mut state = self.state.lock();
        let output = event(&mut state.machine, Instant::now());
        self.follow_up(state);
        output
    }

    /// Applies the machine's effects, unlocks it, and wakes whoever has something to do.
    pub(super) fn follow_up(&self, mut state: MutexGuard<'_, State>) {
        let Effects { fates, mut wakers } = std::mem::take(&mut state.machine.effects);
        let progressed = !fates.is_empty();
        for (handle, fate) in fates {
            handle.resolve(fate, &mut wakers);
        }
        let needs_driver = state.needs_driver();
        if needs_driver {
            state.driver = Driving::Awake;
        }
        drop(state);

        wakers.into_iter().for_each(Waker::wake);
        if progressed {
            self.progress.notify_waiters();
        }
        if needs_driver {
            self.mailbox.driver.notify_one();
        }
    }
}

impl State {
    fn needs_driver(&self) -> bool {
        let Driving::AsleepUntil(timer) = self.driver else { return false };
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
