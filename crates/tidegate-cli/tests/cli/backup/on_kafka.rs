//! On Apache Kafka.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::ensure;
use harness::{Isolation, Kafka, Peer, PeerKind, Result, Topic, unique};
use tokio::process::Command;

use super::{Site, kill, now};
use crate::support::tidegate;

const RECORDS: u64 = 1_000_000;
const PARTITIONS: u64 = 6;

/// Sends records with every kind of key, value and header, stamped out of order over some days.
async fn fill(kafka: &Kafka, topic: &str, records: u64, partitions: u64) -> Result<()> {
    let (file, now) = (tempfile::NamedTempFile::new()?, now().cast_unsigned());
    let mut lines = BufWriter::new(File::create(&file)?);
    for n in 0..records {
        let key = if n % 11 == 0 { "null".into() } else { format!(r#""key-{}""#, n % 1009) };
        let payload = match n % 13 {
            0 => "null".into(),
            1 => r#"{"base64":"AP8K"}"#.into(),
            _ => format!(r#""{n} {}""#, "tide ".repeat(n as usize % 7)),
        };
        let headers =
            if n % 3 == 0 { r#"{"name":"a","value":"1"},{"name":"a","value":null}"# } else { "" };
        let (partition, time) = (n / 5 % partitions, now - n * 7919 % 300_000_000);
        writeln!(
            lines,
            r#"{{"partition":{partition},"ts":{time},"headers":[{headers}],"key":{key},"payload":{payload}}}"#
        )?;
    }
    lines.flush()?;
    let produce = format!("produce -q -t {topic} -J --keep-partitions {}", file.path().display());
    tidegate(kafka.bootstrap(), &produce).run().await.text();
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn on_kafka_the_brokers_own_timestamps_and_a_groups_place_are_kept() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic =
        Topic::unique("saved").partitions(2).config("message.timestamp.type", "LogAppendTime");
    let topic = kafka.admin().create_topic(topic).await?;
    fill(&kafka, &topic, 100, 2).await?;
    let (site, group, copy) = (Site::new(kafka.bootstrap()), unique("saved"), unique("restored"));
    let reset = format!("groups reset {group} -t {topic} --to 30 --execute");
    tidegate(kafka.bootstrap(), &reset).run().await.text();
    kafka.admin().delete_records(&topic, 1, 20).await?;

    site.run(&format!("backup {topic} --to DIR -G {group}")).await.text();
    site.run(&format!("restore DIR --as {copy} --groups -z zstd")).await.text();
    assert_eq!(site.json(&format!("restore DIR --as {copy} --groups")).await["resumed_after"], 80);

    let java = Peer::start(PeerKind::Java, kafka.bootstrap()).await?;
    let read = async |topic| -> Result<Vec<_>> {
        let records = java.consume(topic, Isolation::ReadCommitted).await?.into_iter();
        Ok(records.map(|it| (it.partition, it.key, it.value, it.headers, it.timestamp)).collect())
    };
    assert_eq!(read(&copy).await?, read(&topic).await?);
    assert_eq!(kafka.admin().committed(&group, &copy).await?, [(0, 30), (1, 10)].into());
    let described = site.json(&format!("describe {copy}")).await;
    assert_eq!(described[0]["configs"]["message.timestamp.type"], "LogAppendTime");
    Ok(())
}

#[deadline::test(timeout = 900)]
#[ignore = "needs Kafka and kcat"]
async fn a_million_records_survive_kills_of_the_backup_and_of_the_restore() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = Topic::unique("million").partitions(PARTITIONS as usize).replication(3);
    let topic = kafka.admin().create_topic(topic).await?;
    fill(&kafka, &topic, RECORDS, PARTITIONS).await?;
    let (site, copy) = (Site::new(kafka.bootstrap()), unique("restored"));

    let backup = format!("backup {topic} --to DIR");
    let mut saved = 0;
    for _ in 0..2 {
        let running = site.command(&backup).spawn();
        saved = site.saved_more_than(saved).await;
        kill(running).await;
    }
    assert!(site.json(&backup).await["resumed_after"].as_u64() >= Some(saved));

    let restore = format!("restore DIR --as {copy}");
    let stored =
        async || kafka.admin().end_offsets(&copy).await.map_or(0, |ends| ends.iter().sum::<i64>());
    for share in [5, 2] {
        let running = site.command(&restore).spawn();
        while stored().await < RECORDS as i64 / share {}
        kill(running).await;
    }
    assert!(site.json(&restore).await["resumed_after"].as_u64() >= Some(RECORDS / 2));

    let mut records = 0;
    for partition in 0..PARTITIONS {
        let (original, restored) =
            tokio::try_join!(kcat(&kafka, &topic, partition), kcat(&kafka, &copy, partition))?;
        assert!(original == restored, "partition {partition} differs");
        records += restored.iter().filter(|&&byte| byte == b'$').count() as u64;
    }
    assert_eq!(records, RECORDS);
    kafka.admin().delete_topic(&topic).await?;
    kafka.admin().delete_topic(&copy).await
}

/// Offsets are compared too, since the original has no gaps. A null has the length -1.
async fn kcat(kafka: &Kafka, topic: &str, partition: u64) -> Result<Vec<u8>> {
    let mut kcat = Command::new("kcat");
    kcat.args([
        "-C",
        "-e",
        "-q",
        "-b",
        kafka.bootstrap(),
        "-t",
        topic,
        "-p",
        &partition.to_string(),
    ]);
    let output = kcat.args(["-f", "%o %T %K %k %S %s %h$"]).kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "kcat failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}
