//! Loggers and wakers that run a test's own code, and a guard against the deadlocks that this can cause.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::rc::Rc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Once};
use std::task::{Wake, Waker};
use std::time::Duration;
use std::{panic, thread};

use tracing::field::Field;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};

/// Runs a test on a paused clock. A thread that is stuck on a lock fires no timer, so another keeps the deadline.
pub(crate) fn without_deadlock<F: Future<Output = ()>>(test: impl FnOnce() -> F + Send + 'static) {
    let (running, finished) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().start_paused(true).build().unwrap().block_on(test());
        drop(LOGGER.take());
    });
    let waited = finished.recv_timeout(Duration::from_secs(20));
    assert_ne!(waited, Err(RecvTimeoutError::Timeout), "the test has deadlocked");
    if let Err(panic) = thread.join() {
        panic::resume_unwind(panic);
    }
}

/// A waker that calls `call` whenever it is woken, and when its last clone is dropped.
pub(crate) fn calling_waker(call: impl Fn() + Send + Sync + 'static) -> Waker {
    Waker::from(Arc::new(CallingWaker(call)))
}

struct CallingWaker<F: Fn()>(F);

impl<F: Fn()> Wake for CallingWaker<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

impl<F: Fn()> Drop for CallingWaker<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

type Logger = Rc<dyn Fn(&str)>;

thread_local! {
    static LOGGER: RefCell<Option<Logger>> = const { RefCell::new(None) };
}

/// Gives `logger` what this thread logs at `DEBUG` and above, as in "tidegate::producer message=closing broker=1".
pub(crate) fn on_log(logger: impl Fn(&str) + 'static) {
    // Unlike a scoped subscriber, a global one is also given what is logged while it runs.
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        tracing::subscriber::set_global_default(ByThread).unwrap();
        tracing::callsite::rebuild_interest_cache();
    });
    LOGGER.set(Some(Rc::new(logger)));
}

/// Collects what this thread logs.
pub(crate) fn capture_logs() -> Rc<RefCell<Vec<String>>> {
    let lines = Rc::new(RefCell::new(Vec::new()));
    let sink = Rc::clone(&lines);
    on_log(move |line| sink.borrow_mut().push(line.to_owned()));
    lines
}

/// Fails unless there are lines, in this order, that each have all the parts of one entry of `expected`.
#[track_caller]
pub(crate) fn assert_logged(lines: &[String], expected: &[&[&str]]) {
    let mut rest = lines.iter();
    for parts in expected {
        let is_logged = rest.any(|line| parts.iter().all(|part| line.contains(part)));
        assert!(is_logged, "{parts:?} is missing from {lines:#?}");
    }
}

fn logger() -> Option<Logger> {
    LOGGER.try_with(|logger| logger.borrow().clone()).ok()?
}

struct ByThread;

impl Subscriber for ByThread {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::DEBUG && logger().is_some()
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().target().to_owned();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            write!(line, " {field}={value:?}").unwrap();
        });
        if let Some(logger) = logger() {
            logger(&line);
        }
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
