use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::machine::Effects;
use crate::topic::TopicPartition;

/// One assignment of one partition, for work that should stop when the assignment does.
///
/// Holding it delays nothing. It is advice rather than a fence: a process that is frozen or cut off
/// learns late that its lease has ended.
#[derive(Clone, Debug)]
#[doc(alias(
    "ConsumerRebalanceListener",
    "onPartitionsRevoked",
    "onPartitionsLost",
    "pre_rebalance"
))]
pub struct Lease(Arc<Published>);

/// Kept apart from the assignment, so that a lease does not keep the client's tasks running.
#[derive(Debug)]
struct Published {
    partition: TopicPartition,
    /// Only ever replaced whole, so a panic cannot leave it half changed.
    ending: AssertUnwindSafe<Mutex<Option<Ending>>>,
    /// Told of commits too.
    changed: Notify,
}

/// Why a [`Lease`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// The partition is being handed over. Work that finishes within the
    /// [revoke timeout](super::ConsumerBuilder::revoke_timeout) is still committed.
    Revoked,
    /// The consumer is shutting down. Work that finishes within the grace is still committed.
    Stopped,
    /// Nothing more will be committed, and another member may be reading the partition already.
    /// Either of the other endings turns into this one if its time runs out.
    Lost,
}

impl Lease {
    pub(super) fn new(partition: TopicPartition) -> Self {
        let ending = AssertUnwindSafe(Mutex::default());
        Self(Arc::new(Published { partition, ending, changed: Notify::new() }))
    }

    /// The partition that it is an assignment of.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.0.partition
    }

    /// Waits for the assignment to end, however long that takes.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect.
    pub async fn ended(&self) -> Ending {
        self.wait_for(|| self.ending()).await
    }

    /// How the assignment has ended, or `None` while it lasts.
    pub fn ending(&self) -> Option<Ending> {
        *self.0.ending.lock()
    }

    /// Asks `check` again after each change of the assignment.
    pub(super) async fn wait_for<T>(&self, check: impl Fn() -> Option<T>) -> T {
        loop {
            let changed = self.0.changed.notified();
            if let Some(found) = check() {
                return found;
            }
            changed.await;
        }
    }

    pub(super) fn publish(&self, ending: Option<Ending>, effects: &mut Effects) {
        *self.0.ending.lock() = ending;
        let published = Arc::clone(&self.0);
        effects.defer(move || published.changed.notify_waiters());
    }
}
