use std::time::{SystemTime, UNIX_EPOCH};

use harness::{Codec, Kafka, PeerKind, Record, Result, Topic, TransactionEnd, unique};
use tidegate::admin::{Admin, CommittedOffset, OffsetSpec};
use tidegate::{Client, ErrorCode, ErrorKind, Isolation, Position, Start};

use super::{eventually, partition, shared, tool};

#[deadline::test]
#[ignore = "needs Kafka"]
async fn every_start_is_resolved_and_lag_stops_at_an_open_transaction() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let topic = kafka.admin().create_topic(Topic::unique("starts").assignment([[1], [2]])).await?;
    let (java, p) = (kafka.peer(PeerKind::Java).await?, partition(&topic, 1));
    let now = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis())?;
    let record = |second: i64| Record::to(&topic).partition(1).timestamp(now + 1000 * second);
    java.produce(&Vec::from_iter((0..10).map(record)), Codec::None).await?;
    let id = unique("open");
    java.transact(&id, &[record(10), record(11)], Codec::None, TransactionEnd::Open).await?;

    let cuts = [(p.clone(), Position::new(2)), (partition(&topic, 0), Position::new(1))];
    let deleted = Vec::from_iter(admin.delete_records(cuts).await);
    assert_eq!(deleted[0].1.clone()?, Position::new(2));
    assert_eq!(deleted[1].1.as_ref().unwrap_err().kind(), ErrorKind::OutOfRange);
    assert_eq!(kafka.admin().start_offsets(&topic).await?, [0, 2]);

    let uncommitted = admin.clone().isolation(Isolation::ReadUncommitted);
    let find = async |admin: &Admin, start| {
        admin.list_offsets([(p.clone(), start)]).await.single().map(Position::offset)
    };
    for (start, stable, any) in [
        (Start::Earliest, 2, 2),
        (Start::Latest, 10, 12),
        (Start::BeforeEnd(3), 7, 9),
        (Start::BeforeEnd(u64::MAX), 2, 2),
        (Start::Time(now + 4500), 5, 5),
        (Start::Time(now + 10_500), 10, 11),
        (Start::Time(i64::MAX), 10, 12),
        (Start::Time(-1), 2, 2),
        (Start::At(Position::new(11)), 11, 11),
    ] {
        let found = (find(&admin, start).await?, find(&uncommitted, start).await?);
        assert_eq!(found, (stable, any), "{start:?}");
    }
    for offset in [1, 13] {
        let error = find(&admin, Position::new(offset).into()).await.unwrap_err();
        assert!(error.to_string().contains("runs from 2 to 12"), "{error}");
    }

    let group = unique("behind");
    kafka.admin().commit(&group, &topic, 1, 4).await?;
    let lag = async |admin: &Admin| Ok(admin.lag([&group]).await.single()?.total()?);
    assert_eq!((lag(&admin).await?, lag(&uncommitted).await?), (6, 8));
    java.transact(&id, &[], Codec::None, TransactionEnd::Commit).await?;
    eventually(9, async || lag(&admin).await).await
}

pub(crate) async fn set_a_groups_offsets(kafka: &Kafka, admin: &Admin) -> Result<(String, String)> {
    let topic = Topic::unique("commits").partitions(2).replication(1);
    let (topic, group) = (kafka.admin().create_topic(topic).await?, unique("commits"));
    assert!(admin.committed_offsets(&group).await?.is_empty());

    let noted = CommittedOffset::from(Position::new(7).with_leader_epoch(0)).with_metadata("note");
    let offsets = [noted, Position::new(0).into(), Position::new(1).into()];
    let offsets = Vec::from_iter((0..).map(|index| partition(&topic, index)).zip(offsets));
    let results = admin.commit_offsets(&group, offsets.clone()).await;
    let kinds = Vec::from_iter(results.into_iter().map(|(_, r)| r.err().map(|e| e.kind())));
    assert_eq!(kinds, [None, None, Some(ErrorKind::UnknownTopic)]);

    assert_eq!(kafka.admin().committed(&group, &topic).await?, [(0, 7), (1, 0)].into());
    assert_eq!(Vec::from_iter(admin.committed_offsets(&group).await?), offsets[..2]);
    // A commit past the end is not a negative lag.
    assert_eq!(admin.lag([&group]).await.single()?.total()?, 0);
    Ok((topic, group))
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn offsets_are_set_read_and_deleted() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let (topic, group) = set_a_groups_offsets(&kafka, &admin).await?;
    admin.delete_offsets(&group, [partition(&topic, 0)]).await.all()?;
    assert_eq!(kafka.admin().committed(&group, &topic).await?, [(1, 0)].into());

    let missing = admin.delete_offsets(&unique("missing"), [partition(&topic, 0)]).await.single();
    assert_eq!(missing.unwrap_err().code(), Some(ErrorCode::GROUP_ID_NOT_FOUND));
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn the_highest_timestamp_is_where_kafkas_tool_finds_it() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let topic = Topic::unique("stamped").partitions(2).config("retention.ms", -1);
    let topic = kafka.admin().create_topic(topic).await?;
    let producer = Client::connect(kafka.bootstrap()).await?.producer().build().await?;
    for time in [1000, 3000, 2000] {
        producer.send(tidegate::Record::to(&topic).partition(0).timestamp(time)).await?.await?;
    }
    let found = admin.find_offsets(OffsetSpec::MaxTimestamp, [0, 1].map(|p| partition(&topic, p)));
    let found = found.await.all()?;
    assert_eq!(found[0].1.map(|it| (it.offset(), it.timestamp())), Some((1, Some(3000))));
    assert_eq!(found[1].1, None);
    let printed = tool(&kafka, "GetOffsetShell", &format!("--topic {topic} --time -3")).await?;
    assert_eq!(printed.trim(), format!("{topic}:0:1"));
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn the_offsets_of_tiered_storage_are_where_kafkas_tool_finds_them() -> Result<()> {
    let kafka = Kafka::builder().tiered_storage().start_out_of_turn().await?;
    let client = Client::connect(kafka.bootstrap()).await?;
    let (admin, producer) = (client.admin(), client.producer().build().await?);
    let topic = Topic::unique("tiered").config("remote.storage.enable", true);
    let topic = topic.config("segment.bytes", 1 << 20).config("local.retention.bytes", 1);
    let topic = kafka.admin().create_topic(topic).await?;
    // Each fills a segment, and the last segment stays on the broker.
    for _ in 0..3 {
        producer.send(tidegate::Record::to(&topic).value(vec![0; 600_000])).await?.await?;
    }
    kafka.await_local_start(1, (&topic, 0), 2).await?;

    for (spec, time) in [
        (OffsetSpec::EarliestLocal, -4),
        (OffsetSpec::LatestTiered, -5),
        (OffsetSpec::EarliestPendingUpload, -6),
    ] {
        let found = admin.find_offsets(spec, [partition(&topic, 0)]).await.single()?.unwrap();
        let printed =
            tool(&kafka, "GetOffsetShell", &format!("--topic {topic} --time {time}")).await?;
        assert_eq!(printed.trim(), format!("{topic}:0:{}", found.offset()), "{spec:?}");
        assert!(found.offset() > 0, "{spec:?}");
    }
    Ok(())
}
