//! How administration routes and retries, on the testkit and a paused clock.

mod error_codes;
mod inputs;
mod lag;
mod logs;
mod lost_replies;
mod old_brokers;
mod routing;

use std::time::Duration;

use anyhow::Result;
use tidegate::admin::Admin;
use tidegate::{Client, Config, ErrorCode, Position, Start, TopicPartition};
use tidegate_testkit::{Cluster, ClusterBuilder, Fault, Record};

const TIMEOUT: Duration = Duration::from_secs(20);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);

/// Three brokers, where broker `n + 1` leads partition `n` of `t`, which holds `n + 1` records.
async fn start() -> Result<(Cluster, Admin)> {
    start_with(Cluster::builder()).await
}

async fn start_with(builder: ClusterBuilder) -> Result<(Cluster, Admin)> {
    let cluster = builder.brokers(3).topic("t", 3).in_memory().start().await?;
    for partition in 0..3 {
        cluster.move_leader("t", partition, partition + 1);
        cluster.append("t", partition, (0..=partition).map(|_| Record::new("x")));
    }
    let admin = connect(&cluster).await?.admin();
    Ok((cluster, admin))
}

async fn connect(cluster: &Cluster) -> Result<Client> {
    let config = Config::new(cluster.bootstrap()).dialer(cluster.dialer());
    Ok(Client::connect(config.operation_timeout(TIMEOUT).request_timeout(REQUEST_TIMEOUT)).await?)
}

fn t(partition: i32) -> TopicPartition {
    TopicPartition::new("t", partition)
}

fn refuse(code: ErrorCode) -> Fault {
    Fault::error(code.get())
}

/// The end of each partition of `t`, where it was found.
async fn ends(admin: &Admin) -> Vec<Option<i64>> {
    let ends = admin.list_offsets((0..3).map(|partition| (t(partition), Start::Latest))).await;
    ends.into_iter().map(|(_, end)| end.ok().map(Position::offset)).collect()
}
