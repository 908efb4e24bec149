//! Share groups, beside the Java client and franz-go. All three acquire in record-limit mode.

use anyhow::Result;
use bench_shared::{Codec, Job, Work};

use super::reading::read_through_proxy;
use super::{Scenario, compare_among};
use crate::client::Client;
use crate::figure::Target;
use crate::payload::Payload;
use crate::testbed::{Testbed, Topic};

const CLIENTS: &[Client] = &[Client::Tidegate, Client::Java, Client::FranzGo];

const PAYLOAD: Payload = Payload::Events(100);

/// What a record of that payload takes in a batch, with its key.
const RECORD_BYTES: usize = 119;

const LIMIT: usize = 500;
const DELIVERY_LIMIT: u64 = 5;

pub(super) const ALL: &[Scenario] = &[
    Scenario {
        name: "share/cpu",
        about: "One member accepts 500,000 records of 100 B, 500 at a time, from batches of 100.",
        brokers: 1,
        run: cpu,
    },
    Scenario {
        name: "share/large-batches",
        about: "One member accepts 50,000 records of 100 B, 500 at a time, from batches of 900 KB.",
        brokers: 1,
        run: large_batches,
    },
    Scenario {
        name: "share/members-come-and-go",
        about: "Six members in turn each do 40 of 2,000 jobs of 50 ms, one at a time, and close. Each may take 500.",
        brokers: 1,
        run: members_come_and_go,
    },
];

fn cpu(testbed: &Testbed) -> Result<()> {
    let records = 500_000;
    let topic = filled(testbed, records, 100 * RECORD_BYTES + 61)?;
    let figures = [("CPU ns/record", Target::HalfOfPeers), ("Thousand records/s", Target::None)];
    compare_among(testbed, CLIENTS, figures, |client| {
        let take = || topic.read(client, Job { records, ..topic.share_job(Work::Share, LIMIT)? });
        let mut sample = take()?;
        // Java gets up to three more runs in which to finish compiling.
        for _ in 0..3 {
            if !sample.is_warm() {
                sample = take()?;
            }
        }
        Ok([sample.cpu_ns_per_record(), sample.rate() / 1e3])
    })
}

fn large_batches(testbed: &Testbed) -> Result<()> {
    let records = 50_000;
    let topic = filled(testbed, records, 900_000)?;
    compare_among(testbed, CLIENTS, [("Bytes fetched, times the data", Target::None)], |client| {
        let job = Job { records, ..topic.share_job(Work::Share, LIMIT)? };
        let through = |proxied: Job| Job { bootstrap: proxied.bootstrap, ..job.clone() };
        let (_, bytes) = read_through_proxy(testbed, &topic, client, through)?;
        Ok([bytes / (records as usize * RECORD_BYTES) as f64])
    })
}

/// What the members have left is then drained, to read its delivery counts.
fn members_come_and_go(testbed: &Testbed) -> Result<()> {
    let records = 2000;
    let topic = filled(testbed, records, 100 * RECORD_BYTES + 61)?;
    testbed.build(Client::Tidegate)?;
    let figures = [
        ("Attempts that no handler saw", Target::Always(0.0)),
        ("Records discarded unseen", Target::Always(0.0)),
    ];
    compare_among(testbed, CLIENTS, figures, |client| {
        let job = topic.share_job(Work::ShareJobs, LIMIT)?;
        let done = testbed.run(client, &Job { senders: 6, ..job.clone() })?.report;
        let rest =
            Job { work: Work::ShareRest, records: records - done.records, seconds: 3, ..job };
        let rest = testbed.run(Client::Tidegate, &rest)?.report;
        let discarded = records - done.records - rest.records;
        let wasted = done.earlier_deliveries + rest.earlier_deliveries + DELIVERY_LIMIT * discarded;
        Ok([wasted as f64, discarded as f64])
    })
}

fn filled(testbed: &Testbed, records: u64, batch_bytes: usize) -> Result<Topic<'_>> {
    let topic = testbed.topic(1, PAYLOAD, Codec::None)?;
    topic.fill(Job { records, batch_bytes: Some(batch_bytes), ..topic.job() })?;
    Ok(topic)
}
