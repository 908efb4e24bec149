//! A damaged backup or an unfit target is refused before anything is written.

use std::fs;

use tidegate_testkit::{Api, Record, Topic};

use super::{Site, now, numbered};
use crate::cluster;

#[deadline::test]
async fn any_damage_is_found() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, numbered(0..100));
    let site = Site::new(&brokers);
    site.run("restore DIR").await.assert_exit(1, &["is no backup"]);
    site.run("backup t --to DIR").await.text();

    type Damage = fn(&mut Vec<u8>);
    let damages: [(&str, Damage, &str); 6] = [
        ("records.jsonl.zst", |bytes| *bytes.last_mut().unwrap() ^= 1, "its checksum is wrong"),
        ("records.jsonl.zst", |bytes| bytes.truncate(9), "it has 9 of its"),
        ("manifest.json", |bytes| bytes.truncate(90), "its checksum is wrong"),
        ("manifest.json", Vec::clear, "manifest.json is damaged"),
        ("manifest.json", |bytes| replace(bytes, r#""t""#, r#""u""#), "its checksum is wrong"),
        (
            "manifest.json",
            |bytes| replace(bytes, r#""format":1"#, r#""format":2"#),
            "use a later one",
        ),
    ];
    for (file, damage, words) in damages {
        let path = site.directory().join(file);
        let whole = fs::read(&path).unwrap();
        let mut damaged = whole.clone();
        damage(&mut damaged);
        fs::write(&path, damaged).unwrap();
        site.run("restore DIR --as copy").await.assert_exit(1, &[words]);
        fs::write(&path, whole).unwrap();
    }
    assert_eq!(cluster.request_count(Api::CreateTopics), 0);

    fs::remove_file(site.directory().join("manifest.json")).unwrap();
    site.run("backup t --to DIR").await.assert_exit(1, &["holds records without a manifest"]);
}

fn replace(bytes: &mut Vec<u8>, from: &str, to: &str) {
    *bytes = String::from_utf8_lossy(bytes).replace(from, to).into_bytes();
}

#[deadline::test]
async fn a_topic_that_holds_something_else_is_left_alone() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, numbered(0..10));
    let site = Site::new(&brokers);
    site.run("backup t --to DIR").await.text();
    for (topic, partitions, records) in
        [("wide", 2, 0), ("long", 1, 11), ("other", 1, 5), ("emptied", 1, 5)]
    {
        cluster.create_topic(topic, partitions);
        if records > 0 {
            cluster.append(topic, 0, numbered(100..100 + records));
        }
    }
    cluster.delete_records("emptied", 0, 5);

    let is_refused = async |topic, words| {
        site.run(&format!("restore DIR --as {topic}")).await.assert_exit(1, &[words])
    };
    tokio::join!(
        is_refused("wide", "has 2 partitions, and the backup 1"),
        is_refused("long", "long[0] holds more than this backup"),
        is_refused("other", "other[0] holds something other"),
        is_refused("emptied", "emptied[0] holds something other"),
    );
    assert_eq!(cluster.request_count(Api::Produce), 0);
}

#[deadline::test]
async fn configs_that_would_lose_or_change_a_record_are_named_with_the_remedy() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [Record::new(vec![0; 2000]).with_timestamp(now() - 100_000)]);
    let site = Site::new(&brokers);
    site.run("backup t --to DIR").await.text();
    for (config, remedy) in [
        ("max.message.bytes=2069", "pass -c max.message.bytes=2070"),
        ("cleanup.policy=compact", "pass -c cleanup.policy=delete"),
        ("min.insync.replicas=2", "pass -c min.insync.replicas=1"),
        ("message.timestamp.type=LogAppendTime", "pass -c message.timestamp.type=CreateTime"),
        ("message.timestamp.before.max.ms=50000", "too old"),
        ("retention.ms=50000", "pass -c retention.ms=-1"),
    ] {
        site.run(&format!("restore DIR --as copy -c {config}")).await.assert_exit(1, &[remedy]);
        assert_eq!(cluster.partition_count("copy"), None);
    }
    site.run("restore DIR --as copy -r 2").await.assert_exit(1, &["fewer replicas with -r"]);
    cluster.create_topic_with(Topic::new("made", 1).config("cleanup.policy", "compact"));
    site.run("restore DIR --as made")
        .await
        .assert_exit(1, &["topics alter made -c cleanup.policy=delete"]);
    assert_eq!(cluster.request_count(Api::Produce), 0);

    site.run("restore DIR --as copy -c max.message.bytes=2070").await.text();
    assert_eq!(cluster.batches("copy", 0)[0].len(), 2070);
}

#[deadline::test]
async fn records_that_a_topic_has_deleted_do_not_count_as_restored() {
    let (cluster, brokers) = cluster(1).await;
    let old = numbered(100_000..100_005);
    let records = Vec::from_iter(old.chain(numbered(0..5)));
    cluster.append("t", 0, records.clone());
    let site = Site::new(&brokers);
    site.run("backup t --to DIR").await.text();
    for (topic, retention, held) in
        [("truncated", -1, 7), ("expired", 90_000, 10), ("begun", 90_000, 7)]
    {
        cluster.create_topic_with(Topic::new(topic, 1).config("retention.ms", retention));
        cluster.append(topic, 0, records[..held].to_vec());
        cluster.delete_records(topic, 0, 5);
    }

    let restore = async |topic, code, words| {
        site.run(&format!("restore DIR --as {topic}")).await.assert_exit(code, &[words])
    };
    tokio::join!(
        restore("truncated", 1, "truncated[0] has deleted its first 5 records"),
        restore("expired", 1, "expired[0] has deleted its first 5 records"),
        restore("begun", 0, "retention has deleted the first 5 records"),
    );
    assert_eq!(["truncated", "begun"].map(|topic| cluster.end_offset(topic, 0)), [7, 10]);
}

#[deadline::test]
async fn flags_for_a_new_topic_must_be_true_of_one_that_exists() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, numbered(0..10));
    let site = Site::new(&brokers);
    site.run("backup t --to DIR").await.text();
    cluster.create_topic_with(Topic::new("made", 1).config("min.cleanable.dirty.ratio", "0.5"));

    let restore = async |flags| site.run(&format!("restore DIR --as made {flags}")).await;
    restore("-c retention.ms=-1").await.assert_exit(1, &["topics alter made -c retention.ms=-1"]);
    restore("-r 3").await.assert_exit(1, &["leave out -r"]);
    assert_eq!(cluster.request_count(Api::Produce), 0);
    restore("-r 1 -c min.cleanable.dirty.ratio=0.50").await.text();
}

#[deadline::test]
async fn a_partition_that_outgrows_retention_bytes_is_warned_of() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, numbered(0..10));
    let site = Site::new(&brokers);
    site.run("backup t --to DIR").await.text();
    let small = site.run("restore DIR --as small -c retention.bytes=2000").await;
    small.assert_exit(0, &["-c retention.bytes=-1"]);
    assert_eq!(site.run("restore DIR --as roomy -c retention.bytes=3000").await.stderr, "");
}
