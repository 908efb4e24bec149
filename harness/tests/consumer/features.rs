use std::time::Duration;

use harness::{Kafka, Protocol, Result, Topic};
use tidegate::consumer::{ConsumerBuilder, Topics};
use tidegate::{Client, Config, End, ErrorKind, Start};

use super::support::{Setup, eventually, membership};
use super::worker::{Handled, Worker};

under_each_protocol!(
    [kip_848: Consumer, classic: CooperativeSticky]
    a_consumer_with_an_end_waits_for_the_partitions_of_a_dead_member,
    a_consumer_with_an_end_and_no_partition_ends,
    a_static_member_returns_without_a_rebalance,
    an_offset_of_a_deleted_topic_does_not_land_on_its_successor,
    a_pattern_takes_in_new_topics_and_partitions_from_their_beginning
);

/// Acknowledges everything up to the end, and says how much that was.
async fn read_to_the_end(consumer: ConsumerBuilder) -> Result<usize> {
    let mut input = consumer.until(End::Latest).build().await?.merged();
    let mut count = 0;
    while let Some((_, ack)) = input.recv().await? {
        count += 1;
        ack.done();
    }
    Ok(count)
}

async fn a_consumer_with_an_end_waits_for_the_partitions_of_a_dead_member(
    protocol: Protocol,
) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup =
        Setup::new(&kafka, protocol, 1).await?.session(&kafka, Duration::from_secs(3)).await?;
    setup.fill(10).await?;
    let dead = Worker::start(&setup, &Handled::new(1, 10)).await?;
    eventually(|| dead.partitions() == 1).await;
    drop(dead);

    let client = setup.client().await?;
    assert_eq!(read_to_the_end(setup.consumer(&client)).await?, 10);
    client.close().await?;
    assert_eq!(setup.committed(&kafka).await?, [10]);
    Ok(())
}

async fn a_consumer_with_an_end_and_no_partition_ends(protocol: Protocol) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 1).await?;
    setup.fill(10).await?;
    let client = setup.client().await?;
    let mut owner = setup.consumer(&client).build().await?;
    let _held = owner.next().await?;
    assert_eq!(read_to_the_end(setup.consumer(&client)).await?, 0);
    Ok(client.close().await?)
}

async fn a_static_member_returns_without_a_rebalance(protocol: Protocol) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 2).await?;
    let (first, other, again) =
        (setup.client().await?, setup.client().await?, setup.client().await?);
    let _first = setup.consumer(&first).instance_id("one").build().await?;
    eventually(|| membership(&first).partitions() == 2).await;
    let _other = setup.consumer(&other).instance_id("other").build().await?;
    eventually(|| membership(&other).partitions() == 1).await;
    let before = membership(&other);

    first.close().await?;
    let mut returned = setup.consumer(&again).instance_id("one").build().await?;
    assert!(returned.next().await?.is_some());
    assert_eq!(membership(&again).epoch(), before.epoch());
    assert_eq!(membership(&other).rebalances(), before.rebalances());

    // Under KIP-848 the id stays with its holder, and under the classic protocol it is taken over.
    let _twin = setup.consumer(&other).instance_id("one").build().await?;
    if protocol == Protocol::Consumer {
        let is_refused = |error: &str| error.contains("UNRELEASED_INSTANCE_ID");
        eventually(|| {
            other.stats().groups().iter().any(|it| it.last_error().is_some_and(is_refused))
        })
        .await;
    } else {
        let error = loop {
            if let Err(error) = returned.next().await {
                break error;
            }
        };
        assert_eq!(error.kind(), ErrorKind::Fenced, "{error}");
    }
    tokio::try_join!(other.close(), again.close())?;
    Ok(())
}

async fn an_offset_of_a_deleted_topic_does_not_land_on_its_successor(
    protocol: Protocol,
) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 1).await?;
    setup.fill(1).await?;
    let client = setup.client().await?;
    // At its end it fetches no more, so only the commit can find out.
    let mut input = setup.consumer(&client).until(End::Latest).build().await?.merged();
    let (_, ack) = input.recv().await?.expect("there is a record");
    assert!(input.recv().await?.is_none());

    kafka.admin().delete_topic(&setup.topic).await?;
    kafka.admin().create_topic(Topic::named(&setup.topic)).await?;
    ack.done();
    // It has nothing to commit if the assignment has ended already.
    let outcome = input.commit().await;
    assert_eq!(setup.committed(&kafka).await?, [0], "{outcome:?}");
    Ok(())
}

async fn a_pattern_takes_in_new_topics_and_partitions_from_their_beginning(
    protocol: Protocol,
) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 1).await?;
    let config =
        Config::new(&setup.bootstrap).metadata_max_age(Duration::from_millis(500)).rack("rack-1");
    let client = Client::connect(config).await?;
    let pattern = Topics::matching(format!("{}(-.*)?", setup.topic));
    let mut input = setup.consumer_of(&client, pattern).build().await?.merged();

    kafka.admin().add_partitions(&setup.topic, 2).await?;
    Setup { partitions: 2, ..setup.clone() }.fill(1).await?;
    let topic = kafka.admin().create_topic(Topic::named(&format!("{}-new", setup.topic))).await?;
    Setup { topic: topic.clone(), ..setup.clone() }.fill(1).await?;

    let mut seen = Vec::new();
    while seen.len() < 3
        && let Some((message, ack)) = input.recv().await?
    {
        seen.push((message.topic().to_owned(), message.partition()));
        ack.done();
    }
    seen.sort();
    assert_eq!(seen, [(setup.topic.clone(), 0), (setup.topic, 1), (topic, 0)]);
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn kip_848_is_the_default_and_an_unknown_server_assignor_is_an_error() -> Result<()> {
    let setup = Setup::new(&Kafka::shared()?, Protocol::Consumer, 1).await?;
    let client = setup.client().await?;
    let consumer = client.consumer(&setup.group, &setup.topic, Start::Earliest);
    let mut default = consumer.clone().build().await?;
    assert!(default.next().await?.is_some() && !membership(&client).is_classic());

    let error = consumer.server_assignor("lottery").build().await?.next().await.unwrap_err();
    assert!(error.to_string().contains("lottery"), "{error}");
    Ok(client.close().await?)
}
