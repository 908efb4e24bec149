//! What a transaction shares with the deliveries of its records.

use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::error::Result;
use crate::machine::Effects;

/// A transaction's outcome, once it has one, and who waits for it.
#[derive(Debug)]
pub(crate) struct TxnPromise {
    /// Tells apart the transactions of this process.
    pub(crate) id: u64,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    outcome: Option<Result<()>>,
    /// One for each input partition that waits.
    wakers: Vec<Waker>,
}

impl Default for TxnPromise {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), state: Mutex::default() }
    }
}

impl TxnPromise {
    /// The first outcome stands.
    pub(crate) fn resolve(&self, outcome: impl FnOnce() -> Result<()>, effects: &mut Effects) {
        let mut state = self.state.lock();
        state.outcome.get_or_insert_with(outcome);
        for waker in state.wakers.drain(..) {
            effects.wake(waker);
        }
    }

    /// It only clones the waker, so it may be called under a consumer's lock.
    pub(crate) fn poll(&self, cx: &Context<'_>) -> Poll<Result<()>> {
        let mut state = self.state.lock();
        if let Some(outcome) = &state.outcome {
            return Poll::Ready(outcome.clone());
        }
        if !state.wakers.iter().any(|known| known.will_wake(cx.waker())) {
            state.wakers.push(cx.waker().clone());
        }
        Poll::Pending
    }
}
