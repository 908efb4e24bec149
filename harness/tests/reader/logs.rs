//! Logs that the broker rewrites, and topics that change.

use harness::{Codec, Isolation, Kafka, PeerKind, Record, Resource, Result, Topic};
use tidegate::{End, ErrorKind, Position, Reset, Start};

use super::support::*;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_compacted_log_reads_as_the_java_client_reads_it() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = Topic::unique("compacted").replication(1).config("cleanup.policy", "compact");
    let topic = topic.config("segment.ms", 1).config("min.cleanable.dirty.ratio", 0);
    let topic = kafka.admin().create_topic(topic).await?;
    let java = kafka.peer(PeerKind::Java).await?;
    // Each batch but the last loses its final record to the next. The last is never cleaned.
    for keys in [&["a", "b"][..], &["b"], &["c", "b"], &["b"], &["d"]] {
        let records = keys.iter().map(|key| Record::to(&topic).key(*key).value("0"));
        java.produce(&Vec::from_iter(records), Codec::Gzip).await?;
    }
    let left = async || java.consume(&topic, Isolation::ReadCommitted).await;
    eventually(async || Ok(left().await?.len() == 4)).await?;

    let client = connect(kafka.bootstrap()).await?;
    for start in 0..7 {
        let reader = client.reader(&topic, Position::new(start).into()).until(End::Latest);
        let mut merged = reader.build().await?.merged();
        for offset in [0, 3, 5, 6].into_iter().filter(|offset| *offset >= start) {
            assert_eq!(next(&mut merged).await.unwrap()?.offset(), offset);
        }
        assert!(next(&mut merged).await.is_none());
    }
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_position_that_retention_has_passed_is_an_error_or_is_reset() -> Result<()> {
    let kafka = Kafka::shared()?;
    let (admin, java) = (kafka.admin(), kafka.peer(PeerKind::Java).await?);
    let topic = Topic::unique("retention").replication(1).config("segment.ms", 1);
    let topic = admin.create_topic(topic).await?;
    write(&java, &topic, 0, 0..5).await?;
    write(&java, &topic, 0, 5..8).await?;

    let client = connect(kafka.bootstrap()).await?;
    let reader = || client.reader(&topic, Start::BeforeEnd(8));
    let (strict, lenient) =
        (reader().build().await?, reader().reset(Reset::Earliest).build().await?);
    admin.set_config(Resource::Topic(&topic), "retention.bytes", 1).await?;
    eventually(async || Ok(admin.start_offsets(&topic).await? == [5])).await?;

    let error = next(&mut strict.merged()).await.unwrap().unwrap_err();
    assert_eq!((error.kind(), error.offset()), (ErrorKind::OutOfRange, Some(0)));
    assert_next(&mut lenient.merged(), 5..8).await?;
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn an_added_partition_is_read_from_its_beginning() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("grown")).await?;
    let client = connect(kafka.bootstrap()).await?;
    let mut merged = client.reader(&topic, Start::Latest).build().await?.merged();

    kafka.admin().add_partitions(&topic, 2).await?;
    write(&kafka.peer(PeerKind::Java).await?, &topic, 1, 0..3).await?;
    assert_next(&mut merged, 0..3).await?;
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_recreated_topic_is_an_error_or_is_read_from_its_beginning() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("recreated")).await?;
    write(&kafka.peer(PeerKind::Java).await?, &topic, 0, 0..2).await?;
    let client = connect(kafka.bootstrap()).await?;
    let reader = || client.reader(&topic, Start::Earliest);
    let mut strict = reader().build().await?.merged();
    let mut lenient = reader().reset(Reset::Latest).build().await?.merged();
    assert_next(&mut strict, 0..2).await?;
    assert_next(&mut lenient, 0..2).await?;

    kafka.admin().delete_topic(&topic).await?;
    kafka.admin().create_topic(Topic::named(&topic)).await?;
    write(&kafka.peer(PeerKind::Java).await?, &topic, 0, 10..15).await?;
    assert_eq!(next(&mut strict).await.unwrap().unwrap_err().kind(), ErrorKind::Diverged);
    assert_next(&mut lenient, 10..15).await?;
    Ok(client.close().await?)
}
