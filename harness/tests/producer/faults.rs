//! A faulty network between the producer and real brokers.

use harness::{Api, Fault, Kafka, PeerKind, Topic};
use tidegate::Outcome;

use super::*;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn lost_replies_and_leader_moves_amid_five_requests_in_flight_repeat_nothing() -> Result<()> {
    let (kafka, proxy) = (Kafka::shared()?, Proxy::new());
    let topic = kafka.admin().create_topic(Topic::unique("lossy").assignment([[1, 2, 3]])).await?;
    let client = connect_through(&proxy, kafka.bootstrap()).await?;
    let producer = client.producer().batch_bytes(4000).build().await?;
    proxy.set_round_trip(Duration::from_millis(20));

    let mut sent = Sent::default();
    for fault in [Fault::cut_reply(), Fault::cut_request(), Fault::cut_reply()] {
        let fault = proxy.inject(fault.api(Api::PRODUCE).skip(7).times(1));
        sent.more(&producer, &topic, 400).await?;
        producer.flush().await?;
        assert_eq!(fault.hits(), 1);
    }
    assert_eq!(proxy.counts_at(kafka.address(1)?).of(Api::PRODUCE).peak_in_flight, 5);

    // Each leader stores a window of batches whose replies never come, and the next must recognise them.
    for leader in [2, 3] {
        let held = proxy.inject(Fault::hold_reply().api(Api::PRODUCE));
        sent.more(&producer, &topic, 400).await?;
        held.hit(5).await;
        kafka.admin().move_leader(&topic, 0, leader).await?;
        proxy.cut_all();
        held.release();
        producer.flush().await?;
    }
    // This time the old leader is asked, and names the new one.
    kafka.admin().move_leader(&topic, 0, 1).await?;
    sent.more(&producer, &topic, 400).await?;

    sent.verify(&kafka.peer(PeerKind::Java).await?, &topic).await?;
    assert_eq!(client.stats().producers()[0].sequence_restarts(), 0);
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn records_after_an_unknown_outcome_are_not_mistaken_for_repeats() -> Result<()> {
    let (kafka, proxy) = (Kafka::shared()?, Proxy::new());
    let topic = kafka.admin().create_topic(Topic::unique("unknown")).await?;
    let client = connect_through(&proxy, kafka.bootstrap()).await?;
    let producer = client.producer().delivery_timeout(Duration::from_secs(8)).build().await?;
    let send =
        async |value| Result::<_>::Ok(producer.send(Record::to(&topic).value(value)).await?.await);
    send("first").await??;

    let held = proxy.inject(Fault::hold_reply().api(Api::PRODUCE));
    assert_eq!(send("in doubt").await?.unwrap_err().outcome(), Outcome::Unknown);
    proxy.cut_all();
    held.release();
    assert_eq!(send("last").await??.offset(), Some(2));
    assert_eq!(client.stats().producers()[0].sequence_restarts(), 1);
    Ok(())
}
