//! Connections, metadata and shutdown, on the test cluster and on scripted peers.

mod connecting;
#[cfg(feature = "metrics")]
mod metrics;
mod recovering;
mod scripted;
mod shutdown;
mod threads;

use tidegate::{Client, Config, Producer, Record};
use tidegate_testkit::Cluster;

fn config(cluster: &Cluster) -> Config {
    Config::new(cluster.bootstrap()).dialer(cluster.dialer())
}

async fn connect(cluster: &Cluster) -> Client {
    Client::connect(config(cluster)).await.unwrap()
}

/// Three brokers in memory, and a topic `t` of three partitions.
async fn cluster() -> Cluster {
    Cluster::builder().brokers(3).topic("t", 3).in_memory().start().await.unwrap()
}

/// Writes one record to a partition of `t`, and returns its offset.
async fn write(producer: &Producer, partition: i32) -> i64 {
    let delivery = producer.send(Record::to("t").partition(partition).value("v")).await.unwrap();
    delivery.await.unwrap().offset().unwrap()
}
