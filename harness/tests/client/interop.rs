//! Awkward records cross both ways between Tidegate and the other clients, in every codec.

use harness::{Codec, Isolation, Kafka, MockCluster, Peer, PeerKind, Record, Result, Topic};
use tidegate::{Client, Compression};

use super::{as_record, read_all};

const DAY: i64 = 24 * 60 * 60 * 1000;
const LONG_AGO: i64 = 1_600_000_000_000;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn records_cross_between_tidegate_and_java() -> Result<()> {
    cross_on_kafka(PeerKind::Java).await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn records_cross_between_tidegate_and_librdkafka() -> Result<()> {
    cross_on_kafka(PeerKind::Librdkafka).await
}

#[deadline::test]
#[ignore = "needs the librdkafka peer"]
async fn records_cross_on_the_mock_cluster_of_librdkafka() -> Result<()> {
    let mock = MockCluster::start(3).await?;
    let client = Client::connect(mock.bootstrap()).await?;
    let peer = Peer::start(PeerKind::Librdkafka, mock.bootstrap()).await?;
    for codec in Codec::ALL {
        let topic = format!("{codec:?}");
        mock.create_topic(&topic, 2).await?;
        cross(&client, &peer, &topic, codec).await?;
    }
    Ok(client.close().await?)
}

async fn cross_on_kafka(kind: PeerKind) -> Result<()> {
    let kafka = Kafka::shared()?;
    let client = Client::connect(kafka.bootstrap()).await?;
    let peer = kafka.peer(kind).await?;
    for codec in Codec::ALL {
        // Retention would take the old timestamps at their word.
        let topic =
            Topic::unique("interop").partitions(2).replication(3).config("retention.ms", -1);
        cross(&client, &peer, &kafka.admin().create_topic(topic).await?, codec).await?;
    }
    Ok(client.close().await?)
}

/// Tidegate writes partition 0 and the peer partition 1. Then each reads both.
async fn cross(client: &Client, peer: &Peer, topic: &str, codec: Codec) -> Result<()> {
    let (ours, theirs) = (awkward_records(topic, 0), awkward_records(topic, 1));
    produce(client, &ours, codec).await?;
    peer.produce(&theirs, codec).await?;

    let expected = [ours, theirs].concat();
    let read_by_us = read_all(client, topic).await?.iter().map(as_record).collect();
    let read_by_them = peer.consume(topic, Isolation::ReadCommitted).await?;
    for (reader, read) in [("Tidegate", read_by_us), ("the peer", read_by_them)] {
        assert_eq!(read.len(), expected.len(), "records read by {reader} in {codec:?}");
        for (index, (read, expected)) in read.iter().zip(&expected).enumerate() {
            assert!(read == expected, "record {index} differs as read by {reader} in {codec:?}");
        }
    }
    Ok(())
}

fn awkward_records(topic: &str, partition: i32) -> Vec<Record> {
    let at = |timestamp| Record::to(topic).partition(partition).timestamp(timestamp);
    let mut records = vec![
        at(LONG_AGO).key("key").value("value"),
        at(LONG_AGO).key("tombstone"),
        at(LONG_AGO).value("no key"),
        at(LONG_AGO),
        at(LONG_AGO).key("").value(""),
        at(LONG_AGO).key([0, 0xff, b'\n']).value(Vec::from_iter(0..=255)),
        at(LONG_AGO)
            .header("a", "1")
            .header("b", "")
            .header("a", "2")
            .null_header("a")
            .header("ü", [0xff]),
        at(LONG_AGO + 400 * DAY).value("further ahead than 32 bits of milliseconds reach"),
        at(LONG_AGO - 400 * DAY).value("out of order"),
        at(1).value("the dawn of time"),
        at(LONG_AGO).value("longer than one block of any codec ".repeat(6000)),
    ];
    records.extend(
        (0..200).map(|n| at(LONG_AGO + n).key(format!("key {n}")).value(format!("value {n}"))),
    );
    records
        .into_iter()
        .zip(0..)
        .map(|(record, offset)| Record { offset: Some(offset), ..record })
        .collect()
}

async fn produce(client: &Client, records: &[Record], codec: Codec) -> Result<()> {
    let compression = match codec {
        Codec::None => Compression::None,
        Codec::Gzip => Compression::Gzip,
        Codec::Snappy => Compression::Snappy,
        Codec::Lz4 => Compression::Lz4,
        Codec::Zstd => Compression::Zstd,
    };
    let producer = client.producer().compression(compression).build().await?;
    for from in records {
        let mut record =
            tidegate::Record::to(&from.topic).key(from.key.as_deref()).value(from.value.as_deref());
        record = record.partition(from.partition.unwrap()).timestamp(from.timestamp.unwrap());
        for (name, value) in &from.headers {
            record = record.header(name, value.as_deref());
        }
        producer.send(record).await?;
    }
    Ok(producer.flush().await?)
}
