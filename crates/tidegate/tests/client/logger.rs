//! A logger that hears every level, and the span that each line is in.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::rc::Rc;
use std::sync::Once;

use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};

type Logger = Rc<dyn Fn(&str)>;

thread_local! {
    static LOGGER: RefCell<Option<Logger>> = const { RefCell::new(None) };
    static ENTERED: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) };
}

/// Until it is dropped, a logger hears this thread.
#[must_use]
pub(crate) struct LoggerGuard;

impl Drop for LoggerGuard {
    fn drop(&mut self) {
        drop(LOGGER.take());
    }
}

/// Gives `logger` what this thread logs, as in "DEBUG tidegate::group message=committed in consumer group=g".
pub(crate) fn on_log(logger: impl Fn(&str) + 'static) -> LoggerGuard {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        tracing::subscriber::set_global_default(ByThread::default()).unwrap();
        tracing::callsite::rebuild_interest_cache();
    });
    LOGGER.set(Some(Rc::new(logger)));
    LoggerGuard
}

fn logger() -> Option<Logger> {
    LOGGER.try_with(|logger| logger.borrow().clone()).ok()?
}

#[derive(Default)]
struct ByThread {
    /// Each span's name and fields. Its id is its index plus one.
    spans: Mutex<Vec<String>>,
}

struct Line(String);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        write!(self.0, " {field}={value:?}").unwrap();
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        write!(self.0, " {field}={value}").unwrap();
    }
}

impl Subscriber for ByThread {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        logger().is_some()
    }

    fn event(&self, event: &Event<'_>) {
        let metadata = event.metadata();
        let mut line = Line(format!("{} {}", metadata.level(), metadata.target()));
        event.record(&mut line);
        if let Some(span) = ENTERED.with_borrow(|entered| entered.last().cloned()) {
            write!(line.0, " in {}", self.spans.lock()[span.into_u64() as usize - 1]).unwrap();
        }
        if let Some(logger) = logger() {
            logger(&line.0);
        }
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        let mut line = Line(attributes.metadata().name().to_owned());
        attributes.record(&mut line);
        let mut spans = self.spans.lock();
        spans.push(line.0);
        Id::from_u64(spans.len() as u64)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, span: &Id) {
        ENTERED.with_borrow_mut(|entered| entered.push(span.clone()));
    }

    fn exit(&self, _: &Id) {
        ENTERED.with_borrow_mut(Vec::pop);
    }
}
