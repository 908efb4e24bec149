use std::time::Duration;

use harness::{Result, Topic};
use tidegate::{Client, ErrorKind};
use tidegate_testkit::{Cluster, Record};

use super::{Setup, accept, first_deliveries, next, take};

const JAVA_ANSWERS: [&str; 5] = ["ACCEPT", "RELEASE", "RENEW", "ACCEPT", "REJECT"];

#[deadline::test]
#[ignore = "needs Kafka"]
async fn members_share_one_partition_with_each_other_and_with_java() -> Result<()> {
    let setup = Setup::with_records(20).await?;
    let (mut first, mut second) = (setup.builder().build().await?, setup.other_member().await?);
    let (of_first, of_second) = (take(&mut first, 3).await?, take(&mut second, 4).await?);
    let arguments = [&[&*setup.group, &*setup.topic][..], &JAVA_ANSWERS].concat();
    assert_eq!(setup.kafka.tool("ShareTaker", &arguments).await?, "7 1\n8 1\n8 2\n8 2\n9 1\n");
    assert_eq!(accept(of_first).await?, first_deliveries(0..3));
    assert_eq!(accept(of_second).await?, first_deliveries(3..7));
    let rest = accept(take(&mut second, 10).await?).await?;
    assert_eq!(Vec::from_iter(rest.iter().map(|it| it.0)), Vec::from_iter(10..20));
    setup.await_caught_up().await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn the_test_cluster_serves_java_and_its_tool_as_kafka_does() -> Result<()> {
    let cluster = Cluster::builder().brokers(2).topic("jobs", 1).start().await?;
    cluster.configure_group("workers", "share.auto.offset.reset", "earliest");
    cluster.append("jobs", 0, (0..20).map(|number| Record::new(number.to_string())));
    let bootstrap = ["--bootstrap-server", &cluster.bootstrap()];
    let arguments = [&bootstrap[..], &["workers", "jobs"], &JAVA_ANSWERS].concat();
    assert_eq!(harness::tool("ShareTaker", &arguments).await?, "0 1\n1 1\n1 2\n1 2\n2 1\n");
    assert_eq!((cluster.locked_records("workers"), cluster.members("workers").len()), (0, 0));

    let arguments = [&bootstrap[..], &["--describe", "--group", "workers"]].concat();
    let table = harness::tool(super::admin::TOOL, &arguments).await?;
    assert!(Vec::from_iter(table.split_whitespace()).ends_with(&["3", "17"]), "{table}");
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn one_slot_serves_partitions_on_three_brokers_evenly() -> Result<()> {
    let leaders = harness::Kafka::shared()?.brokers().into_iter().cycle().take(6);
    let setup =
        Setup::new(Topic::unique("jobs").assignment(leaders.map(|leader| [leader]))).await?;
    for partition in 0..6 {
        setup.fill(partition, 100).await?;
    }
    let mut jobs = setup.builder().max_in_progress(1).build().await?;
    let mut served = [0; 6];
    while served.contains(&0) || served.iter().sum::<i32>() < 180 {
        let (message, ack) = next(&mut jobs).await?;
        assert_eq!(setup.stats().buffered(), 0);
        served[message.partition() as usize] += 1;
        ack.accept().await?;
    }
    assert!(served.iter().all(|&count| count < 100), "{served:?}");
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_clean_stop_finishes_what_was_acquired_and_wastes_no_attempt() -> Result<()> {
    let setup = Setup::with_records(200).await?;
    let (mut jobs, mut handled) = (setup.builder().max_in_progress(20).build().await?, 0);
    while let Some((_, ack)) = jobs.recv().await? {
        handled += 1;
        if handled == 40 {
            setup.client.stop(Duration::from_secs(30));
            // The acknowledgements that follow are for a partition that it is no longer assigned.
            let describe = || setup.client.admin().describe_groups([&setup.group]);
            while !describe().await.single()?.members()[0].assignment().is_empty() {}
        }
        ack.accept();
    }
    setup.client.close().await?;
    let rest = take(&mut setup.other_member().await?, 200 - handled).await?;
    assert_eq!(accept(rest).await?, first_deliveries(handled as i64..200));
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_record_that_outlasts_the_grace_goes_to_the_next_member_at_once() -> Result<()> {
    let setup = Setup::with_records(1).await?;
    let mut jobs = setup.builder().build().await?;
    let _unfinished = next(&mut jobs).await?;
    setup.client.stop(Duration::from_millis(100));
    tokio::time::timeout(Duration::from_secs(1), setup.client.close()).await?.unwrap_err();
    let mut other = setup.other_member().await?;
    let again = tokio::time::timeout(Duration::from_secs(15), take(&mut other, 1)).await??;
    assert_eq!(accept(again).await?, [(0, 2)]);
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_moved_leader_fails_the_old_acks_and_delivers_again() -> Result<()> {
    let setup = Setup::with_records(1).await?;
    let (admin, mut jobs) = (setup.kafka.admin(), setup.builder().build().await?);
    let (_, ack) = next(&mut jobs).await?;
    let leader = admin.leader(&setup.topic, 0).await?;
    admin.move_leader(&setup.topic, 0, leader % 3 + 1).await?;
    let (message, again) = next(&mut jobs).await?;
    assert_eq!((message.offset(), ack.accept().await.unwrap_err().kind()), (0, ErrorKind::Revoked));
    again.accept().await?;
    setup.await_caught_up().await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_consumer_group_is_not_joined() -> Result<()> {
    let setup = Setup::with_records(1).await?;
    let client = Client::connect(setup.kafka.bootstrap()).await?;
    let consumer = client.consumer(&setup.group, &setup.topic, tidegate::Start::Earliest);
    let mut consumer = consumer.build().await?;
    let _partition = consumer.next().await?;
    let error = setup.builder().build().await?.recv().await.unwrap_err();
    assert!(error.to_string().contains("a group of another type"), "{error}");
    Ok(())
}
