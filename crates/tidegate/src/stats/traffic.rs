//! Requests, counted for one broker or for all.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{Histogram, Latency};

/// The requests to one broker, or to all of them.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Traffic {
    in_flight: InFlight,
    requests: Vec<RequestStats>,
}

impl Traffic {
    /// Requests in flight, of all types together.
    pub fn in_flight(&self) -> InFlight {
        self.in_flight
    }

    /// Each type of request that has been sent, by name.
    pub fn requests(&self) -> &[RequestStats] {
        &self.requests
    }

    /// One type of request, by its name in the protocol, such as `Produce` or `Fetch`.
    pub fn request(&self, name: &str) -> Option<&RequestStats> {
        self.requests.iter().find(|request| request.name == name)
    }

    /// Bytes of all requests.
    #[doc(alias = "outgoing-byte-total", alias = "txbytes")]
    pub fn bytes_sent(&self) -> u64 {
        self.requests.iter().map(RequestStats::bytes_sent).sum()
    }

    /// Bytes of all replies.
    #[doc(alias = "incoming-byte-total", alias = "rxbytes")]
    pub fn bytes_received(&self) -> u64 {
        self.requests.iter().map(RequestStats::bytes_received).sum()
    }
}

/// The requests of one type. Those that set a connection up are not counted.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct RequestStats {
    name: &'static str,
    sent: u64,
    unanswered: u64,
    bytes_sent: u64,
    bytes_received: u64,
    in_flight: InFlight,
    round_trip: Latency,
}

impl RequestStats {
    /// The type's name in the protocol.
    pub fn name(&self) -> &str {
        self.name
    }

    /// Requests written to a socket.
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// Requests whose connection ended before their reply came.
    pub fn unanswered(&self) -> u64 {
        self.unanswered
    }

    /// Bytes of the requests, before any encryption.
    pub fn bytes_sent(&self) -> u64 {
        self.bytes_sent
    }

    /// Bytes of the replies.
    pub fn bytes_received(&self) -> u64 {
        self.bytes_received
    }

    /// Requests in flight.
    pub fn in_flight(&self) -> InFlight {
        self.in_flight
    }

    /// From a request's last byte to its reply's last byte. For `Fetch` this includes long polls.
    #[doc(alias = "rtt", alias = "request-latency-avg")]
    pub fn round_trip(&self) -> Latency {
        self.round_trip
    }
}

/// Requests that have been written and not yet answered. Every change is counted, so no burst is missed.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[doc(alias = "requests-in-flight", alias = "waitresp_cnt")]
pub struct InFlight {
    now: usize,
    peak: usize,
    mean: f64,
    time_us: u64,
}

impl InFlight {
    /// How many there are.
    pub fn now(&self) -> usize {
        self.now
    }

    /// The most that there have been at once.
    pub fn peak(&self) -> usize {
        self.peak
    }

    /// The mean, weighted by time.
    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// The time that all requests together have spent in flight. Its growth between two snapshots, divided by the
    /// time between them, is the mean over that span.
    pub fn time(&self) -> Duration {
        Duration::from_micros(self.time_us)
    }
}

#[derive(Debug)]
pub(super) struct TrafficMeter {
    started: Instant,
    in_flight: Gauge,
    requests: BTreeMap<&'static str, RequestMeter>,
}

#[derive(Debug, Default)]
struct RequestMeter {
    sent: u64,
    unanswered: u64,
    bytes_sent: u64,
    bytes_received: u64,
    in_flight: Gauge,
    round_trip: Histogram,
}

impl TrafficMeter {
    pub(super) fn new(started: Instant) -> Self {
        Self { started, in_flight: Gauge::default(), requests: BTreeMap::new() }
    }

    pub(super) fn on_sent(
        &mut self,
        name: &'static str,
        bytes: usize,
        expects_reply: bool,
        now: Instant,
    ) {
        let request = self.requests.entry(name).or_default();
        request.sent += 1;
        request.bytes_sent += bytes as u64;
        if expects_reply {
            request.in_flight.add(1, now);
            self.in_flight.add(1, now);
        }
    }

    /// `bytes` is `None` if the reply never came.
    pub(super) fn on_completed(
        &mut self,
        name: &'static str,
        bytes: Option<usize>,
        sent: Instant,
        now: Instant,
    ) {
        let request = self.requests.entry(name).or_default();
        request.in_flight.add(-1, now);
        self.in_flight.add(-1, now);
        match bytes {
            Some(bytes) => {
                request.bytes_received += bytes as u64;
                request.round_trip.record(now - sent);
            }
            None => request.unanswered += 1,
        }
    }

    pub(super) fn snapshot(&self, now: Instant) -> Traffic {
        let requests = self.requests.iter().map(|(&name, request)| RequestStats {
            name,
            sent: request.sent,
            unanswered: request.unanswered,
            bytes_sent: request.bytes_sent,
            bytes_received: request.bytes_received,
            in_flight: request.in_flight.snapshot(self.started, now),
            round_trip: request.round_trip.summary(),
        });
        Traffic {
            in_flight: self.in_flight.snapshot(self.started, now),
            requests: requests.collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Gauge {
    level: usize,
    peak: usize,
    /// The level's integral over time, up to `changed`.
    level_seconds: f64,
    changed: Option<Instant>,
}

impl Gauge {
    fn add(&mut self, change: isize, now: Instant) {
        self.level_seconds += self.level as f64 * (now - self.changed.unwrap_or(now)).as_secs_f64();
        self.changed = self.changed.max(Some(now));
        self.level = self.level.saturating_add_signed(change);
        self.peak = self.peak.max(self.level);
    }

    fn snapshot(mut self, started: Instant, now: Instant) -> InFlight {
        self.add(0, now);
        let mean =
            if now > started { self.level_seconds / (now - started).as_secs_f64() } else { 0.0 };
        InFlight {
            now: self.level,
            peak: self.peak,
            mean,
            time_us: (self.level_seconds * 1e6) as u64,
        }
    }
}
