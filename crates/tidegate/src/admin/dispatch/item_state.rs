//! What is known of one item, from the first attempt to its result.

use std::collections::btree_map::{BTreeMap, Entry};
use std::time::Duration;

use super::{Item, Route};
use crate::cluster::Target;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::log;
use crate::topic::BrokerId;

/// Codes that a broker also gives when it has begun a change and could not finish it in time.
const INCONCLUSIVE_CODES: [ErrorCode; 3] = [
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::NETWORK_EXCEPTION,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
];

pub(super) struct ItemState<I: Item> {
    item: I,
    /// Set once no more attempts will be made.
    result: Option<Result<I::Value>>,
    /// Why the latest attempt failed, while another may follow.
    last_error: Option<Error>,
    /// Where it was last routed, unless any broker will do.
    broker: Option<BrokerId>,
    in_flight: bool,
    /// An attempt ended without telling whether the broker acted on it.
    unconfirmed: bool,
}

impl<I: Item> ItemState<I> {
    /// Brokers answer by key, so items with the same key share a state.
    pub(super) fn for_each_key(items: Vec<I>) -> Vec<Self> {
        let mut states = Vec::<Self>::with_capacity(items.len());
        let mut indexes = BTreeMap::<_, usize>::new();
        for item in items {
            match indexes.entry(item.key()) {
                Entry::Vacant(entry) => {
                    entry.insert(states.len());
                    states.push(Self::new(item));
                }
                Entry::Occupied(entry) if states[*entry.get()].item == item => {}
                Entry::Occupied(entry) => {
                    states[*entry.get()].result = Some(invalid("it is given twice, differently"));
                }
            }
        }
        states
    }

    fn new(item: I) -> Self {
        let result = item.problem().map(invalid);
        Self { item, result, last_error: None, broker: None, in_flight: false, unconfirmed: false }
    }

    pub(super) fn item(&self) -> &I {
        &self.item
    }

    pub(super) fn is_finished(&self) -> bool {
        self.result.is_some()
    }

    pub(super) fn last_error(&self) -> Option<&Error> {
        self.last_error.as_ref().filter(|_| !self.is_finished())
    }

    pub(super) fn on_routed(&mut self, target: &Target) {
        let &Target::Broker(broker) = target else { return };
        if let Some(previous) = self.broker.replace(broker)
            && previous != broker
        {
            let action = self.item.action();
            tracing::debug!(target: log::ADMIN, action, previous, broker, "routed to another broker");
        }
    }

    pub(super) fn on_sent(&mut self) {
        self.in_flight = true;
    }

    pub(super) fn on_response(&mut self, response: Result<I::Value>) {
        self.in_flight = false;
        let Err(error) = response else {
            self.result = Some(response);
            return;
        };
        self.unconfirmed |= match error.code() {
            Some(code) => INCONCLUSIVE_CODES.contains(&code),
            None => !error.is_unsent(),
        };
        // A leader that lacks its topic may be behind the metadata, so only metadata can say that it is missing.
        let from_leader = matches!(self.item.route(), Route::Leader(_));
        if from_leader && error.kind() == ErrorKind::UnknownTopic {
            self.last_error = Some(error);
        } else {
            self.on_error(error);
        }
    }

    /// An unknown topic is not retried here, although a producer or reader would wait for it, as
    /// does Java's `listOffsets`: callers rely on that error to learn that a topic does not exist,
    /// and would get a timeout instead.
    pub(super) fn on_error(&mut self, error: Error) {
        if error.is_retriable() && error.kind() != ErrorKind::UnknownTopic {
            self.last_error = Some(error);
        } else {
            self.result = Some(Err(error));
        }
    }

    pub(super) fn finish(self, timeout: Duration) -> (I::Key, Result<I::Value>) {
        let outcome_unknown = I::WRITES && (self.in_flight || self.unconfirmed);
        let result = match self.result {
            Some(Ok(value)) if outcome_unknown && !I::is_conclusive(&value) => {
                Err(Error::new(ErrorKind::Broker, "the retry found nothing to do")
                    .caused_by_any(self.last_error))
            }
            Some(result) => result,
            None => Err(Error::new(ErrorKind::Timeout, format!("gave up after {timeout:.1?}"))
                .caused_by_any(self.last_error)),
        };
        (self.item.key(), result.map_err(|error| with_context(&self.item, error, outcome_unknown)))
    }
}

fn with_context(item: &impl Item, error: Error, outcome_unknown: bool) -> Error {
    let action = item.action();
    let error = if outcome_unknown {
        let message =
            format!("an unconfirmed attempt to {action} may or may not have taken effect");
        Error::new(ErrorKind::OutcomeUnknown, message).caused_by(error)
    } else {
        error.context(format!("cannot {action}"))
    };
    match item.route() {
        Route::Leader(partition) => error.at_partition(partition.clone()),
        Route::To(_) => error,
    }
}

fn invalid<T>(problem: &str) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidInput, problem))
}
