//! The JSON fields that scripts rely on. Add to these lists, and never take from them.

use serde_json::Value;
use tidegate_testkit::Record;

use super::json;
use crate::support::tidegate;
use crate::{cluster, until};

const THROUGHPUT: &str = "records bytes seconds records_per_second mib_per_second";

/// A command, a JSON pointer into its output, and the fields there. They run in this order.
const FIELDS: &[(&str, &str, &str)] = &[
    ("cluster", "", "id brokers"),
    ("cluster", "/brokers/0", "id address rack"),
    ("topics list", "/0", "name internal partitions replication_factor under_replicated offline"),
    ("topics describe t", "/0", "name id configs partitions"),
    ("topics describe t", "/0/partitions/0", "partition leader replicas in_sync_replicas"),
    ("topics describe t", "/0/partitions/0", "start_offset end_offset"),
    ("topics describe t", "/0/partitions/0", "high_watermark behind_transaction"),
    ("topics create u", "/0", "name"),
    ("topics alter u -p 2", "/0", "name"),
    ("topics delete u -y", "/0", "name"),
    ("groups list", "/0", "group type state"),
    ("groups describe g", "/0", "group type state assignor coordinator members"),
    ("groups describe g", "/0/members/0", "id instance_id client_id host assignment"),
    ("groups lag g", "/0", "group state lag caught_up partitions"),
    ("groups lag g", "/0/partitions/0", "start_offset high_watermark behind_transaction problem"),
    (
        "groups lag g",
        "/0/partitions/0",
        "topic partition committed_offset end_offset lag client_id",
    ),
    ("groups lag g", "/0", "members oldest_unread_seconds causes"),
    (
        "groups lag g",
        "/0/partitions/0",
        "oldest_unread_seconds written_per_second committed_per_second",
    ),
    ("groups lag idle", "/0/causes/0", "cause partitions explanation"),
    ("groups reset idle --to end", "", "group executed partitions"),
    ("groups reset idle --to end", "/partitions/0", "topic partition from to"),
    ("groups delete idle -y", "/0", "group"),
    (PRODUCE, "", THROUGHPUT),
    (PRODUCE, "", "latency_ms retries produce_requests_in_flight_max"),
    (PRODUCE, "/latency_ms", "p50 p90 p99 p999 max"),
    (CONSUME, "", THROUGHPUT),
    (CONSUME, "", "fetch_requests_in_flight_max"),
];
const PRODUCE: &str = "perf produce -t t --records 1 --record-size 1";
const CONSUME: &str = "perf consume -t t --records 1";

#[deadline::test]
async fn every_documented_field_is_printed() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [Record::new("v")]);
    cluster.set_committed_offset("idle", "t", 0, 0);
    let _member = tidegate(&brokers, "consume -t t -G g").spawn();
    until(&cluster, |cluster| cluster.committed_offset("g", "t", 0).is_some()).await;

    for (command, pointer, fields) in FIELDS {
        assert_has(&json(&brokers, command).await, pointer, fields);
    }
    let mut watch = tidegate(&brokers, "groups lag g --watch=10ms --json").spawn();
    watch.line().await;
    let second_round = serde_json::from_str(&watch.line().await).unwrap();
    assert_has(&second_round, "/0", "written_per_second committed_per_second seconds_to_catch_up");
}

fn assert_has(output: &Value, pointer: &str, fields: &str) {
    for field in fields.split(' ') {
        let pointer = format!("{pointer}/{field}");
        assert!(output.pointer(&pointer).is_some(), "no {pointer} in {output}");
    }
}
