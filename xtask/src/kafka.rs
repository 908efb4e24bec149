//! `cargo xtask kafka`: the cluster that tests share.

use anyhow::Result;
use clap::Subcommand;
use harness::{DEFAULT_VERSION, Kafka};

use crate::{block_on, java};

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Start a cluster on loopback, and print its bootstrap address
    Up {
        /// How many brokers to start
        #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
        brokers: u8,
        /// The version of Apache Kafka
        #[arg(long, value_name = "V", default_value = DEFAULT_VERSION)]
        version: String,
        /// Tune the JVMs for throughput instead of a quick start
        #[arg(long)]
        benchmark: bool,
    },
    /// Stop the cluster and delete its data
    Down,
}

pub(crate) fn run(action: Action) -> Result<()> {
    match action {
        Action::Up { brokers, version, benchmark } => {
            java::require()?;
            eprintln!("Starting Kafka {version}");
            let cluster = Kafka::builder().brokers(brokers).version(&version);
            let cluster = if benchmark { cluster.benchmark() } else { cluster };
            println!("{}", block_on(cluster.up())?.bootstrap());
        }
        Action::Down => {
            let was_up = block_on(harness::down())?;
            eprintln!("{}", if was_up { "Kafka is down" } else { "Kafka was not up" });
        }
    }
    Ok(())
}
