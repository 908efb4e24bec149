//! Checks the rules of flow control on workloads of every size.
//!
//! A seed [`draw`]s a [`shape`]. That is run in a [`world`] on a paused clock, by an application that is
//! [`sending`] or [`reading`], through the phases of a [`schedule`]. The [`rules`] judge what the
//! application, the cluster and the allocator counted, and a shape that fails is made to [`shrink`].

mod campaign;
mod child;
mod draw;
#[cfg(all(test, tokio_unstable))]
mod hard_shapes;
mod heap;
mod layout;
mod meter;
mod payload;
mod reading;
mod rules;
mod schedule;
mod sending;
mod shape;
mod shrink;
mod socket;
mod tasks;
#[cfg(test)]
mod tests;
mod verdict;
mod watchdog;
mod world;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, Parser, Subcommand};
use tracing::Level;

use crate::campaign::Campaign;
use crate::shape::Shape;
use crate::verdict::Rule;

/// Draws workloads of every size, and checks the rules of flow control on them
#[derive(Parser)]
#[command(bin_name = "cargo xtask sweep", args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(flatten)]
    campaign: Campaign,
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(Subcommand)]
enum Task {
    /// Run one seed, and print its shape and all that was measured
    Replay(Replay),
    #[command(hide = true)]
    Judge { job: String },
}

#[derive(Args)]
struct Replay {
    seed: u64,
    /// Changes to the shape, such as `partitions=300` or `codec=zstd`
    #[arg(value_name = "FIELD=VALUE")]
    settings: Vec<String>,
    /// Start from the plainest shape, and not from the one that the seed draws
    #[arg(long)]
    plain: bool,
    /// Print the client's log down to this level, such as `debug`
    #[arg(long, value_name = "LEVEL")]
    log: Option<Level>,
    /// Shrink the shape if it fails
    #[arg(long)]
    shrink: bool,
}

fn main() -> ExitCode {
    let Arguments { campaign, task } = Arguments::parse();
    let outcome = match task {
        None => campaign.run(),
        Some(Task::Replay(replay)) => replay.run(),
        Some(Task::Judge { job }) => child::serve(&job),
    };
    if let Err(error) = outcome {
        eprintln!("{error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

impl Replay {
    fn run(&self) -> Result<()> {
        let seed = self.seed;
        let drawn = if self.plain { Shape { seed, ..Shape::PLAIN } } else { draw::draw(seed) };
        let shape = self.settings.iter().try_fold(drawn, |shape, it| shape.with_setting(it))?;
        let shape = shape.consistent();
        println!("{shape}");
        let verdict = child::judge(&shape, None, self.log)?;
        for finding in &verdict.findings {
            println!("{} {finding}", if finding.holds { "ok    " } else { "FAILED" });
        }
        let unjudged: Vec<_> = Rule::ALL.iter().filter(|it| !verdict.has_judged(**it)).collect();
        if !unjudged.is_empty() {
            println!("This shape could not judge {unjudged:?}");
        }
        let Some(finding) = verdict.failures().next() else { return Ok(()) };
        if self.shrink {
            campaign::shrink_and_show(shape, finding.clone())?;
        }
        bail!("the shape breaks a rule")
    }
}
