use tokio::sync::watch;

use super::ledger::{Ledger, Status};

/// One assignment of one partition, for work that should stop when the assignment does.
///
/// Holding it delays nothing. It is advice rather than a fence: a process that is frozen or cut off
/// learns late that its lease has ended.
#[derive(Clone, Debug)]
pub struct Lease(watch::Receiver<Status>);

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
    pub(super) fn new(ledger: &Ledger) -> Self {
        Self(ledger.watch())
    }

    /// Waits for the assignment to end, however long that takes.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect.
    pub async fn ended(&self) -> Ending {
        let mut status = self.0.clone();
        let ended = status.wait_for(|status| status.ending.is_some()).await;
        ended.ok().and_then(|status| status.ending).unwrap_or(Ending::Lost)
    }

    /// How the assignment has ended, or `None` while it lasts.
    pub fn ending(&self) -> Option<Ending> {
        self.0.borrow().ending
    }
}
