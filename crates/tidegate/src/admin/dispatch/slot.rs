//! What is known of one item, from the first attempt to its verdict.

use std::collections::btree_map::{BTreeMap, Entry};
use std::time::Duration;

use super::{Item, Route};
use crate::error::{Error, ErrorCode, ErrorKind, Result};

/// Answers that a broker also gives when it has begun a change and could not see it through in time.
const INCONCLUSIVE: [ErrorCode; 3] = [
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::NETWORK_EXCEPTION,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
];

pub(super) struct Slot<I: Item> {
    item: I,
    verdict: Option<Result<I::Value>>,
    /// Why the latest attempt failed, while another may follow.
    setback: Option<Error>,
    in_flight: bool,
    /// An attempt ended without telling whether the broker acted on it.
    unaccounted: bool,
}

impl<I: Item> Slot<I> {
    /// Brokers answer by key, so items with the same key share a slot.
    pub(super) fn for_each_key(items: Vec<I>) -> Vec<Self> {
        let mut slots = Vec::<Self>::with_capacity(items.len());
        let mut places = BTreeMap::<_, usize>::new();
        for item in items {
            match places.entry(item.key()) {
                Entry::Vacant(place) => {
                    place.insert(slots.len());
                    slots.push(Self::new(item));
                }
                Entry::Occupied(place) if slots[*place.get()].item == item => {}
                Entry::Occupied(place) => {
                    slots[*place.get()].verdict = Some(invalid("it is given twice, differently"));
                }
            }
        }
        slots
    }

    fn new(item: I) -> Self {
        let verdict = item.flaw().map(invalid);
        Self { item, verdict, setback: None, in_flight: false, unaccounted: false }
    }

    pub(super) fn item(&self) -> &I {
        &self.item
    }

    pub(super) fn is_settled(&self) -> bool {
        self.verdict.is_some()
    }

    pub(super) fn setback(&self) -> Option<&Error> {
        self.setback.as_ref().filter(|_| !self.is_settled())
    }

    pub(super) fn send(&mut self) {
        self.in_flight = true;
    }

    pub(super) fn hear(&mut self, answer: Result<I::Value>) {
        self.in_flight = false;
        let Err(error) = answer else {
            self.verdict = Some(answer);
            return;
        };
        self.unaccounted |= match error.code() {
            Some(code) => INCONCLUSIVE.contains(&code),
            None => !error.is_unsent(),
        };
        // A leader that lacks its topic is behind the metadata, which has the last word.
        let from_leader = matches!(self.item.route(), Route::Leader(_));
        if from_leader && error.kind() == ErrorKind::UnknownTopic {
            self.setback = Some(error);
        } else {
            self.fail(error);
        }
    }

    /// Something missing is final here, although a producer or reader would wait for it.
    pub(super) fn fail(&mut self, error: Error) {
        if error.is_retriable() && error.kind() != ErrorKind::UnknownTopic {
            self.setback = Some(error);
        } else {
            self.verdict = Some(Err(error));
        }
    }

    pub(super) fn finish(self, timeout: Duration) -> (I::Key, Result<I::Value>) {
        let open = I::WRITES && (self.in_flight || self.unaccounted);
        let verdict = match self.verdict {
            Some(Ok(value)) if open && !I::is_conclusive(&value) => {
                Err(explained(ErrorKind::Broker, "a repeat found nothing to do", self.setback))
            }
            Some(verdict) => verdict,
            None => Err(explained(
                ErrorKind::Timeout,
                format!("gave up after {timeout:.1?}"),
                self.setback,
            )),
        };
        (self.item.key(), verdict.map_err(|error| blame(&self.item, error, open)))
    }
}

fn blame(item: &impl Item, error: Error, open: bool) -> Error {
    let action = item.action();
    let error = if open {
        let doubt = format!("an unconfirmed attempt to {action} may or may not have taken effect");
        explained(ErrorKind::OutcomeUnknown, doubt, Some(error))
    } else {
        error.context(format!("cannot {action}"))
    };
    match item.route() {
        Route::Leader(partition) => error.at_partition(partition.clone()),
        Route::To(_) => error,
    }
}

fn explained(kind: ErrorKind, message: impl Into<String>, cause: Option<Error>) -> Error {
    Error::new(kind, message).caused_by_any(cause)
}

fn invalid<T>(flaw: &str) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidInput, flaw))
}
