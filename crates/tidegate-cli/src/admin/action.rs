//! What the commands with actions, such as `topics list`, have in common.

use anyhow::Result;
use clap::{Args, Subcommand};
use tidegate::Client;

use super::report::OutputFormat;
use crate::connection::ConnectionArgs;

/// The actions of one command.
pub(crate) trait Run: Subcommand {
    async fn run(self, client: &Client, format: OutputFormat, quiet: bool) -> Result<()>;
}

#[derive(Debug, Args)]
pub(crate) struct ActionArgs<A: Run> {
    #[command(subcommand)]
    action: A,
    #[command(flatten)]
    format: OutputFormat,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl<A: Run> ActionArgs<A> {
    pub(super) async fn run(self) -> Result<()> {
        let Self { action, format, connection } = self;
        connection.run(async |client| action.run(client, format, connection.quiet).await).await
    }
}
