//! Choosing a partition for records that may go anywhere.
//!
//! They stick to one partition until its batch is full or has left, which makes for large batches. The next is the
//! less loaded of two, which steers them away from a slow broker long before it could be called stalled.

use tidegate_wire::batch::Draft;
use tokio::time::Instant;

use super::Machine;
use super::lines::Target;
use super::queue::QueueId;
use super::route::TopicId;
use crate::producer::contents::Headers;

/// How many partitions are looked at. Neighbours have different leaders, so this many all but surely include a
/// healthy one, and the cost does not grow with the topic.
const MAX_CANDIDATES: usize = 32;

/// How well a partition would serve. The fields are in order of importance, and less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Drawbacks {
    /// Waiting for a healthy partition is better than having room in one that is not.
    stalled: bool,
    full: bool,
    load: usize,
}

impl Drawbacks {
    fn are_minor(self) -> bool {
        !self.stalled && !self.full
    }
}

impl Machine {
    /// The best partition of a routed topic for this record, even if none has room.
    ///
    /// A sender that `has_waited` competes with those in a partition's own line, or they could starve it.
    pub(super) fn choose<'a>(
        &mut self,
        topic: TopicId,
        draft: &Draft<'a, impl Headers<'a>>,
        has_waited: bool,
        now: Instant,
    ) -> QueueId {
        if let Some(sticky) = self.topics[topic].sticky
            && self.growth(sticky, draft).extends
            && self.drawbacks(sticky, draft, has_waited, now).are_minor()
        {
            return sticky;
        }
        let count = self.topics[topic].partitions.len();
        let start = self.random.usize(..count);
        let mut best: Option<(Drawbacks, QueueId)> = None;
        for at in (start..count).chain(0..start).take(MAX_CANDIDATES) {
            let queue = self.topics[topic].partitions[at];
            let drawbacks = self.drawbacks(queue, draft, has_waited, now);
            let is_second_choice =
                drawbacks.are_minor() && best.is_some_and(|(best, _)| best.are_minor());
            best = best.filter(|&(best, _)| best <= drawbacks).or(Some((drawbacks, queue)));
            if is_second_choice {
                break;
            }
        }
        let chosen = best.map_or(self.topics[topic].partitions[start], |(_, queue)| queue);
        self.leave_sticky(topic, draft, now);
        self.topics[topic].sticky = Some(chosen);
        chosen
    }

    /// Lets the batch that keyless records have filled leave without lingering.
    fn leave_sticky<'a>(
        &mut self,
        topic: TopicId,
        draft: &Draft<'a, impl Headers<'a>>,
        now: Instant,
    ) {
        if let Some(sticky) = self.topics[topic].sticky
            && !self.growth(sticky, draft).extends
        {
            self.queues[sticky].close_open_batch();
            self.review(sticky, now);
        }
    }

    fn drawbacks<'a>(
        &mut self,
        queue: QueueId,
        draft: &Draft<'a, impl Headers<'a>>,
        has_waited: bool,
        now: Instant,
    ) -> Drawbacks {
        let cost = self.growth(queue, draft).cost;
        Drawbacks {
            stalled: !self.drains(queue, now),
            full: (!has_waited && self.lines.has(Target::Queue(queue)))
                || !self.has_room(queue, cost, now),
            load: self.budget.load(&self.queues[queue].holding),
        }
    }
}
