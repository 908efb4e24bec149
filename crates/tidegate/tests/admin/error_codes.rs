//! What each request does with each error code, beside Java's `KafkaAdminClient`.
//!
//! The testkit serves no ACLs, quotas, SCRAM users, reassignments, elections, log directories or
//! descriptions of transactions. Those requests are tested on Kafka.

use anyhow::Result;
use tidegate::admin::{Admin, ConfigChange, ConfigResource, NewPartitions, NewTopic};
use tidegate::{ErrorCode, Position, Start};
use tidegate_testkit::{Api, Cluster, Fault};

use crate::{start, t};

/// A code that Kafka has not reached yet.
const LAST_CODE: i16 = 140;

/// The codes that every request is sent again for: Java's `RetriableException`s, as far as a broker
/// gives them to this client's requests, and BROKER_NOT_AVAILABLE and REBOOTSTRAP_REQUIRED.
const PASSING: &[ErrorCode] = &[
    ErrorCode::CORRUPT_MESSAGE,
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::BROKER_NOT_AVAILABLE,
    ErrorCode::REPLICA_NOT_AVAILABLE,
    ErrorCode::NETWORK_EXCEPTION,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode::NOT_CONTROLLER,
    ErrorCode::CONCURRENT_TRANSACTIONS,
    ErrorCode::KAFKA_STORAGE_ERROR,
    ErrorCode::FETCH_SESSION_ID_NOT_FOUND,
    ErrorCode::INVALID_FETCH_SESSION_EPOCH,
    ErrorCode::LISTENER_NOT_FOUND,
    ErrorCode::FENCED_LEADER_EPOCH,
    ErrorCode::UNKNOWN_LEADER_EPOCH,
    ErrorCode::OFFSET_NOT_AVAILABLE,
    ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
    ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
    ErrorCode::ELECTION_NOT_NEEDED,
    ErrorCode::UNSTABLE_OFFSET_COMMIT,
    ErrorCode::THROTTLING_QUOTA_EXCEEDED,
    ErrorCode::INCONSISTENT_TOPIC_ID,
    ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR,
    ErrorCode::SHARE_SESSION_NOT_FOUND,
    ErrorCode::INVALID_SHARE_SESSION_EPOCH,
    ErrorCode::REBOOTSTRAP_REQUIRED,
    ErrorCode::SHARE_SESSION_LIMIT_REACHED,
];

const CONTROLLER: &[ErrorCode] = &[ErrorCode::NOT_CONTROLLER, ErrorCode::THROTTLING_QUOTA_EXCEEDED];
const LOADING: &[ErrorCode] =
    &[ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, ErrorCode::COORDINATOR_NOT_AVAILABLE];
const MOVED: &[ErrorCode] = &[ErrorCode::NOT_COORDINATOR];
const UNKNOWN_TOPIC: &[ErrorCode] =
    &[ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::UNKNOWN_TOPIC_ID];
const REBALANCING: &[ErrorCode] = &[ErrorCode::REBALANCE_IN_PROGRESS];
/// These send both clients on to DescribeGroups.
const CLASSIC: &[ErrorCode] = &[ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::UNSUPPORTED_VERSION];
const NO_GROUP: &[ErrorCode] = &[ErrorCode::GROUP_ID_NOT_FOUND];
/// Java's `listOffsets` also waits for an unknown topic. Here that would turn the documented
/// `UnknownTopic` into a timeout.
const NO_LEADER: &[ErrorCode] = &[ErrorCode::LEADER_NOT_AVAILABLE, ErrorCode::BROKER_NOT_AVAILABLE];

/// A request, the codes after which Java goes on, and those besides `PASSING` after which we do.
type Row = (Api, &'static [&'static [ErrorCode]], &'static [ErrorCode]);

const TABLE: &[Row] = &[
    (Api::Metadata, &[NO_LEADER], &[]),
    (Api::FindCoordinator, &[LOADING], &[]),
    (Api::CreateTopics, &[CONTROLLER], &[]),
    (Api::CreatePartitions, &[CONTROLLER], &[]),
    (Api::DeleteTopics, &[CONTROLLER], &[]),
    (Api::DescribeConfigs, &[], &[]),
    (Api::IncrementalAlterConfigs, &[&[ErrorCode::NOT_CONTROLLER]], &[]),
    (Api::ListOffsets, &[PASSING, UNKNOWN_TOPIC], UNKNOWN_TOPIC),
    (Api::DeleteRecords, &[PASSING, UNKNOWN_TOPIC], UNKNOWN_TOPIC),
    // After any other code Java gives the other brokers' groups, which would pass for all of them.
    (Api::ListGroups, &[LOADING], &[]),
    (Api::ConsumerGroupDescribe, &[LOADING, MOVED, CLASSIC], CLASSIC),
    (Api::DescribeGroups, &[LOADING, MOVED], &[]),
    (Api::DeleteGroups, &[LOADING, MOVED], &[]),
    (Api::OffsetFetch, &[LOADING, MOVED], NO_GROUP),
    (Api::OffsetCommit, &[LOADING, MOVED, REBALANCING], REBALANCING),
    (Api::OffsetDelete, &[LOADING, MOVED], &[]),
];

#[deadline::test(start_paused = true)]
async fn a_request_goes_on_wherever_javas_does_and_otherwise_reports_the_code() -> Result<()> {
    let mut wrong = Vec::new();
    for &(api, java, ours) in TABLE {
        let (cluster, admin) = start().await?;
        for code in (-1..=LAST_CODE).map(ErrorCode::new).filter(|code| *code != ErrorCode::NONE) {
            let name = format!("n{}", code.get());
            let fault = match api {
                // The client's own refreshes name no topic.
                Api::Metadata => Fault::error(code).topic("t"),
                _ => Fault::error(code),
            };
            let fault = cluster.inject(fault.api(api).times(1));
            let failure = call(&cluster, &admin, api, &name).await.err();
            assert_eq!(fault.hits(), 1, "{api:?}");
            fault.release();

            let goes_on = PASSING.contains(&code) || ours.contains(&code);
            assert!(goes_on || !java.concat().contains(&code), "Java survives {code} in {api:?}");
            if failure.as_ref().map(tidegate::Error::code) != (!goes_on).then_some(Some(code)) {
                wrong.push(format!("{api:?}, {code}: {failure:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    Ok(())
}

/// Makes a call that sends `api`, about a new topic or group called `name` where it needs one.
async fn call(cluster: &Cluster, admin: &Admin, api: Api, name: &str) -> tidegate::Result<()> {
    cluster.set_committed_offset(name, "t", 0, 1);
    match api {
        Api::Metadata | Api::ListOffsets => {
            admin.list_offsets([(t(0), Start::Latest)]).await.single().map(drop)
        }
        Api::CreateTopics => admin.create_topics([NewTopic::new(name)]).await.single(),
        Api::CreatePartitions => {
            cluster.create_topic(name, 1);
            admin.add_partitions([NewPartitions::up_to(name, 2)]).await.single()
        }
        Api::DeleteTopics => {
            cluster.create_topic(name, 1);
            admin.delete_topics([name]).await.single()
        }
        Api::DescribeConfigs => {
            admin.describe_configs([ConfigResource::topic("t")]).await.single().map(drop)
        }
        Api::IncrementalAlterConfigs => {
            let change = ConfigChange::new(ConfigResource::topic("t")).unset("retention.ms");
            admin.alter_configs([change]).await.single()
        }
        Api::DeleteRecords => {
            admin.delete_records([(t(0), Position::new(0))]).await.single().map(drop)
        }
        Api::ListGroups => admin.list_groups().await.map(drop),
        Api::FindCoordinator | Api::ConsumerGroupDescribe | Api::DescribeGroups => {
            admin.describe_groups([name]).await.single().map(drop)
        }
        Api::DeleteGroups => admin.delete_groups([name]).await.single(),
        Api::OffsetFetch => admin.committed_offsets(name).await.map(drop),
        Api::OffsetCommit => admin.commit_offsets(name, [(t(0), Position::new(0))]).await.single(),
        Api::OffsetDelete => admin.delete_offsets(name, [t(0)]).await.single(),
        other => panic!("no call sends {other:?}"),
    }
}
