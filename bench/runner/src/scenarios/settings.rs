//! Tidegate's defaults against the settings that a user might choose in their place.

use std::time::Duration;

use anyhow::Result;
use bench_shared::{Codec, Job, Work};

use super::{Scenario, compare_among};
use crate::client::Client;
use crate::figure::Target;
use crate::payload::Payload;
use crate::testbed::Testbed;

const PARTITIONS: i32 = 12;
const LIMITS: [Option<usize>; 5] = [Some(1), Some(2), Some(3), Some(5), None];
const AWAITING: &str =
    "1,000 tasks each send a record of 100 B and await its delivery, on three replicas.";

pub(super) const ALL: &[Scenario] = &[
    Scenario {
        name: "producer/awaiting-senders/0ms",
        about: AWAITING,
        brokers: 3,
        run: |testbed| awaiting_senders(testbed, Duration::ZERO),
    },
    Scenario {
        name: "producer/awaiting-senders/10ms",
        about: AWAITING,
        brokers: 3,
        run: |testbed| awaiting_senders(testbed, Duration::from_millis(10)),
    },
    Scenario {
        name: "producer/awaiting-senders/100ms",
        about: AWAITING,
        brokers: 3,
        run: |testbed| awaiting_senders(testbed, Duration::from_millis(100)),
    },
    Scenario {
        name: "producer/compression-threads",
        about: "1 KB records to one broker, with zstd at level 9.",
        brokers: 1,
        run: compression_threads,
    },
];

fn awaiting_senders(testbed: &Testbed, round_trip: Duration) -> Result<()> {
    let topic = testbed.replicated_topic(PARTITIONS, Payload::Events(100))?;
    let proxy = testbed.proxy()?;
    proxy.set_round_trip(round_trip);
    let route = if round_trip.is_zero() { topic.job() } else { proxy.job(&topic) };
    let job = Job { work: Work::AwaitingSenders, senders: 1000, seconds: 2, ..route };
    let rate = |max_in_flight| {
        let sample = testbed.run(Client::Tidegate, &Job { max_in_flight, ..job.clone() })?;
        anyhow::Ok(sample.rate() / 1e3)
    };
    if round_trip.is_zero() {
        warm_replication(testbed, &job)?;
    }
    let figures = [
        ("Thousand records/s, limit of 1", Target::None),
        ("Thousand records/s, limit of 2", Target::None),
        ("Thousand records/s, limit of 3", Target::None),
        ("Thousand records/s, limit of 5", Target::None),
        ("Thousand records/s, default", Target::None),
        ("The default, over the best limit", Target::AtLeast(0.9)),
    ];
    let mut order = [0, 1, 2, 3, 4];
    compare_among(testbed, &[Client::Tidegate], figures, |_| {
        let mut rates = [0.0; LIMITS.len()];
        // No limit always goes last, on the warmest brokers.
        order.rotate_left(2);
        for index in order {
            rates[index] = rate(LIMITS[index])?;
        }
        let [one, two, three, five, default] = rates;
        Ok([one, two, three, five, default, default / one.max(two).max(three).max(five)])
    })
}

/// Without a delay the brokers set the pace, which rises for as long as they compile their code.
fn warm_replication(testbed: &Testbed, job: &Job) -> Result<()> {
    testbed.build(Client::Tidegate)?;
    let job = Job { seconds: 40, ..job.clone() };
    testbed.run(Client::Tidegate, &job).map(drop)
}

fn compression_threads(testbed: &Testbed) -> Result<()> {
    let figures = [
        ("Thousand records/s, one thread", Target::None),
        ("Thousand records/s, default", Target::None),
        ("Gain", Target::None),
        ("CPU with the default, % of a core", Target::None),
    ];
    let run = |compression_threads| {
        let topic = testbed.topic(PARTITIONS, Payload::Events(1000), Codec::Zstd)?;
        let tuned = Job { compression_threads, compression_level: Some(9), ..topic.job() };
        topic.write(Client::Tidegate, Job { records: 150_000, warm_up: 10_000, ..tuned })
    };
    compare_among(testbed, &[Client::Tidegate], figures, |_| {
        let one = run(Some(1))?.rate();
        let default = run(None)?;
        Ok([one / 1e3, default.rate() / 1e3, default.rate() / one, default.percent_of_a_core()])
    })
}
