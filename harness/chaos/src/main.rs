//! Runs chained pipelines through faults, and checks what they record against the guarantees.
//!
//! A [`plan`] says who does what [`work`]. A [`campaign`] runs those workers in an [`environment`], which
//! is Apache Kafka or the testkit, and injects faults. They all write one [`history`], which is the only
//! thing that [`check`] and [`report`] see.

mod campaign;
mod check;
mod environment;
mod history;
mod plan;
mod report;
mod timeout;
mod work;

use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::campaign::WorkerFault;
use crate::history::Entry;
use crate::plan::{Length, Plan};
use crate::report::Counts;

/// Runs pipelines through faults on three Kafka brokers, and checks their history
#[derive(Parser)]
#[command(bin_name = "cargo xtask chaos", args_conflicts_with_subcommands = true)]
struct Arguments {
    /// How long the faults go on
    #[arg(long, default_value_t = 5.0)]
    minutes: f64,
    /// Go on until this many faults have struck, however long that takes
    #[arg(long, conflicts_with = "minutes")]
    faults: Option<u64>,
    /// Chooses the pipelines and the faults. Odd seeds start on the older transaction protocol, and
    /// 3, 7, 11 and so on upgrade it halfway
    #[arg(long)]
    seed: Option<u64>,
    /// Records a second, from all sources together
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    rate: u64,
    /// Strike workers only with this. The cluster and the connections have their faults as ever
    #[arg(long, global = true, value_name = "FAULT")]
    worker_fault: Option<WorkerFault>,
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(Subcommand)]
enum Task {
    /// Run many seeds on the testkit, on a paused clock
    Simulate {
        /// The first seed
        #[arg(long, default_value_t = 0)]
        from: u64,
        /// How many seeds
        #[arg(long, default_value_t = 200)]
        seeds: u64,
    },
    /// Run one seed on the testkit, and print its history
    Replay { seed: u64 },
    /// Check the history that a run on Kafka left
    Check { directory: PathBuf },
    /// Print the history that a run on Kafka left
    Show { directory: PathBuf },
    #[command(hide = true)]
    Worker { arguments: String },
}

fn main() -> Result<()> {
    let Arguments { minutes, faults, seed, rate, worker_fault, task } = Arguments::parse();
    history::capture_logs_and_panics();
    let small = |seed| Plan::small(seed).with_worker_fault(worker_fault);
    match task {
        None => {
            let time = Length::Time(Duration::try_from_secs_f64(minutes * 60.0)?);
            let seed = seed.unwrap_or_else(|| fastrand::u64(..1 << 32));
            let plan = Plan::full(seed, faults.map_or(time, Length::Faults), rate);
            on_kafka(&plan.with_worker_fault(worker_fault))
        }
        Some(Task::Simulate { from, seeds }) => simulate(from..from.saturating_add(seeds), small),
        Some(Task::Replay { seed }) => {
            let history = environment::simulate(&small(seed))?;
            show(&history);
            check_and_report(&history)
        }
        Some(Task::Check { directory }) => check_and_report(&history::load(&directory)?),
        Some(Task::Show { directory }) => show_directory(&directory),
        Some(Task::Worker { arguments }) => environment::run_worker(&arguments),
    }
}

fn on_kafka(plan: &Plan) -> Result<()> {
    let directory = TempDir::with_prefix("tidegate-chaos-")?.keep();
    println!("{plan}\nThe history is in {}", directory.display());
    environment::on_kafka(plan, &directory)?;
    check_and_report(&history::load(&directory)?)
}

fn check_and_report(history: &[Entry]) -> Result<()> {
    let start = Instant::now();
    let findings = check::check(history);
    let took = start.elapsed();
    eprintln!("{}{}", Counts::of(history), report::usage(history));
    eprintln!("Checked {} entries in {took:.1?}\n{findings}", history.len());
    ensure!(findings.is_empty(), "the history has anomalies");
    Ok(())
}

fn simulate(seeds: Range<u64>, plan: impl Fn(u64) -> Plan + Sync) -> Result<()> {
    let (next, failed) = (AtomicU64::new(seeds.start), AtomicU64::new(0));
    let counts = Mutex::new(Counts::default());
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = take() {
                    if let Err(error) = try_seed(&plan(seed), &counts) {
                        println!("Seed {seed}: {error:#}");
                        failed.fetch_add(1, Ordering::Relaxed);
                    }
                }
            });
        }
    });
    println!("Seeds {seeds:?}\n{}", counts.into_inner());
    let failed = failed.into_inner();
    ensure!(failed == 0, "{failed} seeds failed; see one with `cargo xtask chaos replay SEED`");
    Ok(())
}

fn try_seed(plan: &Plan, counts: &Mutex<Counts>) -> Result<()> {
    /// One seed in this many runs twice, to show that seeds replay.
    const REPLAYED: u64 = 19;

    let history = environment::simulate(plan)?;
    counts.lock().add(&history);
    let findings = check::check(&history);
    ensure!(findings.is_empty(), "{findings}");
    if cfg!(tokio_unstable) && plan.seed.is_multiple_of(REPLAYED) {
        ensure!(environment::simulate(plan)? == history, "a second run had another history");
    }
    Ok(())
}

fn show_directory(directory: &Path) -> Result<()> {
    let mut history = history::load(directory)?;
    history.sort_by_key(|entry| entry.millis);
    show(&history);
    Ok(())
}

/// Stops quietly if nobody reads on.
fn show(history: &[Entry]) {
    let start = history.first().map_or(0, |entry| entry.millis);
    let mut out = io::BufWriter::new(io::stdout().lock());
    let _ = history.iter().try_for_each(|Entry { millis, process, event }| {
        writeln!(out, "{:9.3} #{process} {event:?}", (millis - start) as f64 / 1000.0)
    });
}
