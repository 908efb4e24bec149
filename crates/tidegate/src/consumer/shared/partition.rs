//! An [`Assignment`] under its lock, shared by its stream, its Acks and the driver.
//!
//! A record costs two short locks here, one to hand it out and one to finish it, and wakes nobody.

use std::mem::{replace, take};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::outputs::{Check, Outputs};
use super::{DriverMessage, Shared};
use crate::consumer::Lease;
use crate::consumer::machine::{AckId, Assignment, Signals};
use crate::error::{ErrorKind, Result};
use crate::machine::Effects;
use crate::position::Start;
use crate::producer::Delivery;
use crate::topic::TopicPartition;

#[derive(Debug)]
pub(crate) struct SharedPartition {
    pub(crate) partition: TopicPartition,
    pub(crate) consumer: Arc<Shared>,
    pub(crate) lease: Lease,
    /// Has the driver review this partition.
    driver: Waker,
    /// Spares the stream a lock for each record.
    is_interrupted: AtomicBool,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    assignment: Assignment,
    outputs: Outputs,
    stream: Option<Waker>,
    /// Whether [`Shared::unread`] counts this partition.
    is_counted: bool,
}

impl SharedPartition {
    pub(crate) fn new(
        partition: TopicPartition,
        consumer: &Arc<Shared>,
        ack_window: usize,
    ) -> Self {
        consumer.unread.fetch_add(1, Ordering::Relaxed);
        let assignment = Assignment::new(partition.clone(), ack_window);
        Self {
            driver: Arc::new(DriverWaker(consumer.driver.clone(), partition.clone())).into(),
            lease: Lease::new(partition.clone()),
            partition,
            consumer: Arc::clone(consumer),
            is_interrupted: AtomicBool::new(false),
            state: Mutex::new(State {
                assignment,
                outputs: Outputs::default(),
                stream: None,
                is_counted: true,
            }),
        }
    }

    #[inline]
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Assignment) -> T) -> T {
        self.update_state(|state| change(&mut state.assignment))
    }

    /// For a caller that holds a lock of its own.
    pub(crate) fn update_deferred(
        &self,
        effects: &mut Effects,
        change: impl FnOnce(&mut Assignment),
    ) {
        let mut state = self.state.lock();
        change(&mut state.assignment);
        effects.append(self.unlock(state));
    }

    /// Brings the deliveries up to date first.
    pub(crate) fn update_after<T>(
        &self,
        check: Check,
        change: impl FnOnce(&mut Assignment) -> T,
    ) -> T {
        self.update_state(|state| {
            state.outputs.check(check, &mut state.assignment, &self.driver);
            let output = change(&mut state.assignment);
            if !state.outputs.is_empty() {
                state.assignment.note_progress();
            }
            output
        })
    }

    /// `waker` is woken at the next change that concerns the stream.
    pub(crate) fn update_stream<T>(
        &self,
        waker: &Waker,
        change: impl FnOnce(&mut Assignment) -> T,
    ) -> T {
        let mut effects = Effects::default();
        let output = self.update_state(|state| {
            effects.register(&mut state.stream, waker);
            change(&mut state.assignment)
        });
        effects.run();
        output
    }

    /// Behind a void Ack the delivery is just dropped, so its failure goes to the producer.
    #[inline]
    pub(crate) fn add_delivery(&self, id: AckId, delivery: Delivery) {
        let _dropped_unlocked = self.update_state(|state| {
            if !state.assignment.on_delivery_added(id, delivery.txn.is_some()) {
                return Some(delivery);
            }
            state.outputs.add(id, delivery, &mut state.assignment, &self.driver);
            None
        });
    }

    /// The records behind the Acks that this voids may never be read again, so their failures go to the producer.
    pub(crate) fn seek(&self, to: Start) {
        let unreported = self.update_state(|State { assignment, outputs, .. }| {
            if assignment.ending().is_some() {
                return Vec::new();
            }
            let unreported = outputs.take_unreported(assignment);
            assignment.seek(to);
            unreported
        });
        for delivery in unreported {
            delivery.abandon();
        }
    }

    pub(crate) async fn wait_for_commit(&self, revision: u64, deadline: Instant) -> Result<()> {
        let outcome =
            self.lease.wait_for(|| self.update(|assignment| assignment.commit_outcome(revision)));
        let too_late = |_| {
            Err(self.update(|assignment| assignment.not_committed(ErrorKind::Timeout, "in time")))
        };
        timeout_at(deadline, outcome).await.unwrap_or_else(too_late)
    }

    #[inline]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed) || self.consumer.context.is_stopped()
    }

    #[inline]
    fn update_state<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let output = change(&mut state);
        if state.assignment.signals != Signals::default() {
            self.unlock(state).run();
        }
        output
    }

    /// Publishes what is read without the lock, and gives the wake-ups that the assignment has signalled.
    #[cold]
    fn unlock(&self, mut state: MutexGuard<'_, State>) -> Effects {
        let State { assignment, stream, is_counted, .. } = &mut *state;
        let signals = take(&mut assignment.signals);
        let mut effects = Effects::default();
        self.is_interrupted.store(assignment.is_interrupted(), Ordering::Relaxed);
        match (replace(is_counted, assignment.has_more_to_read()), *is_counted) {
            (false, true) => {
                self.consumer.unread.fetch_add(1, Ordering::Relaxed);
            }
            (true, false) if self.consumer.unread.fetch_sub(1, Ordering::Relaxed) == 1 => {
                effects.wake(self.consumer.offers.lock().receiver.take());
            }
            _ => {}
        }
        if signals.waiters {
            self.lease.publish(assignment.ending(), &mut effects);
        }
        if signals.stream {
            effects.wake(stream.take());
        }
        if signals.review {
            effects.wake(self.driver.clone());
        }
        if signals.progress {
            assignment.oldest_unfinished(Instant::now());
            let (consumer, partition) = (Arc::clone(&self.consumer), self.partition.clone());
            effects.defer(move || consumer.on_progress(partition));
        }
        effects
    }
}

struct DriverWaker(mpsc::UnboundedSender<DriverMessage>, TopicPartition);

impl Wake for DriverWaker {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(DriverMessage::Review(self.1.clone()));
    }
}
