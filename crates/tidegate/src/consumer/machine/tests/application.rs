//! What an application does with its streams, Acks and transactions, rightly and wrongly.

use std::mem::{replace, take};

use super::world::{ACK_WINDOW, Txn, Work, World, is_record};
use crate::consumer::TxnOutcome;
use crate::consumer::machine::StreamState;
use crate::error::{Error, ErrorKind};
use crate::position::{Position, Start};

impl World {
    /// Takes an offer, or receives once.
    pub(super) fn step_stream(&mut self, index: usize) {
        let (seed, owner) = (self.seed, &mut self.owners[index]);
        if let Some(offset) = owner.offer.take() {
            assert!(owner.assignment.on_handle_created());
            owner.cursor = Some(offset);
            owner.is_asleep = false;
        }
        let Some(cursor) = owner.cursor else { return };
        let state = owner.assignment.poll_stream();
        let may_sleep_on = matches!(state, StreamState::WindowFull(_));
        assert!(
            !owner.is_asleep || may_sleep_on,
            "seed {seed}: the stream was not woken for {state:?}"
        );
        owner.is_asleep = may_sleep_on;
        match state {
            StreamState::Ready => self.receive(index, cursor),
            StreamState::WindowFull(_) => self.count("full windows"),
            StreamState::Rewound(position) => {
                owner.cursor = Some(position.offset());
                self.count("rewinds after an abort");
            }
            // Only the group knows where to go on, so the consumer must start afresh.
            StreamState::Failed(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                let partition = owner.partition;
                self.revoke(partition);
            }
            StreamState::Failed(_) => self.rewind(index),
            StreamState::Ended if self.fault(2) => {}
            StreamState::Ended => self.drop_handle(index),
        }
    }

    fn receive(&mut self, index: usize, cursor: i64) {
        let owner = &mut self.owners[index];
        let log = &mut self.logs[owner.partition];
        if take(&mut owner.is_seeking) {
            log.processed.extend(0..cursor);
        }
        let Some(offset) = (cursor..log.end).find(|&offset| is_record(offset)) else {
            let position = cursor.max(log.end);
            owner.cursor = Some(position);
            owner.assignment.on_idle(Some(Position::new(position)), false);
            return;
        };
        let (id, _) = owner.assignment.hand_out(offset, Position::new(offset + 1)).unwrap();
        assert!(owner.assignment.offsets.window_len() <= ACK_WINDOW);
        owner.cursor = Some(offset + 1);
        self.work.push(Work {
            owner: index,
            id,
            offset,
            is_held: true,
            deliveries: 0,
            has_failed: false,
            txn: None,
        });
    }

    pub(super) fn rewind(&mut self, index: usize) {
        let owner = &mut self.owners[index];
        if owner.cursor.is_some()
            && let Some(position) = owner.assignment.rewind()
        {
            owner.cursor = Some(position.offset());
            owner.is_asleep = false;
            owner.is_seeking = false;
        }
    }

    /// Either to an offset, or to a place that is looked up and so is known only at the next receive.
    pub(super) fn seek(&mut self, index: usize) {
        let owner = &mut self.owners[index];
        if owner.cursor.is_none() || owner.assignment.ending().is_some() {
            return;
        }
        let log = &mut self.logs[owner.partition];
        let offset = self.rng.i64((log.end - 10).max(0)..=log.end);
        owner.cursor = Some(offset);
        owner.is_asleep = false;
        owner.is_seeking = self.rng.bool();
        if owner.is_seeking {
            owner.assignment.seek(Start::Time(0));
        } else {
            log.processed.extend(0..offset);
            owner.assignment.seek(Start::At(Position::new(offset)));
        }
        self.count("seeks");
    }

    pub(super) fn drop_handle(&mut self, index: usize) {
        let owner = &mut self.owners[index];
        if owner.cursor.take().is_some() {
            owner.is_seeking = false;
            owner.assignment.on_handle_dropped();
        }
    }

    /// Takes one record's work a step further.
    pub(super) fn step_work(&mut self, index: usize) {
        let fails = self.fault(25);
        let txn = usize::from(self.fault(12));
        let choice = if self.is_exactly_once { 0 } else { self.rng.u8(..4) };
        let work = &mut self.work[index];
        let owner = &mut self.owners[work.owner];
        if work.deliveries > 0 && (!work.is_held || choice == 3) {
            work.deliveries -= 1;
            work.has_failed |= fails;
            owner.assignment.on_delivery_ended(
                work.id,
                false,
                if fails { Err(Error::closed()) } else { Ok(()) },
            );
        } else if !work.is_held {
            return;
        } else if fails {
            work.is_held = false;
            work.has_failed = true;
            owner.assignment.on_ack_failed(work.id, "dropped", false);
        } else if choice == 0 {
            let txn = &mut self.txns[txn];
            if txn.is_prepared {
                return;
            }
            work.is_held = false;
            work.txn = Some(txn.id);
            match owner.assignment.include(work.id, txn.id) {
                Ok(is_first) => txn.owners.extend(is_first.then_some(work.owner)),
                Err(_) => txn.must_abort = true,
            }
        } else if choice == 1 {
            owner.assignment.on_delivery_added(work.id, false);
            work.deliveries += 1;
        } else {
            work.is_held = false;
            owner.assignment.on_ack_done(work.id);
        }
        if !work.is_held && work.deliveries == 0 && work.txn.is_none() {
            if !work.has_failed {
                self.logs[owner.partition].processed.insert(work.offset);
            }
            self.work.remove(index);
        }
    }

    /// Prepares a transaction, or sends its offsets, or ends it.
    pub(super) fn step_txn(&mut self, index: usize) {
        let aborts = self.fault(10);
        let txn = &mut self.txns[index];
        if txn.must_abort || aborts {
            self.end_txn(index, false);
            return;
        }
        if txn.offsets.is_some() {
            self.end_txn(index, true);
            return;
        }
        let mut offsets = Vec::new();
        let mut may_send = replace(&mut txn.is_prepared, true);
        for &owner in &txn.owners {
            let owner = &mut self.owners[owner];
            match owner.assignment.prepare_txn(txn.id) {
                Ok(position) => offsets.push((owner.partition, position.offset())),
                Err(_) => txn.must_abort = true,
            }
            match owner.assignment.commit_outcome(owner.assignment.sent_revision()) {
                Some(outcome) => txn.must_abort |= outcome.is_err(),
                None => may_send = false,
            }
        }
        if may_send && !txn.must_abort {
            txn.offsets = Some(offsets);
        }
    }

    fn end_txn(&mut self, index: usize, commits: bool) {
        let next = Txn { id: self.txns[index].id + 2, ..Txn::default() };
        let txn = replace(&mut self.txns[index], next);
        let included = Vec::from_iter(self.work.extract_if(.., |work| work.txn == Some(txn.id)));
        for mut work in included {
            if commits {
                assert!(
                    work.deliveries == 0 && !work.has_failed,
                    "seed {}: an output is missing",
                    self.seed
                );
                let is_new =
                    self.logs[self.owners[work.owner].partition].processed.insert(work.offset);
                assert!(
                    is_new || !self.is_exactly_once,
                    "seed {}: {} is repeated",
                    self.seed,
                    work.offset
                );
            } else if work.deliveries > 0 {
                work.txn = None;
                work.has_failed = true;
                self.work.push(work);
            }
        }
        for &(partition, offset) in txn.offsets.iter().flatten().filter(|_| commits) {
            self.store(partition, offset);
            self.count("offsets of transactions");
        }
        let mut outcome = if commits { TxnOutcome::Committed } else { TxnOutcome::Aborted };
        if txn.offsets.is_some() && !txn.owners.is_empty() && self.fault(10) {
            outcome = TxnOutcome::Unknown(Error::closed());
            self.count("unknown outcomes");
        }
        for owner in txn.owners {
            self.owners[owner].assignment.on_txn_ended(txn.id, &outcome);
        }
    }
}
