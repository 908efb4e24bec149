//! Runs a shape, and the variants that it is compared with, and judges the rules.
//!
//! A rule about rates is judged in the [steady state](crate::layout::RUN_IN_REACHES). If there are
//! stalled or slow partitions, or hung brokers, the eager senders or readers first rest for some
//! seconds, while those take what they can get.

mod bounded;
mod cliffs;
mod fair;
mod isolated;
mod let_go;
mod live;
mod share;

use anyhow::Result;

use crate::layout::{Layout, Role};
use crate::schedule::Goal;
use crate::shape::{Group, Shape};
use crate::verdict::{Check, Verdict};
use crate::{reading, sending};

/// With `only`, runs that cannot judge that check are left out.
pub(crate) fn judge(shape: &Shape, only: Option<Check>) -> Verdict {
    type Trial = fn(&Shape, &mut Verdict) -> Result<()>;

    let steady: Trial = if shape.way.sends() { judge_sending } else { judge_reading };
    let mut trials = Vec::new();
    let only_share = only.is_some_and(Check::is_of_share_consumer);
    if !only_share && !matches!(only, Some(Check::Growth | Check::Drain)) {
        trials.push(steady);
    }
    if matches!(only, None | Some(Check::Growth | Check::Progress | Check::Ends)) {
        trials.push(cliffs::growth);
    }
    if shape.group != Group::None
        && matches!(only, None | Some(Check::Drain | Check::Progress | Check::Ends))
    {
        trials.push(let_go::drain);
    }
    if shape.group == Group::Consumer
        && (only_share || matches!(only, None | Some(Check::Progress | Check::Ends)))
    {
        trials.push(share::judge);
    }
    let mut verdict = Verdict::default();
    for trial in trials {
        if let Err(error) = trial(shape, &mut verdict) {
            verdict.judge(Check::Progress, false, format!("the run failed: {error:#}"));
        }
    }
    verdict
}

fn judge_sending(shape: &Shape, verdict: &mut Verdict) -> Result<()> {
    let run = sending::run(shape, Goal::SteadyState, true)?;
    fair::senders(shape, &run, verdict);
    fair::overtaking(shape, &run, verdict);
    bounded::producer(shape, &run, verdict);
    if shape.hung > 0 && !isolated::a_fifth_holds_two_records(shape) {
        live::senders_explanation(&run, verdict);
        return Ok(());
    }
    live::progress(run.standstill, verdict);
    if shape.way.sends_eagerly() {
        live::starvation(&run.observed, &run.flows, verdict);
        fair::idle_broker(shape, &run, verdict)?;
        isolated::buffer_share(shape, &run, verdict)?;
    }
    Ok(())
}

fn judge_reading(shape: &Shape, verdict: &mut Verdict) -> Result<()> {
    let layout = Layout::new(shape);
    let eager = layout.count(Role::Eager);
    let is_crowded = eager < shape.partitions;
    let alone = match is_crowded && eager > 0 && !shape.way.merges() {
        true => Some(reading::run(shape, &layout.alone(), Goal::SteadyState, true)?),
        false => None,
    };
    let goal = match &alone {
        Some(alone) if alone.observed.is_complete => {
            Goal::SteadyStateWithin(alone.observed.duration)
        }
        _ => Goal::SteadyState,
    };
    let run = reading::run(shape, &layout, goal, is_crowded)?;
    fair::streams(shape, &layout, &run, verdict);
    fair::merge_order(&run, verdict);
    if let Some(alone) = &alone {
        isolated::stream_rate(shape, &layout, &run, alone, verdict);
    }
    bounded::reader(shape, &run, verdict);
    bounded::held_messages(&run, verdict);
    cliffs::amplification(shape, &run, verdict);
    live::progress(run.standstill.or(alone.and_then(|alone| alone.standstill)), verdict);
    live::starvation(&run.observed, &run.flows, verdict);
    live::explanation(&run, verdict);
    Ok(())
}
