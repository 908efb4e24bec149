//! The commands that inspect and manage a cluster.

mod acls;
mod cluster;
mod configs;
mod confirm;
mod dev_cluster;
mod doctor;
mod groups;
mod log_dirs;
mod plan;
mod quotas;
mod report;
mod schemas;
mod select;
mod table;
mod top;
mod topics;
mod transactions;
mod units;
mod users;

use anyhow::Result;
use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Cluster(cluster::Cluster),
    Topics(topics::Topics),
    Groups(groups::Groups),
    Top(top::Top),
    Transactions(transactions::Transactions),
    Configs(configs::Configs),
    LogDirs(log_dirs::LogDirs),
    Acls(acls::Acls),
    Quotas(quotas::Quotas),
    Users(users::Users),
    Schemas(schemas::Schemas),
    Doctor(doctor::Doctor),
    DevCluster(dev_cluster::DevCluster),
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Cluster(command) => command.run().await,
            Self::Topics(command) => command.run().await,
            Self::Groups(command) => command.run().await,
            Self::Top(command) => command.run().await,
            Self::Transactions(command) => command.run().await,
            Self::Configs(command) => command.run().await,
            Self::LogDirs(command) => command.run().await,
            Self::Acls(command) => command.run().await,
            Self::Quotas(command) => command.run().await,
            Self::Users(command) => command.run().await,
            Self::Schemas(command) => command.run().await,
            Self::Doctor(command) => command.run().await,
            Self::DevCluster(command) => command.run().await,
        }
    }
}
