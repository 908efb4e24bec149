//! A lag that is unknown, or leaves something out, never reads as "caught up".

use harness::{Codec, Kafka, PeerKind, Result, Topic, TransactionEnd, scenario, unique};
use serde_json::{Value, json};
use tidegate::ErrorCode;
use tidegate_testkit::{Api, Fault, Record};

use super::{json, pick, text};
use crate::support::{Running, tidegate};
use crate::{cluster, numbers, until};

async fn next_round(watch: &mut Running) -> Value {
    serde_json::from_str::<Value>(&watch.line().await).unwrap()[0].take()
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn records_behind_an_open_transaction_are_counted() -> Result<()> {
    let kafka = Kafka::shared()?;
    let brokers = kafka.bootstrap();
    let topic = kafka.admin().create_topic(Topic::unique("hidden").partitions(1)).await?;
    let (java, id) = (kafka.peer(PeerKind::Java).await?, unique("open"));
    java.transact(&id, &[harness::Record::to(&topic)], Codec::None, TransactionEnd::Open).await?;
    tidegate(brokers, &format!("produce -t {topic}")).feed(numbers(0..5000)).await.text();
    kafka.admin().commit(&topic, &topic, 0, 0).await?;

    let lag = format!("groups lag {topic}");
    let describe = format!("topics describe {topic}");
    let ends = "end_offset high_watermark behind_transaction";
    for (level, end, behind) in [("read_committed", 0, 5001), ("read_uncommitted", 5001, 0)] {
        let group = &json(brokers, &format!("{lag} -X isolation.level={level}")).await[0];
        assert_eq!(pick(group, "lag caught_up"), json!([end, false]));
        assert_eq!(pick(&group["partitions"][0], ends), json!([end, 5001, behind]));
        let topic = &json(brokers, &format!("{describe} -X isolation.level={level}")).await[0];
        assert_eq!(pick(&topic["partitions"][0], ends), json!([end, 5001, behind]));
    }
    for command in [lag, describe] {
        let shown = text(brokers, &command).await;
        assert!(shown.contains("5001 more behind an open transaction"), "{shown}");
    }
    let causes = &json(brokers, &format!("groups lag {topic}")).await[0]["causes"];
    assert_eq!(
        pick(&causes[0], "cause partitions"),
        json!(["open_transaction", [{ "topic": topic, "partition": 0 }]])
    );
    let consumed = tidegate(brokers, &format!("consume -t {topic} -e")).run().await;
    consumed.assert_exit(0, &["an open transaction kept 5001 offsets"]);
    java.transact(&id, &[], Codec::None, TransactionEnd::Commit).await?;
    Ok(())
}

scenario! {
    async fn deleted_records_and_a_partition_without_a_commit_are_flagged(cluster) {
        let brokers = cluster.bootstrap();
        let topic = cluster.create_topic(Topic::unique("flagged").partitions(3)).await?;
        for partition in [0, 1] {
            let produce = format!("produce -t {topic} -p {partition}");
            tidegate(brokers, &produce).feed(numbers(0..10)).await.text();
        }
        text(brokers, &format!("groups reset {topic} -t {topic} -p 0 --to 2 --execute")).await;
        cluster.delete_records(&topic, 0, 7).await?;

        let lag = format!("groups lag {topic}");
        let group = &json(brokers, &lag).await[0];
        let rows = group["partitions"].as_array().unwrap().iter();
        let rows = Value::from_iter(rows.map(|row| pick(row, "lag start_offset problem")));
        assert_eq!(rows, json!([[8, 7, "before_start"], [null, 0, "uncommitted"], [null, 0, null]]));
        let shown = text(brokers, &lag).await;
        assert!(shown.contains("5 deleted unread") && shown.contains("the log holds 10"), "{shown}");

        for (partition, caught_up) in [(0, false), (1, true)] {
            let reset = format!("groups reset {topic} -t {topic} -p {partition} --to end --execute");
            text(brokers, &reset).await;
            assert_eq!(pick(&json(brokers, &lag).await[0], "lag caught_up"), json!([0, caught_up]));
        }
    }
}

#[deadline::test]
async fn a_commit_past_the_end_or_a_deleted_topic_leaves_the_lag_unknown() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, vec![Record::new("v"); 60]);
    cluster.set_committed_offset("g", "t", 0, 100);
    let group = &json(&brokers, "groups lag g").await[0];
    assert_eq!(pick(group, "lag caught_up"), json!([null, false]));
    assert_eq!(pick(&group["partitions"][0], "lag problem"), json!([null, "past_end"]));

    cluster.delete_topic("t");
    let group = &json(&brokers, "groups lag g").await[0];
    assert_eq!(pick(group, "lag caught_up"), json!([null, false]));
}

#[deadline::test]
async fn a_member_that_has_committed_nothing_has_no_lag_of_zero() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [Record::new("v")]);
    let held = cluster.inject(Fault::hold().api(Api::Fetch));
    cluster.inject(Fault::hold().api(Api::OffsetCommit));
    let _member = tidegate(&brokers, "consume -t t -G g").spawn();
    until(&cluster, |_| held.hits() > 0).await;
    let group = &json(&brokers, "groups lag g").await[0];
    assert_eq!(pick(group, "state lag caught_up"), json!(["Stable", null, false]));
}

#[deadline::test]
async fn a_watch_calls_neither_a_blocked_group_caught_up_nor_a_failed_round_empty() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append_transactional("t", 0, 1, [Record::new("open")]);
    cluster.set_committed_offset("g", "t", 0, 0);
    let mut watch = tidegate(&brokers, "groups lag g --watch=20ms --json").spawn();
    next_round(&mut watch).await;
    let second = next_round(&mut watch).await;
    assert_eq!(pick(&second, "lag written_per_second seconds_to_catch_up"), json!([0, 0.0, null]));

    cluster.inject(Fault::error(ErrorCode::GROUP_AUTHORIZATION_FAILED).api(Api::OffsetFetch));
    let failed = loop {
        let round = next_round(&mut watch).await;
        if round["state"] != "Empty" {
            break round;
        }
    };
    assert_eq!(pick(&failed, "group state lag caught_up"), json!(["g", "Unknown", null, false]));
}
