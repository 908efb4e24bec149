use harness::{Codec, Kafka, PeerKind, Record, Result, Topic, TransactionEnd, unique};
use serde_json::json;
use tidegate_wire::batch::{self, NewRecord, Stamp};
use tidegate_wire::protocol::messages::produce::{
    PartitionProduceData, ProduceRequest, TopicProduceData,
};
use tidegate_wire::protocol::{decode, encode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{eventually, json, minutes_ago, own_kafka, pick, pick_each, text, tool};
use crate::support::tidegate;

#[deadline::test]
#[ignore = "needs Kafka"]
async fn an_open_transaction_is_found_and_aborted_by_its_id() -> Result<()> {
    let kafka = Kafka::shared()?;
    let brokers = kafka.bootstrap();
    let topic = kafka.admin().create_topic(Topic::unique("blocked")).await?;
    let java = kafka.peer(PeerKind::Java).await?.with("transaction.timeout.ms", 500_000);
    let id = unique("open");
    let produce = format!("produce -t {topic}");
    tidegate(brokers, &produce).feed("before\n").await.text();
    java.transact(&id, &[Record::to(&topic)], Codec::None, TransactionEnd::Open).await?;
    tidegate(brokers, &produce).feed("after\n").await.text();

    let listed = async |flags| {
        let all = json(brokers, &format!("transactions list {flags}")).await;
        all.as_array().unwrap().iter().find(|row| row["transactional_id"] == id).cloned()
    };
    let row = listed("--open").await.unwrap();
    assert!(row["state"] == "Ongoing" && row["open_seconds"].as_u64().unwrap() < 500, "{row}");
    let described = &json(brokers, &format!("transactions describe {id}")).await[0];
    let coordinator = kafka.admin().transaction_coordinator(&id).await?;
    let fields = "producer_id producer_epoch coordinator timeout_seconds";
    assert_eq!(pick(described, fields), json!([row["producer_id"], 0, coordinator, 500.0]));
    let fields = "topic partition start_offset held_back";
    assert_eq!(pick_each(&described["partitions"], fields), json!([[topic, 0, 1, 2]]));
    let producers = json(brokers, &format!("transactions producers {topic}")).await;
    let producers = pick_each(&producers, "transactional_id start_offset last_sequence");
    assert!(producers.as_array().unwrap().contains(&json!([id, 1, 0])), "{producers}");

    // Its coordinator has it, so a marker would break it.
    let as_hanging = format!("transactions abort --hanging {topic} --idle-for 0s --execute");
    assert_eq!(json(brokers, &as_hanging).await["hanging"], json!([]));
    let abort = format!("transactions abort {id}");
    assert!(text(brokers, &abort).await.contains("add --execute"));
    assert_eq!(kafka.admin().stable_offsets(&topic).await?, [1]);

    let done = json(brokers, &format!("{abort} --execute")).await;
    assert_eq!(done["transaction"]["partitions"], described["partitions"]);
    let read = async || text(brokers, &format!("consume -t {topic} -e")).await;
    eventually("before\nafter\n".to_owned(), read).await;
    assert!(listed("--open").await.is_none() && listed("").await.is_some());
    tidegate(brokers, &format!("{abort} --execute"))
        .run()
        .await
        .assert_exit(1, &["no transaction"]);
    Ok(())
}

/// Writes a transactional record as a producer that no coordinator knows of.
async fn leave_hanging(broker: &str, topic: &str, producer_id: i64, timestamp: i64) -> Result<()> {
    /// The last version that does not add the partition to the transaction.
    const VERSION: i16 = 11;

    let mut builder = batch::Builder::new(Vec::with_capacity(1024));
    builder
        .push(&NewRecord::new(timestamp, None, Some(b"lost"), [] as [batch::Header; 0]))
        .unwrap();
    let stamp = Stamp { producer_id, producer_epoch: 0, base_sequence: 0, transactional: true };
    let records = Some(builder.finish().stamp(stamp).bytes().clone());
    let partition_data = vec![PartitionProduceData { index: 0, records }];
    let request = ProduceRequest {
        transactional_id: Some("forgotten".into()),
        acks: -1,
        timeout_ms: 30_000,
        topic_data: vec![TopicProduceData {
            name: topic.into(),
            partition_data,
            ..Default::default()
        }],
    };
    let mut socket = TcpStream::connect(broker).await?;
    socket.write_all(&encode(&request, VERSION, "test")?.into_chunks(1).concat()).await?;
    let mut reply = vec![0; socket.read_u32().await? as usize];
    socket.read_exact(&mut reply).await?;
    let reply = decode::<ProduceRequest>(reply.into(), VERSION)?;
    assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn hanging_transactions_are_found_as_by_kafkas_tool_and_aborted_once_idle() -> Result<()> {
    let kafka = own_kafka().await?;
    let brokers = kafka.bootstrap();
    let topic = kafka.admin().create_topic(Topic::unique("hung")).await?;
    leave_hanging(brokers, &topic, 700_001, minutes_ago(60)).await?;
    tidegate(brokers, &format!("produce -t {topic}")).feed("a\n").await.text();
    leave_hanging(brokers, &topic, 700_002, minutes_ago(0)).await?;
    tidegate(brokers, &format!("produce -t {topic}")).feed("b\n").await.text();

    let fields = "topic partition producer_id start_offset transactional_id";
    let [old, recent] =
        [(700_001, 0), (700_002, 2)].map(|(id, at)| json!([topic, 0, id, at, null]));
    assert_eq!(
        pick_each(&json(brokers, "transactions hanging").await, fields),
        json!([old, recent])
    );
    let theirs =
        tool(kafka, "TransactionsCommand", &format!("find-hanging --topic {topic}")).await?;
    assert!(theirs.contains("700001") && !theirs.contains("700002"), "{theirs}");

    let abort = format!("transactions abort --hanging {topic}");
    let read = async || text(brokers, &format!("consume -t {topic} -e")).await;
    assert_eq!(pick_each(&json(brokers, &abort).await["hanging"], fields), json!([old]));
    assert_eq!(read().await, "");
    let aborted = tidegate(brokers, &format!("{abort} --execute")).run().await;
    aborted.assert_exit(0, &["1 transaction wrote too recently"]);
    assert_eq!(read().await, "a\n");
    text(brokers, &format!("{abort} --idle-for 0s --execute")).await;
    assert_eq!(read().await, "a\nb\n");
    Ok(())
}
