use anyhow::{Result, ensure};
use bench_shared::{Codec, Job, Route, Work};

use super::{MIB, Scenario, compare};
use crate::client::Client;
use crate::figure::Target;
use crate::payload::Payload;
use crate::process::{Process, Sample};
use crate::testbed::{Testbed, Topic};

/// What a process may hold beyond its budget: its code, its runtime and the batch being read. It is the margin that the
/// limit of 96 MiB leaves over the default budget.
pub(super) const OVERHEAD_MIB: f64 = 32.0;

/// The default high watermark, and the batch that crosses it. More than this means that a partition was fetched again.
const ONE_PREFETCH_MIB: f64 = 9.0;

pub(super) const ALL: &[Scenario] = &[
    Scenario {
        name: "reader/slow",
        about: "A backlog of 1 GB in 64 partitions, of zstd data that compresses over 100:1.",
        brokers: 1,
        run: |testbed| slow(testbed, 64, 200_000),
    },
    Scenario {
        name: "reader/slow-deep",
        about: "A backlog of 10 GB in 64 partitions, of zstd data that compresses over 100:1.",
        brokers: 1,
        run: |testbed| slow(testbed, 64, 2_000_000),
    },
    Scenario {
        name: "reader/slow-wide",
        about: "A backlog of 10 GB in 640 partitions, of zstd data that compresses over 100:1.",
        brokers: 1,
        run: |testbed| slow(testbed, 640, 2_000_000),
    },
    Scenario {
        name: "reader/stalled-partition",
        about: "One of 16 partitions of 64 MB is never read, against reading the other 15 without it.",
        brokers: 1,
        run: stalled_partition,
    },
    Scenario {
        name: "reader/idle-neighbours",
        about: "A reader with a 4 MiB budget takes at most 50,000 records of 1 KB a second from one partition, alone \
                and with seven idle partitions on the same broker.",
        brokers: 1,
        run: idle_neighbours,
    },
    Scenario {
        name: "reader/merge",
        about: "1,000 partitions of 4 KB batches, 100 MB in all, merged by time in a 16 MiB budget.",
        brokers: 1,
        run: |testbed| {
            merge(testbed, 1000, Payload::Events(100), 4096, 800_000, Target::AlwaysUnder(2.0))
        },
    },
    Scenario {
        name: "reader/merge-large-batches",
        about: "64 partitions, each a 500 KB batch, merged by time in a 16 MiB budget that holds half of the heads.",
        brokers: 1,
        run: |testbed| merge(testbed, 64, Payload::Events(20_000), 510_000, 1600, Target::None),
    },
    Scenario {
        name: "reader/long-partition",
        about: "11 million records of 100 B on one partition, against the first tenth of them.",
        brokers: 1,
        run: long_partition,
    },
];

fn slow(testbed: &Testbed, partitions: i32, records: u64) -> Result<()> {
    let payload = Payload::Padded(5000);
    let topic = testbed.topic(partitions, payload, Codec::Zstd)?;
    let proxy = testbed.proxy()?;
    topic.fill(Job { records, route: Route::InTurn, ..proxy.job(&topic) })?;
    let ratio = (records * payload.size() as u64) as f64 / proxy.bytes_to_brokers();
    ensure!(ratio > 100.0, "the data compressed only {ratio:.0}:1");
    testbed.print(format!("It compressed {ratio:.0}:1.\n"));
    let figures = [
        ("Peak MiB, a record a millisecond", Target::AlwaysUnder(96.0)),
        ("Peak MiB, reading nothing", Target::AlwaysUnder(96.0)),
        ("Records read a second", Target::None),
    ];
    compare(testbed, figures, |client| {
        let reading = read_slowly(client, Job { rate: 1000, ..topic.job() })?;
        Ok([reading.peak_mib, read_slowly(client, topic.job())?.peak_mib, reading.rate()])
    })
}

fn read_slowly(client: Client, job: Job) -> Result<Sample> {
    Process::prepare(client.command()?, &Job { work: Work::SlowRead, seconds: 3, ..job })?.measure()
}

fn stalled_partition(testbed: &Testbed) -> Result<()> {
    let each = 64_000;
    let topic = testbed.topic(16, Payload::Events(1000), Codec::None)?;
    topic.fill(Job { records: 16 * each, route: Route::InTurn, ..topic.job() })?;
    let alone = |job| Job { work: Work::Streams, records: 15 * each, partitions: 15, ..job };
    let beside = |job| Job { partitions: 16, stalled: vec![15], ..alone(job) };
    let figures = [
        ("The others' rate, % of that without it", Target::AtLeast(95.0)),
        ("The others' thousand records/s", Target::None),
        ("Peak MiB", Target::AlwaysUnder(128.0)),
    ];
    compare(testbed, figures, |client| {
        let alone = topic.read(client, alone(topic.job()))?;
        let beside = topic.read(client, beside(topic.job()))?;
        Ok([100.0 * beside.rate() / alone.rate(), beside.rate() / 1e3, beside.peak_mib])
    })?;

    // The proxy would distort the rates, so the bytes are counted in runs of their own.
    compare(
        testbed,
        [("MiB ever fetched for the stalled one", Target::AlwaysUnder(ONE_PREFETCH_MIB))],
        |client| {
            let (_, without) = read_through_proxy(testbed, &topic, client, alone)?;
            let (_, with) = read_through_proxy(testbed, &topic, client, beside)?;
            Ok([(with - without) / MIB as f64])
        },
    )
}

fn idle_neighbours(testbed: &Testbed) -> Result<()> {
    let topic = testbed.topic(8, Payload::Events(1000), Codec::None)?;
    topic.fill(Job { records: 200_000, route: Route::InTurn, partitions: 1, ..topic.job() })?;
    let figures = [
        ("Thousand records/s, alone", Target::None),
        ("With neighbours, % of that", Target::AtLeast(90.0)),
    ];
    compare(testbed, figures, |client| {
        let read = |partitions| {
            read_slowly(
                client,
                Job { partitions, rate: 50_000, budget: Some(4 * MIB), ..topic.job() },
            )
        };
        let alone = read(1)?.rate();
        let beside = read(8)?.rate();
        Ok([alone / 1e3, 100.0 * beside / alone])
    })
}

fn merge(
    testbed: &Testbed,
    partitions: i32,
    payload: Payload,
    batch: usize,
    records: u64,
    wire: Target,
) -> Result<()> {
    let topic = testbed.topic(partitions, payload, Codec::None)?;
    let filling = testbed.proxy()?;
    topic.fill(Job {
        records,
        route: Route::InTurn,
        batch_bytes: Some(batch),
        ..filling.job(&topic)
    })?;
    let figures = [
        ("Bytes on the wire, over the data's size", wire),
        ("Peak MiB", Target::AlwaysUnder(16.0 + OVERHEAD_MIB)),
        ("Seconds", Target::None),
    ];
    compare(testbed, figures, |client| {
        let job = |job| Job { work: Work::MergeByTime, records, budget: Some(16 * MIB), ..job };
        let (sample, bytes) = read_through_proxy(testbed, &topic, client, job)?;
        Ok([bytes / filling.bytes_to_brokers(), sample.peak_mib, sample.seconds])
    })
}

/// Also returns the bytes that the brokers sent.
pub(super) fn read_through_proxy(
    testbed: &Testbed,
    topic: &Topic,
    client: Client,
    job: impl Fn(Job) -> Job,
) -> Result<(Sample, f64)> {
    let proxy = testbed.proxy()?;
    Ok((topic.read(client, job(proxy.job(topic)))?, proxy.bytes_from_brokers()))
}

fn long_partition(testbed: &Testbed) -> Result<()> {
    let records = 11_000_000;
    let topic = testbed.topic(1, Payload::Events(100), Codec::None)?;
    topic.fill(Job { records, ..topic.job() })?;
    let figures = [
        ("Peak MiB", Target::AlwaysUnder(64.0 + OVERHEAD_MIB)),
        ("MiB more than for the first tenth", Target::AtMost(8.0)),
        ("Thousand records/s", Target::None),
    ];
    compare(testbed, figures, |client| {
        let read =
            |records| topic.read(client, Job { work: Work::Consume, records, ..topic.job() });
        let tenth = read(records / 10)?;
        let whole = read(records)?;
        Ok([whole.peak_mib, whole.peak_mib - tenth.peak_mib, whole.rate() / 1e3])
    })
}
