//! Sessions, followers and changes of leader.

use harness::{Api, Codec, Kafka, PeerKind, Proxy, Record, Result, Topic};
use tidegate::{Config, End, ErrorKind, Reset, Start};

use super::support::*;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_small_budget_reads_everything_past_a_stalled_partition_and_a_moving_leader() -> Result<()>
{
    const BUDGET: usize = 256 << 10;
    const COUNT: i64 = 1000;
    let kafka = Kafka::shared()?;
    let layout = Topic::unique("budget").assignment([[1, 2], [1, 2], [1, 2], [2, 1]]);
    let topic = kafka.admin().create_topic(layout).await?;
    let java = kafka.peer(PeerKind::Java).await?;
    for partition in 0..4 {
        let record = |n| Record::to(&topic).partition(partition).value(format!("{n:500}"));
        java.produce(&Vec::from_iter((0..COUNT).map(record)), Codec::None).await?;
    }

    let client = connect(kafka.bootstrap()).await?;
    let reader = client.reader(&topic, Start::Earliest).until(End::Latest).budget(BUDGET);
    let mut reader = reader.build().await?;
    let mut stalled = reader.next().await?.unwrap().resume();
    let mut moving = reader.next().await?.unwrap().resume();
    assert_next(&mut moving, 0..COUNT / 2).await?;
    kafka.admin().move_leader(&topic, 1, 2).await?;
    assert_next(&mut moving, COUNT / 2..COUNT).await?;
    assert_eq!(numbers(&mut reader.merged(), usize::MAX).await?.len() as i64, 2 * COUNT);

    let stats = client.stats();
    assert!(stats.inputs()[0].budget_used() <= BUDGET, "{stats}");
    assert_eq!(stalled.lag(), Some(COUNT as u64));
    assert_next(&mut stalled, 0..COUNT).await?;
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_session_spares_idle_partitions_and_outlives_a_cut_connection() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("session").assignment([[1]; 30])).await?;
    let (java, proxy) = (kafka.peer(PeerKind::Java).await?, Proxy::new());
    let client =
        tidegate::Client::connect(Config::new(kafka.bootstrap()).dialer(proxy.dialer())).await?;
    let mut merged = client.reader(&topic, Start::Latest).build().await?.merged();

    for n in 0..6 {
        match n {
            1 => proxy.cut_all(),
            3 => proxy.reset_counts(),
            _ => {}
        }
        write(&java, &topic, n as i32, n..n + 1).await?;
        assert_next(&mut merged, n..n + 1).await?;
    }
    // Each partition that a request lists takes over thirty bytes.
    let counts = proxy.counts();
    assert!(counts.request_bytes < counts.of(Api::FETCH).total * 200, "{counts:?}");
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn records_come_from_the_replica_in_the_clients_rack() -> Result<()> {
    const SIZE: usize = 200_000;
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("rack").assignment([[1, 2, 3]])).await?;
    let record = Record::to(&topic).value(format!("{}7", " ".repeat(SIZE)));
    kafka.peer(PeerKind::Java).await?.produce(&[record], Codec::None).await?;

    let proxy = Proxy::new();
    let client =
        connect(Config::new(kafka.bootstrap()).rack("rack-3").dialer(proxy.dialer())).await?;
    assert_next(&mut client.reader(&topic, Start::Earliest).build().await?.merged(), 7..8).await?;
    let served =
        |broker| anyhow::Ok(proxy.counts_at(kafka.address(broker)?).reply_bytes >= SIZE as u64);
    assert_eq!([served(1)?, served(2)?, served(3)?], [false, false, true]);
    Ok(client.close().await?)
}

#[deadline::test(timeout = harness::QUEUED_TIMEOUT)]
#[ignore = "needs Java"]
async fn an_unclean_election_is_noticed_though_the_log_has_grown_back() -> Result<()> {
    let kafka =
        Kafka::builder().brokers(2).property("broker.session.timeout.ms", 2500).start().await?;
    let (admin, java) = (kafka.admin(), kafka.peer(PeerKind::Java).await?);
    let topic = admin.create_topic(Topic::unique("unclean").assignment([[2, 1]])).await?;
    write(&java, &topic, 0, 0..3).await?;
    kafka.stop(1).await?;
    write(&java, &topic, 0, 3..6).await?;

    let client = connect(kafka.bootstrap()).await?;
    let mut strict = client.reader(&topic, Start::Earliest).build().await?.merged();
    assert_next(&mut strict, 0..5).await?;
    let saved = next(&mut strict).await.unwrap()?.next_position();

    kafka.kill(2).await?;
    kafka.restart(1).await?;
    admin.elect_unclean(&topic, 0).await?;
    write(&java, &topic, 0, 13..20).await?;

    let error = next(&mut strict).await.unwrap().unwrap_err();
    assert_eq!((error.kind(), error.offset()), (ErrorKind::Diverged, Some(6)), "{error}");
    let resumed = client.reader(&topic, saved.into()).reset(Reset::Latest).build().await?;
    assert_next(&mut resumed.merged(), 13..20).await?;
    Ok(client.close().await?)
}
