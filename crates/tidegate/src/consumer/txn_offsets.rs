//! The Acks of one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::time::Instant;

use super::Ack;
use super::machine::TxnId;
use super::shared::{Check, SharedPartition};
use crate::error::{Error, Result};
use crate::group::GroupMetadata;
use crate::machine::Effects;
use crate::position::Position;
use crate::topic::TopicPartition;

/// The positions that a transaction commits, by the member that it commits them for.
pub(crate) type OffsetsByMember = BTreeMap<GroupMetadata, Vec<(TopicPartition, Position)>>;

/// The partitions that a transaction has Acks of. It grows with them, not with the Acks.
#[derive(Debug)]
pub(crate) struct TxnOffsets {
    id: TxnId,
    partitions: Vec<Arc<SharedPartition>>,
}

/// How a transaction has ended.
#[derive(Clone, Debug)]
pub(crate) enum TxnOutcome {
    Committed,
    Aborted,
    /// That will never be learned.
    Unknown(Error),
}

impl Default for TxnOffsets {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), partitions: Vec::new() }
    }
}

impl TxnOffsets {
    /// Fails if the transaction must not commit.
    #[inline]
    pub(crate) fn include(&mut self, ack: Ack) -> Result<()> {
        self.partitions.extend(ack.include_in(self.id)?);
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    /// Fixes the positions, and waits for commits of the consumers' own that could overwrite them.
    pub(crate) async fn prepare(&self, deadline: Instant) -> Result<()> {
        self.check()?;
        for shared in &self.partitions {
            let sent = shared.update(|assignment| assignment.sent_revision());
            shared.wait_for_commit(sent, deadline).await?;
        }
        Ok(())
    }

    /// Fails unless every Ack still counts, and none has an unfinished one before it.
    pub(crate) fn check(&self) -> Result<()> {
        for shared in &self.partitions {
            self.position(shared)?;
        }
        Ok(())
    }

    pub(crate) fn offsets(&self) -> Result<OffsetsByMember> {
        let mut offsets = OffsetsByMember::new();
        for shared in &self.partitions {
            // In this order, so that the epoch is never one in which the partition was another's.
            let member = shared.consumer.member.get();
            let position = self.position(shared)?;
            offsets.entry(member).or_default().push((shared.partition.clone(), position));
        }
        Ok(offsets)
    }

    pub(crate) fn on_txn_ended(&self, outcome: &TxnOutcome, effects: &mut Effects) {
        for shared in &self.partitions {
            shared.update_deferred(effects, |assignment| assignment.on_txn_ended(self.id, outcome));
        }
    }

    fn position(&self, shared: &SharedPartition) -> Result<Position> {
        shared.update_after(Check::All, |assignment| assignment.prepare_txn(self.id))
    }
}
