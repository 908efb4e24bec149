//! Moving replicas and leaders, and sizes on disk.

use harness::{Kafka, QUEUED_TIMEOUT, Result, Topic};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{eventually, json, own_kafka, pick, pick_each, text, tool};
use crate::numbers;
use crate::support::{tidegate, without_brokers};

const REASSIGN: &str = "reassign.ReassignPartitionsCommand";

/// Writes more than a throttled follower gets in its first few fetches.
async fn fill(brokers: &str, topic: &str) {
    let lines = ("x".repeat(100_000) + "\n").repeat(80);
    tidegate(brokers, &format!("produce -t {topic} -p 0 -z none")).feed(lines).await.text();
}

/// The throttle's configs on one topic or broker.
async fn throttles(brokers: &str, resource: &str) -> Value {
    let configs = json(brokers, &format!("configs describe {resource}")).await;
    let configs = configs.as_array().unwrap().iter();
    let throttles =
        configs.filter(|it| it["name"].as_str().unwrap().contains("replication.throttled"));
    throttles.map(|config| config["value"].clone()).collect()
}

async fn replicas(kafka: &Kafka, topic: &str) -> Vec<Vec<i32>> {
    let partitions = kafka.admin().partitions(topic).await.unwrap();
    partitions.into_iter().map(|partition| partition.replicas).collect()
}

/// One test, since a broker has one rate for all its moves.
#[deadline::test]
#[ignore = "needs Kafka"]
async fn throttled_moves_are_shown_cancelled_and_sped_up() -> Result<()> {
    let kafka = Kafka::shared()?;
    let brokers = kafka.bootstrap();
    let first = kafka.admin().create_topic(Topic::unique("slow").assignment([[1]])).await?;
    let second = kafka.admin().create_topic(Topic::unique("slow").assignment([[1]])).await?;
    tokio::join!(fill(brokers, &first), fill(brokers, &second));
    let expect_throttle = async |resource: &str, expected: Value| {
        eventually(expected, async || throttles(brokers, resource).await).await;
    };

    let start = format!("topics reassign {first} --to 2 --throttle 1KB --execute --json");
    let mut waiting = tidegate(brokers, &start).spawn();
    let started: Value = serde_json::from_str(&waiting.line().await)?;
    waiting.signal(Signal::INT);
    waiting.wait().await.assert_exit(1, &["The moves go on", "--wait"]);
    let size = &json(brokers, &format!("topics sizes {first}")).await[0]["bytes"];
    let fields = "topic partition from replicas bytes_to_copy";
    assert_eq!(pick_each(&started["partitions"], fields), json!([[first, 0, [1], [2], size]]));
    text(brokers, &format!("topics reassign {second} --to 3 --throttle 1KB --execute --no-wait"))
        .await;
    expect_throttle(&format!("-t {first}"), json!(["0:2", "0:1"])).await;
    expect_throttle("--broker 2", json!(["1000", "1000"])).await;

    let status = json(brokers, &format!("topics reassign {first} --status")).await;
    assert_eq!(pick_each(&status, fields), pick_each(&started["partitions"], fields));
    assert!(status[0]["bytes_copied"].as_u64().unwrap() < size.as_u64().unwrap(), "{status}");
    let again = tidegate(brokers, &format!("topics reassign {first} --to 3 --execute")).run().await;
    again.assert_exit(1, &["being moved already"]);
    text(brokers, &format!("topics reassign {first} --cancel")).await;
    let theirs = tool(&kafka, REASSIGN, "--list").await?;
    assert!(
        theirs.contains(&format!("{first}-0: replicas: 2,1. adding: 2. removing: 1.")),
        "{theirs}"
    );

    text(brokers, &format!("topics reassign {first} --cancel --execute")).await;
    eventually(vec![vec![1]], async || replicas(&kafka, &first).await).await;
    expect_throttle(&format!("-t {first}"), json!([])).await;
    expect_throttle("--broker 2", json!([])).await;
    assert_eq!(throttles(brokers, "--broker 1").await, json!(["1000", "1000"]), "one move goes on");

    text(brokers, &format!("topics reassign {second} --wait --throttle 1GB")).await;
    assert_eq!(replicas(&kafka, &second).await, [[3]]);
    for resource in [&format!("-t {second}"), "--broker 1", "--broker 3"] {
        expect_throttle(resource, json!([])).await;
    }
    assert_eq!(
        text(brokers, &format!("consume -t {second} -e -f %S,")).await,
        "100000,".repeat(80)
    );
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_saved_plan_spreads_a_topic_and_its_leaders_are_elected() -> Result<()> {
    let kafka = Kafka::shared()?;
    let brokers = kafka.bootstrap();
    let topic = kafka.admin().create_topic(Topic::unique("spread").assignment([[1]; 3])).await?;
    let reassign = |flags: &str| format!("topics reassign {topic} {flags}");
    tidegate(brokers, &reassign("--to 1,9")).run().await.assert_exit(1, &["broker 9 is down"]);
    tidegate(brokers, &reassign("--onto 1,2 -r 3")).run().await.assert_exit(1, &["3 replicas"]);

    let plan = json(brokers, &reassign("--onto 1,2,3 -r 3")).await;
    assert_eq!(plan["executed"], false);
    assert_eq!(replicas(&kafka, &topic).await, [[1]; 3]);
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, plan.to_string())?;
    let path = file.path().display();
    let moved = tidegate(brokers, &format!("topics reassign --file {path} --execute")).run().await;
    moved.assert_exit(0, &["moved 3 partitions", "does not lead 2"]);
    let verify = format!("--verify --preserve-throttles --reassignment-json-file {path}");
    let theirs = tool(&kafka, REASSIGN, &verify).await?;
    assert_eq!(theirs.matches("is completed").count(), 3, "{theirs}");

    let elect = format!("topics elect {topic}");
    let plan = json(brokers, &elect).await;
    assert_eq!(
        pick_each(&plan["partitions"], "topic from in_sync"),
        json!([[topic, 1, true], [topic, 1, true]])
    );
    assert_eq!(
        json(brokers, &format!("{elect} --execute")).await["partitions"],
        plan["partitions"]
    );
    let leaders = async || {
        let partitions = kafka.admin().partitions(&topic).await.unwrap();
        std::collections::BTreeSet::from_iter(partitions.iter().filter_map(|it| it.leader))
    };
    eventually([1, 2, 3].into(), leaders).await;
    assert_eq!(text(brokers, &elect).await, "There is nothing to change.\n");
    Ok(())
}

#[deadline::test]
async fn a_wrong_plan_is_refused_with_its_cause() {
    let (_cluster, brokers) = crate::cluster(1).await;
    let entry = |rest| format!(r#"{{"topic":"t","partition":{rest}}}"#);
    let valid = entry(r#"0,"replicas":[1]"#);
    for (entries, cause) in [
        ("7".to_owned(), "line 1"),
        (entry(r#"0,"replicas":[]"#), "no replicas"),
        (entry(r#"0,"replicas":[1,1]"#), "a broker twice"),
        (entry(r#"0,"replicas":[1],"log_dirs":["/a"]"#), "log-dirs move"),
        (entry(r#"5,"replicas":[1]"#), "t[5] does not exist"),
        (format!("{valid},{valid}"), "there twice"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!(r#"{{"partitions":[{entries}]}}"#)).unwrap();
        let reassign = format!("topics reassign --file {} --execute", file.path().display());
        tidegate(&brokers, &reassign).run().await.assert_exit(1, &[cause]);
    }
    for (flags, cause) in [
        ("--to 1", "TOPICS"),
        ("t", "--onto"),
        ("t --to 1,1", "twice"),
        ("t --to 1 -r 2", "cannot be used"),
        ("t --to 1 --throttle 0", "expected a size"),
    ] {
        without_brokers(&format!("topics reassign {flags}")).run().await.assert_exit(2, &[cause]);
    }
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_replica_is_measured_and_moved_to_another_directory() -> Result<()> {
    let kafka = own_kafka().await?;
    let brokers = kafka.bootstrap();
    let topic = kafka.admin().create_topic(Topic::unique("disk").partitions(2)).await?;
    tidegate(brokers, &format!("produce -t {topic} -p 1")).feed(numbers(0..1000)).await.text();
    let dirs = json(brokers, "log-dirs list").await;
    let fields = "broker offline cordoned incoming_replicas";
    assert_eq!(pick_each(&dirs, fields), json!([[1, false, false, 0], [1, false, false, 0]]));
    assert!(dirs[0]["usable_bytes"].as_u64().unwrap() < dirs[0]["total_bytes"].as_u64().unwrap());
    let paths = [0, 1].map(|index| dirs[index]["path"].as_str().unwrap());
    let segment =
        |dir| std::fs::metadata(format!("{dir}/{topic}-1/{:020}.log", 0)).ok().map(|it| it.len());
    let [from, to] = if segment(paths[0]).is_some() { paths } else { [paths[1], paths[0]] };
    let size = segment(from).unwrap();

    let sizes = json(brokers, &format!("topics sizes {topic} --partitions")).await;
    let fields = "partition bytes total_bytes replicas";
    assert_eq!(
        pick_each(&sizes, fields),
        json!([[1, size, size, { "1": size }], [0, 0, 0, { "1": 0 }]])
    );
    let sizes = json(brokers, &format!("topics sizes {topic}")).await;
    assert_eq!(
        pick(&sizes[0], "name bytes total_bytes uncounted_replicas"),
        json!([topic, size, size, 0])
    );

    let move_to = |path| format!("log-dirs move {topic} -p 1 --broker 1 --to {path}");
    tidegate(brokers, &move_to("/nowhere")).run().await.assert_exit(1, &[from, to]);
    let plan = json(brokers, &move_to(to)).await;
    assert_eq!(
        pick_each(&plan["partitions"], "topic partition from to bytes"),
        json!([[topic, 1, from, to, size]])
    );
    text(brokers, &(move_to(to) + " --execute")).await;
    eventually([None, Some(size)], async || [from, to].map(segment)).await;
    assert_eq!(text(brokers, &format!("consume -t {topic} -e")).await, numbers(0..1000));
    Ok(())
}

#[deadline::test(timeout = QUEUED_TIMEOUT)]
#[ignore = "needs Java"]
async fn a_partition_is_rescued_from_a_dead_broker() -> Result<()> {
    let kafka = Kafka::builder().brokers(2).start().await?;
    let brokers = kafka.bootstrap();
    let topic = kafka.admin().create_topic(Topic::unique("rescued").assignment([[1, 2]])).await?;
    tidegate(brokers, &format!("produce -t {topic}")).feed("kept\n").await.text();
    kafka.stop(2).await?;
    kafka.admin().await_in_sync(&topic, 0, &[1]).await?;
    kafka.kill(1).await?;
    kafka.restart(2).await?;
    let brokers = kafka.address(2)?;
    let elect = |flags| format!("topics elect {topic} {flags}");
    let plan =
        async || pick_each(&json(brokers, &elect("--unclean")).await["partitions"], "from to");
    eventually(json!([[null, null]]), plan).await;

    let preferred = tidegate(brokers, &elect("--execute")).run().await;
    preferred.assert_exit(1, &["PREFERRED_LEADER_NOT_AVAILABLE"]);
    assert!(!preferred.stderr.contains("gave up"), "{}", preferred.stderr);
    text(brokers, &elect("--unclean --execute")).await;
    assert_eq!(kafka.admin().leader(&topic, 0).await?, 2);
    let sizes = json(brokers, &format!("topics sizes {topic}")).await;
    assert_eq!(sizes[0]["uncounted_replicas"], 1);

    text(brokers, &format!("topics reassign {topic} --onto 2 -r 1 --throttle 1MB --execute")).await;
    assert_eq!(replicas(&kafka, &topic).await, [[2]]);
    assert_eq!(text(brokers, &format!("consume -t {topic} -e")).await, "kept\n");
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_throttle_that_stays_behind_is_named() -> Result<()> {
    let kafka = own_kafka().await?;
    let brokers = kafka.bootstrap();
    let topic = Topic::unique("moved").config("leader.replication.throttled.replicas", "0:1,0:9");
    let topic = kafka.admin().create_topic(topic).await?;
    let remedy = format!("topics reassign {topic} --wait");
    tidegate(brokers, "topics reassign --wait").run().await.assert_exit(0, &[&remedy]);
    tidegate(brokers, &remedy)
        .run()
        .await
        .assert_exit(0, &["broker 9 is down, and keeps any rate"]);
    eventually(json!([]), async || throttles(brokers, &format!("-t {topic}")).await).await;
    Ok(())
}
