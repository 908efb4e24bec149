//! Makes a loop over prefetched records yield now and then, so that it starves no other task.

use std::task::{Context, Poll, ready};

use tokio::task::coop;

/// Receives that count as one unit of tokio's budget of 128. A yield costs a system call, which
/// at one unit each would be a tenth of the cost of reading a small record.
const RECEIVES_PER_UNIT: u8 = 8;

#[derive(Debug, Default)]
pub(super) struct YieldCounter(u8);

impl YieldCounter {
    #[inline]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.0 == 0 {
            ready!(coop::poll_proceed(cx)).made_progress();
            self.0 = RECEIVES_PER_UNIT;
        }
        self.0 -= 1;
        Poll::Ready(())
    }

    /// Counts a receive that needs no polling, unless it is time to ask the runtime.
    #[inline]
    pub(super) fn try_without_polling<T>(
        &mut self,
        receive: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let left = self.0.checked_sub(1)?;
        receive().inspect(|_| self.0 = left)
    }
}
