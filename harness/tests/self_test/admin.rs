use harness::{Codec, Kafka, PeerKind, Record, Resource, Result, Topic, unique};

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_topic_is_created_grown_moved_and_deleted() -> Result<()> {
    let kafka = Kafka::shared()?;
    let admin = kafka.admin();
    let topic = admin.create_topic(Topic::unique("life").assignment([[2, 1], [3, 2]])).await?;
    assert_eq!((admin.leader(&topic, 0).await?, admin.leader(&topic, 1).await?), (2, 3));

    for (broker, replicas) in [(1, [1, 2]), (3, [3, 2])] {
        admin.move_leader(&topic, 0, broker).await?;
        let placement = admin.partitions(&topic).await?.remove(0);
        assert_eq!((placement.leader, placement.replicas), (Some(broker), replicas.into()));
    }

    admin.add_partitions(&topic, 3).await?;
    assert_eq!(admin.end_offsets(&topic).await?, [0, 0, 0]);

    let again = admin.create_topic(Topic::named(&topic)).await.unwrap_err();
    assert!(format!("{again:#}").contains("already exists"), "{again:#}");

    admin.delete_topic(&topic).await?;
    let gone = admin.leader(&topic, 0).await.unwrap_err();
    assert_eq!(gone.to_string(), format!("there is no topic {topic}"));
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn offsets_follow_writes_deletions_and_commits() -> Result<()> {
    let kafka = Kafka::shared()?;
    let (admin, group) = (kafka.admin(), unique("offsets"));
    let topic = admin.create_topic(Topic::unique("offsets").partitions(2).replication(1)).await?;
    let records = vec![Record::to(&topic).partition(1); 5];
    kafka.peer(PeerKind::Java).await?.produce(&records, Codec::None).await?;

    admin.delete_records(&topic, 1, 2).await?;
    admin.commit(&group, &topic, 1, 4).await?;

    assert_eq!(admin.start_offsets(&topic).await?, [0, 2]);
    assert_eq!(admin.end_offsets(&topic).await?, [0, 5]);
    assert_eq!(admin.committed(&group, &topic).await?, [(1, 4)].into());
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn kafkas_own_tool_sees_configs_and_quotas() -> Result<()> {
    let kafka = Kafka::shared()?;
    let (admin, client) = (kafka.admin(), unique("client"));
    let topic =
        admin.create_topic(Topic::unique("configs").config("retention.ms", 123_456)).await?;
    admin.set_config(Resource::Topic(&topic), "segment.ms", 654_321).await?;
    admin.set_quota(&client, "producer_byte_rate", Some(4096.0)).await?;

    let describe = async |kind, name| {
        kafka.tool("org.apache.kafka.tools.ConfigCommand", &["--describe", kind, name]).await
    };
    let configs = describe("--topic", &topic).await?;
    assert!(configs.contains("retention.ms=123456"), "{configs}");
    assert!(configs.contains("segment.ms=654321"), "{configs}");
    let quotas = describe("--client", &client).await?;
    assert!(quotas.contains("producer_byte_rate=4096"), "{quotas}");
    Ok(())
}
