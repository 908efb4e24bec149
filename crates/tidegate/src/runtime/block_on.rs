//! Waiting for a future on a thread that is allowed to block.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::task::coop;

use crate::error::{Error, ErrorKind, Result};

/// Runs a future that needs no runtime of its own. `call` names its async counterpart.
pub(crate) fn block_on<T>(
    call: &str,
    timeout: Option<Duration>,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    if is_in_async_code() {
        let message =
            format!("a blocking call would hold up this async runtime; await `{call}` instead");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let started = Instant::now();
    let mut future = pin!(future);
    let waker = UNPARK.try_with(Waker::clone).unwrap_or_else(|_| Unpark::current());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        match timeout.map(|timeout| (timeout, timeout.checked_sub(started.elapsed()))) {
            None => thread::park(),
            Some((_, Some(left))) => thread::park_timeout(left),
            Some((timeout, None)) => {
                let message = format!("timed out after {timeout:?} waiting for `{call}`");
                return Err(Error::new(ErrorKind::Timeout, message));
            }
        }
    }
}

/// A thread of `spawn_blocking` belongs to a runtime too, and may block. What tells async code from it is that tokio
/// gives only async code a cooperative budget, which is spent here and then restored.
fn is_in_async_code() -> bool {
    if Handle::try_current().is_err() {
        return false;
    }
    let mut cx = Context::from_waker(Waker::noop());
    let Poll::Ready(_restores_all) = coop::poll_proceed(&mut cx) else { return true };
    (0..u8::MAX).any(|_| {
        let Poll::Ready(step) = coop::poll_proceed(&mut cx) else { return true };
        step.made_progress();
        false
    })
}

thread_local! {
    static UNPARK: Waker = Unpark::current();
}

struct Unpark(Thread);

impl Unpark {
    fn current() -> Waker {
        Arc::new(Self(thread::current())).into()
    }
}

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
