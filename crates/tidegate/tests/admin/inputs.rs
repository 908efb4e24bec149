use std::time::Duration;

use anyhow::Result;
use tidegate::admin::{
    ConfigChange, ConfigResource, NewScramCredential, NewTopic, QuotaChange, QuotaEntity,
    ScramMechanism,
};
use tidegate::{ErrorKind, Position, Start, TopicPartition};
use tidegate_testkit::Api;
use tokio::time::Instant;

use crate::{connect, start, t};

#[deadline::test(start_paused = true)]
async fn results_keep_their_order_and_a_repeated_item_has_one() -> Result<()> {
    let (cluster, admin) = start().await?;
    let new = |name, partitions| NewTopic::new(name).partitions(partitions);
    let topics = [new("z", 1), new("clash", 1), new("z", 1), new("a", 1), new("clash", 2)];
    let created = admin.create_topics(topics).await;

    let kinds = created.iter().map(|(name, r)| (&**name, r.as_ref().err().map(|e| e.kind())));
    let expected = [("z", None), ("clash", Some(ErrorKind::InvalidInput)), ("a", None)];
    assert_eq!(Vec::from_iter(kinds), expected);
    assert_eq!(cluster.partition_count("clash"), None);
    assert!(created.clone().all().unwrap_err().to_string().contains("`clash`"));
    assert!(created.single().unwrap_err().to_string().contains("3 items"));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn what_a_broker_would_misread_is_not_sent() -> Result<()> {
    let (cluster, admin) = start().await?;
    let negative = [(t(0), Position::new(-1))];
    let create = async |topic| admin.create_topics([topic]).await.single().unwrap_err();
    let set = async |new| admin.set_scram_credentials([new]).await.single().unwrap_err();
    let quota = QuotaChange::new(QuotaEntity::new().user("u")).set("request_percentage", f64::NAN);
    let errors = [
        admin.delete_records(negative.clone()).await.single().unwrap_err(),
        admin.commit_offsets("g", negative).await.single().unwrap_err(),
        admin.alter_quotas([quota]).await.single().unwrap_err(),
        create(NewTopic::new("n").partitions(-1)).await,
        create(NewTopic::new("n").replication_factor(0)).await,
        create(NewTopic::new("n").partitions(1).replicas([[1]])).await,
        set(NewScramCredential::new("u", ScramMechanism::SHA_256, "")).await,
        set(NewScramCredential::new("u", ScramMechanism::SHA_256, "p").iterations(u32::MAX)).await,
        set(NewScramCredential::new("u", ScramMechanism::new(9), "p")).await,
    ];
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    }
    let changes = [Api::DeleteRecords, Api::OffsetCommit, Api::CreateTopics];
    assert_eq!(changes.map(|api| cluster.request_count(api)), [0; 3]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_missing_topic_or_partition_fails_at_once_and_is_not_created() -> Result<()> {
    let (cluster, admin) = start().await?;
    let started = Instant::now();
    let missing = [TopicPartition::new("nope", 0), t(3), t(-1)];
    let found = admin.list_offsets(missing.map(|partition| (partition, Start::Latest))).await;

    assert!(started.elapsed() < Duration::from_millis(50));
    for (partition, result) in found {
        let error = result.unwrap_err();
        assert_eq!((error.kind(), error.partition()), (ErrorKind::UnknownTopic, Some(&partition)));
    }
    assert_eq!(cluster.partition_count("nope"), None);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn an_operation_can_be_spawned_and_may_wait_for_ever() -> Result<()> {
    let (_cluster, admin) = start().await?;
    let names = vec!["t".to_owned()];
    let operation = admin.timeout(Duration::MAX).describe_topics(names.iter().map(String::as_str));
    drop(names);
    assert_eq!(tokio::spawn(operation).await?.single()?.partitions().len(), 3);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_closed_client_refuses() -> Result<()> {
    let (cluster, _) = start().await?;
    let client = connect(&cluster).await?;
    client.close().await?;
    let error = client.admin().delete_topics(["t"]).await.single().unwrap_err();
    assert_eq!((error.kind(), cluster.partition_count("t")), (ErrorKind::Closed, Some(3)));
    Ok(())
}

#[test]
fn passwords_stay_out_of_debug() {
    let change = ConfigChange::new(ConfigResource::broker(1)).set("ssl.key.password", "hunter2");
    let credential = NewScramCredential::new("billing", ScramMechanism::SHA_512, "hunter2");
    let shown = format!("{change:?} {credential:?}");
    assert!(shown.contains("ssl.key.password") && shown.contains("billing"), "{shown}");
    assert!(!shown.contains("hunter2"), "{shown}");
}
