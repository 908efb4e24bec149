//! A timer for a stream that the application may move from one runtime to another.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::time::{Instant, Sleep, sleep_until};

/// A tokio timer belongs to the runtime where it was made: it never fires while that is blocked, and
/// panics once that has ended. So this makes a new one, in the same allocation, whenever it must wait.
#[derive(Debug, Default)]
pub(crate) struct StreamTimer(Option<Pin<Box<Sleep>>>);

impl StreamTimer {
    pub(crate) fn poll_until(&mut self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        if deadline <= Instant::now() {
            return Poll::Ready(());
        }
        let sleep = match &mut self.0 {
            Some(sleep) => {
                sleep.set(sleep_until(deadline));
                sleep
            }
            None => self.0.insert(Box::pin(sleep_until(deadline))),
        };
        sleep.as_mut().poll(cx)
    }
}
