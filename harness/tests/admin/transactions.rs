//! Other producers' transactions, beside Kafka's tool.

use std::time::Duration;

use harness::{Codec, Isolation, PeerKind, Record, Result, Topic, TransactionEnd, unique};
use tidegate::admin::TransactionState;
use tidegate::{ErrorCode, ErrorKind};

use super::{eventually, last_row, partition, shared, tool};

#[deadline::test]
#[ignore = "needs Kafka"]
async fn an_open_transaction_is_described_as_by_kafkas_tool_and_fenced() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let topic = kafka.admin().create_topic(Topic::unique("open")).await?;
    let id = unique("open");
    let java = kafka.peer(PeerKind::Java).await?.with("transaction.timeout.ms", 500_000);
    let records = vec![Record::to(&topic); 3];
    java.transact(&id, &records, Codec::None, TransactionEnd::Commit).await?;
    java.transact(&id, &records, Codec::None, TransactionEnd::Open).await?;

    let ours = admin.describe_transactions([&id]).await.single()?;
    let arguments = format!("describe --transactional-id {id}");
    let printed = tool(&kafka, "TransactionsCommand", &arguments).await?;
    let expected = format!(
        "{} {id} {} {} {} {} {}",
        ours.coordinator(),
        ours.producer_id(),
        ours.producer_epoch(),
        ours.state(),
        ours.timeout().as_millis(),
        ours.start_time().unwrap()
    );
    assert_eq!(last_row(&printed)[..7].join(" "), expected);
    assert_eq!(
        (ours.state(), ours.timeout()),
        (TransactionState::Ongoing, Duration::from_secs(500))
    );
    assert_eq!(ours.partitions(), [partition(&topic, 0)]);
    let listed = admin.list_transactions().await?.into_iter().find(|it| it.id() == id).unwrap();
    assert_eq!((listed.producer_id(), listed.state()), (ours.producer_id(), ours.state()));

    let producers = admin.describe_producers([partition(&topic, 0)]).await.single()?;
    let [producer] = &producers[..] else { panic!("{producers:?}") };
    let arguments = format!("describe-producers --topic {topic} --partition 0");
    let printed = tool(&kafka, "TransactionsCommand", &arguments).await?;
    let expected = format!(
        "{} {} {} {} {} {}",
        producer.producer_id(),
        producer.producer_epoch(),
        producer.coordinator_epoch().unwrap(),
        producer.last_sequence().unwrap(),
        producer.last_timestamp().unwrap(),
        producer.transaction_start_offset().unwrap()
    );
    assert_eq!(last_row(&printed).join(" "), expected);

    admin.fence_producers([&id]).await.all()?;
    eventually(vec![8], async || kafka.admin().stable_offsets(&topic).await).await?;
    assert!(java.transact(&id, &[], Codec::None, TransactionEnd::Commit).await.is_err());
    assert_eq!(java.consume(&topic, Isolation::ReadCommitted).await?.len(), 3);

    let missing = admin.describe_transactions([unique("missing")]).await.single().unwrap_err();
    assert_eq!(missing.code(), Some(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND));
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_marker_aborts_only_the_transaction_that_starts_at_the_offset() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let topic = kafka.admin().create_topic(Topic::unique("marked")).await?;
    let java = kafka.peer(PeerKind::Java).await?.with("transaction.timeout.ms", 500_000);
    let records = vec![Record::to(&topic); 2];
    let ids = [unique("first"), unique("second")];
    for id in &ids {
        java.transact(id, &records, Codec::None, TransactionEnd::Open).await?;
    }
    let abort = async |offset| {
        admin.abort_hanging_transactions([(partition(&topic, 0), offset)]).await.single()
    };
    assert_eq!(abort(1).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    abort(0).await?;
    assert_eq!(abort(0).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    eventually(vec![2], async || kafka.admin().stable_offsets(&topic).await).await?;

    java.transact(&ids[1], &[], Codec::None, TransactionEnd::Commit).await?;
    eventually(vec![6], async || kafka.admin().stable_offsets(&topic).await).await?;
    assert_eq!(java.consume(&topic, Isolation::ReadCommitted).await?.len(), 2);
    admin.fence_producers([&ids[0]]).await.all()?;
    Ok(())
}
