//! Telling an Ack that the application has kept too long from one that waits on purpose.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::assignment::Assignment;
use super::offsets::AckId;
use crate::stats::InputWait;

/// When the clock for a stall starts, at the earliest.
#[derive(Debug, Default)]
pub(super) struct Delays {
    all_acks: Option<Instant>,
    /// Those of unfinished Acks, and some that have finished since.
    by_ack: BTreeMap<AckId, Instant>,
}

impl Assignment {
    pub(crate) fn hold_until(&mut self, until: Instant) {
        self.delays.all_acks = Some(until);
    }

    /// The client itself keeps this Ack until then.
    pub(crate) fn delay_ack(&mut self, id: AckId, until: Instant) {
        let by_ack = &mut self.delays.by_ack;
        while let Some(first) = by_ack.first_entry().filter(|it| self.offsets.is_void(*it.key())) {
            first.remove();
        }
        by_ack.insert(id, until);
    }

    /// `None` if no Ack is unfinished, and otherwise whether the application has had the oldest for too long.
    pub(crate) fn is_ack_overdue(&mut self, timeout: Duration, now: Instant) -> Option<bool> {
        let (id, _) = self.offsets.oldest_unfinished()?;
        let (_, handed_out) = self.oldest_unfinished(now)?;
        let delays = self.delays.all_acks.iter().chain(self.delays.by_ack.get(&id));
        let since = delays.fold(handed_out, |latest, until| latest.max(*until));
        Some(self.offsets.waiting_for() != InputWait::Output && now - since >= timeout)
    }
}
