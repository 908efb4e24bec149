//! Rule 6: quick to let go.

use std::time::Duration;

use anyhow::Result;

use crate::reading::stopping;
use crate::shape::Shape;
use crate::verdict::{Check, Verdict};

/// What *about 5 s* is taken to mean.
pub(super) const MAX_DRAIN: Duration = Duration::from_secs(6);

/// Records that have been read ahead for handlers drain within about 5 s at their recent pace.
///
/// Every shape with a group has this run, with its handlers, its hot key and a steady pace. The
/// handler that is running at the stop, and one more, may end after that time.
pub(super) fn drain(shape: &Shape, verdict: &mut Verdict) -> Result<()> {
    let allowed = MAX_DRAIN + 2 * Duration::from_millis(shape.handler_ms as u64);
    let took = stopping::run(shape)?;
    let text =
        format!("keyed handlers went on for {took:.1?} after a stop; they may for {allowed:.1?}");
    verdict.judge(Check::Drain, took <= allowed, text);
    Ok(())
}
