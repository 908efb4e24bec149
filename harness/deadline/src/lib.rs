//! `#[deadline::test]` takes the place of tokio's test attribute, and fails a test that would hang.
//!
//! | Deadline | On a paused clock | On the real one | Catches |
//! |---|---|---|---|
//! | `timeout`, on tokio's clock | 6 hours | 5 minutes | A wait for something that never happens |
//! | `real_timeout` | 2 minutes | 30 s after `timeout` | A deadlock or a busy loop, which stops tokio's timers |
//!
//! The arguments are the methods of [`Test`], as in `#[deadline::test(start_paused = true, timeout = 60)]`.

use std::panic;
use std::pin::Pin;
use std::process::{ExitCode, Termination};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

pub use deadline_macros::test;
use tokio::runtime::{Builder, Runtime};

/// Far beyond the client's own timeouts, yet soon reached by a test in which only heartbeats go on.
const PAUSED_TIMEOUT: Duration = Duration::from_hours(6);
/// A test may have to wait for Kafka to start on a busy machine.
const TIMEOUT: Duration = Duration::from_mins(5);
/// A test on a paused clock only computes, and the slowest takes seconds.
const PAUSED_REAL_TIMEOUT: Duration = Duration::from_mins(2);
/// Lets tokio's deadline come first, since that one drops the test and so ends its processes.
const GRACE: Duration = Duration::from_secs(30);

/// Without type parameters, so that the runtime is compiled once and not for each test.
type Body = Box<dyn FnOnce() -> Pin<Box<dyn Future<Output = ExitCode>>> + Send>;

/// How to run a test.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Test {
    is_multi_thread: bool,
    worker_threads: Option<usize>,
    start_paused: bool,
    timeout: Option<Duration>,
    real_timeout: Option<Duration>,
}

impl Test {
    /// `"current_thread"`, which is the default, or `"multi_thread"`.
    pub fn flavor(self, flavor: &str) -> Self {
        assert!(
            matches!(flavor, "current_thread" | "multi_thread"),
            "tokio has no flavor `{flavor}`"
        );
        Self { is_multi_thread: flavor == "multi_thread", ..self }
    }

    /// The size of a multi-thread runtime.
    pub fn worker_threads(self, count: usize) -> Self {
        Self { worker_threads: Some(count), ..self }
    }

    /// Whether tokio's clock is paused, and so jumps ahead whenever every task waits.
    pub fn start_paused(self, start_paused: bool) -> Self {
        Self { start_paused, ..self }
    }

    /// The deadline on tokio's clock, in seconds.
    pub fn timeout(self, seconds: u64) -> Self {
        Self { timeout: Some(Duration::from_secs(seconds)), ..self }
    }

    /// The deadline in real time, in seconds.
    pub fn real_timeout(self, seconds: u64) -> Self {
        Self { real_timeout: Some(Duration::from_secs(seconds)), ..self }
    }

    /// Runs `test`, and panics if it panics, returns an error or misses a deadline.
    #[track_caller]
    pub fn run<F: Future<Output: Termination> + 'static>(self, test: fn() -> F) {
        self.run_boxed(Box::new(move || Box::pin(async move { test().await.report() })));
    }

    /// The test has a thread of its own, which is left behind if it is stuck, so other tests go on.
    #[track_caller]
    fn run_boxed(self, body: Body) {
        // The test runner names a thread after its test.
        let name = thread::current().name().unwrap_or("the test").to_owned();
        let (timeout, real_timeout) = self.timeouts();
        let (running, ended) = mpsc::channel::<()>();
        let test = thread::Builder::new().name(name.clone()).spawn(move || {
            let _running = running;
            self.runtime().block_on(async { tokio::time::timeout(timeout, body()).await })
        });
        let test = test.expect("cannot start the test's thread");

        if ended.recv_timeout(real_timeout) == Err(RecvTimeoutError::Timeout) {
            panic!(
                "{name} did not end in {real_timeout:?} of real time: look for a deadlock or a busy loop"
            );
        }
        match test.join() {
            Ok(Ok(code)) => assert!(code == ExitCode::SUCCESS, "{name} returned an error"),
            Ok(Err(_elapsed)) => panic!("{name} did not end in {timeout:?} on tokio's clock"),
            Err(payload) => panic::resume_unwind(payload),
        }
    }

    /// On tokio's clock, and in real time.
    fn timeouts(self) -> (Duration, Duration) {
        if self.start_paused {
            let timeout = self.timeout.unwrap_or(PAUSED_TIMEOUT);
            return (timeout, self.real_timeout.unwrap_or(PAUSED_REAL_TIMEOUT));
        }
        let timeout = self.timeout.unwrap_or(TIMEOUT);
        (timeout, self.real_timeout.unwrap_or(timeout + GRACE))
    }

    fn runtime(self) -> Runtime {
        let mut builder = if self.is_multi_thread {
            Builder::new_multi_thread()
        } else {
            Builder::new_current_thread()
        };
        if let Some(count) = self.worker_threads {
            builder.worker_threads(count);
        }
        builder
            .enable_all()
            .start_paused(self.start_paused)
            .build()
            .expect("cannot build a runtime")
    }
}
