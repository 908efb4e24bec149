//! What has passed through a proxy.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Api;

/// The traffic of one broker, or of all.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// Connections made.
    pub connections: u64,
    /// Bytes that clients sent.
    pub request_bytes: u64,
    /// Bytes that brokers sent.
    pub reply_bytes: u64,
    requests: BTreeMap<Api, Requests>,
}

/// Requests of one kind. One is in flight from when the proxy has read it until its reply is due to
/// the client or its connection ends. A Produce with acks=0 never is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    /// How many clients sent.
    pub total: u64,
    /// How many are in flight now.
    pub in_flight: u64,
    /// The most that were in flight at once.
    pub peak_in_flight: u64,
}

impl Counts {
    /// The requests of one kind.
    pub fn of(&self, api: Api) -> Requests {
        self.requests.get(&api).copied().unwrap_or_default()
    }

    fn reset(&mut self) {
        self.connections = 0;
        self.request_bytes = 0;
        self.reply_bytes = 0;
        for requests in self.requests.values_mut() {
            requests.total = 0;
            requests.peak_in_flight = requests.in_flight;
        }
    }
}

/// The sum is kept as it goes, since peaks cannot be added afterwards.
#[derive(Debug, Default)]
pub(super) struct AllCounts {
    pub(super) all: Counts,
    pub(super) by_broker: BTreeMap<Arc<str>, Counts>,
}

impl AllCounts {
    pub(super) fn reset(&mut self) {
        self.all.reset();
        for counts in self.by_broker.values_mut() {
            counts.reset();
        }
    }
}

/// Counts the traffic of one broker.
#[derive(Clone)]
pub(super) struct BrokerCounter {
    pub(super) counts: Arc<Mutex<AllCounts>>,
    pub(super) broker: Arc<str>,
}

impl BrokerCounter {
    pub(super) fn count_request(&self, api: Api, bytes: usize) {
        self.update(|counts| {
            counts.request_bytes += bytes as u64;
            counts.requests.entry(api).or_default().total += 1;
        });
    }

    pub(super) fn start_request(&self, api: Api) -> InFlightGuard {
        self.update(|counts| {
            let requests = counts.requests.entry(api).or_default();
            requests.in_flight += 1;
            requests.peak_in_flight = requests.peak_in_flight.max(requests.in_flight);
        });
        InFlightGuard { counter: self.clone(), api }
    }

    pub(super) fn update(&self, change: impl Fn(&mut Counts)) {
        let mut counts = self.counts.lock();
        change(&mut counts.all);
        change(counts.by_broker.entry(Arc::clone(&self.broker)).or_default());
    }
}

/// Counts as a request in flight until dropped.
pub(super) struct InFlightGuard {
    counter: BrokerCounter,
    pub(super) api: Api,
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.counter.update(|counts| counts.requests.entry(self.api).or_default().in_flight -= 1);
    }
}
