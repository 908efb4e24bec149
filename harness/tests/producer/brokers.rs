//! Brokers that die.

use harness::{Kafka, PeerKind, Topic};
use tidegate::stats::OutputStats;
use tidegate::{ErrorKind, Outcome};

use super::*;

#[deadline::test(timeout = harness::QUEUED_TIMEOUT)]
#[ignore = "needs Kafka"]
async fn a_killed_broker_loses_nothing_and_a_dead_cluster_is_named() -> Result<()> {
    let kafka = Kafka::builder().brokers(3).start().await?;
    let layout = Topic::unique("killed").assignment([[1, 2, 3], [2, 3, 1], [3, 1, 2]]);
    let topic = kafka.admin().create_topic(layout.config("min.insync.replicas", 2)).await?;
    let client = Client::connect(kafka.bootstrap()).await?;
    let producer = client.producer().batch_bytes(10_000).buffer_bytes(1 << 20).build().await?;

    let mut sent = Sent::default();
    sent.more(&producer, &topic, 10_000).await?;
    producer.flush().await?;

    // Frozen first, so that it is sure to die with a request in flight.
    kafka.freeze(1)?;
    sent.more(&producer, &topic, 200).await?;
    let is_waiting =
        |output: &OutputStats| output.leader() == Some(1) && output.batches_in_flight() > 0;
    while !client.stats().producers()[0].outputs().iter().any(is_waiting) {
        tokio::task::yield_now().await;
    }
    kafka.kill(1).await?;
    sent.more(&producer, &topic, 10_000).await?;
    sent.verify(&kafka.peer(PeerKind::Java).await?, &topic).await?;
    assert!(client.stats().producers()[0].retries() > 0);

    let short_timeout = client.producer().delivery_timeout(Duration::from_secs(2)).build().await?;
    tokio::try_join!(kafka.kill(2), kafka.kill(3))?;
    let delivery = short_timeout.send(Record::to(&topic).partition(1)).await?;
    let error = short_timeout.flush().await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Timeout && error.to_string().contains(kafka.address(2)?),
        "{error}"
    );
    assert_eq!(delivery.await.unwrap_err().outcome(), Outcome::NotWritten);
    Ok(())
}
