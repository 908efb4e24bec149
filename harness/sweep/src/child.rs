//! Judges a shape in a process of its own, which has the allocator's counts to itself and can be
//! given up if it hangs.

use std::process::{Command, Stdio};
use std::{env, fmt, io};

use anyhow::{Context, Result};
use tracing::Level;
use tracing_subscriber::fmt::format::Writer;

use crate::shape::Shape;
use crate::verdict::{Check, Verdict};
use crate::{heap, rules, watchdog, world};

pub(crate) fn judge(shape: &Shape, only: Option<Check>, log: Option<Level>) -> Result<Verdict> {
    let job = serde_json::to_string(&(shape, only, log.map(|level| level.as_str())))?;
    let mut child = Command::new(env::current_exe()?);
    child.arg("judge").arg(job).stderr(Stdio::inherit());
    // Otherwise glibc maps each large buffer afresh, and page faults take most of the time.
    child.env("MALLOC_MMAP_THRESHOLD_", "33554432").env("MALLOC_TRIM_THRESHOLD_", "1073741824");
    let output = child.output().context("cannot start a process for a shape")?;
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
        let mut verdict = Verdict::default();
        verdict.judge(Check::Ends, false, format!("the process died ({})", output.status));
        verdict
    }))
}

/// The child's side.
pub(crate) fn serve(job: &str) -> Result<()> {
    let (shape, only, log): (Shape, _, Option<String>) = serde_json::from_str(job)?;
    if let Some(level) = log {
        let timer: fn(&mut Writer<'_>) -> fmt::Result =
            |out| write!(out, "{:9.3}", world::elapsed().as_secs_f64());
        let logger = tracing_subscriber::fmt().with_writer(io::stderr).with_timer(timer);
        logger.with_max_level(level.parse::<Level>()?).init();
    }
    watchdog::start(watchdog::MAX_SECONDS_IN_A_POLL);
    heap::start_counting();
    println!("{}", rules::judge(&shape, only).to_json());
    Ok(())
}
