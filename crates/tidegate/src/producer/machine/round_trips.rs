//! What a broker's replies say of how many requests it takes to keep it busy.
//!
//! A broker serves one request of a connection at a time, and with `acks=all` that includes the wait for its followers.
//! Requests beyond those that cover the round trip only queue there, and their records would have been written as soon
//! had they stayed and gone together.

use std::time::Duration;

use tokio::time::Instant;

/// How far one reply moves an estimate, if it measures the thing itself.
const FAST_GAIN: u32 = 4;

/// The same for a reply that only gives a bound. So a broker that has become quicker is found out within some dozens
/// of round trips, and one that has not is tried with a request too many in about one of ten.
const SLOW_GAIN: u32 = 64;

/// The shortest round trip is taken afresh from each this many replies, so that a link may become slower.
const BASE_REPLIES: u32 = 32;

#[derive(Debug, Default)]
pub(super) struct RoundTrips {
    /// The shortest of late.
    base: Option<Duration>,
    /// The shortest of the last `replies`, which will replace it.
    next_base: Option<Duration>,
    replies: u32,
    /// How long the broker takes over one request.
    service: Duration,
    last_reply: Option<Instant>,
}

impl RoundTrips {
    pub(super) fn on_reply(&mut self, sent_at: Instant, now: Instant) {
        let round_trip = now - sent_at;
        let previous_reply = self.last_reply.replace(now).filter(|&at| at > sent_at);
        let base = self.update_base(round_trip);
        let (sample, gain) = match previous_reply {
            // It was late enough to have waited for the request before it, so the time since was all its own.
            Some(previous) if round_trip - base > (now - previous) / 2 => {
                (now - previous, FAST_GAIN)
            }
            _ => (round_trip - base, SLOW_GAIN),
        };
        // More would leave the window at one all the same, and take longer to forget.
        self.service = approach(self.service, sample.min(base * 2), gain);
    }

    fn update_base(&mut self, round_trip: Duration) -> Duration {
        self.next_base = Some(self.next_base.unwrap_or(round_trip).min(round_trip));
        self.replies = (self.replies + 1) % BASE_REPLIES;
        if self.replies == 0 {
            self.base = self.next_base.take();
        }
        *self.base.insert(self.base.unwrap_or(round_trip).min(round_trip))
    }

    pub(super) fn is_measured(&self) -> bool {
        self.base.is_some()
    }

    /// How many requests cover a round trip, up to `limit`.
    pub(super) fn window(&self, limit: usize) -> usize {
        match self.base {
            Some(base) if !self.service.is_zero() => {
                (base.div_duration_f64(self.service).round() as usize).clamp(1, limit)
            }
            _ => limit,
        }
    }

    /// The time between requests at which `window` of them last a round trip, and none queues.
    pub(super) fn spacing(&self, window: usize) -> Option<Duration> {
        let base = self.base.filter(|base| !base.is_zero())?;
        Some(base.div_f64(window as f64).max(self.service))
    }
}

fn approach(estimate: Duration, sample: Duration, gain: u32) -> Duration {
    estimate - estimate / gain + sample / gain
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const LIMIT: usize = 5;

    /// Keeps the window full on a link to a broker, and gives the mean window of the last half of the replies.
    fn mean_window(trips: &mut RoundTrips, now: &mut Instant, network: u64, service: u64) -> f64 {
        let (network, service) = (Duration::from_micros(network), Duration::from_micros(service));
        let mut in_flight = VecDeque::new();
        let mut last_reply = *now;
        let mut windows = Vec::new();
        while windows.len() < 1000 || !in_flight.is_empty() {
            while windows.len() < 1000 && in_flight.len() < trips.window(LIMIT) {
                last_reply = last_reply.max(*now + network) + service;
                in_flight.push_back((*now, last_reply));
            }
            let (sent_at, replied_at) = in_flight.pop_front().unwrap();
            *now = replied_at;
            trips.on_reply(sent_at, replied_at);
            windows.push(trips.window(LIMIT));
        }
        windows[500..1000].iter().sum::<usize>() as f64 / 500.0
    }

    #[test]
    fn the_window_covers_the_round_trip_at_every_scale() {
        for service in [300, 3000, 30_000] {
            for (times_service, window) in [(0, 1.0), (1, 2.0), (3, 4.0), (30, 5.0)] {
                let (mut trips, mut now) = (RoundTrips::default(), Instant::now());
                let mean = mean_window(&mut trips, &mut now, times_service * service, service);
                assert!((mean - window).abs() < 0.5, "{mean} for {times_service} x {service} us");
            }
        }
    }

    #[test]
    fn the_window_follows_a_link_and_a_broker_that_change() {
        let (mut trips, mut now) = (RoundTrips::default(), Instant::now());
        for (network, service, window) in
            [(0, 3000, 1.0), (100_000, 3000, 5.0), (100_000, 400_000, 1.0), (100_000, 3000, 5.0)]
        {
            let mean = mean_window(&mut trips, &mut now, network, service);
            assert!((mean - window).abs() < 0.5, "{mean} for {network} and {service} us");
        }
    }
}
