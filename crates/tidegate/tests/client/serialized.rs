//! The names in serialized statistics, which only ever grow.

use std::time::Duration;

use serde_json::Value;
use tidegate::Start;
use tidegate_testkit::{Api, Fault};
use tokio::time::sleep;

use crate::{cluster, connect, soon, write};

/// Each object's place, and its fields.
const FIELDS: &[(&str, &str)] = &[
    ("", "traffic brokers metadata_error producers inputs groups shares"),
    ("/traffic", "in_flight requests"),
    ("/traffic/in_flight", "now peak mean time_us"),
    ("/traffic/requests/0", "name sent unanswered bytes_sent bytes_received in_flight round_trip"),
    ("/traffic/requests/0/round_trip", "count mean_us p50_us p90_us p99_us max_us"),
    ("/brokers/0", "id address state failing connections throttled_us last_error traffic"),
    (
        "/producers/0",
        "buffer_limit buffer_used buffer_peak spare_bytes waiting_senders admitted written \
         not_written unknown delayed_sends batches uncompressed_bytes wire_bytes retries splits \
         sequence_restarts throttles queue_time wire_time outputs",
    ),
    (
        "/producers/0/outputs/0",
        "topic partition leader buffered_bytes batches_in_flight waiting_on waited_us",
    ),
    ("/inputs/0", "group budget budget_used spare_bytes evictions partitions"),
    (
        "/inputs/0/partitions/0",
        "topic_partition position log_end buffered_bytes committed oldest_unfinished stalled \
         waiting_on waited_us last_error",
    ),
    ("/inputs/0/partitions/0/oldest_unfinished", "offset age_us"),
    (
        "/groups/0",
        "group classic member_id epoch partitions rebalances losses hand_overs hand_over_time_us \
         longest_hand_over_us commits failed_commits last_error heartbeat_age_us",
    ),
    (
        "/shares/0",
        "group member_id epoch max_in_progress in_progress buffered budget budget_used acquired \
         redelivered accepted released rejected renewed failed_acks failed_last_attempts \
         wasted_attempts last_error partitions",
    ),
    (
        "/shares/0/partitions/0",
        "topic_partition locked oldest_unfinished offsets_from_oldest_unfinished last_error",
    ),
];

#[deadline::test(start_paused = true)]
async fn statistics_keep_their_field_names_and_give_times_in_microseconds() {
    let cluster = cluster().await;
    let client = connect(&cluster).await;
    cluster.inject(Fault::delay(Duration::from_secs(2)).api(Api::Produce));
    let producer = client.producer().build().await.unwrap();
    write(&producer, 0).await;
    let mut input = client.consumer("g", "t", Start::Earliest).build().await.unwrap().merged();
    let _unfinished = soon(input.recv()).await.unwrap();
    let _jobs = client.share_consumer("workers", "t").build().await.unwrap();
    sleep(Duration::from_secs(3)).await;

    let stats = serde_json::to_value(client.stats()).unwrap();
    for (place, names) in FIELDS {
        let object = stats.pointer(place).and_then(Value::as_object).expect(place);
        let (mut found, mut expected) =
            (Vec::from_iter(object.keys()), Vec::from_iter(names.split(' ')));
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{place}");
    }
    let seconds = |place| stats.pointer(place).and_then(Value::as_u64).map(|us| us / 1_000_000);
    assert_eq!(seconds("/producers/0/outputs/0/waited_us/broker"), Some(2), "{stats}");
    assert_eq!(seconds("/inputs/0/partitions/0/waited_us/application"), Some(3), "{stats}");
    assert_eq!(seconds("/groups/0/hand_over_time_us"), Some(0));
    assert_eq!(stats["inputs"][0]["partitions"][0]["topic_partition"], "t[0]");
}
