//! What each partition is waiting on.
//!
//! A queue in a node's ready set waits on whatever the node does, which changes with every request. So the node
//! keeps that time, and the queue adds its part when it leaves the set: no event touches every partition.

use std::time::Duration;

use tokio::time::Instant;

use super::ProducerMachine;
use super::queue::{Queue, QueueId};
use crate::stats::OutputWait;
use crate::topic::BrokerId;

type Totals = [Duration; OutputWait::ALL.len()];

#[derive(Debug, Default)]
pub(super) struct Stopwatch {
    running: Option<(OutputWait, Instant)>,
    totals: Totals,
}

impl Stopwatch {
    pub(super) fn switch(&mut self, reason: Option<OutputWait>, now: Instant) {
        if self.reason() != reason {
            self.totals = self.read(now);
            self.running = reason.map(|reason| (reason, now));
        }
    }

    fn reason(&self) -> Option<OutputWait> {
        self.running.map(|(reason, _)| reason)
    }

    fn read(&self, now: Instant) -> Totals {
        let mut totals = self.totals;
        if let Some((reason, since)) = self.running {
            totals[reason as usize] += now - since;
        }
        totals
    }
}

#[derive(Debug, Default)]
pub(super) struct QueueWaits {
    own: Stopwatch,
    /// The node whose ready set it is in, and that node's totals when it joined.
    following: Option<(BrokerId, Totals)>,
}

impl ProducerMachine {
    pub(super) fn update_wait_reason(&mut self, id: QueueId, now: Instant) {
        let queue = &self.queues[id];
        let node = queue.ready_entry.map(|(broker, _)| broker);
        if node != queue.waits.following.map(|(broker, _)| broker) {
            let (_, totals) = self.waits(id, now);
            let following =
                node.map(|broker| (broker, self.nodes.entry(broker).or_default().waits.read(now)));
            self.queues[id].waits =
                QueueWaits { own: Stopwatch { running: None, totals }, following };
        }
        let queue = &mut self.queues[id];
        queue.waits.own.switch(own_reason(queue), now);
    }

    /// What a queue waits on now, and how long it has waited on each thing in all.
    pub(super) fn waits(&self, id: QueueId, now: Instant) -> (Option<OutputWait>, Totals) {
        let QueueWaits { own, following } = &self.queues[id].waits;
        let mut totals = own.read(now);
        let Some((broker, joined)) = following else { return (own.reason(), totals) };
        let node = &self.nodes[broker].waits;
        for ((total, since_start), before) in totals.iter_mut().zip(node.read(now)).zip(joined) {
            *total += since_start.saturating_sub(*before);
        }
        (node.reason(), totals)
    }
}

fn own_reason(queue: &Queue) -> Option<OutputWait> {
    Some(match queue {
        _ if queue.batches.is_empty() || queue.ready_entry.is_some() => return None,
        Queue { leader: None, .. } => OutputWait::Metadata,
        _ if queue.draining || queue.retry.failures() > 0 => OutputWait::Retry,
        Queue { sealing: true, .. } => OutputWait::Batching,
        _ if queue.batches.len() > queue.in_flight => OutputWait::InFlightLimit,
        _ => OutputWait::Broker,
    })
}
