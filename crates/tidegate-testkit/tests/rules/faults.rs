use std::time::Duration;

use tidegate_testkit::{Api, Fault};
use tidegate_wire::protocol::messages::fetch::FetchRequest;
use tidegate_wire::protocol::messages::produce::ProduceRequest;
use tidegate_wire::protocol::messages::{
    delete_records, describe_configs, incremental_alter_configs, offset_delete,
};
use tokio::time::{Instant, timeout};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
enum Outcome {
    Code(i16),
    Closed,
    Nothing,
}

async fn next_outcome(client: &mut RawClient) -> Outcome {
    match timeout(60 * SECOND, client.reply::<ProduceRequest>(11)).await {
        Ok(Some(response)) => Outcome::Code(written(response).error_code),
        Ok(None) => Outcome::Closed,
        Err(_) => Outcome::Nothing,
    }
}

#[deadline::test(start_paused = true)]
async fn each_fault_decides_the_response_and_what_is_stored() {
    for (fault, outcome, stored) in [
        (Fault::cut(), Outcome::Closed, 0),
        (Fault::cut_reply(), Outcome::Closed, 1),
        (Fault::lose_reply(), Outcome::Nothing, 1),
        (Fault::hold(), Outcome::Nothing, 0),
        (Fault::hold_reply(), Outcome::Nothing, 1),
        (Fault::delay(Duration::MAX), Outcome::Nothing, 0),
        (Fault::delay_reply(61 * SECOND), Outcome::Nothing, 1),
        (Fault::delay(SECOND), Outcome::Code(0), 1),
        (Fault::error(7), Outcome::Code(7), 0),
        (Fault::error_after(7), Outcome::Code(7), 1),
        (Fault::cut().api(Api::Fetch), Outcome::Code(0), 1),
        (Fault::cut().broker(2), Outcome::Code(0), 1),
        (Fault::cut().client_id("other"), Outcome::Code(0), 1),
        (Fault::cut().partition(TOPIC, 1), Outcome::Code(0), 1),
    ] {
        let (cluster, mut client) = start(builder()).await;
        cluster.inject(fault.clone());
        client.send(&produce([plain(&["a"])]), 11).await;
        assert_eq!(
            (next_outcome(&mut client).await, cluster.end_offset(TOPIC, 0)),
            (outcome, stored),
            "{fault:?}"
        );
    }
}

#[deadline::test(start_paused = true)]
async fn a_held_request_takes_effect_on_release_even_after_a_hang_up() {
    let (cluster, mut client) = start(builder()).await;
    let hold = cluster.inject(Fault::hold());
    client.send(&produce([plain(&["late"])]), 11).await;
    hold.hit(1).await;
    drop(client);
    cluster.until(|cluster| cluster.connection_count() == 0).await;
    assert_eq!(cluster.end_offset(TOPIC, 0), 0);
    hold.release();
    cluster.until(|cluster| cluster.end_offset(TOPIC, 0) == 1).await;
    assert_eq!(texts(&cluster, 0), ["late"]);
}

#[deadline::test(start_paused = true)]
async fn an_error_applies_only_to_its_partition_and_the_requests_it_counts() {
    let (cluster, mut client) = start(builder()).await;
    cluster.inject(Fault::error(6).partition(TOPIC, 0).skip(1).times(2));
    for value in ["a", "b", "c", "d"] {
        client.call(&produce([plain(&[value]), plain(&[value])]), 11).await;
    }
    assert_eq!(texts(&cluster, 0), ["a", "d"]);
    assert_eq!(texts(&cluster, 1), ["a", "b", "c", "d"]);
}

#[deadline::test(start_paused = true)]
async fn a_fault_reaches_a_partition_that_only_the_session_names() {
    let (cluster, mut client) = start(builder()).await;
    let session_id =
        client.call(&FetchRequest { session_epoch: 0, ..fetch(&[0, 0], 10) }, 12).await.session_id;
    cluster.inject(Fault::error(6).partition(TOPIC, 1));
    let read = client.read(&message!(FetchRequest { session_id, session_epoch: 1 })).await;
    assert_eq!(
        read.iter().map(|p| (p.partition_index, p.error_code)).collect::<Vec<_>>(),
        [(1, 6)]
    );
}

#[deadline::test(start_paused = true)]
async fn the_seed_decides_which_requests_a_random_fault_applies_to() {
    async fn survivors(seed: u64) -> Vec<String> {
        let (cluster, mut client) = start(builder().seed(seed)).await;
        cluster.inject(Fault::error(7).probability(0.5));
        for number in 0..40 {
            client.write(plain(&[&number.to_string()])).await;
        }
        texts(&cluster, 0)
    }
    assert_eq!(survivors(1).await, survivors(1).await);
    assert_ne!(survivors(1).await, survivors(2).await);
}

#[deadline::test(start_paused = true)]
async fn a_throttled_fetch_is_empty_and_mutes_its_connection() {
    let (cluster, mut client) = start(builder()).await;
    client.write(plain(&["a"])).await;
    cluster.inject(Fault::throttle(SECOND).times(1));
    let start_time = Instant::now();
    let throttled = client.call(&fetch(&[0], 1000), 12).await;
    assert_eq!(
        (throttled.throttle_time_ms, throttled.responses.len(), start_time.elapsed()),
        (1000, 0, Duration::ZERO)
    );
    assert_eq!(base_offsets(&client.read(&fetch(&[0], 1000)).await[0]), [0]);
    assert_eq!(start_time.elapsed(), SECOND);
}

#[deadline::test(start_paused = true)]
async fn pipelined_requests_share_one_round_trip() {
    let (cluster, mut client) = start(builder().latency(SECOND)).await;
    let start_time = Instant::now();
    for _ in 0..5 {
        client.send(&produce([plain(&["a"])]), 11).await;
    }
    for _ in 0..5 {
        assert_eq!(next_outcome(&mut client).await, Outcome::Code(0));
    }
    assert_eq!(start_time.elapsed(), SECOND);
    assert_eq!(
        cluster.requests().iter().map(|r| r.in_flight()).collect::<Vec<_>>(),
        [1, 2, 3, 4, 5]
    );
}

#[deadline::test(start_paused = true)]
async fn a_brokers_connections_share_its_bandwidth_in_each_direction() {
    let (cluster, mut first) = start(builder().bandwidth(100_000)).await;
    let mut second = RawClient::to(&cluster, 1).await;
    let batch = plain(&[&"x".repeat(200_000)]);
    let tenths_since = |start: Instant| (start.elapsed().as_secs_f64() * 10.0).round();

    let start_time = Instant::now();
    tokio::join!(first.write(batch.clone()), second.write(batch.clone()));
    assert_eq!(tenths_since(start_time), 40.0);

    let (start_time, read) = (Instant::now(), fetch(&[1], 1));
    tokio::join!(first.call(&read, 12), second.call(&read, 12));
    assert_eq!(tenths_since(start_time), 40.0);

    let start_time = Instant::now();
    tokio::join!(first.call(&read, 12), second.write(batch.clone()));
    assert_eq!(tenths_since(start_time), 20.0);

    cluster.set_bandwidth(1, None);
    let start_time = Instant::now();
    first.write(batch).await;
    assert_eq!(start_time.elapsed(), Duration::ZERO);
}

#[deadline::test(start_paused = true)]
async fn a_paused_broker_pushes_back_and_loses_nothing() {
    let (cluster, mut client) = start(builder()).await;
    cluster.pause_broker(1);
    let request = produce([plain(&[&"x".repeat(200_000)])]);
    client.send(&request, 11).await;
    assert!(timeout(SECOND, client.send(&request, 11)).await.is_err());
    assert_eq!(cluster.end_offset(TOPIC, 0), 0);
    cluster.resume_broker(1);
    assert_eq!(next_outcome(&mut client).await, Outcome::Code(0));
}

#[deadline::test(start_paused = true)]
async fn an_error_on_metadata_creates_no_topic() {
    let (cluster, mut client) = start(builder()).await;
    cluster.inject(Fault::error(TopicAuthorizationFailed.code()).topic("new").times(1));
    let code = client.metadata("new", true).await.topics[0].error_code;
    assert_eq!(code, TopicAuthorizationFailed.code());
    assert_eq!(
        client.metadata("new", false).await.topics[0].error_code,
        UnknownTopicOrPartition.code()
    );
}

#[deadline::test(start_paused = true)]
async fn an_error_for_one_topic_spares_the_others_in_admin_requests() {
    let (cluster, mut client) = start(builder().topic("other", 1)).await;
    cluster.set_committed_offset(GROUP, TOPIC, 0, 0);
    cluster.inject(Fault::error(29).topic(TOPIC));
    let names = || [TOPIC, "other"].map(String::from).into_iter();

    let topic =
        |name| delete_records::DeleteRecordsTopic { name, partitions: vec![<_>::default()] };
    let request =
        message!(delete_records::DeleteRecordsRequest { topics: names().map(topic).collect() });
    let topics = client.call(&request, 1).await.topics;
    assert_eq!([0, 1].map(|at| topics[at].partitions[0].error_code), [29, 0]);

    let topic =
        |name| offset_delete::OffsetDeleteRequestTopic { name, partitions: vec![<_>::default()] };
    let request = offset_delete::OffsetDeleteRequest {
        group_id: GROUP.into(),
        topics: names().map(topic).collect(),
    };
    let topics = client.call(&request, 0).await.topics;
    assert_eq!([0, 1].map(|at| topics[at].partitions[0].error_code), [29, 0]);

    let resource = |resource_name| {
        message!(describe_configs::DescribeConfigsResource { resource_type: 2, resource_name })
    };
    let request = message!(describe_configs::DescribeConfigsRequest {
        resources: names().map(resource).collect()
    });
    let results = client.call(&request, 2).await.results;
    assert_eq!([0, 1].map(|at| results[at].error_code), [29, 0]);

    let resource = |resource_name| {
        message!(incremental_alter_configs::AlterConfigsResource {
            resource_type: 2,
            resource_name
        })
    };
    let request = message!(incremental_alter_configs::IncrementalAlterConfigsRequest {
        resources: names().map(resource).collect()
    });
    let results = client.call(&request, 1).await.responses;
    assert_eq!([0, 1].map(|at| results[at].error_code), [29, 0]);
}

#[deadline::test(start_paused = true)]
async fn a_paused_broker_does_not_answer_a_parked_fetch() {
    let (cluster, mut client) = start(builder()).await;
    client.send(&FetchRequest { max_wait_ms: 500, ..fetch(&[0], 1000) }, 12).await;
    cluster.until(|cluster| cluster.request_count(Api::Fetch) == 1).await;
    cluster.pause_broker(1);
    assert!(timeout(10 * SECOND, client.reply::<FetchRequest>(12)).await.is_err());
    cluster.resume_broker(1);
    assert!(client.reply::<FetchRequest>(12).await.is_some());
}
