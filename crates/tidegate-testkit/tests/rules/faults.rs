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
enum Heard {
    Code(i16),
    HangUp,
    Nothing,
}

async fn hear(wire: &mut Wire) -> Heard {
    match timeout(60 * SECOND, wire.reply::<ProduceRequest>(11)).await {
        Ok(Some(response)) => Heard::Code(written(response).error_code),
        Ok(None) => Heard::HangUp,
        Err(_) => Heard::Nothing,
    }
}

#[tokio::test(start_paused = true)]
async fn each_fault_decides_what_is_heard_and_what_is_stored() {
    for (fault, heard, stored) in [
        (Fault::cut(), Heard::HangUp, 0),
        (Fault::cut_reply(), Heard::HangUp, 1),
        (Fault::lose_reply(), Heard::Nothing, 1),
        (Fault::hold(), Heard::Nothing, 0),
        (Fault::hold_reply(), Heard::Nothing, 1),
        (Fault::delay(Duration::MAX), Heard::Nothing, 0),
        (Fault::delay_reply(61 * SECOND), Heard::Nothing, 1),
        (Fault::delay(SECOND), Heard::Code(0), 1),
        (Fault::error(7), Heard::Code(7), 0),
        (Fault::error_after(7), Heard::Code(7), 1),
        (Fault::cut().api(Api::Fetch), Heard::Code(0), 1),
        (Fault::cut().broker(2), Heard::Code(0), 1),
        (Fault::cut().client_id("other"), Heard::Code(0), 1),
        (Fault::cut().partition(TOPIC, 1), Heard::Code(0), 1),
    ] {
        let (cluster, mut wire) = start(builder()).await;
        cluster.inject(fault.clone());
        wire.send(&produce([plain(&["a"])]), 11).await;
        assert_eq!(
            (hear(&mut wire).await, cluster.end_offset(TOPIC, 0)),
            (heard, stored),
            "{fault:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_request_takes_effect_on_release_even_after_a_hang_up() {
    let (cluster, mut wire) = start(builder()).await;
    let hold = cluster.inject(Fault::hold());
    wire.send(&produce([plain(&["late"])]), 11).await;
    hold.hit(1).await;
    drop(wire);
    cluster.until(|cluster| cluster.connection_count() == 0).await;
    assert_eq!(cluster.end_offset(TOPIC, 0), 0);
    hold.release();
    cluster.until(|cluster| cluster.end_offset(TOPIC, 0) == 1).await;
    assert_eq!(texts(&cluster, 0), ["late"]);
}

#[tokio::test(start_paused = true)]
async fn an_error_strikes_only_its_partition_and_only_its_turns() {
    let (cluster, mut wire) = start(builder()).await;
    cluster.inject(Fault::error(6).partition(TOPIC, 0).skip(1).times(2));
    for value in ["a", "b", "c", "d"] {
        wire.call(&produce([plain(&[value]), plain(&[value])]), 11).await;
    }
    assert_eq!(texts(&cluster, 0), ["a", "d"]);
    assert_eq!(texts(&cluster, 1), ["a", "b", "c", "d"]);
}

#[tokio::test(start_paused = true)]
async fn a_fault_reaches_a_partition_that_only_the_session_names() {
    let (cluster, mut wire) = start(builder()).await;
    let session_id =
        wire.call(&FetchRequest { session_epoch: 0, ..fetch(&[0, 0], 10) }, 12).await.session_id;
    cluster.inject(Fault::error(6).partition(TOPIC, 1));
    let read = wire.read(&message!(FetchRequest { session_id, session_epoch: 1 })).await;
    assert_eq!(
        read.iter().map(|p| (p.partition_index, p.error_code)).collect::<Vec<_>>(),
        [(1, 6)]
    );
}

#[tokio::test(start_paused = true)]
async fn the_seed_decides_which_requests_chance_strikes() {
    async fn survivors(seed: u64) -> Vec<String> {
        let (cluster, mut wire) = start(builder().seed(seed)).await;
        cluster.inject(Fault::error(7).probability(0.5));
        for number in 0..40 {
            wire.write(plain(&[&number.to_string()])).await;
        }
        texts(&cluster, 0)
    }
    assert_eq!(survivors(1).await, survivors(1).await);
    assert_ne!(survivors(1).await, survivors(2).await);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_fetch_is_empty_and_mutes_its_connection() {
    let (cluster, mut wire) = start(builder()).await;
    wire.write(plain(&["a"])).await;
    cluster.inject(Fault::throttle(SECOND).times(1));
    let began = Instant::now();
    let throttled = wire.call(&fetch(&[0], 1000), 12).await;
    assert_eq!(
        (throttled.throttle_time_ms, throttled.responses.len(), began.elapsed()),
        (1000, 0, Duration::ZERO)
    );
    assert_eq!(bases(&wire.read(&fetch(&[0], 1000)).await[0]), [0]);
    assert_eq!(began.elapsed(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn pipelined_requests_share_one_round_trip() {
    let (cluster, mut wire) = start(builder().latency(SECOND)).await;
    let began = Instant::now();
    for _ in 0..5 {
        wire.send(&produce([plain(&["a"])]), 11).await;
    }
    for _ in 0..5 {
        assert_eq!(hear(&mut wire).await, Heard::Code(0));
    }
    assert_eq!(began.elapsed(), SECOND);
    assert_eq!(
        cluster.requests().iter().map(|r| r.in_flight()).collect::<Vec<_>>(),
        [1, 2, 3, 4, 5]
    );
}

#[tokio::test(start_paused = true)]
async fn a_paused_broker_pushes_back_and_loses_nothing() {
    let (cluster, mut wire) = start(builder()).await;
    cluster.pause_broker(1);
    let request = produce([plain(&[&"x".repeat(200_000)])]);
    wire.send(&request, 11).await;
    assert!(timeout(SECOND, wire.send(&request, 11)).await.is_err());
    assert_eq!(cluster.end_offset(TOPIC, 0), 0);
    cluster.resume_broker(1);
    assert_eq!(hear(&mut wire).await, Heard::Code(0));
}

#[tokio::test(start_paused = true)]
async fn an_error_on_metadata_creates_no_topic() {
    let (cluster, mut wire) = start(builder()).await;
    cluster.inject(Fault::error(TopicAuthorizationFailed.code()).topic("new").times(1));
    let code = wire.metadata("new", true).await.topics[0].error_code;
    assert_eq!(code, TopicAuthorizationFailed.code());
    assert_eq!(
        wire.metadata("new", false).await.topics[0].error_code,
        UnknownTopicOrPartition.code()
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_for_one_topic_strikes_only_that_topic_in_administration() {
    let (cluster, mut wire) = start(builder().topic("other", 1)).await;
    cluster.set_committed_offset(GROUP, TOPIC, 0, 0);
    cluster.inject(Fault::error(29).topic(TOPIC));
    let names = || [TOPIC, "other"].map(String::from).into_iter();

    let topic =
        |name| delete_records::DeleteRecordsTopic { name, partitions: vec![<_>::default()] };
    let request =
        message!(delete_records::DeleteRecordsRequest { topics: names().map(topic).collect() });
    let topics = wire.call(&request, 1).await.topics;
    assert_eq!([0, 1].map(|at| topics[at].partitions[0].error_code), [29, 0]);

    let topic =
        |name| offset_delete::OffsetDeleteRequestTopic { name, partitions: vec![<_>::default()] };
    let request = offset_delete::OffsetDeleteRequest {
        group_id: GROUP.into(),
        topics: names().map(topic).collect(),
    };
    let topics = wire.call(&request, 0).await.topics;
    assert_eq!([0, 1].map(|at| topics[at].partitions[0].error_code), [29, 0]);

    let resource = |resource_name| {
        message!(describe_configs::DescribeConfigsResource { resource_type: 2, resource_name })
    };
    let request = message!(describe_configs::DescribeConfigsRequest {
        resources: names().map(resource).collect()
    });
    let results = wire.call(&request, 2).await.results;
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
    let results = wire.call(&request, 1).await.responses;
    assert_eq!([0, 1].map(|at| results[at].error_code), [29, 0]);
}
