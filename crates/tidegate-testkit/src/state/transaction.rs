//! The transaction coordinator.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::ResponseError;
use tokio::time::Instant;

use super::State;
use crate::log::Batch;

/// A producer id and epoch.
pub(crate) type Identity = (i64, i16);

#[derive(Debug)]
pub(crate) struct Transactional {
    producer: Identity,
    /// The identity before the last bump, if the producer may not have heard of that bump.
    previous: Option<Identity>,
    timeout: Duration,
    status: Status,
    participants: BTreeSet<Participant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Empty,
    Ongoing { deadline: Instant },
    Ended { committed: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Participant {
    Partition(String, i32),
    Group(String),
}

impl Transactional {
    /// When the open transaction times out, if one is open.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        match self.status {
            Status::Ongoing { deadline } => Some(deadline),
            Status::Empty | Status::Ended { .. } => None,
        }
    }

    fn check(&self, (id, epoch): Identity) -> Result<(), ResponseError> {
        if id != self.producer.0 {
            Err(ResponseError::InvalidProducerIdMapping)
        } else if epoch != self.producer.1 {
            Err(ResponseError::ProducerFenced)
        } else {
            Ok(())
        }
    }
}

/// Producer ids up to this one are left to `Cluster::append_transactional`.
const STAGED_PRODUCERS: i64 = 1_000_000;

impl State {
    pub(crate) fn new_producer(&mut self) -> Identity {
        self.ids.producer += 1;
        (STAGED_PRODUCERS + self.ids.producer, self.settings.first_producer_epoch)
    }

    /// Gives a transactional id its next epoch. `held` is the identity of a producer that is
    /// recovering, as opposed to a new one.
    pub(crate) fn init_transactional(
        &mut self,
        id: &str,
        timeout: Duration,
        held: Option<Identity>,
    ) -> Result<Identity, ResponseError> {
        let producer = match self.transactions.get(id) {
            None => self.new_producer(),
            Some(old) if held.is_some() && held == old.previous && old.deadline().is_none() => {
                old.producer
            }
            Some(old) if held.is_some_and(|held| held != old.producer) => {
                return Err(ResponseError::ProducerFenced);
            }
            Some(old) if old.deadline().is_some() => {
                self.force_abort(id);
                return Err(ResponseError::ConcurrentTransactions);
            }
            Some(old) => self.successor(old.producer),
        };
        let (status, participants) = (Status::Empty, BTreeSet::new());
        let fresh = Transactional { producer, previous: held, timeout, status, participants };
        self.transactions.insert(id.into(), fresh);
        Ok(producer)
    }

    /// Adds to the open transaction, or opens one.
    pub(crate) fn enlist(
        &mut self,
        id: &str,
        producer: Identity,
        participant: Participant,
    ) -> Result<(), ResponseError> {
        let transactional = self.transactional(id)?;
        transactional.check(producer)?;
        transactional.participants.insert(participant);
        if transactional.deadline().is_none() {
            transactional.status =
                Status::Ongoing { deadline: Instant::now() + transactional.timeout };
            self.deadlines_changed.notify_one();
        }
        Ok(())
    }

    /// Lets a write into a transaction. Under version 2 the write itself enlists its target.
    pub(crate) fn admit(
        &mut self,
        id: &str,
        producer: Identity,
        participant: Participant,
        version_2: bool,
    ) -> Result<(), ResponseError> {
        let transactional = self.transactional(id)?;
        match transactional.check(producer) {
            Err(ResponseError::ProducerFenced) => Err(ResponseError::InvalidProducerEpoch),
            Err(error) => Err(error),
            Ok(()) if transactional.participants.contains(&participant) => Ok(()),
            Ok(()) if version_2 => self.enlist(id, producer, participant),
            Ok(()) => Err(ResponseError::TransactionAbortable),
        }
    }

    /// Returns the identity for the next transaction, which under version 2 is a new one.
    pub(crate) fn end_transaction(
        &mut self,
        id: &str,
        producer: Identity,
        commit: bool,
        version_2: bool,
    ) -> Result<Identity, ResponseError> {
        let transactional = self.transactional(id)?;
        let ended = matches!(transactional.status, Status::Ended { .. });
        let sent_as = if version_2 { transactional.previous } else { Some(transactional.producer) };
        if ended && sent_as == Some(producer) {
            let same = transactional.status == Status::Ended { committed: commit };
            return if same {
                Ok(transactional.producer)
            } else {
                Err(ResponseError::InvalidTxnState)
            };
        }
        transactional.check(producer)?;
        // A version 2 producer cannot know whether its failed write opened a transaction.
        if transactional.deadline().is_none() && (commit || !version_2) {
            return Err(ResponseError::InvalidTxnState);
        }
        self.conclude(id, commit, version_2, version_2)
    }

    /// Aborts under a new epoch, which fences the producer. Under version 2 it can recover.
    pub(crate) fn force_abort(&mut self, id: &str) {
        // An unknown id has nothing to abort.
        let _ = self.conclude(id, false, true, self.settings.transaction_version >= 2);
    }

    fn conclude(
        &mut self,
        id: &str,
        commit: bool,
        bump: bool,
        recoverable: bool,
    ) -> Result<Identity, ResponseError> {
        let producer = self.transactional(id)?.producer;
        let next = if bump { self.successor(producer) } else { producer };
        let transactional = self.transactional(id)?;
        transactional.status = Status::Ended { committed: commit };
        (transactional.producer, transactional.previous) = (next, recoverable.then_some(producer));
        let marked = (producer.0, producer.1.saturating_add(bump.into()));
        for participant in std::mem::take(&mut transactional.participants) {
            match participant {
                Participant::Partition(topic, index) => {
                    if let Ok(partition) = self.topics.partition(&topic, index) {
                        partition.log.append(Batch::marker(marked, commit, self.clock.now_ms()));
                    }
                }
                Participant::Group(group) => {
                    self.groups.entry(group).and_modify(|g| g.offsets.settle(producer.0, commit));
                }
            }
        }
        Ok(next)
    }

    /// The last epoch is kept for fencing, so the id changes one before it.
    fn successor(&mut self, (id, epoch): Identity) -> Identity {
        if epoch < i16::MAX - 1 { (id, epoch + 1) } else { (self.new_producer().0, 0) }
    }

    fn transactional(&mut self, id: &str) -> Result<&mut Transactional, ResponseError> {
        self.transactions.get_mut(id).ok_or(ResponseError::InvalidProducerIdMapping)
    }
}
