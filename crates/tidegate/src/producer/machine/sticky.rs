//! Choosing a partition for records that may go anywhere.
//!
//! They stick to one partition until its batch is full or has left, which makes for large batches. The next is the
//! less busy of two, which steers them away from a slow broker long before it could be called stalled. A batch that
//! is held up would take all the records meanwhile, so each time it has to grow they may move to a broker that is free.

use smallvec::SmallVec;
use tidegate_wire::batch::NewRecord;
use tokio::time::Instant;

use super::ProducerMachine;
use super::admit::Access;
use super::queue::QueueId;
use super::route::TopicId;
use crate::producer::encoding::Headers;

/// How many partitions are looked at. Neighbours have different leaders, so this many all but surely include a
/// healthy one, and the cost does not grow with the topic.
const MAX_CANDIDATES: usize = 32;

/// How well a partition would serve. The fields are in order of importance, and less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Penalty {
    /// Waiting for a healthy partition is better than having room in one that is not.
    stalled: bool,
    full: bool,
    /// How long for is left out: a broker that is a little slower than the rest would then get next to nothing.
    busy: bool,
    load: usize,
}

impl Penalty {
    fn is_minor(self) -> bool {
        !self.stalled && !self.full
    }
}

impl ProducerMachine {
    /// The best partition of a routed topic for this record, even if none has room.
    pub(super) fn choose_sticky<'a>(
        &mut self,
        topic: TopicId,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        access: Access,
        now: Instant,
    ) -> QueueId {
        let sticky = self.topics[topic].sticky.filter(|&sticky| {
            self.growth(sticky, new_record).extends
                && self.penalty(sticky, new_record, access, now).is_minor()
        });
        if let Some(sticky) = sticky
            && !self.is_held_up(sticky, now)
        {
            return sticky;
        }
        let count = self.topics[topic].partitions.len();
        let start = self.rng.usize(..count);
        let mut best: Option<(Penalty, QueueId)> = None;
        for at in (start..count).chain(0..start).take(MAX_CANDIDATES) {
            let queue = self.topics[topic].partitions[at];
            let penalty = self.penalty(queue, new_record, access, now);
            let is_second_choice =
                penalty.is_minor() && best.is_some_and(|(best, _)| best.is_minor());
            if best.is_none_or(|(best, _)| penalty < best) {
                best = Some((penalty, queue));
            }
            if is_second_choice {
                break;
            }
        }
        if let Some(sticky) = sticky {
            if !best.is_some_and(|(best, _)| best.is_minor() && !best.busy) {
                return sticky;
            }
            if let Some(batch) = self.queues[sticky].batches.back_mut() {
                batch.held_up = true;
            }
        }
        let chosen = best.map_or(self.topics[topic].partitions[start], |(_, queue)| queue);
        self.leave_sticky(topic, new_record, now);
        self.topics[topic].sticky = Some(chosen);
        chosen
    }

    /// The queues that keyless senders wait for. Stalled accounts are left out while there is any other.
    pub(super) fn best_queue_of_each_account(
        &mut self,
        topic: TopicId,
        now: Instant,
    ) -> SmallVec<[QueueId; MAX_CANDIDATES]> {
        let partitions = &self.topics[topic].partitions;
        let (before, after) = partitions.split_at(self.rng.usize(..=partitions.len()));
        let mut queues: SmallVec<[QueueId; MAX_CANDIDATES]> =
            after.iter().chain(before).copied().take(MAX_CANDIDATES).collect();
        queues.sort_by_key(|&id| (self.queues[id].account(), self.queues[id].usage.bytes()));
        queues.dedup_by_key(|id| self.queues[*id].account());
        if queues.iter().any(|&id| self.drains(id, now)) {
            queues.retain(|id| self.drains(*id, now));
        }
        queues
    }

    /// Lets the batch that keyless records have filled leave without lingering.
    fn leave_sticky<'a>(
        &mut self,
        topic: TopicId,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        now: Instant,
    ) {
        if let Some(sticky) = self.topics[topic].sticky
            && !self.growth(sticky, new_record).extends
        {
            self.queues[sticky].close_open_batch();
            self.reschedule(sticky, now);
        }
    }

    fn penalty<'a>(
        &mut self,
        queue: QueueId,
        new_record: &NewRecord<'a, impl Headers<'a>>,
        access: Access,
        now: Instant,
    ) -> Penalty {
        let cost = self.growth(queue, new_record).cost;
        let leader = self.queues[queue].leader;
        Penalty {
            stalled: !self.drains(queue, now),
            full: self.would_overtake(queue, access) || !self.has_room(queue, cost, access, now),
            busy: leader.is_some_and(|broker| self.is_busy(broker, now)),
            load: self.budget.used_by(self.queues[queue].account()),
        }
    }
}
