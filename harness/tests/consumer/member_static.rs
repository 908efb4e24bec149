//! Static members that restart.

use harness::{Kafka, Protocol, Result, Topic};

use super::support::{Setup, eventually, membership};

under_each_protocol!(a_static_member_that_restarts_with_another_topic_reads_only_that);

/// Runs instance `one` until it has every partition, and closes it.
async fn run_first_instance(setup: &Setup) -> Result<()> {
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
    run_first_instance(&setup).await?;

    let client = setup.client().await?;
    let mut again = setup.consumer_of(&client, &other).instance_id("one").build().await?;
    let assigned = again.next().await?.expect("the consumer has no end");
    assert_eq!(assigned.topic_partition().topic(), other);
    drop(assigned);
    Ok(client.close().await?)
}
