//! What comes back.

use serde_json::{Value, json};
use tidegate_testkit::{Record, Topic};

use super::{Site, assert_is_copy, now, numbered};
use crate::cluster;
use crate::support::tidegate;

#[deadline::test]
async fn nulls_bytes_and_large_records_come_back_with_the_configs() {
    let (cluster, brokers) = cluster(1).await;
    let topic =
        Topic::new("odd", 3).config("max.message.bytes", 3 << 20).config("retention.ms", -1);
    cluster.create_topic_with(topic.config("leader.replication.throttled.replicas", "0:1"));
    let records = [
        Record::tombstone().with_key("gone").with_timestamp(5),
        Record::new("").with_key("").with_timestamp(-1),
        Record::new([0, 255, b'\n'])
            .with_header("a", None)
            .with_header("a", Some(&[128]))
            .with_timestamp(now()),
        Record::new(vec![b'x'; 2 << 20]).with_timestamp(3),
    ];
    cluster.append("odd", 2, records);
    let site = Site::new(&brokers);

    assert_eq!(
        site.run("backup odd --to DIR").await.text(),
        "saved odd: 4 records in 3 partitions\n"
    );
    let expected =
        json!({"topic": "copy", "partitions": 3, "records": 4, "resumed_after": 0, "groups": []});
    assert_eq!(site.json("restore DIR --as copy -c segment.ms=70000").await, expected);
    assert_is_copy(&cluster, "odd", "copy");
    let configs =
        json!({"max.message.bytes": "3145728", "retention.ms": "-1", "segment.ms": "70000"});
    assert_eq!(site.json("describe copy").await[0]["configs"], configs);
}

#[deadline::test]
async fn an_empty_topic_comes_back_under_its_own_name() {
    let (cluster, brokers) = cluster(2).await;
    let site = Site::new(&brokers);
    site.run("backup t --to DIR").await.text();
    cluster.delete_topic("t");
    assert_eq!(site.run("restore DIR").await.text(), "restored t: 0 records in 2 partitions\n");
    assert_eq!(cluster.partition_count("t"), Some(2));
}

#[deadline::test]
async fn a_group_resumes_at_the_same_record_though_offsets_had_gaps() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, numbered(0..10));
    cluster.append_transactional("t", 0, 7, numbered(10..13));
    cluster.append_abort("t", 0, 7);
    cluster.append("t", 0, numbered(14..20));
    cluster.compact("t", 0, |record| record.offset() != 5);
    cluster.delete_records("t", 0, 2);
    let places =
        [("deleted", 1, 0), ("gap", 5, 3), ("aborted", 11, 7), ("within", 16, 9), ("end", 20, 13)];
    for (group, offset, _) in places {
        cluster.set_committed_offset(group, "t", 0, offset);
    }
    let site = Site::new(&brokers);
    site.run("backup t --to DIR -G misspelt").await.assert_exit(1, &["`misspelt` has no offsets"]);
    site.run("backup t --to DIR --all-groups").await.text();

    site.run("restore DIR --as unasked").await.assert_exit(0, &["only --groups"]);
    assert_eq!(cluster.committed_offset("end", "unasked", 0), None);
    site.run("restore DIR --as copy --groups").await.text();
    assert_is_copy(&cluster, "t", "copy");
    for (group, _, restored) in places {
        assert_eq!(cluster.committed_offset(group, "copy", 0), Some(restored), "{group}");
    }

    cluster.set_committed_offset("gap", "copy", 0, 4);
    site.run("restore DIR --as copy --groups")
        .await
        .assert_exit(1, &["`gap` already has an offset"]);
    assert_eq!(cluster.committed_offset("gap", "copy", 0), Some(4));
}

/// It was made from the records of `records.jsonl`. Like all in `compat/`, its files are never edited.
#[deadline::test]
async fn a_backup_of_format_1_is_restored_whole() {
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../compat/samples");
    let (cluster, brokers) = cluster(1).await;
    let mut restore = tidegate(&brokers, "topics restore backup-1 --groups");
    restore.0.current_dir(samples);
    restore.run().await.text();

    let essence = |lines: &str| {
        let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let fields = ["partition", "ts", "headers", "key", "payload"];
        let mut rows =
            Vec::from_iter(lines.map(|line| fields.map(|field| line[field].to_string())));
        rows.sort_by_key(|row| row[0].clone());
        rows
    };
    let saved = std::fs::read_to_string(format!("{samples}/records.jsonl")).unwrap();
    let restored = tidegate(&brokers, "consume -t orders -J -e").run().await.text();
    assert_eq!(essence(&restored), essence(&saved));
    assert_eq!(cluster.committed_offset("billing", "orders", 0), Some(2));
    let described = Site::new(&brokers).json("describe orders").await;
    assert_eq!(described[0]["configs"]["retention.ms"], "-1");
}
