//! Matches the offsets that a reply has acquired with the batches that came with them.

use std::collections::VecDeque;

use smallvec::SmallVec;
use tidegate_wire::batch::{self, Batches};
use tidegate_wire::protocol::messages::share_fetch::AcquiredRecords;

use super::machine::Offsets;
use crate::error::{Error, ErrorKind, Result};
use crate::inbound::{Chunk, LentBatch};
use crate::position::Position;

/// Acquired offsets in ascending order, each with its delivery count.
pub(super) type Ranges = SmallVec<[(Offsets, u16); 1]>;

/// What one partition's part of a reply has acquired. Each offset is in one of `batches`, `gaps` and `unreadable`.
#[derive(Debug, Default)]
pub(super) struct Acquired {
    pub(super) all: Ranges,
    /// The rest of each batch may be another member's, finished or aborted.
    pub(super) batches: Vec<(LentBatch, Ranges)>,
    /// Transaction markers, and offsets whose batches were compacted away.
    pub(super) gaps: Vec<Offsets>,
    /// Offsets at or after a batch that is damaged, cut short or missing. They may well have records.
    pub(super) unreadable: Ranges,
    pub(super) corruption: Option<batch::Error>,
}

pub(super) fn split(chunks: &[Chunk], ranges: &[AcquiredRecords]) -> Result<Option<Acquired>> {
    if ranges.is_empty() {
        return Ok(None);
    }
    let mut acquired = Acquired { all: checked(ranges)?, ..Acquired::default() };
    let mut rest = VecDeque::from_iter(acquired.all.iter().copied());
    let mut batches =
        chunks.iter().flat_map(|chunk| Batches::new(&chunk.bytes).map(move |it| (it, chunk)));
    acquired.corruption =
        batches.try_for_each(|(batch, chunk)| acquired.add(&batch?, chunk, &mut rest)).err();
    acquired.unreadable.extend(rest);
    Ok(Some(acquired))
}

impl Acquired {
    fn add(
        &mut self,
        batch: &batch::Batch<'_>,
        chunk: &Chunk,
        rest: &mut VecDeque<(Offsets, u16)>,
    ) -> Result<(), batch::Error> {
        // Nothing else will check it, and a flipped bit would pass a batch of records off as a marker.
        if batch.header.control {
            batch.verify()?;
        }
        let gaps_end = if batch.header.control {
            batch.header.next_offset()
        } else {
            batch.header.base_offset
        };
        self.gaps.extend(take_below(rest, gaps_end).into_iter().map(|(offsets, _)| offsets));
        let ranges = take_below(rest, batch.header.next_offset());
        let (Some((first, _)), Some((last, _))) = (ranges.first(), ranges.last()) else {
            return Ok(());
        };
        let packed = LentBatch {
            bytes: chunk.bytes.slice_ref(batch.bytes),
            from: Position::new(first.first),
            next: Position::new(last.last + 1).with_leader_epoch(batch.header.leader_epoch),
            capacity: chunk.capacity,
            shares_buffer: batch.bytes.len() < chunk.bytes.len(),
            join: None,
        };
        self.batches.push((packed, ranges));
        Ok(())
    }
}

fn take_below(ranges: &mut VecDeque<(Offsets, u16)>, end: i64) -> Ranges {
    let mut taken = Ranges::new();
    while let Some(whole) = ranges.pop_front_if(|(offsets, _)| offsets.last < end) {
        taken.push(whole);
    }
    if let Some((offsets, count)) = ranges.front_mut()
        && let Some(part) = Offsets::new(offsets.first, end - 1)
    {
        taken.push((part, *count));
        offsets.first = end;
    }
    taken
}

fn checked(ranges: &[AcquiredRecords]) -> Result<Ranges> {
    let mut checked = Ranges::from_iter(ranges.iter().map(|range| {
        let offsets = Offsets { first: range.first_offset, last: range.last_offset };
        (offsets, u16::try_from(range.delivery_count).unwrap_or(0).max(1))
    }));
    checked.sort_unstable_by_key(|(offsets, _)| offsets.first);
    let mut next = 0;
    for &(Offsets { first, last }, _) in &checked {
        if first < next || last < first || last == i64::MAX || last - first > i32::MAX.into() {
            let message = format!(
                "ShareFetch acquired offsets {first} to {last}, which overlap others or cannot be"
            );
            return Err(Error::new(ErrorKind::Protocol, message));
        }
        next = last + 1;
    }
    Ok(checked)
}
