//! Reassignments, elections and log directories, beside Kafka's tools.

use harness::{Result, Topic};
use serde_json::Value;
use tidegate::admin::{Admin, Election};
use tidegate::{Client, ErrorCode, ErrorKind, Record};

use super::{eventually, partition, shared, tool};

async fn leader_and_replicas(admin: &Admin, topic: &str) -> Result<(Option<i32>, Vec<i32>)> {
    let topic = admin.describe_topics([topic]).await.single()?;
    Ok((topic.partitions()[0].leader(), topic.partitions()[0].replicas().to_vec()))
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_partition_is_reassigned_and_its_preferred_leader_elected() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let topic = kafka.admin().create_topic(Topic::unique("moved").assignment([[1, 2]])).await?;
    let moved = partition(&topic, 0);
    let reassign = async |replicas: &[i32]| {
        admin.reassign_partitions([(moved.clone(), replicas.to_vec())]).await.single()
    };
    assert_eq!(reassign(&[]).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    let unknown = reassign(&[1, 9]).await.unwrap_err();
    assert_eq!(unknown.code(), Some(ErrorCode::INVALID_REPLICA_ASSIGNMENT));

    reassign(&[3, 1]).await?;
    eventually((Some(1), vec![3, 1]), async || leader_and_replicas(&admin, &topic).await).await?;
    assert!(!admin.list_reassignments().await?.contains_key(&moved));
    let finished = admin.cancel_reassignments([moved.clone()]).await.single().unwrap_err();
    assert_eq!(finished.code(), Some(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS));

    // Neither an election for a partition that has a leader nor a repeated one is needed.
    admin.elect_leaders(Election::Unclean, [moved.clone()]).await.all()?;
    assert_eq!(kafka.admin().leader(&topic, 0).await?, 1);
    for _ in 0..2 {
        admin.elect_leaders(Election::Preferred, [moved.clone()]).await.all()?;
    }
    eventually(3, async || kafka.admin().leader(&topic, 0).await).await?;
    assert_eq!(kafka.admin().partitions(&topic).await?[0].replicas, [3, 1]);

    let missing = admin.elect_leaders(Election::Preferred, [partition(&topic, 1)]).await.single();
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::UnknownTopic);
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn log_directories_hold_what_kafkas_tool_says() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let topic = kafka.admin().create_topic(Topic::unique("sized").assignment([[2]])).await?;
    let producer = Client::connect(kafka.bootstrap()).await?.producer().build().await?;
    producer.send(Record::to(&topic).value(vec![7; 5000])).await?.await?;

    let arguments = format!("--describe --broker-list 2 --topic-list {topic}");
    let printed = tool(&kafka, "LogDirsCommand", &arguments).await?;
    let theirs: Value = serde_json::from_str(printed.lines().last().unwrap())?;
    let theirs = &theirs["brokers"][0]["logDirs"][0];

    let sized = partition(&topic, 0);
    let dirs = admin.describe_log_dirs([1, 2]).await.all()?;
    let replica_on = |index: usize| {
        dirs[index].1[0].replicas().iter().find(|replica| *replica.topic_partition() == sized)
    };
    assert_eq!(replica_on(0), None);
    assert_eq!(theirs["partitions"][0]["size"], replica_on(1).unwrap().bytes());
    let dir = &dirs[1].1[0];
    assert_eq!(theirs["logDir"], dir.path());
    assert!(!dir.is_offline() && dir.usable_bytes() < dir.total_bytes(), "{:?}", dir.total_bytes());

    for (broker, path, code) in [
        (2, "/no/such/directory", ErrorCode::LOG_DIR_NOT_FOUND),
        (1, dirs[0].1[0].path(), ErrorCode::REPLICA_NOT_AVAILABLE),
    ] {
        let moved = admin.move_to_log_dirs(broker, [(sized.clone(), path)]).await;
        let error = moved.single().unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Broker, Some(code)));
    }
    Ok(())
}
