use harness::{Result, Topic, unique};
use tidegate::admin::{
    AclFilter, Admin, ConfigChange, ConfigResource, ConfigSource, NewPartitions, NewTopic,
    QuotaChange, QuotaEntity,
};
use tidegate::{ErrorCode, ErrorKind, Start};

use super::{eventually, partition, shared};

#[deadline::test]
#[ignore = "needs Kafka"]
async fn the_cluster_is_described_with_advertised_addresses() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let cluster = admin.describe_cluster().await?;
    assert_eq!(cluster.id().map(str::len), Some(22));
    assert!(kafka.brokers().contains(&cluster.controller().unwrap()));
    assert_eq!(Vec::from_iter(cluster.brokers().iter().map(|b| b.id())), kafka.brokers());
    for broker in cluster.brokers() {
        assert_eq!(broker.address(), kafka.address(broker.id())?);
        assert_eq!(broker.rack(), Some(&*format!("rack-{}", broker.id())));
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn each_change_to_a_topic_is_seen_by_the_next_call() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let name = unique("life");
    admin.create_topics([NewTopic::new(&name).replicas([[2, 1], [3, 2]])]).await.all()?;
    let first = admin.describe_topics([&name]).await.single()?;
    let end = admin.list_offsets([(partition(&name, 1), Start::Latest)]).await.single()?;
    assert_eq!((first.partitions().len(), first.is_internal(), end.offset()), (2, false, 0));

    admin.add_partitions([NewPartitions::up_to(&name, 3).replicas([[1, 3]])]).await.all()?;
    admin.add_partitions([NewPartitions::up_to(&name, 4)]).await.all()?;
    let grown = admin.list_topics().await?.into_iter().find(|t| t.name() == name).unwrap();
    let places = Vec::from_iter(grown.partitions().iter().map(|p| (p.leader(), p.replicas())));
    assert_eq!(places[..3], [(Some(2), &[2, 1][..]), (Some(3), &[3, 2]), (Some(1), &[1, 3])]);
    let seen_by_java = kafka.admin().partitions(&name).await?;
    assert_eq!(places, Vec::from_iter(seen_by_java.iter().map(|p| (p.leader, &*p.replicas))));

    admin.delete_topics([&name]).await.all()?;
    let gone = admin.describe_topics([&name]).await.single().unwrap_err();
    assert_eq!(gone.kind(), ErrorKind::UnknownTopic);

    admin.create_topics([NewTopic::new(&name)]).await.all()?;
    let second = admin.describe_topics([&name]).await.single()?;
    assert_eq!(second.partitions()[0].replicas().len(), 3);
    assert_ne!(second.id().unwrap(), first.id().unwrap());
    admin.delete_topics([&name]).await.all()?;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn each_refusal_has_its_own_code_and_the_brokers_text() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let taken = kafka.admin().create_topic(Topic::unique("taken").replication(1)).await?;
    let (fine, new) = (unique("fine"), || NewTopic::new(unique("refused")));
    let refusals = [
        (NewTopic::new(&taken), ErrorCode::TOPIC_ALREADY_EXISTS, "already exists"),
        (new().replication_factor(9), ErrorCode::INVALID_REPLICATION_FACTOR, "only 3 broker"),
        (new().config("no.such", "1"), ErrorCode::INVALID_CONFIG, "no.such"),
        (NewTopic::new("a b"), ErrorCode::INVALID_TOPIC_EXCEPTION, "characters other than"),
    ];
    let topics = refusals.iter().map(|(topic, ..)| topic.clone());
    let created = admin.create_topics(topics.chain([NewTopic::new(&fine)])).await;
    for ((name, result), (_, code, text)) in created.iter().zip(refusals) {
        let error = result.as_ref().unwrap_err();
        assert_eq!(error.code(), Some(code), "{error}");
        assert!(error.broker_text().unwrap().contains(text), "{error}");
        assert!(error.to_string().contains(name) && error.to_string().contains(text), "{error}");
    }

    let same = admin.add_partitions([NewPartitions::up_to(&taken, 1)]).await.single();
    assert_eq!(same.unwrap_err().code(), Some(ErrorCode::INVALID_PARTITIONS));
    let deleted = admin.delete_topics([fine, unique("missing"), taken]).await;
    let kinds = Vec::from_iter(deleted.into_iter().map(|(_, r)| r.err().map(|e| e.kind())));
    assert_eq!(kinds, [None, Some(ErrorKind::UnknownTopic), None]);
    Ok(())
}

/// The configs that come from `source`, as `name=value`.
pub(crate) async fn configs(
    admin: &Admin,
    resource: &ConfigResource,
    source: ConfigSource,
) -> Result<String> {
    let entries = admin.describe_configs([resource.clone()]).await.single()?;
    let own = entries.iter().filter(|(_, entry)| entry.source() == source);
    let own = own.map(|(name, entry)| format!("{name}={}", entry.value().unwrap_or("?")));
    Ok(Vec::from_iter(own).join(" "))
}

pub(crate) async fn change_a_topics_configs(admin: &Admin) -> Result<()> {
    let name = unique("configs");
    let topic = NewTopic::new(&name).partitions(1).replication_factor(1);
    let topic = topic.config("retention.ms", "123456").config("segment.ms", "654321");
    admin.create_topics([topic]).await.all()?;
    let resource = ConfigResource::topic(&name);
    let own = async || configs(admin, &resource, ConfigSource::TOPIC).await;
    assert_eq!(own().await?, "retention.ms=123456 segment.ms=654321");

    let change = ConfigChange::new(resource.clone()).set("cleanup.policy", "compact");
    admin.alter_configs([change.unset("segment.ms")]).await.all()?;
    eventually("cleanup.policy=compact retention.ms=123456".into(), own).await?;

    let bad = ConfigChange::new(resource.clone()).set("retention.ms", "soon");
    let missing = ConfigChange::new(ConfigResource::topic(unique("missing"))).unset("segment.ms");
    let results = admin.alter_configs([bad, missing]).await;
    let errors = Vec::from_iter(results.into_iter().map(|(_, result)| result.unwrap_err()));
    assert!(errors[0].to_string().contains("soon"), "{}", errors[0]);
    assert_eq!(errors[1].kind(), ErrorKind::UnknownTopic);
    admin.delete_topics([name]).await.all()?;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn changing_a_config_leaves_the_others() -> Result<()> {
    change_a_topics_configs(&shared().await?.1).await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn brokers_and_groups_have_configs_too() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let brokers = kafka.brokers().into_iter().map(ConfigResource::broker);
    for (broker, entries) in admin.describe_configs(brokers).await.all()? {
        let id = &entries["node.id"];
        assert_eq!((id.value(), id.source()), (Some(broker.name()), ConfigSource::STATIC_BROKER));
        assert!(id.is_read_only() && entries["ssl.key.password"].is_sensitive());
    }

    let group = ConfigResource::group(unique("configs"));
    let change = ConfigChange::new(group.clone()).set("consumer.session.timeout.ms", "12345");
    admin.alter_configs([change]).await.all()?;
    let own = async || configs(&admin, &group, ConfigSource::GROUP).await;
    eventually("consumer.session.timeout.ms=12345".into(), own).await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn quotas_are_set_listed_and_unset() -> Result<()> {
    const PRODUCE: &str = "producer_byte_rate";
    const CONSUME: &str = "consumer_byte_rate";
    let (kafka, admin) = shared().await?;
    let (name, client) = (unique("user"), unique("client"));
    let user = QuotaEntity::new().user(&name);
    let listed = async |filter: &QuotaEntity| {
        let quotas = admin.list_quotas(filter.clone()).await?;
        let lines = quotas.iter().map(|quota| format!("{}: {:?}", quota.entity(), quota.limits()));
        Ok(Vec::from_iter(lines))
    };

    let change = QuotaChange::new(user.clone()).set(PRODUCE, 1024.0).set(CONSUME, 2048.0);
    let nested = user.clone().default_client_id();
    admin.alter_quotas([change, QuotaChange::new(nested.clone()).set(PRODUCE, 1.0)]).await.all()?;
    admin.alter_quotas([QuotaChange::new(user.clone()).unset(PRODUCE)]).await.all()?;
    let expected = vec![
        format!("the default client-id, user `{name}`: {{{PRODUCE:?}: 1.0}}"),
        format!("user `{name}`: {{{CONSUME:?}: 2048.0}}"),
    ];
    eventually(expected.clone(), async || listed(&user).await).await?;
    assert_eq!(listed(&nested).await?, expected[..1]);

    kafka.admin().set_quota(&client, PRODUCE, Some(4096.0)).await?;
    let theirs = QuotaEntity::new().client_id(&client);
    let expected = vec![format!("client-id `{client}`: {{{PRODUCE:?}: 4096.0}}")];
    eventually(expected, async || listed(&theirs).await).await?;

    let bad = admin.alter_quotas([QuotaChange::new(user).set("no_such_rate", 1.0)]).await.single();
    assert!(bad.unwrap_err().to_string().contains("no_such_rate"));
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn acls_need_an_authorizer() -> Result<()> {
    let error = shared().await?.1.list_acls(AclFilter::all()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    Ok(())
}
