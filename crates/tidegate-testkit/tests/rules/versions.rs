use tidegate_testkit::Record;
use tidegate_wire::protocol::Request;
use tidegate_wire::protocol::messages::*;

use crate::support::{self, GROUP, RawClient, TOPIC, builder, message, plain, start};

/// The broker hangs up on a reply that it cannot write in the version asked for.
async fn send_in_every_version<R: Request>(client: &mut RawClient, request: R) {
    let apis = client.call(&api_versions::ApiVersionsRequest::default(), 0).await.api_keys;
    let api = apis.iter().find(|api| api.api_key == R::API.key).unwrap();
    for version in R::API.min_version..=api.max_version {
        client.send(&request, version).await;
        assert!(client.reply::<R>(version).await.is_some(), "{} {version}", R::API.name);
    }
}

#[deadline::test(start_paused = true)]
async fn every_offered_version_of_the_data_apis_is_answered() {
    let (cluster, mut client) = start(builder().brokers(2).racks(["a", "b"])).await;
    cluster.append(TOPIC, 0, [Record::new("a")]);
    cluster.configure_topic(TOPIC, "cleanup.policy", "compact");
    let topic_id = client.metadata(TOPIC, false).await.topics[0].topic_id;
    let mut write = support::produce(vec![plain(&["a"]); 3]);
    let mut read = support::fetch(&[0; 3], 1000);
    write.topic_data[0].topic_id = topic_id;
    read.topics[0].topic_id = topic_id;
    read.session_epoch = 0;
    read.rack_id = "b".into();
    read.isolation_level = 1;
    let partitions = vec![message!(list_offsets::ListOffsetsPartition { timestamp: -1 })];
    let topics = vec![list_offsets::ListOffsetsTopic { name: TOPIC.into(), partitions }];

    let client = &mut client;
    send_in_every_version(client, write).await;
    send_in_every_version(client, read).await;
    send_in_every_version(client, message!(list_offsets::ListOffsetsRequest { topics })).await;
    send_in_every_version(client, metadata::MetadataRequest::default()).await;
}

#[deadline::test(start_paused = true)]
async fn every_offered_version_of_the_coordinator_apis_is_answered() {
    let (cluster, mut client) = start(builder()).await;
    cluster.set_committed_offset(GROUP, TOPIC, 0, 1);
    let protocols = vec![message!(join_group::JoinGroupRequestProtocol { name: "range".into() })];
    let join = message!(join_group::JoinGroupRequest {
        group_id: GROUP.into(),
        group_instance_id: Some("i".into()),
        session_timeout_ms: 1000,
        protocol_type: "consumer".into(),
        protocols,
    });
    let groups = || vec![GROUP.to_string(), "absent".into()];
    let topics = Some(vec![offset_fetch::OffsetFetchRequestTopic {
        name: TOPIC.into(),
        partition_indexes: vec![0],
    }]);

    let client = &mut client;
    send_in_every_version(
        client,
        message!(find_coordinator::FindCoordinatorRequest { coordinator_keys: groups() }),
    )
    .await;
    send_in_every_version(client, join).await;
    send_in_every_version(
        client,
        message!(describe_groups::DescribeGroupsRequest { groups: groups() }),
    )
    .await;
    send_in_every_version(client, list_groups::ListGroupsRequest::default()).await;
    send_in_every_version(
        client,
        message!(offset_fetch::OffsetFetchRequest { group_id: GROUP.into(), topics }),
    )
    .await;
    send_in_every_version(client, sync_group::SyncGroupRequest::default()).await;
    send_in_every_version(client, leave_group::LeaveGroupRequest::default()).await;
    send_in_every_version(client, add_partitions_to_txn::AddPartitionsToTxnRequest::default())
        .await;
    send_in_every_version(client, end_txn::EndTxnRequest::default()).await;
}

/// The versions come from the codec, whose next release must not change what `Release::Kafka4_1` means.
#[deadline::test(start_paused = true)]
async fn the_releases_of_kafka_4_offer_fixed_versions() {
    const IN_4_1: &str = "0:13 1:18 2:10 3:13 10:6 18:4 22:5 23:4 8:9 9:9 11:9 12:4 13:5 14:5 68:1 24:5 25:4 \
                          26:5 28:5 60:2 19:7 20:6 37:3 32:4 44:1 21:2 16:5 15:6 69:1 42:2 47:0";

    assert_eq!(
        max_versions(builder().pose_as(tidegate_testkit::Release::Kafka4_1)).await,
        format!("{IN_4_1} 33:2")
    );
    assert_eq!(
        max_versions(builder()).await,
        format!("{IN_4_1} 76:1 77:1 78:2 79:2 90:1 91:0 92:0 33:2")
    );
}

async fn max_versions(builder: tidegate_testkit::ClusterBuilder) -> String {
    let (_cluster, mut client) = start(builder).await;
    let apis = client.call(&api_versions::ApiVersionsRequest::default(), 0).await.api_keys;
    let apis: Vec<_> =
        apis.iter().map(|api| format!("{}:{}", api.api_key, api.max_version)).collect();
    apis.join(" ")
}
