//! The programs in `crates/tidegate/examples`, each run against a test cluster on loopback.

mod jobs;
mod process;
mod rolling;
mod soak;

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use harness::Result;
use rustix::process::Signal;
use tidegate_testkit::{Api, Cluster, Fault, Record};
use tokio::time::sleep;

use self::process::{Example, http};

/// A cluster whose topic `in` has two partitions, each with `word-0`, `word-1` and `word-2` under one key.
async fn cluster() -> Result<Cluster> {
    let cluster = Cluster::builder().brokers(1).topic("in", 2).topic("out", 1);
    let cluster = cluster.heartbeat_interval(Duration::from_millis(100)).start().await?;
    for partition in 0..2 {
        let word = |number| Record::new(format!("word-{number}")).with_key("key");
        cluster.append("in", partition, (0..3).map(word));
    }
    Ok(cluster)
}

fn committed(cluster: &Cluster, group: &str) -> [Option<i64>; 2] {
    [0, 1].map(|partition| cluster.committed_offset(group, "in", partition))
}

#[track_caller]
fn assert_copied_in_upper_case(cluster: &Cluster) {
    let mut copies = Vec::from_iter(cluster.committed_records("out", 0).iter().map(Record::text));
    copies.sort();
    assert_eq!(copies, ["WORD-0", "WORD-0", "WORD-1", "WORD-1", "WORD-2", "WORD-2"]);
}

#[test]
fn every_example_has_a_test() -> Result<()> {
    for file in fs::read_dir(harness::workspace().join("crates/tidegate/examples"))? {
        let path = file?.path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let name = path.file_stem().unwrap();
        let is_tested = include_str!("mod.rs").contains(&format!("Example::start({name:?}"))
            || include_str!("jobs.rs").contains(&format!("Example::start_at({name:?}"));
        assert!(is_tested, "no test runs {}", path.display());
    }
    Ok(())
}

#[deadline::test]
async fn endless_stream_sends_numbers_without_a_gap_until_interrupted() -> Result<()> {
    let cluster = cluster().await?;
    let mut example = Example::start("endless_stream", &cluster, &["out"])?;
    example.next_line().await?;
    example.stop(Signal::INT).await?;

    let records = cluster.records("out", 0);
    assert!(!records.is_empty());
    for (number, record) in (0_u64..).zip(records) {
        assert_eq!(record.value(), Some(&number.to_be_bytes()[..]));
    }
    Ok(())
}

#[deadline::test]
async fn exactly_once_commits_copies_and_offsets_together() -> Result<()> {
    let cluster = cluster().await?;
    let example = Example::start("exactly_once", &cluster, &["in", "out"])?;
    cluster.until(|cluster| committed(cluster, "shout") == [Some(3); 2]).await;
    assert_copied_in_upper_case(&cluster);
    assert!(cluster.request_count(Api::TxnOffsetCommit) > 0);
    example.stop(Signal::INT).await.map(drop)
}

#[deadline::test]
async fn keyed_concurrency_keeps_the_order_of_a_key_and_commits() -> Result<()> {
    let cluster = cluster().await?;
    let mut example = Example::start("keyed_concurrency", &cluster, &["in"])?;
    let mut lines = Vec::new();
    for _ in 0..6 {
        lines.push(example.next_line().await?);
    }
    example.stop(Signal::INT).await?;

    lines.retain(|line| line.starts_with("in[1]"));
    assert_eq!(lines, [0, 1, 2].map(|offset| format!("in[1] offset {offset}: notified `key`")));
    assert_eq!(committed(&cluster, "notifier"), [Some(3); 2]);
    Ok(())
}

#[deadline::test]
async fn pipeline_copies_and_on_sigterm_commits_and_leaves() -> Result<()> {
    let cluster = cluster().await?;
    let example = Example::start("pipeline", &cluster, &["in", "out"])?;
    cluster.until(|cluster| cluster.end_offset("out", 0) == 6).await;
    example.stop(Signal::TERM).await?;

    assert_copied_in_upper_case(&cluster);
    assert_eq!(committed(&cluster, "upper-case"), [Some(3); 2]);
    assert!(cluster.members("upper-case").is_empty());
    Ok(())
}

#[deadline::test]
async fn prometheus_carries_a_trace_through_kafka_and_serves_metrics() -> Result<()> {
    const HEADER: &str = "traceparent: 00-0af7651916cd43dd-b7ad6b71-01\r\n";

    let cluster = cluster().await?;
    let mut example = Example::start("prometheus", &cluster, &["127.0.0.1:0"])?;
    let address = example.address().await?;
    // Its reader starts at the end of the log, and so must be reading before the event arrives.
    cluster.until(|cluster| cluster.request_count(Api::Fetch) > 0).await;
    let reply = http(&address, "POST /events", HEADER, "hello").await?;
    assert!(reply.starts_with("HTTP/1.1 201"), "{reply}");
    assert_eq!(example.next_line().await?, "offset 1 belongs to trace 0af7651916cd43dd");

    while !http(&address, "GET /metrics", "", "").await?.contains("topic=\"traced-events\"") {
        sleep(Duration::from_millis(50)).await;
    }
    example.stop(Signal::INT).await.map(drop)
}

#[deadline::test]
async fn replay_by_time_merges_the_last_minutes_of_two_topics() -> Result<()> {
    let cluster = Cluster::builder().topic("a", 1).topic("b", 1).start().await?;
    let now = i64::try_from(UNIX_EPOCH.elapsed()?.as_millis())?;
    let aged = |value, seconds: i64| Record::new(value).with_timestamp(now - seconds * 1000);
    cluster.append("a", 0, [aged("too-old", 7200), aged("first", 30), aged("third", 10)]);
    cluster.append("b", 0, [aged("second", 20)]);

    let printed = Example::start("replay_by_time", &cluster, &["60", "a", "b"])?.finish().await?;
    let values = Vec::from_iter(printed.lines().filter_map(|line| line.rsplit(' ').next()));
    assert_eq!(values, ["first", "second", "third"]);
    Ok(())
}

#[deadline::test]
async fn shed_load_stores_an_event_and_answers_503_for_one_that_was_not_written() -> Result<()> {
    let cluster = Cluster::builder().topic("events", 1).start().await?;
    let mut example = Example::start("shed_load", &cluster, &["127.0.0.1:0"])?;
    let address = example.address().await?;
    let reply = http(&address, "POST /events/key", "", "hello").await?;
    assert!(reply.starts_with("HTTP/1.1 201"), "{reply}");

    let refusal = tidegate::ErrorCode::TOPIC_AUTHORIZATION_FAILED;
    cluster.inject(Fault::error(refusal.get()).api(Api::Produce));
    let reply = http(&address, "POST /events/key", "", "refused").await?;
    assert!(reply.starts_with("HTTP/1.1 503"), "{reply}");

    let records = cluster.records("events", 0);
    let stored = Vec::from_iter(records.iter().map(|record| (record.key(), record.text())));
    assert_eq!(stored, [(Some(&b"key"[..]), "hello".to_owned())]);
    example.stop(Signal::INT).await.map(drop)
}

#[deadline::test]
async fn sqlite_sink_resumes_from_its_database_and_not_from_the_group() -> Result<()> {
    let (cluster, directory) = (cluster().await?, tempfile::tempdir()?);
    let path = directory.path().join("sink.db").display().to_string();
    let database = rusqlite::Connection::open(&path)?;
    let count =
        || database.query_one("SELECT count(*) FROM records", [], |row| row.get::<_, i64>(0));

    for total in [8, 10] {
        for partition in 0..2 {
            cluster.append("in", partition, [Record::new("more")]);
            cluster.set_committed_offset("sqlite-sink", "in", partition, 0);
        }
        let example = Example::start("sqlite_sink", &cluster, &["in", &path])?;
        while !count().is_ok_and(|count| count >= total) {
            sleep(Duration::from_millis(20)).await;
        }
        example.stop(Signal::INT).await?;
        assert_eq!(count()?, total);
    }
    Ok(())
}

#[deadline::test]
async fn task_per_partition_counts_each_partition() -> Result<()> {
    let cluster = cluster().await?;
    let printed = Example::start("task_per_partition", &cluster, &["in"])?.finish().await?;
    for partition in ["in[0]", "in[1]"] {
        assert!(printed.contains(&format!("{partition}: 3 records and 18 bytes")), "{printed}");
    }
    Ok(())
}
