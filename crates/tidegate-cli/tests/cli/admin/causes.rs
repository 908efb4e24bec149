//! Why a group lags: ages, rates and the likely cause.

use harness::{Cluster, Result, Topic, scenario};
use serde_json::{Value, json};
use tidegate::{Client, ErrorCode, Start};
use tidegate_testkit::{Api, Fault, Record};

use super::{eventually, json, minutes_ago, pick, pick_each, text};
use crate::support::tidegate;
use crate::until;

/// Writes `count` records that are so many minutes old.
async fn write(
    client: &Client,
    topic: &str,
    partition: i32,
    count: usize,
    minutes: i64,
) -> Result<()> {
    let producer = client.producer().build().await?;
    for _ in 0..count {
        let record = tidegate::Record::to(topic).partition(partition).value("v");
        producer.send(record.timestamp(minutes_ago(minutes))).await?;
    }
    Ok(producer.flush().await?)
}

/// Each cause, with the numbers of its partitions.
async fn causes(brokers: &str, arguments: &str) -> Value {
    let group = &json(brokers, &format!("groups lag {arguments}")).await[0];
    let causes = group["causes"].as_array().unwrap().iter();
    causes.map(|it| json!([it["cause"], pick_each(&it["partitions"], "partition")])).collect()
}

/// A topic of three partitions, whose first holds ten-minute-old records that a group of the same
/// name has not read. The others each hold 30 fresh records that it has.
async fn behind_in_one(cluster: &Cluster, client: &Client, topic: Topic) -> Result<String> {
    let topic = cluster.create_topic(topic.partitions(3)).await?;
    write(client, &topic, 0, 2, 50).await?;
    for partition in [1, 2] {
        write(client, &topic, partition, 30, 0).await?;
    }
    text(cluster.bootstrap(), &format!("groups reset {topic} -t {topic} --to end --execute")).await;
    write(client, &topic, 0, 5, 10).await?;
    Ok(topic)
}

scenario! {
    async fn an_abandoned_group_has_ages_and_rates_and_is_warned_of_retention(cluster) {
        let brokers = cluster.bootstrap();
        let client = Client::connect(brokers).await?;
        let other = cluster.create_topic(Topic::unique("other")).await?;
        let topic = behind_in_one(&cluster, &client, Topic::unique("aged")).await?;
        text(brokers, &format!("groups reset {topic} -t {other} --to end --execute")).await;

        let lag = json(brokers, &format!("groups lag {topic} -t {topic}")).await;
        let age = &lag[0]["oldest_unread_seconds"];
        assert!((600..660).contains(&age.as_u64().unwrap()), "{lag}");
        let rows = pick_each(&lag[0]["partitions"], "lag oldest_unread_seconds written_per_second");
        assert_eq!(rows, json!([[5, age, 0.0], [0, null, 1.0], [0, null, 1.0]]));
        assert_eq!(causes(brokers, &topic).await, json!([["no_members", []]]));
        let in_other = json(brokers, &format!("groups lag {topic} -t {other}")).await;
        assert_eq!(pick(&in_other[0], "lag caught_up causes"), json!([0, true, []]));

        // The segment also holds a fresh record, so the broker keeps it.
        write(&client, &topic, 0, 1, 0).await?;
        text(brokers, &format!("topics alter {topic} -c retention.ms=720000")).await;
        let expected = json!([["retention", [[0]]], ["no_members", []]]);
        eventually(expected, async || causes(brokers, &topic).await).await;
        let shown = text(brokers, &format!("groups lag {topic}")).await;
        assert!(shown.contains(&format!("unread records of {topic}[0] in ")), "{shown}");
    }

    async fn a_late_partition_is_stuck_unless_it_is_hot(cluster) {
        let brokers = cluster.bootstrap();
        let client = Client::connect(brokers).await?;
        let topic = behind_in_one(&cluster, &client, Topic::unique("late")).await?;
        let _member = client.consumer(&topic, [&topic], Start::Earliest).build().await?;
        eventually(json!([["stuck_partition", [[0]]]]), async || causes(brokers, &topic).await).await;

        write(&client, &topic, 0, 300, 0).await?;
        assert_eq!(causes(brokers, &topic).await, json!([["skew", [[0]]]]));
    }
}

#[deadline::test]
async fn a_rebalance_that_lasts_is_named() {
    let (cluster, brokers) = crate::cluster(1).await;
    cluster.append("t", 0, vec![Record::new("v"); 5]);
    cluster.set_committed_offset("g", "t", 0, 0);
    let held = cluster.inject(Fault::hold().api(Api::SyncGroup));
    let _member = tidegate(&brokers, "consume -t t -G g -X group.protocol=classic").spawn();
    until(&cluster, |_| held.hits() > 0).await;
    assert_eq!(causes(&brokers, "g").await, json!([["rebalance", []]]));
}

#[deadline::test]
async fn a_topic_chooses_its_groups_and_each_gets_the_age_at_its_own_offset() {
    let (cluster, brokers) = crate::cluster(1).await;
    cluster.create_topic("u", 1);
    cluster.append(
        "t",
        0,
        [20, 10].map(|minutes| Record::new("v").with_timestamp(minutes_ago(minutes))),
    );
    for (group, topic, offset) in [("a", "t", 0), ("b", "t", 1), ("c", "u", 0)] {
        cluster.set_committed_offset(group, topic, 0, offset);
    }
    let groups = json(&brokers, "groups lag -t t").await;
    assert_eq!(pick_each(&groups, "group"), json!([["a"], ["b"]]));
    assert_eq!(
        [0, 1].map(|index| groups[index]["oldest_unread_seconds"].as_u64().unwrap() / 60),
        [20, 10]
    );
    tidegate(&brokers, "groups lag -t missing").run().await.assert_exit(1, &["`missing`"]);
    tidegate(&brokers, "groups lag c -t t").run().await.assert_exit(1, &["does not read t"]);
}

#[deadline::test]
async fn a_record_that_cannot_be_read_leaves_only_its_age_unknown() {
    let (cluster, brokers) = crate::cluster(1).await;
    cluster.append("t", 0, vec![Record::new("v"); 5]);
    cluster.set_committed_offset("g", "t", 0, 0);
    let lag_and_age = async |flags| {
        pick(
            &json(&brokers, &format!("groups lag g {flags}")).await[0],
            "lag oldest_unread_seconds",
        )
    };
    assert_eq!(lag_and_age("--offsets-only").await, json!([5, null]));
    assert_eq!(cluster.request_count(Api::Fetch), 0);
    for fault in [Fault::error(ErrorCode::TOPIC_AUTHORIZATION_FAILED), Fault::hold()] {
        let fault = cluster.inject(fault.api(Api::Fetch));
        assert_eq!(lag_and_age("").await, json!([5, null]));
        assert!(fault.hits() > 0);
        fault.release();
    }
}

#[deadline::test]
async fn a_groups_age_is_unknown_if_that_of_one_partition_is() {
    let cluster =
        tidegate_testkit::Cluster::builder().brokers(2).topic("t", 2).start().await.unwrap();
    for partition in [0, 1] {
        cluster.move_leader("t", partition, partition + 1);
        cluster.append("t", partition, vec![Record::new("v").with_timestamp(minutes_ago(1)); 5]);
        cluster.set_committed_offset("g", "t", partition, 0);
    }
    cluster.inject(Fault::hold().api(Api::Fetch).broker(2));
    let group = &json(&cluster.bootstrap(), "groups lag g").await[0];
    assert!(group["partitions"][0]["oldest_unread_seconds"].is_u64(), "{group}");
    assert_eq!(pick(group, "lag oldest_unread_seconds"), json!([10, null]));
}

#[deadline::test]
async fn a_watch_fetches_a_record_once_and_gives_each_partition_its_rates() {
    let (cluster, brokers) = crate::cluster(2).await;
    cluster.append("t", 0, vec![Record::new("v"); 5]);
    cluster.set_committed_offset("g", "t", 0, 0);
    cluster.set_committed_offset("g", "t", 1, 0);
    let mut watch = tidegate(&brokers, "groups lag g --watch=10ms --json").spawn();
    let mut next = async || serde_json::from_str::<Value>(&watch.line().await).unwrap()[0].take();
    next().await;
    next().await;
    let fetches = cluster.request_count(Api::Fetch);
    for _ in 0..5 {
        assert!(next().await["oldest_unread_seconds"].is_u64());
    }
    assert_eq!(cluster.request_count(Api::Fetch), fetches);

    cluster.append("t", 1, vec![Record::new("v"); 40]);
    cluster.set_committed_offset("g", "t", 0, 4);
    let rows = loop {
        let mut round = next().await;
        if round["lag"] == 41 {
            break round["partitions"].take();
        }
    };
    let rate = |row: usize, field: &str| rows[row][field].as_f64().unwrap();
    assert_eq!([rate(0, "written_per_second"), rate(1, "committed_per_second")], [0.0; 2]);
    assert!(
        (rate(1, "written_per_second") / rate(0, "committed_per_second") - 10.0).abs() < 1e-6,
        "{rows}"
    );
}
