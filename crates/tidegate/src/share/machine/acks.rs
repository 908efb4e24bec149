//! One partition's acknowledgements for one request. The broker applies them all, or none.

use futures_util::FutureExt;
use futures_util::future::Shared;
use tokio::sync::oneshot;

use super::Offsets;
use crate::error::Result;
use crate::machine::Effects;

/// With the protocol's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::share) enum AckType {
    Gap = 0,
    Accept = 1,
    Release = 2,
    Reject = 3,
    Renew = 4,
}

pub(in crate::share) type AckOutcome = Shared<oneshot::Receiver<Result<()>>>;

#[derive(Debug)]
pub(super) struct Acks {
    runs: Vec<(Offsets, AckType)>,
    sender: oneshot::Sender<Result<()>>,
    pub(super) outcome: AckOutcome,
}

impl Default for Acks {
    fn default() -> Self {
        let (sender, receiver) = oneshot::channel();
        Self { runs: Vec::new(), sender, outcome: receiver.shared() }
    }
}

impl Acks {
    #[inline]
    pub(super) fn push(&mut self, offsets: Offsets, kind: AckType) {
        match self.runs.last_mut() {
            Some((last, same)) if *same == kind && last.last + 1 == offsets.first => {
                last.last = offsets.last;
            }
            _ => self.runs.push((offsets, kind)),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.runs.iter().map(|(offsets, _)| offsets.len()).sum()
    }

    pub(super) fn count(&self, kind: AckType) -> u64 {
        self.runs.iter().filter(|run| run.1 == kind).map(|(offsets, _)| offsets.len() as u64).sum()
    }

    /// Ascending and without overlap, or the broker would refuse them. An offset is there twice only if its lock
    /// expired unnoticed and it was acquired again; then the first of the two is sent.
    pub(super) fn batches<B>(&mut self, batch: impl Fn(i64, i64, Vec<i8>) -> B) -> Vec<B> {
        self.runs.sort_by_key(|(offsets, _)| offsets.first);
        let mut next = 0;
        for (offsets, kind) in std::mem::take(&mut self.runs) {
            if let Some(new) = Offsets::new(offsets.first.max(next), offsets.last) {
                self.push(new, kind);
                next = new.last + 1;
            }
        }
        let runs = self.runs.iter();
        runs.map(|&(offsets, kind)| batch(offsets.first, offsets.last, vec![kind as i8])).collect()
    }

    pub(super) fn resolve(self, outcome: Result<()>, effects: &mut Effects) {
        effects.defer(move || _ = self.sender.send(outcome));
    }
}
