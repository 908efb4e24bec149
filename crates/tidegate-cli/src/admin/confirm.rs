//! Asking before something is destroyed.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::table::escaped;
use crate::exit;

#[derive(Debug, Args)]
pub(crate) struct Confirm {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Confirm {
    /// Fails unless the user agrees. A pipe is never taken for the user.
    pub(super) async fn ask(&self, question: String) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(exit::usage("there is no terminal to ask on; pass --yes to delete"));
        }
        let prompt = move || {
            io::Write::write_all(
                &mut io::stderr(),
                format!("{} [y/N] ", escaped(question)).as_bytes(),
            )?;
            io::stdin().lines().next().transpose()
        };
        let answer =
            tokio::task::spawn_blocking(prompt).await?.context("cannot ask")?.unwrap_or_default();
        ensure!(
            matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
            "nothing was deleted"
        );
        Ok(())
    }
}
