//! `tidegate cluster`.

use std::fmt;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tidegate::admin::ClusterDescription;

use super::report::OutputFormat;
use super::table::{Table, escaped, or_dash};
use crate::connection::ConnectionArgs;

/// Show a cluster's brokers
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  tidegate cluster -b localhost:9092\n  tidegate cluster -F prod.properties --json"
)]
pub(crate) struct Cluster {
    #[command(flatten)]
    format: OutputFormat,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Cluster {
    pub(super) async fn run(self) -> Result<()> {
        let cluster = self
            .connection
            .run(async |client| Ok(client.admin().describe_cluster().await?))
            .await?;
        self.format.print(&Overview::new(&cluster), Overview::to_string)
    }
}

/// The controller is left out: under KRaft, clients are told a broker picked at random.
#[derive(Serialize)]
struct Overview<'a> {
    id: Option<&'a str>,
    brokers: Vec<Broker<'a>>,
}

#[derive(Serialize)]
struct Broker<'a> {
    id: i32,
    address: String,
    rack: Option<&'a str>,
}

impl<'a> Overview<'a> {
    fn new(cluster: &'a ClusterDescription) -> Self {
        let brokers = cluster.brokers().iter().map(|b| Broker {
            id: b.id(),
            address: b.address(),
            rack: b.rack(),
        });
        Self { id: cluster.id(), brokers: brokers.collect() }
    }
}

impl fmt::Display for Overview<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([">BROKER", "RACK", "ADDRESS"]);
        for broker in &self.brokers {
            table.row([&broker.id, &or_dash(broker.rack), &broker.address]);
        }
        write!(f, "cluster {}\n\n{table}", escaped(or_dash(self.id)))
    }
}
