//! The commands that inspect and manage a cluster.

mod cluster;
mod confirm;
mod dev_cluster;
mod doctor;
mod groups;
mod report;
mod table;
mod topics;

use anyhow::Result;
use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Cluster(cluster::Cluster),
    Topics(topics::Topics),
    Groups(groups::Groups),
    Doctor(doctor::Doctor),
    DevCluster(dev_cluster::DevCluster),
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Cluster(command) => command.run().await,
            Self::Topics(command) => command.run().await,
            Self::Groups(command) => command.run().await,
            Self::Doctor(command) => command.run().await,
            Self::DevCluster(command) => command.run().await,
        }
    }
}
