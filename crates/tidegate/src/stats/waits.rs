use std::time::Duration;

use smallvec::SmallVec;
use tokio::time::Instant;

/// What something is waiting on now, and how long it has waited on each thing in all.
#[derive(Clone, Debug)]
pub(crate) struct Waits<Reason> {
    current: Option<(Reason, Instant)>,
    past: SmallVec<[(Reason, Duration); 2]>,
}

impl<Reason> Default for Waits<Reason> {
    fn default() -> Self {
        Self { current: None, past: SmallVec::new() }
    }
}

impl<Reason: Copy + PartialEq> Waits<Reason> {
    pub(crate) fn set(&mut self, reason: Option<Reason>, now: Instant) {
        if self.current() == reason {
            return;
        }
        if let Some((ended, since)) =
            std::mem::replace(&mut self.current, reason.map(|reason| (reason, now)))
        {
            match self.past.iter_mut().find(|(reason, _)| *reason == ended) {
                Some((_, total)) => *total += now - since,
                None => self.past.push((ended, now - since)),
            }
        }
    }

    pub(crate) fn current(&self) -> Option<Reason> {
        self.current.map(|(reason, _)| reason)
    }

    /// The time spent on each reason so far, the present wait included.
    pub(crate) fn totals(&self, now: Instant) -> Vec<(Reason, Duration)> {
        let mut ended = self.clone();
        ended.set(None, now);
        ended.past.into_vec()
    }
}
