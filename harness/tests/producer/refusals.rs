//! What a real broker refuses, and how it says so.

use futures_util::future::join_all;
use harness::{Kafka, PeerKind, Topic, scenario, unique};
use tidegate::stats::{Event, OutputWait};
use tidegate::{Acks, Compression, DeliveryError, ErrorCode, Outcome, Receipt};

use super::*;

/// Sends the records as one batch.
async fn send_together(
    bootstrap: &str,
    records: &[Record<'_>],
) -> Result<Vec<Result<Receipt, DeliveryError>>> {
    let client = Client::connect(bootstrap).await?;
    let producer = client.producer().linger(Duration::from_secs(60)).build().await?;
    let deliveries: Result<Vec<_>, _> =
        records.iter().map(|record| producer.try_send(record)).collect();
    drop(producer);
    Ok(join_all(deliveries?).await)
}

/// Each record's offset, or the code with which it was definitely refused.
fn summary(outcomes: Vec<Result<Receipt, DeliveryError>>) -> Vec<Result<i64, ErrorCode>> {
    let refusal = |failed: DeliveryError| {
        assert_eq!(failed.outcome(), Outcome::NotWritten, "{failed}");
        failed.error().code().unwrap()
    };
    outcomes
        .into_iter()
        .map(|outcome| outcome.map(|receipt| receipt.offset().unwrap()).map_err(refusal))
        .collect()
}

scenario! {
    async fn a_large_batch_is_split_and_only_a_large_record_fails(cluster) {
        let topic = cluster.create_topic(Topic::unique("large").config("max.message.bytes", 5000)).await?;
        let mut records: Vec<_> = (0..200).map(|number| numbered(&topic, number)).collect();
        records[77] = Record::to(&topic).value(vec![0; 6000]);

        let mut outcomes = summary(send_together(cluster.bootstrap(), &records).await?);
        assert_eq!(outcomes.remove(77), Err(ErrorCode::MESSAGE_TOO_LARGE));
        assert!(outcomes.into_iter().eq((0..199).map(Ok)));
        assert_eq!(cluster.end_offsets(&topic).await?, [199]);
    }

    async fn without_replies_batches_fit_a_topic_with_a_low_limit(cluster) {
        let topic = cluster.create_topic(Topic::unique("low").config("max.message.bytes", 65536)).await?;
        // Without replies nothing would tell of a leader that is not ready.
        send_together(cluster.bootstrap(), &[Record::to(&topic)]).await?.remove(0)?;
        let client = Client::connect(cluster.bootstrap()).await?;
        let producer = client.producer().acks(Acks::None).build().await?;
        producer.send_all((0..5000).map(|number| numbered(&topic, number))).await?;
        client.close().await?;
        while cluster.end_offsets(&topic).await? != [5001] {
            tokio::task::yield_now().await;
        }
    }

    async fn only_keyless_records_fail_on_a_compacted_topic(cluster) {
        let topic = cluster.create_topic(Topic::unique("compact").config("cleanup.policy", "compact")).await?;
        let records = [Some("a"), None, Some("b"), None].map(|key| Record::to(&topic).key(key));
        let invalid = Err(ErrorCode::INVALID_RECORD);
        assert_eq!(summary(send_together(cluster.bootstrap(), &records).await?), [Ok(0), invalid, Ok(1), invalid]);
    }
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn only_a_record_from_the_future_fails() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("future")).await?;
    let records =
        [Record::to(&topic), Record::to(&topic).timestamp(i64::MAX / 2), Record::to(&topic)];
    let outcomes = send_together(kafka.bootstrap(), &records).await?;
    assert!(outcomes[1].as_ref().is_err_and(|failed| failed.error().broker_text().is_some()));
    assert_eq!(summary(outcomes), [Ok(0), Err(ErrorCode::INVALID_TIMESTAMP), Ok(1)]);
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn compressed_batches_are_split_amid_a_full_pipeline() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka
        .admin()
        .create_topic(Topic::unique("split").config("max.message.bytes", 2000))
        .await?;
    let client = Client::connect(kafka.bootstrap()).await?;
    let producer =
        client.producer().compression(Compression::Lz4).batch_bytes(100_000).build().await?;
    let mut sent = Sent::default();
    sent.more(&producer, &topic, 1).await?;
    producer.flush().await?;
    sent.more(&producer, &topic, 3000).await?;
    sent.verify(&kafka.peer(PeerKind::Java).await?, &topic).await?;
    assert!(client.stats().producers()[0].splits() > 0);
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_quota_slows_the_producer_and_loses_nothing() -> Result<()> {
    let (kafka, id) = (Kafka::shared()?, unique("throttled"));
    let topic = kafka.admin().create_topic(Topic::unique("quota")).await?;
    kafka.admin().set_quota(&id, "producer_byte_rate", Some(50_000.0)).await?;
    let client = Client::connect(Config::new(kafka.bootstrap()).client_id(&id)).await?;
    let (producer, mut events) = (client.producer().build().await?, client.events());

    let mut sent = Sent::default();
    while client.stats().producers()[0].throttles() < 3 {
        sent.more(&producer, &topic, 200).await?;
        producer.flush().await?;
    }
    kafka.admin().set_quota(&id, "producer_byte_rate", None).await?;

    let stats = client.stats().producers()[0].clone();
    let held: Duration =
        stats.outputs().iter().map(|output| output.waited(OutputWait::Throttle)).sum();
    assert!(held > Duration::ZERO && stats.retries() == 0, "{stats}");
    assert!(matches!(events.recv().await, Some(Event::Throttled { .. })));
    sent.verify(&kafka.peer(PeerKind::Java).await?, &topic).await
}
