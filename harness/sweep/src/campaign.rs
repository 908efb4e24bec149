//! Judges many seeds, and reports how often each rule was judged.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use parking_lot::Mutex;

use crate::child;
use crate::draw::draw;
use crate::shape::Shape;
use crate::shrink::shrink;
use crate::verdict::{Check, Finding, Rule, Verdict};

const DEFAULT_SEEDS: u64 = 200;

/// Over fewer seeds, chance decides how often a rule is judged.
const MIN_SEEDS_FOR_COVERAGE: usize = 200;

#[derive(Args)]
pub(crate) struct Campaign {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds [default: 200, or as many as --minutes allows]
    #[arg(long)]
    seeds: Option<u64>,
    /// Begin no seed after this long
    #[arg(long)]
    minutes: Option<f64>,
    /// How many seeds run at once [default: the number of cores]
    #[arg(long)]
    jobs: Option<usize>,
    /// Pass over the seeds of the other side
    #[arg(long)]
    only: Option<Side>,
    /// Go on after a failure, and list each in a line, unshrunk
    #[arg(long)]
    keep_going: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Side {
    Producers,
    Readers,
}

impl Campaign {
    pub(crate) fn run(&self) -> Result<()> {
        let start = Instant::now();
        let mut results = self.judge_seeds()?;
        results.sort_by_key(|(shape, _)| shape.seed);
        let last = results.last().map_or(self.from, |(shape, _)| shape.seed);
        println!("\n{} seeds, {} to {last}, in {:.0?}", results.len(), self.from, start.elapsed());
        let rarely_judged = report(&results);

        let mut failed =
            results.iter().filter_map(|(shape, it)| Some((shape, it.failures().next()?)));
        let count = failed.clone().count();
        if let Some((shape, finding)) = failed.next().filter(|_| !self.keep_going) {
            shrink_and_show(*shape, finding.clone())?;
        }
        ensure!(count == 0, "{count} seeds failed; see one with `cargo xtask sweep replay SEED`");
        ensure!(
            rarely_judged.is_empty()
                || results.len() < MIN_SEEDS_FOR_COVERAGE
                || self.only.is_some(),
            "judged in under a quarter of the seeds: {rarely_judged:?}"
        );
        Ok(())
    }

    fn judge_seeds(&self) -> Result<Vec<(Shape, Verdict)>> {
        let seeds =
            self.seeds.unwrap_or(if self.minutes.is_some() { u64::MAX } else { DEFAULT_SEEDS });
        let time = self.minutes.map(|it| Duration::try_from_secs_f64(it * 60.0)).transpose()?;
        let (start, taken, has_failed) =
            (Instant::now(), AtomicU64::new(0), AtomicBool::new(false));
        let results = Mutex::new(Vec::new());
        let work = || {
            while time.is_none_or(|time| start.elapsed() < time)
                && (self.keep_going || !has_failed.load(Relaxed))
                && let Some(number) = Some(taken.fetch_add(1, Relaxed)).filter(|it| *it < seeds)
            {
                let shape = draw(self.from.wrapping_add(number));
                if self.only.is_some_and(|side| (side == Side::Producers) != shape.way.sends()) {
                    continue;
                }
                let verdict = judge(&shape)?;
                for finding in verdict.failures() {
                    println!("Seed {}: {finding} [{:?}]", shape.seed, shape.way);
                    has_failed.store(true, Relaxed);
                }
                results.lock().push((shape, verdict));
            }
            anyhow::Ok(())
        };
        let jobs =
            self.jobs.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
        thread::scope(|scope| {
            let workers: Vec<_> = (0..jobs.max(1)).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .try_for_each(|it| it.join().map_err(|_| anyhow!("a job panicked"))?)
        })?;
        Ok(results.into_inner())
    }
}

/// A producer keeps tasks in a hash map by their addresses, so when that grows differs a little from run to run.
fn repeatable(verdict: &Verdict) -> impl Iterator<Item = &Finding> {
    verdict.findings.iter().filter(|finding| finding.check != Check::Growth)
}

fn judge(shape: &Shape) -> Result<Verdict> {
    /// One seed in this many runs twice, to show that seeds replay.
    const REPLAYED: u64 = 19;

    let mut verdict = child::judge(shape, None, None)?;
    if shape.seed.is_multiple_of(REPLAYED)
        && shape.replays_exactly()
        && verdict.failures().all(|finding| finding.check != Check::Ends)
        && !repeatable(&child::judge(shape, None, None)?).eq(repeatable(&verdict))
    {
        verdict.judge(Check::Ends, false, "a second run measured something else".into());
    }
    Ok(verdict)
}

/// Gives the rules that were judged in under a quarter of the seeds.
fn report(results: &[(Shape, Verdict)]) -> Vec<Rule> {
    let mut checks = BTreeMap::<Check, (usize, usize)>::new();
    for finding in results.iter().flat_map(|(_, verdict)| &verdict.findings) {
        let (judged, failed) = checks.entry(finding.check).or_default();
        *judged += 1;
        *failed += usize::from(!finding.holds);
    }
    println!("{:<20}{:>8}{:>8}", "", "judged", "failed");
    let mut rarely_judged = Vec::new();
    for rule in Rule::ALL {
        let judged = results.iter().filter(|(_, verdict)| verdict.has_judged(rule)).count();
        let percent = 100 * judged / results.len().max(1);
        println!("{:<20}{percent:>7}%", format!("{rule:?}"));
        for (check, (judged, failed)) in checks.iter().filter(|(check, _)| check.rule() == rule) {
            println!("  {:<18}{judged:>8}{failed:>8}", format!("{check:?}"));
        }
        if 4 * judged < results.len() {
            rarely_judged.push(rule);
        }
    }
    rarely_judged
}

pub(crate) fn shrink_and_show(shape: Shape, finding: Finding) -> Result<()> {
    println!("\nShrinking seed {}: {shape}", shape.seed);
    let check = finding.check;
    let (small, finding) = shrink(shape, finding, |candidate| {
        let verdict = child::judge(candidate, Some(check), None)?;
        Ok(verdict.failures().find(|finding| finding.check == check).cloned())
    })?;
    println!("{finding}\n  cargo xtask sweep replay {} --plain {small}", small.seed);
    Ok(())
}
