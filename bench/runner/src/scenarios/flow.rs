//! Flow control among hundreds of senders or partitions, beside franz-go as well as rdkafka.

use std::time::Duration;

use anyhow::{Result, ensure};
use bench_shared::{Codec, Job, Route, Work};

use super::producing::{PARTITIONS_ON_THREE, prepare_with_hung_brokers};
use super::reading::{OVERHEAD_MIB, read_through_proxy};
use super::{MIB, Scenario, compare_among};
use crate::client::Client;
use crate::figure::Target;
use crate::payload::Payload;
use crate::process::{Process, Sample};
use crate::testbed::{Testbed, Topic};

const CLIENTS: &[Client] = &[Client::Tidegate, Client::Rdkafka, Client::FranzGo];
const PEERS: &[Client] = &[Client::Rdkafka, Client::FranzGo];

const KILOBYTE: Payload = Payload::Events(1000);
const LONG_ROUND_TRIP: Duration = Duration::from_millis(100);

const FULL_BATCH_BYTES: usize = 900_000;
/// Just under two full batches of 1 KB records.
const TWO_BATCHES: u64 = 1760;

/// Tidegate's defaults, which the peers are given too.
const PRODUCER_BUFFER: usize = 32 * MIB;
const READER_BUDGET: usize = 64 * MIB;

/// An equal share of the buffer for each partition, in records.
const PARTITION_LIMIT: u64 = PRODUCER_BUFFER as u64 / 1024 / PARTITIONS_ON_THREE as u64;

const READER_MEMORY: Target = Target::AlwaysUnder((READER_BUDGET / MIB) as f64 + OVERHEAD_MIB);
/// Two thirds of the mean.
const FAIR_SHARE: Target = Target::AtLeast(66.7);

pub(super) const ALL: &[Scenario] = &[
    Scenario {
        name: "flow/many-senders",
        about: "300 senders keep one producer full of 1 KB records, each for its own partition, over a 100 ms round trip.",
        brokers: 1,
        run: many_senders,
    },
    Scenario {
        name: "flow/one-live-partition",
        about: "One partition is read flat out over a 100 ms round trip, alone and beside 1,000 whose handlers hang on \
                their first record.",
        brokers: 1,
        run: one_live_partition,
    },
    Scenario {
        name: "flow/slow-tasks",
        about: "A task for each of 640 partitions takes 50 ms over each 1 KB record. The zstd batches unpack to 900 KB.",
        brokers: 1,
        run: slow_tasks,
    },
    Scenario {
        name: "flow/merge-full-batches",
        about: "100 partitions, each two batches of 900 KB, merged by time in a 64 MiB budget.",
        brokers: 1,
        run: merge_full_batches,
    },
    Scenario {
        name: "flow/two-hung-brokers",
        about: "Two of three brokers hang under endless records. The third is offered 20,000 keyed records of 1 KB a \
                second for four seconds, and pauses for a quarter of a second halfway.",
        brokers: 3,
        run: two_hung_brokers,
    },
];

fn many_senders(testbed: &Testbed) -> Result<()> {
    let figures = [
        ("The least served, % of the mean", FAIR_SHARE),
        ("Thousand records/s", Target::None),
        ("CPU, % of a core", Target::None),
    ];
    compare_among(testbed, CLIENTS, figures, |client| {
        let topic = testbed.topic(300, KILOBYTE, Codec::None)?;
        let proxy = testbed.proxy()?;
        proxy.set_round_trip(LONG_ROUND_TRIP);
        let job = Job { work: Work::ManySenders, seconds: 4, ..proxy.job(&topic) };
        let sample = measure(client, &job)?;
        // The buffer was filled before the count began, so what is in it now cannot make up a shortfall.
        let (accepted, stored) = (sample.report.records, topic.stored()?);
        ensure!(stored >= accepted, "it accepted {accepted} records, and the topic holds {stored}");
        Ok([least_served(&sample, &job), sample.rate() / 1e3, sample.percent_of_a_core()])
    })
}

fn one_live_partition(testbed: &Testbed) -> Result<()> {
    let partitions = 1001;
    // More than 8 MiB a round trip can deliver in a run.
    let records = 600_000;
    let topic = testbed.topic(partitions, KILOBYTE, Codec::None)?;
    // Together the stalled partitions hold twice the budget.
    fill_each(&topic, 128, 33_000)?;
    topic.fill(Job { records, route: Route::InTurn, partitions: 1, ..topic.job() })?;
    let figures = [
        ("Thousand records/s, alone", Target::None),
        ("Beside the stalled, % of that", Target::AtLeast(90.0)),
        ("Peak MiB, beside the stalled", READER_MEMORY),
    ];
    compare_among(testbed, CLIENTS, figures, |client| {
        let read = |partitions| {
            let proxy = testbed.proxy()?;
            proxy.set_round_trip(LONG_ROUND_TRIP);
            let job = proxy.job(&topic);
            measure(client, &Job { work: Work::OneLive, partitions, records, seconds: 3, ..job })
        };
        let alone = read(1)?.rate();
        let beside = read(partitions)?;
        Ok([alone / 1e3, 100.0 * beside.rate() / alone, beside.peak_mib])
    })
}

fn slow_tasks(testbed: &Testbed) -> Result<()> {
    let topic = testbed.topic(640, KILOBYTE, Codec::Zstd)?;
    fill_each(&topic, TWO_BATCHES, FULL_BATCH_BYTES)?;
    let figures = [
        ("Peak MiB", READER_MEMORY),
        ("Records handled, % of what the tasks could", Target::None),
        ("The least served, % of the mean", FAIR_SHARE),
        ("CPU, % of a core", Target::None),
    ];
    compare_among(testbed, CLIENTS, figures, |client| {
        let job = Job { work: Work::SlowTasks, rate: 20, seconds: 5, ..topic.job() };
        let sample = measure(client, &job)?;
        let possible = job.rate as f64 * f64::from(job.partitions);
        Ok([
            sample.peak_mib,
            100.0 * sample.rate() / possible,
            least_served(&sample, &job),
            sample.percent_of_a_core(),
        ])
    })
}

fn merge_full_batches(testbed: &Testbed) -> Result<()> {
    let partitions = 100;
    let topic = testbed.topic(partitions, KILOBYTE, Codec::None)?;
    fill_each(&topic, TWO_BATCHES, FULL_BATCH_BYTES)?;
    let records = TWO_BATCHES * partitions as u64;
    // One batch of each partition, over the budget. Fetching may rise in proportion.
    let shortage = (partitions as usize * FULL_BATCH_BYTES) as f64 / READER_BUDGET as f64;
    let figures = [
        ("Bytes fetched, over bytes read", Target::AlwaysUnder((3.0 * shortage).floor())),
        ("CPU seconds", Target::None),
        ("Peak MiB", READER_MEMORY),
        ("Seconds", Target::None),
    ];
    compare_among(testbed, CLIENTS, figures, |client| {
        let timeout = Some(Duration::from_secs(30));
        let job = |job| Job { work: Work::MergeByTime, records, timeout, ..job };
        let (sample, fetched) = read_through_proxy(testbed, &topic, client, job)?;
        let read = sample.report.bytes as f64;
        Ok([fetched / read, sample.cpu_seconds, sample.peak_mib, sample.seconds])
    })
}

fn two_hung_brokers(testbed: &Testbed) -> Result<()> {
    let rate = 20_000;
    let seconds = 4;
    let offer = |client, partition_limit| {
        let job = |job| Job { work: Work::Offer, rate, seconds, partition_limit, ..job };
        let (_topic, proxy, mut process) = prepare_with_hung_brokers(testbed, client, 2, job)?;
        proxy.pause(2, Duration::from_secs(seconds) / 2, Duration::from_millis(250))?;
        let report = process.measure()?.report;
        Ok([report.shed as f64, 100.0 * report.records as f64 / (rate * seconds) as f64])
    };
    // A broker that has yet to compile its code makes pauses of its own.
    for _ in 0..2 {
        offer(Client::Rdkafka, Some(PARTITION_LIMIT))?;
    }
    let figures = [
        ("Sends to the third that would wait", Target::Always(0.0)),
        ("% of the offer acknowledged", Target::None),
    ];
    compare_among(testbed, CLIENTS, figures, |client| offer(client, None))?;
    let figures = [
        ("With the application's limit: sends that would wait", Target::None),
        ("With the application's limit: % acknowledged", Target::None),
    ];
    compare_among(testbed, PEERS, figures, |client| offer(client, Some(PARTITION_LIMIT)))
}

/// Writes `each` records to every partition in full batches, with timestamps that go round the partitions.
fn fill_each(topic: &Topic, each: u64, batch_bytes: usize) -> Result<()> {
    let job = Job { route: Route::OneByOne, batch_bytes: Some(batch_bytes), ..topic.job() };
    topic.fill(Job { records: each * job.partitions as u64, ..job })
}

fn measure(client: Client, job: &Job) -> Result<Sample> {
    Process::prepare(client.command()?, job)?.measure()
}

/// As a percentage of the mean, where each partition has a task.
fn least_served(sample: &Sample, job: &Job) -> f64 {
    let mean = sample.report.records.max(1) as f64 / f64::from(job.partitions);
    100.0 * sample.report.least_served as f64 / mean
}
