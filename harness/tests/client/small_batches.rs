//! Batches of one record, which the reader joins, read as the Java client reads them.

use harness::{Codec, Isolation, Kafka, PeerKind, Record, Result, Topic, TransactionEnd, unique};
use tidegate::{Client, End, Position};

use super::as_record;

const LONG_AGO: i64 = 1_600_000_000_000;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn small_batches_keep_their_offsets_and_their_producers_times() -> Result<()> {
    read_alike("CreateTime").await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn small_batches_keep_their_offsets_and_their_brokers_times() -> Result<()> {
    read_alike("LogAppendTime").await
}

async fn read_alike(timestamp_type: &str) -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = Topic::unique("small-batches").replication(1).config("retention.ms", -1);
    let topic = topic.config("message.timestamp.type", timestamp_type);
    let topic = kafka.admin().create_topic(topic).await?;
    let java = kafka.peer(PeerKind::Java).await?.with("batch.size", 0);

    // Two transactions are open at once, among plain records in every codec.
    let (aborted, committed) = (unique("aborted"), unique("committed"));
    for codec in Codec::ALL {
        java.produce(&records(&topic, "plain", 60), codec).await?;
        for (id, name) in [(&aborted, "aborted"), (&committed, "committed")] {
            java.transact(id, &records(&topic, name, 4), codec, TransactionEnd::Open).await?;
        }
    }
    java.transact(&aborted, &[], Codec::None, TransactionEnd::Abort).await?;
    java.transact(&committed, &[], Codec::None, TransactionEnd::Commit).await?;
    java.produce(&records(&topic, "plain", 60), Codec::None).await?;
    while kafka.admin().stable_offsets(&topic).await? != [402] {}

    let client = Client::connect(kafka.bootstrap()).await?;
    for (ours, theirs, count) in [
        (tidegate::Isolation::ReadCommitted, Isolation::ReadCommitted, 380),
        (tidegate::Isolation::ReadUncommitted, Isolation::ReadUncommitted, 400),
    ] {
        let all = java.consume(&topic, theirs).await?;
        assert_eq!(all.len(), count);
        for start in [0, 31, 62, 66, 300] {
            let reader = client.reader(&topic, Position::new(start).into()).isolation(ours);
            let mut reader = reader.until(End::Latest).build().await?.merged();
            for expected in all.iter().filter(|record| record.offset >= Some(start)) {
                assert_eq!(reader.recv().await?.as_ref().map(as_record).as_ref(), Some(expected));
            }
            assert!(reader.recv().await?.is_none());
        }
    }
    Ok(client.close().await?)
}

/// Their times go back and forth.
fn records(topic: &str, key: &str, count: i64) -> Vec<Record> {
    let record = |number: i64| {
        let record = Record::to(topic).timestamp(LONG_AGO + number * 7919 % 1000);
        record.key(key).value(number.to_string()).header("number", number.to_be_bytes())
    };
    (0..count).map(record).collect()
}
