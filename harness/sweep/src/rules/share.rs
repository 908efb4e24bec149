//! Rules 1, 3, 5 and 6 for a share consumer. Every shape with a group of the consumer protocol has these runs too.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::bounded::{CODEC_CONTEXT, PER_CONNECTION, PER_PARTITION, kept_by_message};
use super::fair::LEAST_SHARE;
use super::let_go::MAX_DRAIN;
use crate::layout::Role;
use crate::reading::BATCH_BYTES;
use crate::reading::sharing::{self, Run};
use crate::shape::{Codec, KIB, Receive, Shape};
use crate::verdict::{Check, Verdict, size};

/// The broker chooses the partition of a fetch partly by chance, so an even share shows only over many.
const MIN_TURNS: usize = 40;

/// A record in progress: its Ack, its place in a batch, and perhaps a task.
const PER_RECORD: usize = 2 * KIB;

pub(super) fn judge(shape: &Shape, verdict: &mut Verdict) -> Result<()> {
    let pace = Duration::from_millis(shape.handler_ms as u64);
    let (eager, paced) = (sharing::run(shape, Duration::ZERO)?, sharing::run(shape, pace)?);
    fair(&eager, verdict);
    bounded(if eager.peak_heap > paced.peak_heap { &eager } else { &paced }, verdict);

    let (locked, limit) = (eager.most_locked.max(paced.most_locked), shape.handlers);
    // The records of a hung broker stay locked there, after the client has given them up.
    if shape.hung == 0 {
        let text = format!("{locked} records were locked at once, under a limit of {limit}");
        verdict.judge(Check::ShareLimit, locked <= limit, text);
        let_go(&eager, &paced, pace, verdict);
    }
    let stood_still = eager.stood_still || paced.stood_still;
    verdict.judge(Check::ShareProgress, !stood_still, format!("it stood still: {stood_still}"));
    Ok(())
}

fn fair(run: &Run, verdict: &mut Verdict) {
    let mut by_broker = BTreeMap::<_, Vec<_>>::new();
    for (place, &served) in run.layout.places.iter().zip(&run.served) {
        if place.role == Role::Eager {
            by_broker.entry(place.broker).or_default().push(served);
        }
    }
    let shares = by_broker.values().filter_map(|served| {
        let mean = served.iter().sum::<usize>() / served.len();
        let least = *served.iter().min()?;
        (served.len() > 1 && mean >= MIN_TURNS * run.turn).then(|| least as f64 / mean as f64)
    });
    if let Some(share) = shares.min_by(f64::total_cmp) {
        let text =
            format!("the least served partition of a broker got {:.0}% of the mean", 100.0 * share);
        verdict.judge(Check::ShareShares, share >= LEAST_SHARE, text);
    }
}

fn bounded(run: &Run, verdict: &mut Verdict) {
    let shape = &run.shape;
    let unpacking = if shape.codec == Codec::None { 0 } else { run.batch_unpacked + CODEC_CONTEXT };
    let held = match shape.receive {
        _ if shape.way.is_keyed() => shape.handlers * 2 * shape.record,
        Receive::Record => 0,
        _ => 2 * BATCH_BYTES,
    };
    let allowed = shape.budget
        + shape.budget / 4
        + shape.partitions * PER_PARTITION
        + run.connections * PER_CONNECTION
        + unpacking
        + run.batch_packed
        + kept_by_message(run.batch_unpacked)
        + held
        + shape.handlers * PER_RECORD;
    let [peak, budget, most] = [run.peak_heap, shape.budget, allowed].map(|it| size(it as f64));
    let text =
        format!("a share consumer's heap reached {peak}; a budget of {budget} allows {most}");
    verdict.judge(Check::ShareHeap, run.peak_heap <= allowed, text);
}

fn let_go(eager: &Run, paced: &Run, pace: Duration, verdict: &mut Verdict) {
    let (took, allowed) = (paced.drain, MAX_DRAIN + 2 * pace);
    let left_over = eager.left_over + paced.left_over;
    let text = format!(
        "a share consumer went on for {took:.1?} after a stop, and may for {allowed:.1?}; \
         it left {left_over} records locked or unreceived"
    );
    verdict.judge(Check::ShareDrain, took <= allowed && left_over == 0, text);
}
