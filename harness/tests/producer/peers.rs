//! Other clients read what the producer writes, and agree on where keys go.

use harness::{Codec, Kafka, PeerKind, Topic, unique};
use tidegate::{Acks, Compression, KeyHash};

use super::*;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn keys_go_where_the_java_client_and_librdkafka_put_them() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic =
        kafka.admin().create_topic(Topic::unique("keys").partitions(7).replication(1)).await?;
    let client = Client::connect(kafka.bootstrap()).await?;
    let bytes = (0..=u8::MAX).cycle().step_by(37);
    let keys: Vec<Vec<u8>> =
        (0..400).map(|at| bytes.clone().skip(at).take(at % 23).collect()).collect();

    // librdkafka offers its own port of sarama's hash.
    for (peer, builder, empty_keys) in [
        (kafka.peer(PeerKind::Java).await?, client.producer(), true),
        (
            kafka.peer(PeerKind::Librdkafka).await?,
            client.producer().partitioner(KeyHash::Crc32),
            false,
        ),
        (
            kafka.peer(PeerKind::Librdkafka).await?.with("partitioner", "fnv1a"),
            client.producer().partitioner(KeyHash::Fnv1a),
            true,
        ),
    ] {
        let keys = || keys.iter().filter(|key| empty_keys || !key.is_empty());
        let theirs: Vec<_> =
            keys().map(|key| harness::Record::to(&topic).key(key.clone())).collect();
        let theirs = peer.produce(&theirs, Codec::None).await?;

        let producer = builder.build().await?;
        let ours: Result<Vec<_>, _> =
            keys().map(|key| producer.try_send(&Record::to(&topic).key(key))).collect();
        for (ours, theirs) in try_join_all(ours?).await?.iter().zip(theirs) {
            assert_eq!(Some(ours.partition()), theirs.partition, "{:?}", theirs.key);
        }
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn both_peers_read_odd_records_in_every_codec() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic =
        kafka.admin().create_topic(Topic::unique("codecs").config("retention.ms", -1)).await?;
    let client = Client::connect(kafka.bootstrap()).await?;
    let blank = || harness::Record::to(&topic).partition(0).timestamp(1_700_000_000_000);
    let samples = [
        blank(),
        blank().key("").value("").timestamp(1),
        blank().key("tombstone").header("h", "1").null_header("h").header("h", "").header("é", "2"),
        blank().value("several blocks ".repeat(20_000)).timestamp(1_600_000_000_000),
    ];

    let mut expected = Vec::new();
    let codecs = [
        Compression::None,
        Compression::Gzip,
        Compression::Snappy,
        Compression::Lz4,
        Compression::Zstd,
    ];
    for codec in codecs {
        let producer =
            client.producer().compression(codec).linger(Duration::from_secs(60)).build().await?;
        for sample in &samples {
            let record = Record::to(&topic).key(sample.key.as_ref()).value(sample.value.as_ref());
            let record = sample
                .headers
                .iter()
                .fold(record, |record, (name, value)| record.header(name, value.as_ref()));
            producer.send(record.timestamp(sample.timestamp.unwrap_or_default())).await?;
            expected
                .push(harness::Record { offset: Some(expected.len() as i64), ..sample.clone() });
        }
        producer.flush().await?;
    }
    for kind in [PeerKind::Java, PeerKind::Librdkafka] {
        let read = kafka.peer(kind).await?.consume(&topic, Isolation::ReadCommitted).await?;
        assert!(read == expected, "{kind:?} read something else");
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_topic_is_created_on_first_use_and_written_to_under_every_acks() -> Result<()> {
    let (kafka, topic) = (Kafka::shared()?, unique("acks"));
    let client = Client::connect(kafka.bootstrap()).await?;
    for (acks, offset) in [(Acks::All, Some(0)), (Acks::Leader, Some(1)), (Acks::None, None)] {
        let producer =
            client.producer().acks(acks).missing_topic_timeout(Duration::MAX).build().await?;
        assert_eq!(producer.send(Record::to(&topic).partition(0)).await?.await?.offset(), offset);
    }
    client.close().await?;
    while kafka.admin().end_offsets(&topic).await?[0] < 3 {}
    Ok(())
}
