use tidegate_testkit::{Api, Cluster, Release};
use tidegate_wire::protocol::messages::api_versions::ApiVersionsRequest;
use tidegate_wire::protocol::messages::create_topics::{CreatableTopic, CreateTopicsRequest};
use tidegate_wire::protocol::messages::delete_topics::DeleteTopicsRequest;
use tidegate_wire::protocol::messages::produce::ProduceRequest;
use tokio::io::AsyncWriteExt;

use crate::support::*;

#[deadline::test(start_paused = true)]
async fn a_version_too_new_is_refused_in_the_oldest_layout() {
    for (release, hint) in [(Release::Kafka4_1, vec![(18, 4)]), (Release::Kafka2_1, vec![])] {
        let (_cluster, mut client) = start(builder().pose_as(release)).await;
        client.send(&ApiVersionsRequest::default(), 5).await;
        let response = client.reply::<ApiVersionsRequest>(0).await.unwrap();
        assert_eq!(response.error_code, UnsupportedVersion.code());
        assert_eq!(
            response.api_keys.iter().map(|api| (api.api_key, api.max_version)).collect::<Vec<_>>(),
            hint
        );
    }
}

#[deadline::test(start_paused = true)]
async fn a_version_above_the_cap_or_garbage_ends_the_connection() {
    let (cluster, mut client) = start(builder().max_version(Api::Produce, 8)).await;
    let offered = client.call(&ApiVersionsRequest::default(), 0).await.api_keys.remove(0);
    assert_eq!((offered.api_key, offered.min_version, offered.max_version), (0, 0, 8));
    client.send(&produce([plain(&["a"])]), 9).await;
    assert!(client.reply::<ProduceRequest>(9).await.is_none());

    for garbage in [&b"GET / HTTP/1.1\r\n"[..], &[0, 0, 0, 1, 0], &[0, 0, 0, 4, 0, 0, 0, 8]] {
        let mut client = RawClient::to(&cluster, 1).await;
        client.0.write_all(garbage).await.unwrap();
        assert!(client.reply::<ProduceRequest>(8).await.is_none());
    }
}

#[deadline::test(start_paused = true)]
async fn a_topic_is_created_only_when_the_request_allows_it() {
    let (cluster, mut client) = start(builder().auto_create(Some(4))).await;
    client.metadata("new", false).await;
    assert_eq!(cluster.partition_count("new"), None);
    assert_eq!(
        client.metadata("new", true).await.topics[0].error_code,
        UnknownTopicOrPartition.code()
    );
    assert_eq!(client.metadata("new", true).await.topics[0].partitions.len(), 4);
}

#[deadline::test(start_paused = true)]
async fn a_recreated_topic_has_a_new_id_that_frozen_metadata_hides() {
    let (cluster, mut client) = start(builder()).await;
    let old = client.metadata(TOPIC, false).await.topics[0].topic_id;
    cluster.set_committed_offset(GROUP, TOPIC, 0, 3);
    cluster.freeze_metadata(1);
    cluster.delete_topic(TOPIC);
    cluster.create_topic(TOPIC, 1);
    assert_eq!(client.metadata(TOPIC, false).await.topics[0].topic_id, old);
    cluster.thaw_metadata(1);
    assert_ne!(client.metadata(TOPIC, false).await.topics[0].topic_id, old);
    assert_eq!(cluster.committed_offset(GROUP, TOPIC, 0), None);

    let mut request = produce([plain(&["a"])]);
    request.topic_data[0].topic_id = old;
    assert_eq!(written(client.call(&request, 13).await).error_code, UnknownTopicId.code());
}

#[deadline::test]
async fn a_stopped_broker_fails_over_and_returns_where_it_is_told() {
    for builder in [builder(), Cluster::builder().topic(TOPIC, 2)] {
        let (cluster, mut client) = start(builder.brokers(2)).await;
        let address = cluster.address(1);
        client.write(plain(&["a"])).await;
        cluster.stop_broker(1);
        assert!(client.reply::<ProduceRequest>(11).await.is_none());
        assert!(RawClient::dial(&cluster, &address).await.is_none());
        assert_eq!(RawClient::to(&cluster, 2).await.write(plain(&["b"])).await, (0, 1));

        cluster.stop_broker(2);
        assert_eq!(cluster.leader(TOPIC, 0), None);
        cluster.start_broker(1).await.unwrap();
        assert_eq!(
            RawClient::dial(&cluster, &address).await.unwrap().write(plain(&["c"])).await,
            (0, 2)
        );
        cluster.start_broker_elsewhere(1).await.unwrap();
        assert!(RawClient::dial(&cluster, &address).await.is_none());
        assert_eq!(RawClient::to(&cluster, 1).await.write(plain(&["d"])).await, (0, 3));
    }
}

#[deadline::test(start_paused = true)]
async fn dropping_the_cluster_ends_its_tasks() {
    let (cluster, mut client) = start(builder().brokers(300).topic("wide", 10_000)).await;
    assert_eq!(client.metadata("wide", false).await.topics[0].partitions[9999].leader_id, 100);
    drop(cluster);
    assert!(client.reply::<ProduceRequest>(11).await.is_none());
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[deadline::test(start_paused = true)]
async fn the_request_log_is_bounded_but_its_counts_are_not() {
    let (cluster, mut client) = start(builder().request_log(2)).await;
    for count in 1..=3 {
        client.write(plain(&vec!["a"; count])).await;
    }
    let records: Vec<_> = cluster.requests().iter().map(|r| r.partitions()[0].records()).collect();
    assert_eq!((records, cluster.request_count(Api::Produce)), (vec![2, 3], 3));
}

#[deadline::test(start_paused = true)]
async fn an_impossible_topic_is_refused_with_its_reason() {
    let (_cluster, mut client) = start(builder()).await;
    for (name, num_partitions, replication_factor, error) in [
        (TOPIC, 1, 1, TopicAlreadyExists),
        ("a b", 1, 1, InvalidTopicException),
        ("u", 0, 1, InvalidPartitions),
        ("u", 1, 9, InvalidReplicationFactor),
    ] {
        let topics = vec![message!(CreatableTopic {
            name: name.into(),
            num_partitions,
            replication_factor
        })];
        let response =
            client.call(&message!(CreateTopicsRequest { topics }), 7).await.topics.remove(0);
        assert_eq!(response.error_code, error.code());
        assert!(response.error_message.unwrap().contains(name));
    }
    let error = builder().topic_default("retention.bytes", "lots").start().await.unwrap_err();
    assert!(error.to_string().contains("retention.bytes"), "{error}");
}

#[deadline::test]
async fn settings_that_no_topic_could_have_are_refused_at_the_start() {
    for (builder, cause) in [
        (Cluster::builder().auto_create(Some(0)), "auto_create"),
        (Cluster::builder().topic_default("retention.bytes", "x"), "retention.bytes"),
    ] {
        let error = builder.in_memory().start().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[deadline::test(start_paused = true)]
async fn partitions_added_while_every_broker_is_down_get_a_leader_later() {
    let cluster = builder().start().await.unwrap();
    cluster.stop_broker(1);
    cluster.add_partitions(TOPIC, 1);
    assert_eq!(cluster.leader(TOPIC, 2), None);
    cluster.start_broker(1).await.unwrap();
    assert_eq!(cluster.leader(TOPIC, 2), Some(1));
}

#[deadline::test(start_paused = true)]
async fn a_topic_that_a_request_names_twice_is_refused_once() {
    let (cluster, mut client) = start(builder()).await;
    let topic = |name: &str| {
        message!(CreatableTopic { name: name.into(), num_partitions: 1, replication_factor: 1 })
    };
    let topics = vec![topic("twice"), topic("once"), topic("twice")];
    let created = client.call(&message!(CreateTopicsRequest { topics }), 7).await.topics;
    let codes: Vec<_> = created.iter().map(|topic| (&*topic.name, topic.error_code)).collect();
    assert_eq!(codes, [("twice", InvalidRequest.code()), ("once", 0)]);
    assert_eq!(cluster.partition_count("twice"), None);

    let request = message!(DeleteTopicsRequest { topic_names: vec![TOPIC.into(); 2] });
    let deleted = client.call(&request, 5).await.responses;
    assert_eq!((deleted.len(), deleted[0].error_code), (1, InvalidRequest.code()));
    assert_eq!(cluster.partition_count(TOPIC), Some(2));
}
