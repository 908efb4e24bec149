//! A partition that keeps Kafka's rules for idempotent producers.

use std::collections::{HashMap, VecDeque};

use bytes::Bytes;
use tidegate_wire::batch::Unpacker;

use crate::error::{Error, ErrorCode};
use crate::producer::machine::AttemptResult;

pub(super) const MAX_BATCH_BYTES: usize = 700;

/// Records whose number is a multiple of this are invalid.
const INVALID_EVERY: u32 = 61;

#[derive(Default)]
pub(super) struct Log {
    pub(super) records: Vec<u32>,
    pub(super) has_wrapped: bool,
    producers: HashMap<i64, Known>,
    /// The records that have been offered under each id, epoch and sequence.
    offered: HashMap<(i64, i16, i32), Vec<u32>>,
}

#[derive(Default)]
struct Known {
    epoch: i16,
    /// The first sequence, the next sequence and the offset of each of the last five batches.
    batches: VecDeque<(i32, i32, i64)>,
}

pub(super) fn number_of(value: Option<&[u8]>) -> u32 {
    u32::from_le_bytes(*value.unwrap().first_chunk().unwrap())
}

pub(super) fn refusal(code: ErrorCode) -> AttemptResult {
    AttemptResult::Refused {
        error: Error::refused("refused", code, None),
        record_errors: Vec::new(),
    }
}

impl Log {
    pub(super) fn append(&mut self, batch: &Bytes) -> AttemptResult {
        let unpacked = Unpacker::default().unpack(batch.clone(), 1 << 20, &mut Vec::new()).unwrap();
        let numbers: Vec<_> =
            unpacked.records().map(|record| number_of(record.unwrap().value)).collect();
        let header = unpacked.header();
        let (id, epoch, first) = (header.producer_id, header.producer_epoch, header.base_sequence);
        assert!(id >= 0 && first >= 0 && (0..i16::MAX).contains(&epoch), "{header:?}");
        assert_eq!(
            *self.offered.entry((id, epoch, first)).or_insert_with(|| numbers.clone()),
            numbers
        );

        if batch.len() > MAX_BATCH_BYTES {
            return refusal(ErrorCode::MESSAGE_TOO_LARGE);
        }
        let error = Error::refused("invalid", ErrorCode::INVALID_RECORD, None);
        let invalid = (0..).zip(&numbers).filter(|(_, number)| *number % INVALID_EVERY == 0);
        let record_errors: Vec<_> = invalid.map(|(index, _)| (index, error.clone())).collect();
        if !record_errors.is_empty() {
            return AttemptResult::Refused { error, record_errors };
        }
        match self.store(id, epoch, first, numbers) {
            Ok(offset) => AttemptResult::Written { offset: Some(offset), append_time: None },
            Err(code) => refusal(code),
        }
    }

    fn store(
        &mut self,
        id: i64,
        epoch: i16,
        first: i32,
        numbers: Vec<u32>,
    ) -> Result<i64, ErrorCode> {
        let next = ((i64::from(first) + numbers.len() as i64) % (1 << 31)) as i32;
        // Without state, any epoch and sequence will do.
        if let Some(known) = self.producers.get(&id) {
            let repeated = known.batches.iter().find(|batch| (batch.0, batch.1) == (first, next));
            let expected = if epoch == known.epoch { known.batches.back().unwrap().1 } else { 0 };
            match repeated {
                _ if epoch < known.epoch => return Err(ErrorCode::INVALID_PRODUCER_EPOCH),
                Some(batch) if epoch == known.epoch => return Ok(batch.2),
                _ if first != expected => return Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
                _ => {}
            }
        }
        let (known, offset) = (self.producers.entry(id).or_default(), self.records.len() as i64);
        if std::mem::replace(&mut known.epoch, epoch) != epoch {
            known.batches.clear();
        }
        known.batches.push_back((first, next, offset));
        if known.batches.len() > 5 {
            known.batches.pop_front();
        }
        self.has_wrapped |= next < first;
        self.records.extend(numbers);
        Ok(offset)
    }
}
