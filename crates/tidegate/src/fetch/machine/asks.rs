//! Which partitions join a fetch, and what they ask for.
//!
//! A broker fills its reply in order, and sends the partition at the cut to the back with the others. With some
//! numbers of partitions the same ones would always be cut short. So those with their own streams ask for no more
//! than fits.

use super::schedule::{RequestKind, Status};
use super::{FetchMachine, StreamId};
use crate::topic::BrokerId;

impl FetchMachine {
    /// Twice what one partition may ask for, so that the fastest gets all of that whatever the others take.
    pub(super) fn reply_max_bytes(&self) -> usize {
        self.budget.partition_max_bytes * if self.budget.is_merged { 1 } else { 2 }
    }

    /// The partitions whose turn it is, as many as can get a batch each. The largest asks are cut until all fit.
    pub(super) fn choose_joining(&mut self, broker: BrokerId) -> Vec<StreamId> {
        let queued = self.schedule.at(Status::Queued(broker, RequestKind::Fetch));
        if self.budget.is_merged {
            return queued.collect();
        }
        let mut room = self.reply_max_bytes();
        let (mut joining, mut extras) = (Vec::new(), Vec::new());
        for id in queued {
            let Some(state) = self.partitions.get(&id) else { continue };
            // One whose batches have not been seen may have few records, or none.
            if state.is_behind() && state.batch_size > 0 {
                let least = whole_batches(0, state.batch_size);
                if least > room && !extras.is_empty() {
                    break;
                }
                room = room.saturating_sub(least);
                extras.push((state.max_bytes.saturating_sub(least), id));
            }
            joining.push(id);
        }

        extras.sort_unstable();
        for (left, &(extra, id)) in (1..=extras.len()).rev().zip(&extras) {
            let Some(state) = self.partitions.get_mut(&id) else { continue };
            let least = whole_batches(0, state.batch_size);
            state.max_bytes =
                whole_batches(state.batch_size + extra.min(room / left), state.batch_size);
            room = room.saturating_sub(state.max_bytes - least);
        }
        joining
    }

    /// Those that get records go to the back in the order in which they joined. A reply has the session's order, with
    /// a newcomer last, which would leave the same partition out of every other fetch.
    pub(super) fn rank_in_order(&mut self, joining: &[StreamId]) {
        for id in joining {
            let rank = self.next_serial();
            if let Some(state) = self.partitions.get_mut(id) {
                state.next_rank = rank;
            }
        }
    }
}

/// A cut batch is fetched twice, so an ask is a number of whole batches, and at least one. It has a little more in
/// case the last is larger, or else to learn the size of the one after it.
pub(super) fn whole_batches(bytes: usize, batch_size: usize) -> usize {
    (bytes / batch_size).max(1) * batch_size + batch_size / 8
}
