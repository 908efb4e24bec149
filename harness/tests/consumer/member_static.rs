//! Static members that restart.

use harness::{Kafka, Protocol, Result, Topic};

use super::support::{Setup, eventually, membership};

under_each_protocol!(
    a_static_member_that_restarts_with_another_topic_reads_only_that,
    a_static_member_that_restarts_takes_in_new_partitions_and_topics
);

/// Runs instance `one` until it has every partition, and closes it.
async fn run_instance(setup: &Setup) -> Result<()> {
    let client = setup.client().await?;
    let _first = setup.consumer(&client).instance_id("one").build().await?;
    eventually(|| membership(&client).partitions() == setup.partitions).await;
    Ok(client.close().await?)
}

async fn a_static_member_that_restarts_with_another_topic_reads_only_that(
    protocol: Protocol,
) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 1).await?;
    let other = kafka.admin().create_topic(Topic::unique("other")).await?;
    run_instance(&setup).await?;

    let client = setup.client().await?;
    let mut again = setup.consumer_of(&client, &other).instance_id("one").build().await?;
    let assigned = again.next().await?.expect("the consumer has no end");
    assert_eq!(assigned.topic_partition().topic(), other);
    drop(assigned);
    Ok(client.close().await?)
}

async fn a_static_member_that_restarts_takes_in_new_partitions_and_topics(
    protocol: Protocol,
) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 1).await?;
    let other = kafka.admin().create_topic(Topic::unique("other").partitions(1)).await?;
    run_instance(&setup).await?;
    kafka.admin().add_partitions(&setup.topic, 2).await?;
    run_instance(&Setup { partitions: 2, ..setup.clone() }).await?;

    let client = setup.client().await?;
    let _again =
        setup.consumer_of(&client, [&setup.topic, &other]).instance_id("one").build().await?;
    eventually(|| membership(&client).partitions() == 3).await;
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_static_member_that_restarts_during_a_hand_over_brings_the_second_round() -> Result<()> {
    let setup = Setup::new(&Kafka::shared()?, Protocol::CooperativeSticky, 4).await?;
    let (first, other, again) =
        (setup.client().await?, setup.client().await?, setup.client().await?);
    let mut consumer = setup.consumer(&first).instance_id("one").build().await?;
    let mut held = Vec::new();
    while held.len() < 4 {
        held.push(consumer.next().await?.expect("the consumer has no end").resume());
    }
    let _other = setup.consumer(&other).build().await?;
    eventually(|| held.iter().any(|partition| partition.lease().ending().is_some())).await;

    let _again = setup.consumer(&again).instance_id("one").build().await?;
    eventually(|| [&again, &other].iter().all(|client| membership(client).partitions() == 2)).await;
    tokio::try_join!(other.close(), again.close())?;
    Ok(())
}
