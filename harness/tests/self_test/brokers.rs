use std::net::TcpStream;

use harness::{Codec, Kafka, PeerKind, Record, Result, Topic};

#[deadline::test(timeout = harness::QUEUED_TIMEOUT)]
#[ignore = "needs Java"]
async fn brokers_are_stopped_killed_and_frozen_and_end_with_their_cluster() -> Result<()> {
    let cluster = Kafka::builder().brokers(2).feature("transaction.version", 1);
    let cluster =
        cluster.listener("OTHER", "PLAINTEXT").property("broker.session.timeout.ms", 2500);
    let kafka = cluster.start().await?;
    let admin = kafka.admin();
    let features = kafka.tool("org.apache.kafka.tools.FeatureCommand", &["describe"]).await?;
    let level = features.lines().find(|line| line.contains("transaction.version")).unwrap();
    assert!(level.contains("FinalizedVersionLevel: 1"), "{level}");
    let topic = admin.create_topic(Topic::unique("harm").assignment([[1, 2]])).await?;

    kafka.stop(1).await?;
    assert_eq!(admin.leader(&topic, 0).await?, 2);
    assert!(kafka.log(1)?.contains("shut down completed"));

    // Only broker 2 has this record, so an unclean election loses it.
    let peer = harness::Peer::start(PeerKind::Java, &kafka.listener("OTHER")?).await?;
    peer.produce(&[Record::to(&topic)], Codec::None).await?;
    kafka.kill(2).await?;
    kafka.restart(1).await?;
    assert_eq!(admin.elect_unclean(&topic, 0).await?, 1);
    assert_eq!(admin.end_offsets(&topic).await?, [0]);

    kafka.restart(2).await?;
    admin.await_in_sync(&topic, 0, &[1, 2]).await?;
    let coordinator = admin.coordinator("group").await?;
    admin.await_in_sync("__consumer_offsets", 0, &[1, 2]).await?;
    kafka.freeze(coordinator)?;
    assert_eq!(admin.coordinator("group").await?, 3 - coordinator);
    kafka.thaw(coordinator)?;
    admin.await_in_sync(&topic, 0, &[1, 2]).await?;

    let addresses = kafka.bootstrap().to_owned();
    drop(kafka);
    assert!(addresses.split(',').all(|address| TcpStream::connect(address).is_err()));
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_broker_that_cannot_start_says_why() {
    let cluster = Kafka::builder().property("num.io.threads", "many");
    let error = cluster.start_out_of_turn().await.unwrap_err().to_string();
    assert!(error.contains("Invalid value many for configuration num.io.threads"), "{error}");
}
