use std::time::Duration;

use anyhow::Result;
use bench_shared::{Codec, Job, Route, Work};

use super::{MIB, Scenario, compare};
use crate::client::Client;
use crate::figure::Target;
use crate::payload::Payload;
use crate::process::{Process, Sample};
use crate::testbed::{ProxiedCluster, Testbed, Topic};

const KILOBYTE: Payload = Payload::Events(1000);

/// The partitions of a topic whose brokers hang.
pub(super) const PARTITIONS_ON_THREE: i32 = 12;

pub(super) const ALL: &[Scenario] = &[
    Scenario {
        name: "producer/pipelining",
        about: "A 70 ms round trip, one partition, 1 KB records, 500 KB batches, idempotent.",
        brokers: 1,
        run: pipelining,
    },
    Scenario {
        name: "producer/deep-pipelining",
        about: "A 70 ms round trip, 64 partitions on one broker, idempotent, and a limit of 20 requests in flight.",
        brokers: 1,
        run: deep_pipelining,
    },
    Scenario {
        name: "producer/deaf-brokers",
        about: "Ten seconds of endless 1 KB records into three brokers that have stopped reading.",
        brokers: 3,
        run: stalled_brokers,
    },
    Scenario {
        name: "producer/hung-broker",
        about: "One of three brokers hangs while 20,000 records of 1 KB a second are offered for eight seconds. A \
                record that would have to wait is shed. In the keyed case, endless records also go to the hung broker.",
        brokers: 3,
        run: hung_broker,
    },
    Scenario {
        name: "producer/lone-record",
        about: "One 100 B record at a time, from send to acknowledgement. rdkafka has a linger of 0.",
        brokers: 1,
        run: lone_record,
    },
];

fn pipelining(testbed: &Testbed) -> Result<()> {
    let figures = [
        ("MiB/s, limit of 1", Target::None),
        ("MiB/s, limit of 5", Target::None),
        ("Gain", Target::AtLeast(4.5)),
        ("Most requests on the wire, limit of 1", Target::Always(1.0)),
        ("Most requests on the wire, limit of 5", Target::Always(5.0)),
    ];
    compare(testbed, figures, |client| {
        let [one, peak_of_one] = with_high_latency(testbed, client, 1, 1, 15_000)?;
        let [five, peak_of_five] = with_high_latency(testbed, client, 1, 5, 75_000)?;
        Ok([one, five, five / one, peak_of_one, peak_of_five])
    })
}

fn deep_pipelining(testbed: &Testbed) -> Result<()> {
    let figures = [("MiB/s", Target::None), ("Most requests on the wire", Target::Always(20.0))];
    compare(testbed, figures, |client| with_high_latency(testbed, client, 64, 20, 200_000))
}

/// Returns the rate in MiB/s, and the most Produce requests that the proxy saw in flight.
fn with_high_latency(
    testbed: &Testbed,
    client: Client,
    partitions: i32,
    limit: usize,
    records: u64,
) -> Result<[f64; 2]> {
    let topic = testbed.topic(partitions, KILOBYTE, Codec::None)?;
    let proxy = testbed.proxy()?;
    proxy.set_round_trip(Duration::from_millis(70));
    let tuned = Job { max_in_flight: Some(limit), batch_bytes: Some(500_000), ..proxy.job(&topic) };
    let sample = topic.write(client, Job { records, warm_up: 1, ..tuned })?;
    Ok([
        sample.rate() * KILOBYTE.size() as f64 / MIB as f64,
        proxy.max_produce_requests_in_flight(),
    ])
}

fn stalled_brokers(testbed: &Testbed) -> Result<()> {
    let figures = [
        ("Peak MiB", Target::AlwaysUnder(64.0)),
        ("CPU, % of a core", Target::AlwaysUnder(1.0)),
        ("Thousand records accepted", Target::None),
    ];
    compare(testbed, figures, |client| {
        let sample = with_hung_brokers(testbed, client, 3, |job| Job {
            work: Work::Flood,
            seconds: 10,
            ..job
        })?;
        Ok([sample.peak_mib, sample.percent_of_a_core(), sample.report.records as f64 / 1e3])
    })
}

fn hung_broker(testbed: &Testbed) -> Result<()> {
    let rate = 20_000;
    let seconds = 8;
    let figures = [
        ("Keyless: % of the offer acknowledged", Target::AtLeast(90.0)),
        ("Keyed, other brokers: % acknowledged", Target::None),
        ("Keyed, other brokers: sends that would wait", Target::Always(0.0)),
    ];
    compare(testbed, figures, |client| {
        let offer = |job| Job { work: Work::Offer, rate, seconds, ..job };
        let keyless = |job| Job { route: Route::Keyless, stalled: Vec::new(), ..offer(job) };
        let keyless = with_hung_brokers(testbed, client, 1, keyless)?.report;
        let keyed = with_hung_brokers(testbed, client, 1, offer)?.report;
        let percent = |records| 100.0 * records as f64 / (rate * seconds) as f64;
        Ok([percent(keyless.records), percent(keyed.records), keyed.shed as f64])
    })
}

fn with_hung_brokers(
    testbed: &Testbed,
    client: Client,
    hung: usize,
    job: impl Fn(Job) -> Job,
) -> Result<Sample> {
    let (_topic, _proxy, mut process) = prepare_with_hung_brokers(testbed, client, hung, job)?;
    process.measure()
}

/// Lets the client connect to three brokers and write to each. Then the first `hung` of them stop reading.
pub(super) fn prepare_with_hung_brokers(
    testbed: &Testbed,
    client: Client,
    hung: usize,
    job: impl Fn(Job) -> Job,
) -> Result<(Topic<'_>, ProxiedCluster<'_>, Process)> {
    let topic = testbed.topic_on(3, PARTITIONS_ON_THREE, KILOBYTE, Codec::None)?;
    let proxy = testbed.proxy()?;
    let stalled =
        (0..PARTITIONS_ON_THREE).filter(|&partition| partition as usize % 3 < hung).collect();
    let process = Process::prepare(
        client.command()?,
        &job(Job { warm_up: 100, stalled, ..proxy.job(&topic) }),
    )?;
    (0..hung).try_for_each(|broker| proxy.hang(broker))?;
    Ok((topic, proxy, process))
}

fn lone_record(testbed: &Testbed) -> Result<()> {
    let figures = [
        ("One thread: p50 us", Target::NoMoreThanPeer),
        ("One thread: p99 us", Target::None),
        ("Two threads, from a task: p50 us", Target::NoMoreThanPeer),
        ("Two threads, from a task: p99 us", Target::None),
        ("Two threads, from main: p50 us", Target::NoMoreThanPeer),
        ("Two threads, from main: p99 us", Target::None),
    ];
    let on = |client, threads, senders| {
        let topic = testbed.topic(1, Payload::Events(100), Codec::None)?;
        let job = Job { work: Work::Lone, records: 800, threads, senders, ..topic.job() };
        topic.write(client, job).map(|sample| sample.report)
    };
    // Most of the time is the broker's, and falls as it compiles its code. Whoever went first would lose.
    for _ in 0..20 {
        on(Client::Rdkafka, 2, 1)?;
    }
    compare(testbed, figures, |client| {
        let one = on(client, 1, 1)?;
        let task = on(client, 2, 1)?;
        let main = on(client, 2, 0)?;
        Ok([one.p50_us, one.p99_us, task.p50_us, task.p99_us, main.p50_us, main.p99_us])
    })
}
