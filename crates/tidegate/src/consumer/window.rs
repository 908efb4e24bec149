//! The records of one partition that were handed out and are not finished, and the prefix that is.

use std::collections::VecDeque;

use crate::group::Commit;
use crate::position::Position;
use crate::stats::InputWait;

/// Numbers the Acks of one assignment in the order in which they were handed out.
pub(super) type Seq = u64;

#[derive(Debug, Default)]
pub(super) struct Window {
    /// From the oldest unfinished Ack on. Acks with a lower number are finished or void.
    entries: VecDeque<Entry>,
    front: Seq,
    /// The sum of the entries' holds.
    holds: usize,
    /// Everything before this is finished.
    finished: Option<Position>,
    /// Grows whenever `finished` moves.
    revision: u64,
    /// Whether `finished` belongs to the run of records now being read, as it does not after a seek.
    anchored: bool,
    pledge: Option<Pledge>,
    /// How many entries are pledged, and have not joined the pledge because of an unfinished one.
    stranded: usize,
    /// Whether pledged Acks have been made void since the last verdict.
    broken: bool,
    /// The pledge that was made void, until the stream reads on. Its transaction may commit all the same.
    lapsed: Option<Pledge>,
}

/// The records between the finished prefix and the entries. A transaction's verdict decides on them
/// all, so they need no entries and take no room in the window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pledge {
    /// The number and offset of its first Ack.
    first: (Seq, i64),
    pub(super) next: Position,
    /// Whether it ends with Acks that were done outside the transaction.
    pub(super) has_tail: bool,
}

#[derive(Debug)]
struct Entry {
    offset: i64,
    /// Where the next entry begins, which may be past markers and gaps.
    next: Position,
    /// One for the Ack itself, and one for each delivery that it waits for.
    holds: u32,
    acked: bool,
    failed: bool,
    pledged: bool,
}

/// How a hold on an entry ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Release {
    Acked,
    Pledged,
    Delivered,
    Failed,
}

impl Window {
    /// Starts at a position that is already committed.
    pub(super) fn resume(&mut self, committed: Option<Position>) {
        (self.finished, self.anchored, self.lapsed) = (committed, committed.is_some(), None);
    }

    #[inline]
    pub(super) fn push(&mut self, offset: i64, next: Position) -> Seq {
        if !self.anchored {
            self.pass(Position::new(offset));
        }
        self.entries.push_back(Entry {
            offset,
            next,
            holds: 1,
            acked: false,
            failed: false,
            pledged: false,
        });
        self.holds += 1;
        self.front + self.entries.len() as Seq - 1
    }

    /// Notes that there is nothing to hand out before `cursor`.
    ///
    /// That also makes a start such as "latest" committable before any record has come, so that
    /// the next owner does not start later still.
    pub(super) fn pass(&mut self, cursor: Position) {
        (self.anchored, self.lapsed) = (true, None);
        match (self.entries.back_mut(), &mut self.pledge) {
            (Some(Entry { next, .. }), _) | (None, Some(Pledge { next, .. })) => *next = cursor,
            (None, None) => self.finish_at(cursor),
        }
    }

    /// Makes an entry wait for one thing more. False if the entry is void.
    #[inline]
    pub(super) fn hold(&mut self, seq: Seq) -> bool {
        let held = self.entry(seq).map(|entry| entry.holds += 1).is_some();
        self.holds += usize::from(held);
        held
    }

    /// Ends one hold, and gives the entry's offset unless it is void.
    #[inline]
    pub(super) fn release(&mut self, seq: Seq, how: Release) -> Option<i64> {
        let entry = self.entry(seq)?;
        entry.holds -= 1;
        entry.acked |= how == Release::Acked;
        entry.failed |= how == Release::Failed;
        entry.pledged |= how == Release::Pledged;
        let offset = entry.offset;
        self.stranded += usize::from(how == Release::Pledged);
        self.holds -= 1;

        while let Some(&Entry { offset, next, holds: 0, failed: false, pledged, .. }) =
            self.entries.front()
        {
            if pledged || self.pledge.is_some() {
                let first = self.pledge.map_or((self.front, offset), |pledge| pledge.first);
                self.pledge = Some(Pledge { first, next, has_tail: !pledged });
                self.stranded -= usize::from(pledged);
            } else {
                self.finish_at(next);
            }
            self.entries.pop_front();
            self.front += 1;
        }
        Some(offset)
    }

    /// Makes every outstanding Ack count for nothing.
    pub(super) fn void(&mut self) {
        self.front += self.entries.len() as Seq;
        self.broken |= self.has_pledges();
        self.lapsed = self.pledge.or(self.lapsed);
        (self.entries, self.holds, self.anchored, self.pledge, self.stranded) = Default::default();
    }

    pub(super) fn has_pledges(&self) -> bool {
        self.pledge.is_some() || self.stranded > 0
    }

    /// The pledge, if every Ack that was pledged since the last verdict is in it.
    pub(super) fn whole_pledge(&self) -> Option<Pledge> {
        self.pledge.filter(|_| self.stranded == 0 && !self.broken)
    }

    pub(super) fn lapsed(&self) -> Option<Pledge> {
        self.lapsed
    }

    /// The offset of an unfinished Ack that keeps pledged ones out of the pledge.
    pub(super) fn strander(&self) -> Option<i64> {
        self.entries.front().filter(|_| self.stranded > 0).map(|entry| entry.offset)
    }

    /// Lets a pledge that was whole outlive [`void`](Self::void).
    pub(super) fn restore(&mut self, pledge: Option<Pledge>) {
        self.pledge = pledge;
        self.broken &= pledge.is_none();
    }

    /// Finishes the records of a pledge whose transaction has committed, unless the stream has
    /// since been read from elsewhere. Otherwise the prefix before them could still be committed.
    pub(super) fn redeem(&mut self) -> Option<Pledge> {
        let pledge = self.pledge.take().or(self.lapsed.take());
        pledge.inspect(|pledge| self.finish_at(pledge.next))
    }

    /// Readies the window for the next transaction.
    pub(super) fn forget_pledges(&mut self) {
        (self.broken, self.lapsed) = (false, None);
    }

    #[inline]
    fn entry(&mut self, seq: Seq) -> Option<&mut Entry> {
        self.entries.get_mut(usize::try_from(seq.checked_sub(self.front)?).ok()?)
    }

    #[inline]
    fn finish_at(&mut self, position: Position) {
        if self.finished.map(Position::offset) != Some(position.offset()) {
            self.finished = Some(position);
            self.revision += 1;
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether nothing more can finish: each Ack has either finished or failed.
    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        self.holds == 0 && !self.has_pledges()
    }

    #[inline]
    pub(super) fn is_anchored(&self) -> bool {
        self.anchored
    }

    pub(super) fn finished(&self) -> Option<Position> {
        self.finished
    }

    #[inline]
    pub(super) fn revision(&self) -> u64 {
        self.revision
    }

    /// Makes the finished prefix count as news, though it has not moved.
    pub(super) fn revise(&mut self) -> u64 {
        self.revision += 1;
        self.revision
    }

    pub(super) fn commit(&self) -> Option<Commit> {
        Some(Commit { position: self.finished?, revision: self.revision })
    }

    /// The number and offset of the oldest unfinished Ack.
    pub(super) fn oldest(&self) -> Option<(Seq, i64)> {
        let first = self.pledge.map(|pledge| pledge.first);
        first.or_else(|| self.entries.front().map(|entry| (self.front, entry.offset)))
    }

    /// What the oldest unfinished Ack is waiting for.
    pub(super) fn obstacle(&self) -> InputWait {
        match self.entries.front() {
            Some(Entry { acked: true, failed: false, .. }) => InputWait::Output,
            _ => InputWait::AckWindow,
        }
    }

    /// Gives back the memory of a burst that has passed.
    pub(super) fn trim(&mut self) {
        if self.entries.is_empty() {
            self.entries.shrink_to(64);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn finished(window: &Window) -> Option<i64> {
        window.finished().map(Position::offset)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn the_finished_prefix_ends_at_the_first_record_that_is_not_done(
            order in Just(Vec::from_iter(0..30)).prop_shuffle(),
            failing in 0..40u64,
        ) {
            let mut window = Window::default();
            for offset in 0..30 {
                window.push(offset * 2, Position::new(offset * 2 + 2));
            }
            let mut done = [false; 31];
            for seq in order {
                prop_assert!(!window.is_settled());
                done[seq as usize] = seq != failing;
                window.release(seq, if seq == failing { Release::Failed } else { Release::Acked });
                let prefix = done.iter().take_while(|&&done| done).count() as i64;
                prop_assert_eq!(finished(&window), Some(prefix * 2));
            }
            prop_assert!(window.is_settled());
        }
    }

    #[test]
    fn markers_after_an_unfinished_record_are_passed_only_with_it() {
        let mut window = Window::default();
        let seq = window.push(7, Position::new(8));
        window.pass(Position::new(10));
        assert_eq!(finished(&window), Some(7));
        window.release(seq, Release::Acked);
        assert_eq!(finished(&window), Some(10));
    }

    #[test]
    fn a_void_ack_finishes_nothing() {
        let mut window = Window::default();
        let void = window.push(7, Position::new(8));
        window.void();
        window.push(3, Position::new(4));
        assert_eq!(window.release(void, Release::Acked), None);
        assert_eq!((finished(&window), window.is_settled()), (Some(3), false));
    }
}
