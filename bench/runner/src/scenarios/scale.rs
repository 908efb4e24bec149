//! Many brokers, clients and partitions, on the testkit.

use anyhow::Result;
use bench_shared::{Job, Route, Work};

use super::{MIB, Scenario, compare, compare_among};
use crate::client::Client;
use crate::figure::Target;
use crate::process::Sample;
use crate::testbed::{ClusterLayout, Testbed};

/// The most threads that Tidegate borrows from the blocking pool.
const LOOK_UP_THREADS: f64 = 2.0;

const WIDE: ClusterLayout =
    ClusterLayout { clusters: 1, brokers: 300, host: "127.0.0.1", partitions: 300 };

pub(super) const ALL: &[Scenario] = &[
    Scenario {
        name: "scale/threads",
        about: "Threads while producing to one broker and to 300, on the testkit.",
        brokers: 1,
        run: threads,
    },
    Scenario {
        name: "scale/300-brokers",
        about: "20,000 keyed records of 100 B a second to 300 brokers for five seconds, on the testkit.",
        brokers: 1,
        run: cost_of_producing,
    },
    Scenario {
        name: "scale/300-idle-brokers",
        about: "Ten seconds of reading an empty partition on each of 300 brokers, on the testkit.",
        brokers: 1,
        run: cost_of_waiting,
    },
    Scenario {
        name: "scale/ten-clusters",
        about: "Ten clients produce to ten clusters of three brokers, on the testkit. Tidegate's share a runtime.",
        brokers: 1,
        run: ten_clusters,
    },
    Scenario {
        name: "scale/partitions",
        about: "Four million records of 100 B in batches of 1,400 B, over 100 and 10,000 partitions, on the testkit.",
        brokers: 1,
        run: partitions,
    },
];

fn threads(testbed: &Testbed) -> Result<()> {
    let figures = [
        ("Threads, one broker", Target::None),
        ("More with 300, by address", Target::Always(0.0)),
        ("More with 300, by host name", Target::AlwaysUnder(LOOK_UP_THREADS + 1.0)),
    ];
    compare(testbed, figures, |client| {
        let count = |layout| paced(testbed, client, layout, 1).map(|sample| sample.threads);
        let one = count(ClusterLayout { brokers: 1, ..WIDE })?;
        Ok([one, count(WIDE)? - one, count(ClusterLayout { host: "localhost", ..WIDE })? - one])
    })
}

fn cost_of_producing(testbed: &Testbed) -> Result<()> {
    let mut clients = Client::ALL.to_vec();
    clients.retain(|&client| client == Client::Tidegate || client.is_peer());
    let figures = [
        ("CPU us/record", Target::FarBelowPeers),
        ("CPU, % of a core", Target::None),
        ("Thousand records/s", Target::AtLeast(19.0)),
    ];
    compare_among(testbed, &clients, figures, |client| {
        let sample = paced(testbed, client, WIDE, 5)?;
        Ok([sample.cpu_ns_per_record() / 1e3, sample.percent_of_a_core(), sample.rate() / 1e3])
    })
}

fn paced(testbed: &Testbed, client: Client, layout: ClusterLayout, seconds: u64) -> Result<Sample> {
    let mut cluster = testbed.test_cluster(layout)?;
    let rate = 20_000;
    let records = rate * seconds;
    // Enough to reach every broker, or for the JVM to compile.
    let warm_up = if client == Client::Java { records } else { 5000 };
    cluster.run(client, &Job { work: Work::Paced, rate, records, warm_up, ..cluster.job.clone() })
}

fn cost_of_waiting(testbed: &Testbed) -> Result<()> {
    let figures =
        [("CPU, % of a core", Target::AlwaysUnder(2.0)), ("Peak MiB", Target::AlwaysUnder(48.0))];
    compare(testbed, figures, |client| {
        let mut cluster = testbed.test_cluster(WIDE)?;
        let sample =
            cluster.run(client, &Job { work: Work::Idle, seconds: 10, ..cluster.job.clone() })?;
        Ok([sample.percent_of_a_core(), sample.peak_mib])
    })
}

fn ten_clusters(testbed: &Testbed) -> Result<()> {
    compare(testbed, [("Threads", Target::Always(2.0))], |client| {
        let mut clusters = testbed.test_cluster(ClusterLayout {
            clusters: 10,
            brokers: 3,
            partitions: 3,
            ..WIDE
        })?;
        let job =
            Job { work: Work::ManyClusters, records: 500_000, threads: 1, ..clusters.job.clone() };
        Ok([clusters.run(client, &job)?.threads])
    })
}

fn partitions(testbed: &Testbed) -> Result<()> {
    let figures = [
        ("Produce, 100 partitions: CPU ns/record", Target::None),
        ("Produce, 10,000: times that", Target::AtMost(2.0)),
        ("Consume, 100 partitions: CPU ns/record", Target::None),
        ("Consume, 10,000: times that", Target::AtMost(2.0)),
    ];
    compare(testbed, figures, |client| {
        let [write_few, read_few] = costs(testbed, client, 100)?;
        let [write_many, read_many] = costs(testbed, client, 10_000)?;
        Ok([write_few, write_many / write_few, read_few, read_many / read_few])
    })
}

/// The CPU per record of producing, and then of consuming.
fn costs(testbed: &Testbed, client: Client, partitions: i32) -> Result<[f64; 2]> {
    let mut cluster = testbed.test_cluster(ClusterLayout { brokers: 3, partitions, ..WIDE })?;
    let job = Job { records: 4_000_000, threads: 1, ..cluster.job.clone() };
    // With a long linger and room for every partition's batch, batches leave only when they are full.
    let full_batches = Job {
        batch_bytes: Some(1400),
        linger_ms: Some(1000),
        budget: Some(32 * MIB),
        ..job.clone()
    };
    let written = cluster.run(client, &Job { route: Route::InTurn, ..full_batches })?;
    let read = cluster.run(client, &Job { work: Work::Consume, ..job })?;
    Ok([written, read].map(|sample| sample.cpu_ns_per_record()))
}
