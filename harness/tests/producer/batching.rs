//! However batches are formed and compressed, a lost reply repeats and reorders nothing.

use harness::{Api, Fault, Kafka, PeerKind, Topic};
use tidegate::Compression;

use super::*;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn any_number_of_compression_threads_keeps_each_partitions_order() -> Result<()> {
    let kafka = Kafka::shared()?;
    let java = kafka.peer(PeerKind::Java).await?;
    for threads in [1, 3, 30] {
        let topic = Topic::unique("threads").assignment([[1]; 6]);
        let (topic, proxy) = (kafka.admin().create_topic(topic).await?, Proxy::new());
        let config = Config::new(kafka.bootstrap()).dialer(proxy.dialer());
        let client = Client::connect(config.compression_threads(threads)).await?;
        // At this level, even a small batch goes to the blocking pool.
        let producer = client.producer().compression(Compression::Zstd).compression_level(4);
        let producer = producer.max_request_bytes(8000).build().await?;

        let fault = proxy.inject(Fault::cut_reply().api(Api::PRODUCE).skip(3).times(2));
        let mut sent = Sent::default();
        sent.more(&producer, &topic, 3000).await?;
        sent.verify(&java, &topic).await?;
        assert_eq!(fault.hits(), 2);
        client.close().await?;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn tasks_that_await_each_delivery_share_requests_and_repeat_nothing() -> Result<()> {
    const ROUNDS: usize = 4;

    let kafka = Kafka::shared()?;
    let java = kafka.peer(PeerKind::Java).await?;
    for tasks in [100, 1000, 10_000] {
        let topic = Topic::unique("awaiting").replication(1);
        let (topic, proxy) = (kafka.admin().create_topic(topic).await?, Proxy::new());
        let client = connect_through(&proxy, kafka.bootstrap()).await?;
        let producer = client.producer().build().await?;

        let fault = proxy.inject(Fault::cut_reply().api(Api::PRODUCE).skip(2).times(1));
        let send_in_turn = |task: usize| {
            let (producer, topic) = (producer.clone(), topic.clone());
            tokio::spawn(async move {
                let mut receipts = Vec::new();
                for round in 0..ROUNDS {
                    let value = format!("{task} {round}").into_bytes();
                    let receipt = producer.send(Record::to(&topic).value(&value)).await?.await?;
                    receipts.push((receipt.offset(), Some(value)));
                }
                Ok::<_, tidegate::Error>(receipts)
            })
        };
        let mut expected = Vec::new();
        for receipts in try_join_all((0..tasks).map(send_in_turn)).await? {
            expected.extend(receipts?);
        }
        expected.sort();

        let stored = java.consume(&topic, Isolation::ReadUncommitted).await?;
        let stored = Vec::from_iter(stored.into_iter().map(|record| (record.offset, record.value)));
        assert!(stored == expected, "the records of {tasks} tasks are not where receipts say");
        assert_eq!(fault.hits(), 1);
        let requests = proxy.counts().of(Api::PRODUCE).total as usize;
        assert!(requests < expected.len() / 10, "{requests} requests for {tasks} tasks");
        client.close().await?;
    }
    Ok(())
}
