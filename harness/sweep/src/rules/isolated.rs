//! Rule 2: isolated.

use anyhow::Result;

use crate::layout::{Layout, Role};
use crate::schedule::Goal;
use crate::shape::Shape;
use crate::verdict::{Check, Verdict, size};
use crate::{reading, sending};

const LEAST_RATE: f64 = 0.9;

/// A partition with its own stream keeps 90% of the rate that it has alone.
///
/// *Alone* is the same shape and settings without the partitions that are stalled, slow or on hung
/// brokers. Rates are summed over each broker's eager partitions, whose shares rule 1 judges. Data
/// comes in bursts, and over n of them a rate can be out by 1/n², which is allowed for.
///
/// Beside slow partitions the rule holds if one unpacked batch of each partition that is read fits
/// half the budget, and *the link has room*: what the slow ones want is under a fiftieth of it, or
/// leaves a tenth of it free beside the rate alone.
pub(super) fn stream_rate(
    shape: &Shape,
    layout: &Layout,
    run: &reading::Run,
    alone: &reading::Run,
    verdict: &mut Verdict,
) {
    let (Some(window), Some(window_alone)) = (&run.observed.window, &alone.observed.window) else {
        return;
    };
    let (eager, slow) = (layout.count(Role::Eager), layout.count(Role::Slow));
    let flows = run.flows.iter().chain(&alone.flows);
    if flows.filter(|flow| flow.role == Role::Eager).any(|flow| flow.has_run_out())
        || slow > 0 && (eager + slow) * run.batch_unpacked > shape.budget / 2
    {
        return;
    }

    let mut brokers = vec![Broker::default(); shape.brokers + 1];
    let mut rates_alone = window_alone.rates.iter();
    for (place, rate) in layout.places.iter().zip(&window.rates) {
        let broker = &mut brokers[place.broker as usize];
        if place.role == Role::Eager {
            broker.eager += 1.0;
            broker.rate += rate;
            broker.rate_alone += rates_alone.next().unwrap_or(&0.0);
        } else if place.role == Role::Slow {
            broker.slow_demand += run.batch_packed as f64 * 1000.0 / shape.slow_ms as f64;
        }
    }
    let (link, packing) =
        (shape.bandwidth as f64, run.batch_packed as f64 / run.batch_unpacked as f64);
    let judged = brokers.iter().enumerate().filter_map(|(id, broker)| {
        let Broker { rate, rate_alone, slow_demand, .. } = *broker;
        let burst = run.reach as f64 * broker.eager / eager as f64;
        let bursts = rate_alone * window_alone.seconds / burst;
        let has_room =
            slow_demand <= link / 50.0 || slow_demand + rate_alone * packing <= 0.9 * link;
        let least = LEAST_RATE * (1.0 - bursts.powi(-2));
        (bursts >= 2.5 && has_room).then_some((rate / rate_alone - least, id, rate, rate_alone))
    });
    if let Some((margin, id, rate, rate_alone)) = judged.min_by(|a, b| a.0.total_cmp(&b.0)) {
        let text = format!(
            "the eager partitions of broker {id} gave {}/s, {:.0}% of the {}/s that they give alone",
            size(rate),
            100.0 * rate / rate_alone,
            size(rate_alone)
        );
        verdict.judge(Check::StreamRate, margin >= 0.0, text);
    }
}

#[derive(Clone, Copy, Default)]
struct Broker {
    eager: f64,
    rate: f64,
    rate_alone: f64,
    /// Packed bytes a second.
    slow_demand: f64,
}

/// Brokers that answer keep a fifth of the buffer, if that holds two records.
///
/// From outside only records can be counted, while a buffer is charged for capacity. So their room
/// is compared with what the same senders get of a buffer a fifth the size that they have to
/// themselves. Capacity grows in steps, for which a third is allowed.
pub(super) fn buffer_share(shape: &Shape, run: &sending::Run, verdict: &mut Verdict) -> Result<()> {
    if !run.flows.iter().any(|flow| flow.role == Role::Hung) || !a_fifth_holds_two_records(shape) {
        return Ok(());
    }
    let fifth = Shape { budget: shape.budget / 5, ..*shape };
    let alone = sending::run(&fifth, Goal::SteadyState, false)?;
    let text = format!(
        "the brokers that answer had room for {}, and for {} alone in a fifth of the buffer",
        size(run.room as f64),
        size(alone.room as f64)
    );
    verdict.judge(Check::BufferShare, 3 * run.room >= 2 * alone.room.min(fifth.budget), text);
    Ok(())
}

pub(super) fn a_fifth_holds_two_records(shape: &Shape) -> bool {
    /// About what a batch costs beside its records.
    const BATCH_OVERHEAD: usize = 1024;

    shape.budget / 5 >= 2 * (shape.record + BATCH_OVERHEAD)
}
