//! What the logs tell of an incident, and what they keep back.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use tidegate::consumer::{Merged, Protocol};
use tidegate::security::{Sasl, Token};
use tidegate::{Client, ErrorCode, Record, Start};
use tidegate_testkit::{Api, Cluster, Fault};
use tokio::time::sleep;

use crate::callbacks::assert_logged;
use crate::logger::on_log;
use crate::{cluster, config, login, soon, write};

/// In every password, token, key and value.
const SECRET: &str = "hunter2";

async fn logs_of(scenario: impl Future<Output = ()>) -> Vec<String> {
    let lines = Rc::new(RefCell::new(Vec::new()));
    let sink = Rc::clone(&lines);
    let _guard = on_log(move |line| sink.borrow_mut().push(line.to_owned()));
    soon(scenario).await;
    lines.take()
}

#[track_caller]
fn assert_no_secret(lines: &[String]) {
    let as_numbers = format!("{:?}", SECRET.as_bytes()).replace(['[', ']'], "");
    for line in lines {
        assert!(!line.contains(SECRET) && !line.contains(&as_numbers), "{line}");
    }
}

/// Writes `count` records to `t[0]`, reads them, and waits for their commit.
async fn copy_through(cluster: &Cluster, client: &Client, input: &mut Merged, count: usize) {
    let producer = client.producer().build().await.unwrap();
    for _ in 0..count {
        drop(producer.send(Record::to("t").partition(0).key(SECRET).value(SECRET)).await.unwrap());
    }
    for _ in 0..count {
        input.recv().await.unwrap().unwrap().1.done();
    }
    let end = cluster.end_offset("t", 0);
    cluster.until(|cluster| cluster.committed_offset("g", "t", 0) == Some(end)).await;
}

/// A leader moves, a commit is refused, the coordinator moves, and the member is evicted.
async fn incident(protocol: Protocol, records: usize) {
    let cluster = login::cluster_builder().brokers(3).topic("t", 1).start().await.unwrap();
    cluster.move_group_coordinator("g", 1);
    let client =
        Client::connect(login::config(&cluster, Sasl::plain("app", SECRET))).await.unwrap();
    let consumer = client.consumer("g", "t", Start::Earliest).protocol(protocol);
    let mut input = consumer.build().await.unwrap().merged();
    copy_through(&cluster, &client, &mut input, records).await;

    cluster.move_leader("t", 0, 2);
    let loading = ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
    cluster.inject(Fault::error(loading.get()).api(Api::OffsetCommit).times(1));
    copy_through(&cluster, &client, &mut input, records).await;

    cluster.move_group_coordinator("g", 3);
    sleep(Duration::from_secs(10)).await;
    cluster.evict_member("g", cluster.members("g")[0].id());
    sleep(Duration::from_secs(30)).await;
    client.close().await.unwrap();
}

#[deadline::test(start_paused = true)]
async fn an_incident_can_be_followed_in_the_logs_which_hold_no_secret() {
    for protocol in [Protocol::Consumer, Protocol::Classic] {
        let lines = logs_of(incident(protocol, 10)).await;
        assert_logged(
            &lines,
            &[
                &[
                    "DEBUG tidegate::connection",
                    "logged in",
                    "mechanism=PLAIN",
                    "in connection id=",
                ],
                &["DEBUG tidegate::connection", "connection opened"],
                &["DEBUG tidegate::metadata", "found a broker", "broker=3"],
                &["found a topic", "topic=t", "partitions=1"],
                &["DEBUG tidegate::group", "joining the group", "group=g"],
                &["found a coordinator", "group=g broker=1"],
                &["entered a new epoch", "member_id="],
                &["partitions assigned", "[t[0]]"],
                &["fetched the committed offsets", "{t[0]: -1}"],
                &["message=committing", "{t[0]: 10}"],
                &["message=committed", "{t[0]: 10}"],
                &["tidegate::metadata", "new leader", "topic=t partition=0 old_leader=1 leader=2"],
                &["a commit failed", "[t[0]]", "code=COORDINATOR_LOAD_IN_PROGRESS"],
                &["retrying", "request=OffsetCommit code=COORDINATOR_LOAD_IN_PROGRESS", "backoff="],
                &["message=committed", "{t[0]: 20}"],
                &["retrying", "Heartbeat code=NOT_COORDINATOR"],
                &["found a coordinator", "group=g broker=3"],
                &["the member was fenced", "code=UNKNOWN_MEMBER_ID"],
                &["partitions lost", "[t[0]]"],
                &["partitions assigned", "[t[0]]"],
                &["DEBUG tidegate::client", "closing the client"],
                &["left the group"],
            ],
        );
        assert_logged(&lines, &[&["connection closed", "reason=no longer needed"]]);
        assert_logged(&lines, &[&["TRACE tidegate::request", "api=SaslAuthenticate"]]);
        assert_no_secret(&lines);
    }
}

#[deadline::test(start_paused = true)]
async fn a_thousand_times_the_records_make_about_as_many_lines() {
    let few = logs_of(incident(Protocol::Consumer, 2)).await.len();
    let many = logs_of(incident(Protocol::Consumer, 2000)).await.len();
    assert!(many < few + 200, "{few} lines, and then {many}");
}

#[deadline::test(start_paused = true)]
async fn a_hand_over_to_another_member_is_logged() {
    for protocol in [Protocol::Consumer, Protocol::Classic] {
        let lines = logs_of(async {
            let cluster = cluster().await;
            let client = Client::connect(config(&cluster)).await.unwrap();
            let mut members = Vec::new();
            for _ in 0..2 {
                let consumer = client.consumer("g", "t", Start::Earliest).protocol(protocol);
                members.push(consumer.build().await.unwrap());
                sleep(Duration::from_secs(30)).await;
            }
        })
        .await;
        assert_logged(
            &lines,
            &[
                &["partitions assigned", "[t[0], t[1], t[2]]"],
                &["partitions revoked", "epoch="],
                &["revocation complete", "elapsed="],
                &["partitions assigned"],
            ],
        );
    }
}

#[deadline::test(start_paused = true)]
async fn a_request_is_logged_with_its_latency_or_its_error() {
    let lines = logs_of(async {
        let cluster = cluster().await;
        let client = Client::connect(config(&cluster)).await.unwrap();
        let producer = client.producer().build().await.unwrap();
        cluster.inject(Fault::cut_reply().api(Api::Produce).times(1));
        cluster.inject(Fault::delay(Duration::from_secs(2)).api(Api::Produce).skip(1));
        write(&producer, 1).await;
        write(&producer, 1).await;
    })
    .await;
    let request = "api=Produce version=";
    assert_logged(
        &lines,
        &[
            &["TRACE tidegate::request", "request sent", request, "broker=2 correlation_id=1"],
            &["request failed", request, "correlation_id=1", "error=", "in connection id="],
            &["reply received", request, "broker=2 correlation_id=2 latency=2"],
        ],
    );
}

#[deadline::test(start_paused = true)]
async fn a_broker_that_goes_and_comes_back_elsewhere_is_logged() {
    let lines = logs_of(async {
        let cluster = cluster().await;
        let config = config(&cluster).metadata_max_age(Duration::from_secs(1));
        let _client = Client::connect(config).await.unwrap();
        cluster.stop_broker(3);
        sleep(Duration::from_secs(10)).await;
        cluster.start_broker_elsewhere(3).await.unwrap();
        sleep(Duration::from_secs(10)).await;
    })
    .await;
    assert_logged(&lines, &[&["a broker has gone", "broker=3"], &["found a broker", "broker=3"]]);
}

#[deadline::test(start_paused = true)]
async fn a_token_is_not_logged() {
    let lines = logs_of(async {
        let cluster = login::cluster_builder().start().await.unwrap();
        let expires = SystemTime::now() + Duration::from_secs(3600);
        let sasl = Sasl::oauth_bearer(move || async move { Ok(Token::new(SECRET, expires)) });
        Client::connect(login::config(&cluster, sasl)).await.unwrap();
    })
    .await;
    assert_logged(&lines, &[&["got a new token"], &["logged in", "mechanism=OAUTHBEARER"]]);
    assert_no_secret(&lines);
}
