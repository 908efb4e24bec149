//! The Acks of one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::time::Instant;

use super::Ack;
use super::ledger::{Ledger, TransactionId};
use crate::error::{Error, Result};
use crate::group::Credentials;
use crate::machine::Effects;
use crate::position::Position;
use crate::topic::TopicPartition;

/// The positions that a transaction commits, by the member that it commits them for.
pub(crate) type Offsets = BTreeMap<Credentials, Vec<(TopicPartition, Position)>>;

/// The partitions that a transaction has Acks of. It grows with them, not with the Acks.
#[derive(Debug)]
pub(crate) struct Inputs {
    id: TransactionId,
    ledgers: Vec<Arc<Ledger>>,
}

/// What a verdict means for the inputs.
#[derive(Clone, Debug)]
pub(crate) enum Settlement {
    Committed,
    Aborted,
    /// The verdict will never be learned.
    Unknown(Error),
}

impl Default for Inputs {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), ledgers: Vec::new() }
    }
}

impl Inputs {
    /// Fails if the transaction must not commit.
    #[inline]
    pub(crate) fn include(&mut self, ack: Ack) -> Result<()> {
        self.ledgers.extend(ack.pledge(self.id)?);
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ledgers.is_empty()
    }

    /// Fixes the positions, and waits for commits of the consumers' own that could overwrite them.
    pub(crate) async fn stage(&self, deadline: Instant) -> Result<()> {
        self.check()?;
        for ledger in &self.ledgers {
            ledger.await_commit(ledger.submitted(), deadline).await?;
        }
        Ok(())
    }

    /// Fails unless every Ack still counts, and none has an unfinished one before it.
    pub(crate) fn check(&self) -> Result<()> {
        self.ledgers.iter().try_for_each(|ledger| ledger.stage(self.id).map(drop))
    }

    pub(crate) fn offsets(&self) -> Result<Offsets> {
        let mut offsets = Offsets::new();
        for ledger in &self.ledgers {
            // In this order, so that the epoch is never one in which the partition was another's.
            let credentials = ledger.hub.badge.credentials();
            let position = ledger.stage(self.id)?;
            offsets.entry(credentials).or_default().push((ledger.partition.clone(), position));
        }
        Ok(offsets)
    }

    pub(crate) fn settle(&self, settlement: &Settlement, _: &mut Effects) {
        self.ledgers.iter().for_each(|ledger| ledger.settle(self.id, settlement));
    }
}
