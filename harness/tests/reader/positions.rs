//! Starts, ends and isolation, over what the Java client wrote.

use harness::{Codec, Kafka, PeerKind, Result, Topic, TransactionEnd, unique};
use tidegate::{End, ErrorKind, Isolation, Position, Start, TopicPartition};

use super::support::*;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn every_start_and_end_finds_its_offset() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = Topic::unique("starts").partitions(2).config("retention.ms", -1);
    let topic = kafka.admin().create_topic(topic).await?;
    let stamped = numbered(&topic, 0, 0..10).into_iter().zip(0..);
    let records: Vec<_> = stamped.map(|(record, n)| record.timestamp(1000 + n * 10)).collect();
    kafka.peer(PeerKind::Java).await?.produce(&records, Codec::Lz4).await?;
    kafka.admin().delete_records(&topic, 0, 2).await?;

    let client = connect(kafka.bootstrap()).await?;
    for (start, end, expected) in [
        (Start::Earliest, End::Latest, 2..10),
        (Start::Latest, End::Latest, 0..0),
        (Start::BeforeEnd(3), End::Latest, 7..10),
        (Start::BeforeEnd(99), End::Latest, 2..10),
        (Start::Time(1045), End::Time(1080), 5..8),
        (Start::Time(0), End::Time(9999), 2..10),
        (Start::Time(9999), End::Latest, 0..0),
        (Start::At(Position::new(4).with_leader_epoch(0)), End::Latest, 4..10),
    ] {
        // A position in one partition is not in the other, which is empty.
        let reader = match start {
            Start::At(_) => client.reader(TopicPartition::new(&*topic, 0), start),
            _ => client.reader(&topic, start),
        };
        let mut merged = reader.until(end).build().await?.merged();
        assert_eq!(
            numbers(&mut merged, 99).await?,
            Vec::from_iter(expected),
            "{start:?} to {end:?}"
        );
    }
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn only_committed_records_are_read_and_an_open_transaction_is_the_end() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("isolation")).await?;
    let java = kafka.peer(PeerKind::Java).await?;
    let (first, second) = (unique("first"), unique("second"));
    let transact = async |id, numbers, end| {
        java.transact(id, &numbered(&topic, 0, numbers), Codec::Zstd, end).await
    };
    transact(&first, 0..2, TransactionEnd::Open).await?;
    transact(&second, 2..4, TransactionEnd::Commit).await?;
    transact(&first, 4..5, TransactionEnd::Abort).await?;
    transact(&first, 5..7, TransactionEnd::Commit).await?;
    let open = transact(&second, 7..8, TransactionEnd::Open).await?[0].offset;
    write(&java, &topic, 0, 8..9).await?;
    eventually(async || Ok(kafka.admin().stable_offsets(&topic).await?.pop() == open)).await?;

    let client = connect(kafka.bootstrap()).await?;
    let all = || client.reader(&topic, Start::Earliest).until(End::Latest);
    assert_eq!(numbers(&mut all().build().await?.merged(), 99).await?, [2, 3, 5, 6]);
    let uncommitted = all().isolation(Isolation::ReadUncommitted).build().await?;
    assert_eq!(numbers(&mut uncommitted.merged(), 99).await?, Vec::from_iter(0..9));

    // Beyond the last stable offset, and yet within the log.
    let behind_open = Start::At(Position::new(open.unwrap_or(0) + 1));
    let mut merged = client.reader(&topic, behind_open).until(End::Latest).build().await?.merged();
    assert!(merged.recv().await?.is_none());

    // From inside the aborted transaction, and on past the open one once that is aborted too.
    let mut tail = client.reader(&topic, Position::new(1).into()).build().await?.merged();
    assert_eq!(numbers(&mut tail, 4).await?, [2, 3, 5, 6]);
    assert!(tail.recv_backlog().await?.is_none());
    assert_eq!(tail.lag(), Some(0));
    transact(&second, 0..0, TransactionEnd::Abort).await?;
    assert_next(&mut tail, 8..9).await?;
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_start_that_is_not_of_this_log_fails_though_there_is_an_end() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("foreign-start")).await?;
    write(&kafka.peer(PeerKind::Java).await?, &topic, 0, 0..60).await?;

    let client = connect(kafka.bootstrap()).await?;
    for (start, expected) in [
        (Position::new(100), ErrorKind::OutOfRange),
        (Position::new(5).with_leader_epoch(7), ErrorKind::Diverged),
    ] {
        let reader = client.reader(&topic, start.into()).until(End::Latest).build().await?;
        let received = reader.merged().recv().await;
        assert_eq!(received.map(drop).map_err(|error| error.kind()), Err(expected));
    }
    Ok(client.close().await?)
}
