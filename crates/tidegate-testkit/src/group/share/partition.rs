//! What a share group has done with each record of one partition.

use std::collections::VecDeque;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use tokio::time::Instant;

use super::ShareConfig;

const GAP: i8 = 0;
const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const REJECT: i8 = 3;
pub(crate) const RENEW: i8 = 4;

#[derive(Debug)]
pub(crate) struct SharePartition {
    /// Every record before it is finished.
    pub start: i64,
    /// From there to the last that was ever acquired.
    records: VecDeque<RecordState>,
    /// Locks do not outlive the leader that granted them.
    leader_epoch: i32,
    /// No lock expires before this.
    pub next_expiry: Option<Instant>,
}

#[derive(Clone, Debug, Default)]
struct RecordState {
    deliveries: i16,
    lock: Option<(StrBytes, Instant)>,
    is_finished: bool,
}

impl RecordState {
    fn is_held_by(&self, member: &StrBytes) -> bool {
        self.lock.as_ref().is_some_and(|(holder, _)| holder == member)
    }

    fn release(&mut self, config: &ShareConfig) {
        self.lock = None;
        self.is_finished |= self.deliveries >= config.delivery_limit;
    }
}

impl SharePartition {
    pub(crate) fn at(start: i64) -> Self {
        Self { start, records: VecDeque::new(), leader_epoch: -1, next_expiry: None }
    }

    /// Applies what has happened since it was last looked at.
    pub(crate) fn catch_up(&mut self, log_start: i64, leader_epoch: i32, config: &ShareConfig) {
        let now = Instant::now();
        let has_moved = std::mem::replace(&mut self.leader_epoch, leader_epoch) != leader_epoch;
        if has_moved || self.next_expiry.is_some_and(|at| at <= now) {
            for record in &mut self.records {
                match record.lock {
                    // Kafka does not store an acquisition, so a new leader has not heard of it.
                    Some(_) if has_moved => {
                        record.lock = None;
                        record.deliveries -= 1;
                    }
                    Some((_, until)) if until <= now => record.release(config),
                    _ => {}
                }
            }
            self.next_expiry = self.records.iter().filter_map(|it| Some(it.lock.as_ref()?.1)).min();
        }
        if log_start > self.start {
            self.records.drain(..self.records.len().min((log_start - self.start) as usize));
            self.start = log_start;
        }
        self.move_start();
    }

    fn move_start(&mut self) {
        while self.records.pop_front_if(|record| record.is_finished).is_some() {
            self.start += 1;
        }
    }

    /// The offsets from `from` up to `end` that may be acquired, in order.
    pub(crate) fn available(
        &self,
        from: i64,
        end: i64,
        config: &ShareConfig,
    ) -> impl Iterator<Item = i64> {
        let offsets = from..end.min(self.start + config.max_record_locks);
        offsets.filter(|&offset| {
            self.get(offset).is_none_or(|it| it.lock.is_none() && !it.is_finished)
        })
    }

    /// Gives the delivery count.
    pub(crate) fn acquire(&mut self, offset: i64, member: &StrBytes, config: &ShareConfig) -> i16 {
        let until = Instant::now() + config.lock_duration;
        self.next_expiry = Some(self.next_expiry.map_or(until, |at| at.min(until)));
        let record = self.get_or_insert(offset);
        record.lock = Some((member.clone(), until));
        record.deliveries += 1;
        record.deliveries
    }

    /// For a record that is never to be delivered.
    pub(crate) fn archive(&mut self, offset: i64) {
        self.get_or_insert(offset).is_finished = true;
    }

    /// Applies all of the batches, or none. Each is a first and a last offset, and one type or one for each offset.
    pub(crate) fn acknowledge(
        &mut self,
        member: &StrBytes,
        batches: &[(i64, i64, &[i8])],
        config: &ShareConfig,
    ) -> Result<(), ResponseError> {
        let (mut changes, mut next) = (Vec::new(), 0);
        for &(first, last, types) in batches {
            let count = last.checked_sub(first).and_then(|span| usize::try_from(span).ok());
            if first < next
                || count.is_none_or(|count| types.len() != 1 && types.len() != count + 1)
                || types.iter().any(|kind| !(GAP..=RENEW).contains(kind))
            {
                return Err(ResponseError::InvalidRequest);
            }
            next = last.saturating_add(1);
            for offset in first.max(self.start)..=last {
                let kind = *types.get((offset - first) as usize).unwrap_or(&types[0]);
                let is_held = self.get(offset).is_some_and(|record| record.is_held_by(member));
                if !is_held || (kind == RENEW && !config.allows_renewal) {
                    return Err(ResponseError::InvalidRecordState);
                }
                changes.push((offset, kind));
            }
        }
        for (offset, kind) in changes {
            let record = self.get_or_insert(offset);
            match kind {
                GAP | ACCEPT | REJECT => {
                    *record = RecordState { is_finished: true, ..RecordState::default() }
                }
                RELEASE => record.release(config),
                _ => record.lock = Some((member.clone(), Instant::now() + config.lock_duration)),
            }
        }
        self.move_start();
        Ok(())
    }

    pub(crate) fn release_all(&mut self, member: &StrBytes, config: &ShareConfig) {
        for record in self.records.iter_mut().filter(|record| record.is_held_by(member)) {
            record.release(config);
        }
        self.move_start();
    }

    pub(crate) fn locked(&self) -> usize {
        self.records.iter().filter(|record| record.lock.is_some()).count()
    }

    pub(crate) fn lag(&self, end: i64) -> i64 {
        let finished = self.records.iter().filter(|record| record.is_finished).count();
        (end - self.start - finished as i64).max(0)
    }

    fn get(&self, offset: i64) -> Option<&RecordState> {
        self.records.get((offset - self.start) as usize)
    }

    fn get_or_insert(&mut self, offset: i64) -> &mut RecordState {
        let index = (offset - self.start) as usize;
        if index >= self.records.len() {
            self.records.resize(index + 1, RecordState::default());
        }
        &mut self.records[index]
    }
}
