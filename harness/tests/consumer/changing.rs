//! Inputs that change while they run, co-partitioned topics, and health.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Context;
use harness::{Fault, Kafka, Protocol, Proxy, Result, Topic};
use tidegate::consumer::Consumer;
use tidegate::{Client, Config, ErrorKind, Start, TopicPartition};

use super::support::{Setup, eventually, membership};

under_each_protocol!(
    [kip_848: Consumer, cooperative: CooperativeSticky, eager: Range]
    a_consumer_changes_its_topics_without_leaving
);
under_each_protocol!([kip_848: Consumer, classic: Range] co_partitioned_members_have_whole_sets_or_fail);

async fn a_consumer_changes_its_topics_without_leaving(protocol: Protocol) -> Result<()> {
    let kafka = Kafka::shared()?;
    let (old, new) =
        (Setup::new(&kafka, protocol, 1).await?, Setup::new(&kafka, protocol, 2).await?);
    tokio::try_join!(old.fill(1), new.fill(1))?;
    let client = old.client().await?;
    let consumer = old.consumer(&client).commit_interval(Duration::from_secs(600)).build().await?;
    let (control, mut input) = (consumer.control(), consumer.merged());
    let (_, ack) = input.recv().await?.context("it has ended")?;
    let member_id = membership(&client).member_id().to_owned();

    control.subscribe(&new.topic).await?;
    ack.lease().ended().await;
    ack.done();
    for _ in 0..2 {
        let (message, ack) = input.recv().await?.context("it has ended")?;
        assert_eq!(message.topic(), new.topic);
        ack.done();
    }
    assert_eq!(old.committed(&kafka).await?, [1]);
    let now = membership(&client);
    assert_eq!((now.member_id(), now.losses(), now.partitions()), (&*member_id, 0, 2));
    Ok(client.close().await?)
}

async fn co_partitioned_members_have_whole_sets_or_fail(protocol: Protocol) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 5).await?;
    let right = kafka.admin().create_topic(Topic::unique("right").partitions(5)).await?;
    let member = async |client: &Client| {
        let builder = setup.consumer_of(client, [&setup.topic, &right]).co_partitioned();
        builder.rebalance_timeout(Duration::from_secs(6)).build().await
    };
    let clients = [setup.client().await?, setup.client().await?];
    let (first, second) = (member(&clients[0]).await?, member(&clients[1]).await?);
    let counts = || clients.each_ref().map(|client| membership(client).partitions());
    eventually(|| matches!(counts(), [4, 6] | [6, 4])).await;
    for client in &clients {
        let stats = client.stats();
        let numbers =
            stats.inputs()[0].partitions().iter().map(|it| it.topic_partition().partition());
        assert_eq!(2 * BTreeSet::from_iter(numbers).len(), membership(client).partitions());
    }

    // This one takes partitions of one topic alone.
    let _third = setup.consumer(&setup.client().await?).build().await?;
    let error = tokio::select! {
        error = failure_of(first) => error,
        error = failure_of(second) => error,
    };
    assert!(
        error.kind() == ErrorKind::Config && error.to_string().contains("co-partitioned"),
        "{error}"
    );
    Ok(())
}

async fn failure_of(consumer: Consumer) -> tidegate::Error {
    consumer.merged().recv().await.expect_err("the topics are empty")
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_reader_gains_and_drops_partitions() -> Result<()> {
    let setup = Setup::new(&Kafka::shared()?, Protocol::Range, 2).await?;
    let partition = |number| TopicPartition::new(&*setup.topic, number);
    let client = setup.client().await?;
    let reader = client.reader(partition(0), Start::Earliest).build().await?;
    let (control, mut input) = (reader.control(), reader.merged());
    setup.fill(3).await?;
    control.add(partition(1), Start::Latest).await?;
    control.remove(partition(0)).await?;
    setup.fill(1).await?;
    let message = input.recv().await?.context("it has ended")?;
    assert_eq!((message.partition(), message.offset()), (1, 3));
    assert!(input.recv_backlog().await?.is_none());
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_spare_member_is_ready_until_the_brokers_stop_answering() -> Result<()> {
    let setup = Setup::new(&Kafka::shared()?, Protocol::CooperativeSticky, 1).await?;
    let owner = setup.client().await?;
    let _owner = setup.consumer(&owner).build().await?;
    eventually(|| membership(&owner).partitions() == 1).await;
    let proxy = Proxy::new();
    let client = Client::connect(Config::new(&setup.bootstrap).dialer(proxy.dialer())).await?;
    let _spare = setup.consumer(&client).build().await?;
    eventually(|| client.health().is_ready()).await;
    assert_eq!(membership(&client).partitions(), 0);

    let outage = proxy.inject(Fault::hold_request());
    eventually(|| client.health().to_string().starts_with("no broker answers")).await;
    assert!(client.health().is_live());
    outage.release();
    eventually(|| client.health().is_ready()).await;
    Ok(())
}
