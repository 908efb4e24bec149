//! Members whose group or topics change under them.

use std::time::Duration;

use harness::{Api, Fault, Kafka, PeerKind, Protocol, Proxy, Result, Topic};
use tidegate::{Client, Config, End, ErrorKind, Start};

use super::support::{Setup, eventually, membership};
use super::worker::{Handled, Worker};

under_each_protocol!(
    [kip_848: Consumer, classic: CooperativeSticky]
    a_deleted_topic_is_an_error_and_the_others_go_on
);

const SHORT_SESSION: Duration = Duration::from_secs(3);

async fn a_deleted_topic_is_an_error_and_the_others_go_on(protocol: Protocol) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 1).await?;
    let doomed = kafka.admin().create_topic(Topic::unique("doomed")).await?;
    let config = Config::new(&setup.bootstrap).operation_timeout(Duration::from_secs(5));
    let client = Client::connect(config).await?;
    let mut input = setup.consumer_of(&client, [&setup.topic, &doomed]).build().await?.merged();
    let delete = async {
        eventually(|| membership(&client).partitions() == 2).await;
        kafka.admin().delete_topic(&doomed).await
    };
    let (received, deleted) = tokio::join!(input.recv(), delete);
    deleted?;
    let error = received.unwrap_err();
    assert!(
        error.kind() == ErrorKind::UnknownTopic && error.to_string().contains(&doomed),
        "{error}"
    );

    setup.fill(1).await?;
    let mut ticks = tokio::time::interval(Duration::from_millis(10));
    let received = loop {
        match input.recv().await {
            Err(error) if error.kind() == ErrorKind::UnknownTopic => ticks.tick().await,
            received => break received?,
        };
    };
    assert_eq!(received.map(|(message, _)| message.topic().to_owned()), Some(setup.topic));
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_classic_job_waits_for_the_partitions_of_a_dead_kip_848_member() -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup =
        Setup::new(&kafka, Protocol::Consumer, 1).await?.session(&kafka, SHORT_SESSION).await?;
    setup.fill(10).await?;
    let client = setup.client().await?;
    let dead = Worker::start(&setup, &Handled::new(1, 10)).await?;
    eventually(|| dead.partitions() == 1).await;
    drop(dead);

    let classic = Setup { protocol: Protocol::CooperativeSticky, ..setup };
    let mut input = classic.consumer(&client).until(End::Latest).build().await?.merged();
    let mut count = 0;
    while let Some((_, ack)) = input.recv().await? {
        count += 1;
        ack.done();
    }
    assert_eq!(count, 10);
    Ok(client.close().await?)
}

/// Within the test's deadline, which is only possible if the job can describe the group.
#[deadline::test(timeout = 50)]
#[ignore = "needs Kafka"]
async fn a_classic_job_ends_beside_a_live_kip_848_member() -> Result<()> {
    let setup = Setup::new(&Kafka::shared()?, Protocol::Consumer, 1).await?;
    let client = setup.client().await?;
    let mut owner = setup.consumer(&client).build().await?;
    let _held = owner.next().await?;
    let classic = Setup { protocol: Protocol::CooperativeSticky, ..setup };
    assert!(classic.consumer(&client).until(End::Latest).build().await?.next().await?.is_none());
    Ok(client.close().await?)
}

/// Kafka cannot convert a group that librdkafka's cooperative-sticky assignor leads.
#[deadline::test]
#[ignore = "needs Kafka"]
async fn an_evicted_kip_848_member_returns_to_librdkafka_as_a_classic_one() -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup =
        Setup::new(&kafka, Protocol::Consumer, 2).await?.session(&kafka, SHORT_SESSION).await?;
    let proxy = Proxy::new();
    // A blank rack is none. Kafka would refuse it.
    let config = Config::new(&setup.bootstrap).dialer(proxy.dialer()).rack("");
    let client = Client::connect(config).await?;
    let builder = client.consumer(&setup.group, &setup.topic, Start::Earliest);
    let builder =
        builder.session_timeout(SHORT_SESSION).heartbeat_interval(Duration::from_millis(200));
    let _member = builder.build().await?;
    eventually(|| membership(&client).partitions() == 2).await;
    let peer = kafka.peer(PeerKind::Librdkafka).await?;
    peer.join(&setup.group, &[&setup.topic], Protocol::CooperativeSticky).await?;
    peer.observe_until(|seen| !seen.assigned.is_empty()).await?;

    let cut = proxy.inject(Fault::cut_request().api(Api::CONSUMER_GROUP_HEARTBEAT));
    peer.observe_until(|seen| seen.assigned.len() == 2).await?;
    eventually(|| membership(&client).partitions() == 0).await;
    assert_eq!(membership(&client).epoch(), None);
    cut.release();
    eventually(|| membership(&client).partitions() == 1).await;
    assert!(membership(&client).is_classic());
    Ok(client.close().await?)
}
