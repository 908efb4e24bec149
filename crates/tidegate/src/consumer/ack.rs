use std::fmt;
use std::mem::replace;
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
}

/// The number of an Ack that was done or pledged. A third field would slow down every receive.
const SPENT: Seq = Seq::MAX;

impl Ack {
    #[inline]
    pub(super) fn new(ledger: &Arc<Ledger>, seq: Seq) -> Self {
        Self { ledger: Arc::clone(ledger), seq }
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
        self.ledger.done(replace(&mut self.seq, SPENT));
    }

    /// The assignment that the record was received under.
    pub fn lease(&self) -> Lease {
        Lease::new(&self.ledger)
    }

    /// Leaves it to a transaction. Gives its ledger if that transaction has no other Ack of it.
    #[inline]
    pub(super) fn pledge(mut self, to: TransactionId) -> Result<Option<Arc<Ledger>>> {
        let seq = replace(&mut self.seq, SPENT);
        Ok(self.ledger.pledge(seq, to)?.then(|| Arc::clone(&self.ledger)))
    }
}

impl Drop for Ack {
    #[inline]
    fn drop(&mut self) {
        if self.seq != SPENT {
            self.ledger.dropped(self.seq);
        }
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ack").field("partition", &self.ledger.partition).finish_non_exhaustive()
    }
}
