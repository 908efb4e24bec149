//! Connections, metadata and shutdown, on the test cluster and on scripted peers.

mod connecting;
mod scripted;

use tidegate::{Client, Config};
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
