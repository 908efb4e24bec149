//! Programs written against 0.2, each with a test on the testkit, and the samples that it stored.

mod admin;
mod chunks;
mod inputs;
mod keyed;
mod logins;
mod queue;
mod schemas;
mod synchronous;

use std::time::Duration;

use anyhow::Result;
use tidegate::{Client, Config};
use tidegate_testkit::{Cluster, Record};

/// Fails a test that would otherwise hang.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("it took too long")
}

/// A cluster in memory with the topics `in`, `other` and `out`, of one partition each.
async fn connect() -> Result<(Cluster, Client)> {
    let cluster = Cluster::builder().topic("in", 1).topic("other", 1).topic("out", 1);
    let cluster = cluster.in_memory().start().await?;
    let client = Client::connect(Config::new(cluster.bootstrap()).dialer(cluster.dialer())).await?;
    Ok((cluster, client))
}

fn values(cluster: &Cluster, topic: &str) -> Vec<String> {
    cluster.committed_records(topic, 0).iter().map(Record::text).collect()
}
