//! A million lines in and out of Kafka, with a broker killed on each way.

use std::fs;

use harness::{Kafka, PrivateKafka, Result, Topic};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};

use crate::support::tidegate;

const LINES: usize = 1_000_000;
const PARTITIONS: usize = 6;

#[deadline::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Java"]
async fn a_million_lines_survive_a_broker_killed_each_way() -> Result<()> {
    let cluster = Kafka::builder().brokers(3).property("broker.session.timeout.ms", 4000);
    let kafka = cluster.start().await?;
    let replicas = (0..PARTITIONS as i32).map(|n| [0, 1, 2].map(|step| (n + step) % 3 + 1));
    let topic = Topic::unique("million").assignment(replicas).config("min.insync.replicas", 2);
    let topic = kafka.admin().create_topic(topic).await?;

    produce(&kafka, &topic).await?;
    kafka.restart(1).await?;
    for partition in 0..PARTITIONS as i32 {
        kafka.admin().await_in_sync(&topic, partition, &[1, 2, 3]).await?;
    }
    check(&consume(&kafka, &topic).await?);
    Ok(())
}

/// Keyed, numbered, and of many lengths.
fn line(number: usize) -> String {
    format!("key-{}\t{number} {}", number % 1009, "tide ".repeat(number % 31))
}

async fn produce(kafka: &PrivateKafka, topic: &str) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, (0..LINES).map(|number| line(number) + "\n").collect::<String>())?;
    let arguments = format!(r"produce -t {topic} -K \t {}", file.path().display());
    let produce = tidegate(kafka.bootstrap(), &arguments).spawn();
    let stored =
        async || kafka.admin().end_offsets(topic).await.map(|ends| ends.iter().sum::<i64>());
    while stored().await? < LINES as i64 / 10 {}
    kafka.kill(1).await?;
    let exited = produce.wait().await;
    assert!(exited.stderr.contains("lost a connection"), "the broker died too late");
    exited.text();
    Ok(())
}

/// The pipe is left unread at the kill, so the reader can have fetched no more than its budget.
async fn consume(kafka: &PrivateKafka, topic: &str) -> Result<String> {
    let budget = "-X queued.max.messages.kbytes=8192";
    let arguments = format!(r"consume -t {topic} -e {budget} -f %p\t%o\t%k\t%s\n");
    let mut consume = tidegate(kafka.bootstrap(), &arguments).spawn();
    let mut printed = String::new();
    let stdout = consume.stdout.as_mut().expect("it is piped");
    stdout.take(20 << 20).read_to_string(&mut printed).await?;
    stdout.read_line(&mut printed).await?;
    kafka.kill(2).await?;
    let exited = consume.wait().await;
    assert!(exited.stderr.contains("lost a connection"), "the broker died too late");
    Ok(printed + &exited.text())
}

fn check(printed: &str) {
    let mut seen = vec![false; LINES];
    let mut next = [(0, 0); PARTITIONS];
    for row in printed.lines() {
        let [partition, offset, text] = row.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            panic!("a torn row: {row}");
        };
        let number: usize = text.split(['\t', ' ']).nth(1).unwrap().parse().unwrap();
        assert_eq!(text, line(number));
        assert!(!std::mem::replace(&mut seen[number], true), "line {number} was repeated");
        let (next_offset, least_number) = &mut next[partition.parse::<usize>().unwrap()];
        assert_eq!(offset.parse(), Ok(*next_offset), "a gap in partition {partition}");
        assert!(number >= *least_number, "line {number} is out of order");
        *next_offset += 1;
        *least_number = number + 1;
    }
    assert_eq!(seen.iter().position(|seen| !seen), None, "a line was lost");
}
