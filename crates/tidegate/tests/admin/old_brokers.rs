use anyhow::Result;
use tidegate::admin::{AclFilter, NewPartitions, NewTopic, OffsetSpec};
use tidegate::{ErrorCode, ErrorKind, Position};
use tidegate_testkit::{Api, Cluster, Release};

use crate::{refuse, start, start_with, t};

#[deadline::test(start_paused = true)]
async fn defaults_are_asked_only_of_brokers_that_know_them() -> Result<()> {
    let topics = [
        NewTopic::new("bare"),
        NewTopic::new("half").partitions(2),
        NewTopic::new("full").partitions(2).replication_factor(3),
    ];
    let (cluster, admin) = start_with(Cluster::builder().max_version(Api::CreateTopics, 3)).await?;
    let created = admin.create_topics(topics.clone()).await;
    let error = created.get("half").unwrap().as_ref().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("set the partitions and replication factor"), "{error}");
    assert_eq!(Vec::from_iter(cluster.requests_of(Api::CreateTopics)[0].topics()), ["full"]);

    let (_cluster, admin) =
        start_with(Cluster::builder().max_version(Api::CreateTopics, 4)).await?;
    assert_eq!(admin.create_topics(topics).await.all()?.len(), 3);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn topics_and_groups_are_managed_on_the_versions_of_kafka_2_1() -> Result<()> {
    let (_cluster, admin) = start_with(Cluster::builder().pose_as(Release::Kafka2_1)).await?;
    admin.create_topics([NewTopic::new("new").partitions(1).replication_factor(3)]).await.all()?;
    admin.add_partitions([NewPartitions::up_to("new", 2)]).await.all()?;
    assert_eq!(admin.describe_topics(["new"]).await.single()?.partitions().len(), 2);
    admin.delete_topics(["new"]).await.all()?;
    assert_eq!(admin.list_topics().await?.len(), 1);

    admin.commit_offsets("g", [(t(2), Position::new(1))]).await.all()?;
    assert_eq!(admin.lag(["g"]).await.single()?.total()?, 2);
    admin.delete_groups(["g"]).await.all()?;
    assert!(admin.list_groups().await?.is_empty());
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_request_that_the_broker_lacks_is_named() -> Result<()> {
    let (_cluster, admin) = start_with(Cluster::builder().pose_as(Release::Kafka2_1)).await?;
    let error = admin.delete_offsets("g", [t(0)]).await.single().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("does not support OffsetDelete"), "{error}");
    assert_eq!(admin.list_acls(AclFilter::all()).await.unwrap_err().kind(), ErrorKind::Unsupported);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn groups_are_described_where_the_consumer_protocol_is_turned_off() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.set_committed_offset("g", "t", 0, 1);
    cluster.inject(refuse(ErrorCode::UNSUPPORTED_VERSION).api(Api::ConsumerGroupDescribe));
    assert_eq!(admin.describe_groups(["g"]).await.single()?.id(), "g");
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn what_an_old_broker_would_misread_is_not_sent() -> Result<()> {
    let (cluster, admin) = start_with(Cluster::builder().pose_as(Release::Kafka2_1)).await?;
    let errors = [
        admin.find_offsets(OffsetSpec::MaxTimestamp, [t(0)]).await.single().unwrap_err(),
        admin.remove_members("g", ["one"]).await.single().unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Unsupported; 2]);
    assert_eq!([Api::ListOffsets, Api::LeaveGroup].map(|api| cluster.request_count(api)), [0; 2]);
    Ok(())
}
