//! Connections, metadata and shutdown, on the test cluster and on scripted peers.

mod bad_input;
mod blocking;
#[path = "../common/callbacks.rs"]
#[expect(
    dead_code,
    reason = "these tests have a logger of their own, which hears requests and spans"
)]
mod callbacks;
mod connecting;
mod error_codes;
mod handles;
mod health;
mod identity;
mod logger;
mod login;
mod logs;
mod mechanisms;
#[cfg(feature = "metrics")]
mod metrics;
mod panics;
mod recovering;
mod reentrancy;
mod refused_logins;
mod runtimes;
mod scripted;
#[cfg(feature = "serde")]
mod serialized;
mod sharing;
mod shutdown;
mod statistics;
mod threads;
mod topics;

use std::time::Duration;

use tidegate::{Client, Config, Producer, Record};
use tidegate_testkit::Cluster;

/// Fails a test that would otherwise hang. No wait that is right takes this long on the paused clock.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(400), future).await.expect("it did not end")
}

fn config(cluster: &Cluster) -> Config {
    Config::new(cluster.bootstrap()).dialer(cluster.dialer())
}

async fn connect(cluster: &Cluster) -> Client {
    soon(Client::connect(config(cluster))).await.unwrap()
}

/// Three brokers in memory, and a topic `t` of three partitions.
async fn cluster() -> Cluster {
    Cluster::builder().brokers(3).topic("t", 3).in_memory().start().await.unwrap()
}

/// Writes one record to a partition of `t`, and returns its offset.
async fn write(producer: &Producer, partition: i32) -> i64 {
    let delivery = producer.send(Record::to("t").partition(partition).value("v")).await.unwrap();
    soon(delivery).await.unwrap().offset().unwrap()
}
