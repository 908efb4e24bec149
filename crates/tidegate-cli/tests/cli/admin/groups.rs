use std::collections::BTreeMap;

use harness::{Kafka, Result, Topic, scenario};
use rustix::process::Signal;
use serde_json::{Value, json};
use tidegate_testkit::Record;

use super::{eventually, json, minutes_ago, text};
use crate::numbers;
use crate::support::tidegate;

scenario! {
    async fn a_group_is_described_reset_and_deleted(cluster) {
        let brokers = cluster.bootstrap();
let group = harness::unique("group");
        let topic = cluster.create_topic(Topic::unique("grouped")).await?;
        tidegate(brokers, &format!("produce -t {topic}")).feed(numbers(0..10)).await.text();

        let reset = |to: &str| format!("groups reset {group} -t {topic} --to {to}");
        assert_eq!(json(brokers, &reset("-3")).await["partitions"][0]["to"], 7);
        assert_eq!(cluster.committed(&group, &topic).await?, BTreeMap::new());
        for (to, offset) in [("end", 10), ("beginning", 0), ("s@4102444800000", 10), ("1h", 0), ("6", 6)] {
            text(brokers, &(reset(to) + " --execute")).await;
            assert_eq!(cluster.committed(&group, &topic).await?[&0], offset, "at {to}");
        }
        tidegate(brokers, &(reset("11") + " --execute")).run().await.assert_exit(1, &["from 0 to 10"]);
        assert_eq!(json(brokers, &format!("groups lag {group}")).await[0]["lag"], 4);

        let mut member = tidegate(brokers, &format!("consume -t {topic} -G {group}")).spawn();
        assert_eq!(member.line().await, "6\n");
        let described = json(brokers, &format!("groups describe {group}")).await;
        assert_eq!(described[0]["members"][0]["assignment"], json!({ &topic: [0] }));
        assert!(text(brokers, "groups list").await.contains(&group));
        tidegate(brokers, &(reset("0") + " --execute")).run().await.assert_exit(1, &["has members"]);
        tidegate(brokers, &format!("groups delete {group} -y")).run().await.assert_exit(1, &["NON_EMPTY_GROUP"]);
        member.signal(Signal::TERM);
        member.wait().await.text();

        assert_eq!(json(brokers, &format!("groups delete {group} -y")).await, json!([{ "group": group }]));
        tidegate(brokers, &format!("groups lag {group}")).run().await.assert_exit(1, &[&group]);
    }
}

#[deadline::test]
async fn lag_and_a_plan_read_as_tables() {
    let (cluster, brokers) = crate::cluster(2).await;
    for (partition, committed) in [(0, 20), (1, 1500)] {
        let record = Record::new("v").with_timestamp(minutes_ago(50 * 60 + 30));
        cluster.append("t", partition, vec![record; 1500]);
        cluster.set_committed_offset("billing\x1b[2J", "t", partition, committed);
    }
    let mut tables = String::new();
    for command in ["list", "lag", "describe billing\x1b[2J", "reset billing\x1b[2J --to -100"] {
        tables += &(text(&brokers, &format!("groups {command}")).await + "\n");
    }
    insta::assert_snapshot!("groups", tables);
}

#[deadline::test]
async fn a_watch_reports_rates_until_it_is_interrupted() {
    let (cluster, brokers) = crate::cluster(1).await;
    cluster.append("t", 0, (0..100).map(|_| Record::new("v")));
    cluster.set_committed_offset("g", "t", 0, 0);
    let mut watch = tidegate(&brokers, "groups lag g --watch=20ms --json").spawn();
    let mut next = async || serde_json::from_str::<Value>(&watch.line().await).unwrap()[0].take();
    assert_eq!(next().await["lag"], 100);

    cluster.set_committed_offset("g", "t", 0, 60);
    let gaining = loop {
        match next().await {
            round if round["lag"] == 40 => break round,
            _ => {}
        }
    };
    let rate = gaining["committed_per_second"].as_f64().unwrap();
    assert!(
        (gaining["seconds_to_catch_up"].as_f64().unwrap() * rate - 40.0).abs() < 0.01,
        "{gaining}"
    );
    watch.signal(Signal::INT);
    watch.wait().await.text();
}

#[deadline::test]
async fn a_plus_moves_on_from_the_committed_offset_and_never_out_of_the_log() {
    let (cluster, brokers) = crate::cluster(2).await;
    cluster.append("t", 0, vec![Record::new("v"); 10]);
    cluster.set_committed_offset("g", "t", 0, 6);
    let reset = |flags| tidegate(&brokers, &format!("groups reset g --execute {flags}")).run();
    reset("--to +1").await.text();
    reset("--to +4").await.assert_exit(1, &["offset 11", "from 0 to 10"]);
    reset("--to +1 -t t").await.assert_exit(1, &["no offset in t[1]"]);
    reset("--to +1h").await.assert_exit(2, &["+N"]);
    assert_eq!(cluster.committed_offset("g", "t", 0), Some(7));
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_stopped_static_member_is_removed_and_its_topic_forgotten() -> Result<()> {
    let kafka = Kafka::shared()?;
    let brokers = kafka.bootstrap();
    let topic = kafka.admin().create_topic(Topic::unique("static").partitions(2)).await?;
    text(brokers, &format!("groups reset {topic} -t {topic} --to end --execute")).await;
    let member = format!("consume -t {topic} -G {topic} -X group.instance.id=one");
    let member = tidegate(brokers, &member).spawn();
    let members = async || {
        json(brokers, &format!("groups describe {topic}")).await[0]["members"]
            .as_array()
            .unwrap()
            .len()
    };
    eventually(1, members).await;
    let forget = format!("groups delete-offsets {topic} -t {topic} -p 1");
    let refused = tidegate(brokers, &format!("{forget} --execute")).run().await;
    refused.assert_exit(1, &["GROUP_SUBSCRIBED_TO_TOPIC"]);
    member.signal(Signal::KILL);

    let removed =
        tidegate(brokers, &format!("groups remove-members {topic} one two --json")).run().await;
    removed.assert_exit(1, &["`two`", "UNKNOWN_MEMBER_ID"]);
    assert_eq!(
        serde_json::from_slice::<Value>(&removed.stdout)?,
        json!([{ "instance_id": "one" }])
    );
    assert_eq!(members().await, 0);

    let partitions = json!([{ "topic": topic, "partition": 1, "offset": 0 }]);
    assert_eq!(
        json(brokers, &forget).await,
        json!({ "executed": false, "partitions": partitions })
    );
    assert_eq!(kafka.admin().committed(&topic, &topic).await?.len(), 2);
    text(brokers, &format!("{forget} --execute")).await;
    assert_eq!(kafka.admin().committed(&topic, &topic).await?, [(0, 0)].into());
    Ok(())
}

scenario! {
    async fn a_share_group_is_reset_and_forgets_a_whole_topic(cluster) {
        let brokers = cluster.bootstrap();
        let topic = cluster.create_topic(Topic::unique("shared")).await?;
        text(brokers, &format!("groups reset {topic} --share -t {topic} --to beginning --execute")).await;
        let forget = format!("groups delete-offsets {topic} -t {topic}");
        tidegate(brokers, &format!("{forget} -p 0")).run().await.assert_exit(1, &["whole topics"]);
        assert_eq!(json(brokers, &format!("{forget} --execute")).await["partitions"][0]["offset"], 0);
        assert_eq!(json(brokers, &forget).await["partitions"], json!([]));
    }
}

#[deadline::test]
async fn a_name_cannot_reverse_or_break_its_line() {
    let (cluster, brokers) = crate::cluster(1).await;
    cluster.set_committed_offset("é\u{202e}a\u{2067}\u{200f}\u{2028}\n", "t", 0, 0);
    for command in ["groups list", "groups lag"] {
        let shown = text(&brokers, command).await;
        assert!(shown.contains(r"é\u{202e}a\u{2067}\u{200f}\u{2028}\n"), "{shown}");
    }
}
