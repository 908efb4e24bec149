//! Showing what a command would destroy or move, before it is told to.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::report::OutputFormat;
use super::table::{Row, Table};

pub(super) const NOT_EXECUTED: &str = "Nothing was changed; add --execute.";

#[derive(Clone, Copy, Debug, Args)]
pub(crate) struct Plan {
    /// Carry the plan out
    #[arg(long)]
    pub(super) execute: bool,
}

impl Plan {
    /// Prints what would be done, or else the `rows` that were, above the sentence `done`. In JSON
    /// they are in `field`.
    pub(super) fn print<R: Row<N>, const N: usize>(
        self,
        format: OutputFormat,
        field: &str,
        rows: &[R],
        done: &str,
    ) -> Result<()> {
        format.print(&json!({ "executed": self.execute, field: rows }), |_| match rows {
            [] if self.execute => "No change is known to have been made.".to_owned(),
            [] => "There is nothing to change.".to_owned(),
            _ => {
                format!("{}\n\n{}", Table::of(rows), if self.execute { done } else { NOT_EXECUTED })
            }
        })
    }
}
