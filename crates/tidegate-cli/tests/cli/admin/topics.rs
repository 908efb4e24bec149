use std::io::Write;

use harness::scenario;
use serde_json::json;
use tidegate::ErrorCode;
use tidegate_testkit::{Api, Cluster, Fault, Record, Topic};

use super::{eventually, json, pick_each, text};
use crate::numbers;
use crate::support::{terminal, tidegate};

scenario! {
    async fn a_topic_is_created_altered_described_and_deleted(cluster) {
        let brokers = cluster.bootstrap();
let topic = harness::unique("managed");
        let create = format!("topics create {topic} -p 2 -r 3 -c retention.ms=1000000 -c retention.bytes=9999999");
        assert_eq!(json(brokers, &create).await, json!([{ "name": topic }]));
        tidegate(brokers, &create).run().await.assert_exit(1, &[&topic, "TOPIC_ALREADY_EXISTS"]);

        text(brokers, &format!("topics alter {topic} -c retention.ms=2000000 --unset retention.bytes -p 3")).await;
        let unset = format!("topics alter {topic} --unset retension.ms --unset cleanup.policy");
        let notes = ["`retension.ms` changes nothing", "spelling", "`cleanup.policy` changes nothing"];
        tidegate(brokers, &unset).run().await.assert_exit(0, &notes);
        tidegate(brokers, &format!("produce -t {topic} -p 2")).feed("a\nb\n").await.text();
        let described = &json(brokers, &format!("topics describe {topic}")).await[0];
        assert_eq!(described["configs"], json!({ "retention.ms": "2000000" }));
        assert_eq!(described["partitions"][2]["end_offset"], 2);
        assert_eq!(described["partitions"][2]["leader"], cluster.leader(&topic, 2).await?);
        assert!(text(brokers, "topics list").await.contains(&topic));
        assert_eq!(json(brokers, "cluster").await["brokers"][2]["address"], cluster.address(3)?);

        tidegate(brokers, &format!("topics delete {topic}")).feed("y\n").await.assert_exit(2, &["--yes"]);
        assert_eq!(text(brokers, &format!("topics delete {topic} --yes")).await, format!("deleted {topic}\n"));
        tidegate(brokers, &format!("topics describe {topic}")).run().await.assert_exit(1, &[&topic]);
    }
}

#[deadline::test]
async fn tables_are_aligned_and_show_what_is_offline() {
    let orders = Topic::new("orders", 3).config("cleanup.policy", "delete");
    let cluster = Cluster::builder().brokers(3).topic_with(orders).topic("a-much-longer-name", 12);
    let cluster = cluster.start().await.unwrap();
    cluster.append("orders", 1, (0..1200).map(|_| Record::new("v")));
    cluster.delete_records("orders", 1, 7);
    cluster.remove_leader("orders", 2);

    let brokers = cluster.bootstrap();
    let tables = text(&brokers, "topics list").await
        + "\n"
        + &text(&brokers, "topics describe orders").await;
    insta::assert_snapshot!("topics", tables);
}

#[deadline::test]
async fn one_missing_topic_fails_the_command_and_spares_the_others() {
    let (_cluster, brokers) = crate::cluster(1).await;
    let exited = tidegate(&brokers, "topics describe missing t").run().await;
    exited.assert_exit(1, &["missing"]);
    assert!(exited.stdout.starts_with(b"topic t\n"));
}

#[deadline::test]
async fn deleting_asks_at_a_terminal_and_takes_only_yes_for_an_answer() {
    let (cluster, brokers) = crate::cluster(1).await;
    for (answer, status, left) in [("\n", 1, Some(1)), ("no\n", 1, Some(1)), ("Y\n", 0, None)] {
        let (mut keyboard, device) = terminal();
        keyboard.write_all(answer.as_bytes()).unwrap();

        let mut command = tidegate(&brokers, "topics delete t");
        command.0.stdin(device);
        command
            .spawn()
            .wait()
            .await
            .assert_exit(status, &["Delete t and every record there? [y/N]"]);
        assert_eq!(cluster.partition_count("t"), left);
    }
}

#[deadline::test]
async fn what_a_broker_would_not_say_is_null_and_not_zero_or_empty() {
    let (cluster, brokers) = crate::cluster(1).await;
    cluster.inject(Fault::error(ErrorCode::TOPIC_AUTHORIZATION_FAILED).api(Api::DescribeConfigs));
    let exited = tidegate(&brokers, "topics describe t --json").run().await;
    exited.assert_exit(1, &["configs"]);
    assert!(String::from_utf8(exited.stdout).unwrap().contains(r#""configs":null"#));

    cluster.inject(Fault::error(ErrorCode::LEADER_NOT_AVAILABLE).api(Api::Metadata));
    let listed = &json(&brokers, "topics list").await[0];
    assert_eq!(
        json!([listed["name"], listed["partitions"], listed["offline"]]),
        json!(["t", null, null])
    );
}

#[deadline::test]
async fn a_closed_pipe_does_not_hide_a_change_that_failed() {
    let (_cluster, brokers) = crate::cluster(1).await;
    let mut create = tidegate(&brokers, "topics create t new");
    create.0.stdout(std::io::pipe().unwrap().1);
    create.run().await.assert_exit(1, &["TOPIC_ALREADY_EXISTS"]);
}

scenario! {
    async fn a_topic_is_created_like_another(cluster) {
        let brokers = cluster.bootstrap();
        let model = harness::unique("model");
        let configs = "-c retention.ms=1000000 -c retention.bytes=5 -c leader.replication.throttled.replicas=0:3";
        text(brokers, &format!("topics create {model} --replicas 3,1 --replicas 3,2 {configs}")).await;
        assert_eq!(cluster.leader(&model, 1).await?, 3);

        for (name, flags, partitions, bytes) in [("same", "", 2, "5"), ("other", "-p 4 -c retention.bytes=6", 4, "6")] {
            text(brokers, &format!("topics create {model}.{name} --like {model} {flags}")).await;
            let copy = &json(brokers, &format!("topics describe {model}.{name}")).await[0];
            assert_eq!(copy["configs"], json!({ "retention.ms": "1000000", "retention.bytes": bytes }));
            let factors = copy["partitions"].as_array().unwrap().iter().map(|it| it["replicas"].as_array().unwrap().len());
            assert_eq!(Vec::from_iter(factors), vec![2; partitions]);
        }
        tidegate(brokers, &format!("topics create x --like {model}.missing")).run().await.assert_exit(1, &["missing"]);
    }

    async fn truncating_deletes_what_its_plan_shows(cluster) {
        let brokers = cluster.bootstrap();
        let topic = cluster.create_topic(harness::Topic::unique("cut").partitions(2)).await?;
        for partition in [0, 1] {
            tidegate(brokers, &format!("produce -t {topic} -p {partition}")).feed(numbers(0..10)).await.text();
        }
        let truncate = |flags: &str| format!("topics truncate {topic} {flags}");
        let offsets = async |at| pick_each(&json(brokers, &format!("topics offsets {topic} --at {at}")).await, "partition offset");
        let plan = json(brokers, &truncate("--before -3")).await;
        assert_eq!(pick_each(&plan["partitions"], "topic partition from to"), json!([[topic, 0, 0, 7], [topic, 1, 0, 7]]));
        assert_eq!(json(brokers, &truncate("--before 1h --execute")).await, json!({ "executed": true, "partitions": [] }));
        tidegate(brokers, &truncate("--before 11 --execute")).run().await.assert_exit(1, &["from 0 to 10"]);
        tidegate(brokers, &truncate("--before end -p 2 --execute")).run().await.assert_exit(1, &["no partition 2"]);
        assert_eq!(offsets("beginning").await, json!([[0, 0], [1, 0]]));
        let newest = json(brokers, &format!("topics offsets {topic} --at max-timestamp")).await;
        assert!(newest[0]["timestamp"].as_i64().unwrap() > 0, "{newest}");

        assert!(text(brokers, &truncate("--before 4 -p 1 --execute")).await.contains("deletes 4"));
        eventually(json!([[0, 0], [1, 4]]), async || offsets("beginning").await).await;
        assert_eq!(text(brokers, &format!("consume -t {topic} -p 1 -e")).await, numbers(4..10));
    }
}
