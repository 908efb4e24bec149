//! The real binary, against the testkit and Apache Kafka.

mod admin;
mod backup;
mod bytes;
mod consume;
mod group;
mod habits;
mod json;
mod load;
mod logging;
mod mirror;
mod outage;
mod produce;
#[cfg(feature = "schemas")]
mod schemas;
#[cfg(feature = "grep")]
mod search;
mod settings;
mod share;
mod stored;
mod support;
mod usage;

use harness::Topic;
use tidegate_testkit::Cluster;
use tokio::time::timeout;

/// A cluster with one broker and an empty topic `t`, and its address.
async fn cluster(partitions: i32) -> (Cluster, String) {
    let cluster = Cluster::builder().brokers(1).topic("t", partitions).auto_create(None);
    let cluster = cluster.start().await.unwrap();
    let brokers = cluster.bootstrap();
    (cluster, brokers)
}

/// A topic that keeps records stamped in 1970, which retention would soon delete.
fn topic_without_retention(prefix: &str, partitions: usize) -> Topic {
    Topic::unique(prefix).partitions(partitions).config("retention.ms", -1)
}

/// Waits for something that the binary should bring about, and fails if it never does.
async fn until(cluster: &Cluster, condition: impl FnMut(&Cluster) -> bool) {
    timeout(support::TIMEOUT, cluster.until(condition)).await.expect("the condition never held");
}

/// The values in the first partition of `t`, as text.
fn values(cluster: &Cluster) -> Vec<String> {
    cluster.records("t", 0).iter().map(tidegate_testkit::Record::text).collect()
}

/// A line for each number.
fn numbers(range: std::ops::Range<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}
