use std::fmt;
use std::sync::Arc;

use super::Lease;
use super::ledger::{Ledger, TransactionId};
use super::window::Seq;
use crate::error::Result;
use crate::producer::Delivery;

/// The duty to say when a record, or a batch, has been dealt with.
///
/// Acks may finish in any order and on any task. An offset is committed only when its Ack and all
/// earlier ones of the partition have finished.
///
/// **Dropping it is a failure.** Nothing from its offset on is committed, and the partition's
/// receive fails with [`ErrorKind::Unacknowledged`](crate::ErrorKind::Unacknowledged) until a seek.
/// Once the partition is being handed over or the client has stopped, dropping it only leaves the
/// record to the next owner.
///
/// After a seek, or once the partition has gone, it is void: whatever is done with it has no effect.
#[must_use = "a record is not committed until `done` is called on its Ack"]
pub struct Ack {
    ledger: Arc<Ledger>,
    seq: Seq,
    fate: Fate,
}

enum Fate {
    Dropped,
    Done,
    Pledged,
}

impl Ack {
    #[inline]
    pub(super) fn new(ledger: &Arc<Ledger>, seq: Seq) -> Self {
        Self { ledger: Arc::clone(ledger), seq, fate: Fate::Dropped }
    }

    /// Makes this Ack finish only once that record has been written as well. It does not wait, and
    /// it may be called for any number of deliveries.
    ///
    /// A delivery that fails counts as a dropped Ack, with its error as the cause.
    ///
    /// A transaction's delivery means written, not committed. There, give the Ack to
    /// [`Transaction::include`](crate::Transaction::include) instead.
    #[inline]
    pub fn after(&mut self, delivery: Delivery) {
        self.ledger.attach(self.seq, delivery);
    }

    /// Says that the work is done, apart from any deliveries given to [`after`](Self::after).
    #[inline]
    pub fn done(mut self) {
        self.fate = Fate::Done;
    }

    /// The assignment that the record was received under.
    pub fn lease(&self) -> Lease {
        Lease::new(&self.ledger)
    }

    /// Leaves it to a transaction. Gives its ledger if that transaction has no other Ack of it.
    #[inline]
    pub(super) fn pledge(mut self, to: TransactionId) -> Result<Option<Arc<Ledger>>> {
        self.fate = Fate::Pledged;
        Ok(self.ledger.pledge(self.seq, to)?.then(|| Arc::clone(&self.ledger)))
    }
}

impl Drop for Ack {
    #[inline]
    fn drop(&mut self) {
        match self.fate {
            Fate::Done => self.ledger.done(self.seq),
            Fate::Dropped => self.ledger.dropped(self.seq),
            Fate::Pledged => {}
        }
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ack").field("partition", &self.ledger.partition).finish_non_exhaustive()
    }
}
