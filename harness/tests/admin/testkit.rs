//! The testkit answers administrative requests as Kafka does.

use harness::{Topic, scenario, unique};
use tidegate::admin::{ConfigChange, ConfigResource, ConfigSource, NewPartitions, NewTopic};
use tidegate::{Client, ErrorCode};

use super::topics::configs;
use super::{eventually, old_versions};

scenario! {
    async fn replicas_are_placed_by_hand(cluster) {
        let admin = Client::connect(cluster.bootstrap()).await?.admin();
        let topic = unique("placed");
        let create = async |replicas: &[&[i32]]| {
            let new = NewTopic::new(&topic).replicas(replicas.iter().map(|each| each.to_vec()));
            admin.create_topics([new]).await.single()
        };
        let grow = async |replicas: &[&[i32]]| {
            let new = NewPartitions::up_to(&topic, 3);
            admin.add_partitions([new.replicas(replicas.iter().map(|each| each.to_vec()))]).await.single()
        };
        let invalid = Some(ErrorCode::INVALID_REPLICA_ASSIGNMENT);

        for wrong in [&[&[1, 1][..]][..], &[&[9]], &[&[]], &[&[1, 2], &[3]]] {
            assert_eq!(create(wrong).await.unwrap_err().code(), invalid, "{wrong:?}");
        }
        create(&[&[3, 1], &[3, 2]]).await?;
        for wrong in [&[&[1, 1][..]][..], &[&[1, 9]], &[&[1]], &[&[1, 2], &[1, 2]]] {
            assert_eq!(grow(wrong).await.unwrap_err().code(), invalid, "{wrong:?}");
        }
        grow(&[&[2, 1]]).await?;

        let described = admin.describe_topics([&topic]).await.single()?;
        let placed = described.partitions().iter().map(|each| (each.leader(), each.replicas()));
        let expected = [(Some(3), &[3, 1][..]), (Some(3), &[3, 2]), (Some(2), &[2, 1])];
        assert_eq!(Vec::from_iter(placed), expected);
    }

    async fn alter_configs_replaces_every_config_of_a_topic(cluster) {
        let topic = Topic::unique("replaced").config("retention.ms", 5000).config("retention.bytes", 7);
        let resource = ConfigResource::topic(cluster.create_topic(topic).await?);
        let admin = old_versions::connect_to(cluster.bootstrap()).await?;
        let change = || ConfigChange::new(resource.clone());

        let refused = admin.alter_configs([change().set("retention.bytes", "many")]).await.single();
        assert_eq!(refused.unwrap_err().code(), Some(ErrorCode::INVALID_CONFIG));
        admin.alter_configs([change().unset("retention.ms").unset("retention.bytes").set("max.message.bytes", "900")]).await.all()?;
        let own = async || configs(&admin, &resource, ConfigSource::TOPIC).await;
        eventually("max.message.bytes=900".to_owned(), own).await?;
    }
}
