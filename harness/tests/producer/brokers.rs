//! Brokers that die.

use std::time::SystemTime;

use harness::{Api, Fault, Kafka, PeerKind, Topic};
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

/// A broker ages a producer by the timestamps of its records. It drops one that seems a day idle when it starts,
/// unless a transaction is open, and then takes a repeated batch for a new one.
#[deadline::test(timeout = harness::QUEUED_TIMEOUT)]
#[ignore = "needs Kafka"]
async fn old_timestamps_let_a_restart_repeat_a_record_unless_it_is_in_a_transaction() -> Result<()>
{
    let (kafka, proxy) = (Kafka::builder().start().await?, Proxy::new());
    let topic = kafka.admin().create_topic(Topic::unique("old").assignment([[1]; 4])).await?;
    let stamped = Topic::unique("stamped").config("message.timestamp.type", "LogAppendTime");
    let stamped = kafka.admin().create_topic(stamped).await?;
    let two_days_ago = SystemTime::UNIX_EPOCH.elapsed()? - Duration::from_hours(48);
    let old = |topic| Record::to(topic).timestamp(two_days_ago.as_millis() as i64);
    let records = [Record::to(&topic).partition(0), old(&topic).partition(1), old(&stamped)];
    let in_transaction = old(&topic).partition(2);

    let (client, timeout) =
        (connect_through(&proxy, kafka.bootstrap()).await?, Duration::from_mins(5));
    let producer = client.producer().linger(timeout / 2).delivery_timeout(timeout).build().await?;
    let output = client.transactional("old").transaction_timeout(timeout).delivery_timeout(timeout);
    let mut output = output.build().await?;
    let transaction = output.begin().await?;
    // Metadata and connections are in place before any reply is held.
    transaction.send(old(&topic).partition(3)).await?.await?;
    producer.send_all(records.clone()).await?;
    producer.flush().await?;

    let held = proxy.inject(Fault::hold_reply().api(Api::PRODUCE));
    producer.send_all(records).await?;
    transaction.send(in_transaction).await?;
    let restart = async {
        while kafka.admin().end_offsets(&topic).await?[..3] != [2, 2, 1]
            || kafka.admin().end_offsets(&stamped).await? != [2]
        {
            tokio::task::yield_now().await;
        }
        kafka.stop(1).await?;
        proxy.cut_all();
        held.release();
        kafka.restart(1).await
    };
    tokio::try_join!(async { Ok(producer.flush().await?) }, restart)?;
    transaction.commit().await?;

    while kafka.admin().stable_offsets(&topic).await?[2] == 0 {
        tokio::task::yield_now().await;
    }
    // The transaction's partition has its record and a marker.
    assert_eq!(kafka.admin().end_offsets(&topic).await?[..3], [2, 3, 2]);
    assert_eq!(kafka.admin().end_offsets(&stamped).await?, [2]);
    Ok(())
}
