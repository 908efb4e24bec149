//! The commands that inspect and manage a cluster.

mod acls;
mod action;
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

use self::action::ActionArgs;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Cluster(cluster::Cluster),
    /// Inspect, create, change, move and delete topics
    #[command(after_help = topics::EXAMPLES)]
    Topics(ActionArgs<topics::Action>),
    /// List, describe, reset and delete groups, and watch their lag
    #[command(after_help = groups::EXAMPLES)]
    Groups(ActionArgs<groups::Action>),
    Top(top::Top),
    /// Find the transaction that holds readers up, and abort it
    #[command(after_help = transactions::EXAMPLES)]
    Transactions(ActionArgs<transactions::Action>),
    /// Show and change the configs of topics, brokers and groups
    #[command(after_help = configs::EXAMPLES)]
    Configs(ActionArgs<configs::Action>),
    /// Show how full brokers' disks are, and move replicas between them
    #[command(after_help = log_dirs::EXAMPLES)]
    LogDirs(ActionArgs<log_dirs::Action>),
    /// List, create and delete ACLs
    #[command(after_help = acls::EXAMPLES)]
    Acls(ActionArgs<acls::Action>),
    /// List and change clients' quotas
    #[command(after_help = quotas::EXAMPLES)]
    Quotas(ActionArgs<quotas::Action>),
    /// List SCRAM users, set their passwords, and delete them
    #[command(after_help = users::EXAMPLES)]
    Users(ActionArgs<users::Action>),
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
