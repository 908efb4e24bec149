//! The commands that inspect and manage a cluster.

use anyhow::Result;
use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {}
    }
}
