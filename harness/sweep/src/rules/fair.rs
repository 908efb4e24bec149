//! Rule 1: fair.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::layout::{Layout, Role};
use crate::schedule::Goal;
use crate::shape::{RECORD_OVERHEAD, Routing, Shape};
use crate::verdict::{Check, Verdict, size};
use crate::{reading, sending};

pub(super) const LEAST_SHARE: f64 = 2.0 / 3.0;

/// A group is judged if its members had this many turns on average, where a turn is an equal part
/// of the run's reach. Over fewer, an even share cannot be told from an uneven one.
const MIN_TURNS: f64 = 2.5;

/// Among the eager senders of one partition, and among the partitions of one broker, the least
/// served gets two thirds of the mean. A partition counts once, however many senders it has.
pub(super) fn senders(shape: &Shape, run: &sending::Run, verdict: &mut Verdict) {
    let Some(window) = &run.observed.window else { return };
    if !shape.way.sends_eagerly() || shape.routing != Routing::Named {
        return;
    }
    let mut by_partition = BTreeMap::<_, Vec<_>>::new();
    for (sender, flow) in run.flows.iter().enumerate() {
        if flow.role == Role::Eager {
            by_partition.entry(sender % shape.partitions).or_default().push(window.rates[sender]);
        }
    }
    let mut by_broker = BTreeMap::<_, Vec<_>>::new();
    for (partition, rates) in &by_partition {
        let occasional = if *partition == 0 { window.rates[shape.senders] } else { 0.0 };
        let rate = rates.iter().sum::<f64>() + occasional;
        by_broker.entry(partition % shape.brokers + 1).or_default().push(rate);
    }
    let turns_a_second = MIN_TURNS * run.reach as f64 / window.seconds;
    shares(Check::SenderShares, "senders of partition", &by_partition, turns_a_second, verdict);
    shares(Check::PartitionShares, "partitions of broker", &by_broker, turns_a_second, verdict);
}

/// The same holds among one broker's eager partitions that have their own streams. One that reached
/// the end of its log is left out.
pub(super) fn streams(shape: &Shape, layout: &Layout, run: &reading::Run, verdict: &mut Verdict) {
    let Some(window) = run.observed.window.as_ref().filter(|_| !shape.way.merges()) else { return };
    let mut by_broker = BTreeMap::<_, Vec<_>>::new();
    for ((place, flow), rate) in layout.places.iter().zip(&run.flows).zip(&window.rates) {
        if flow.role == Role::Eager && !flow.has_run_out() {
            by_broker.entry(place.broker as usize).or_default().push(*rate);
        }
    }
    let turns_a_second = MIN_TURNS * run.reach as f64 / window.seconds;
    shares(Check::StreamShares, "streams of broker", &by_broker, turns_a_second, verdict);
}

/// `enough` is the sum of all rates at which each member has its [`MIN_TURNS`].
fn shares(
    check: Check,
    members: &str,
    groups: &BTreeMap<usize, Vec<f64>>,
    enough: f64,
    verdict: &mut Verdict,
) {
    let least_mean = enough / groups.values().map(Vec::len).sum::<usize>() as f64;
    let judged = groups.iter().filter_map(|(group, rates)| {
        let mean = rates.iter().sum::<f64>() / rates.len() as f64;
        let least = rates.iter().copied().fold(f64::INFINITY, f64::min);
        (rates.len() > 1 && mean >= least_mean).then_some((least / mean, group, rates.len(), mean))
    });
    if let Some((share, group, count, mean)) = judged.min_by(|a, b| a.0.total_cmp(&b.0)) {
        let (percent, mean) = (100.0 * share, size(mean));
        let text = format!(
            "of {count} {members} {group}, the least served got {percent:.0}% of the mean, {mean}/s"
        );
        verdict.judge(check, share >= LEAST_SHARE, text);
    }
}

/// Room goes to the sender that has waited longest and may have it. Room may be handed out in
/// turns, so this fails only if a `send` waits while twice the run's reach is admitted to its
/// partition. If its partition holds nothing, all that is admitted for its broker counts.
pub(super) fn overtaking(shape: &Shape, run: &sending::Run, verdict: &mut Verdict) {
    let allowed = 2 * run.reach;
    let sent: usize = run.flows.iter().map(|flow| flow.bytes).sum();
    let most = run.most_overtaking;
    let place = if shape.in_main { " in the main future" } else { "" };
    let senders =
        [("an eager sender", "", most.eager), ("the occasional sender", place, most.occasional)];
    for (sender, place, records) in senders {
        if records > 0 && sent > allowed {
            let bytes = records * (shape.record + RECORD_OVERHEAD);
            let text = format!(
                "{sender}{place} waited while {records} later records, {}, were admitted; {} may be",
                size(bytes as f64),
                size(allowed as f64)
            );
            verdict.judge(Check::Overtaking, bytes <= allowed, text);
        }
    }
}

/// No broker idles for fairness. Beside slow brokers, the others keep two thirds of the rate that
/// they have alone with a small buffer: a fifth, or their even share if that is less.
pub(super) fn idle_broker(shape: &Shape, run: &sending::Run, verdict: &mut Verdict) -> Result<()> {
    let share = shape.budget * (shape.brokers - shape.slow) / shape.brokers;
    let small = Shape { budget: share.min(shape.budget / 5), ..*shape };
    let has_slow = run.flows.iter().any(|flow| flow.role == Role::Slow);
    if !has_slow || small.budget < 4 * shape.record + 4096 {
        return Ok(());
    }
    let Some(rate) = eager_rate(run) else { return Ok(()) };
    if let Some(alone) = eager_rate(&sending::run(&small, Goal::SteadyState, false)?) {
        let text = format!(
            "beside slow brokers the others took {}/s, and {}/s alone with a buffer of {}",
            size(rate),
            size(alone),
            size(small.budget as f64)
        );
        verdict.judge(Check::IdleBroker, rate >= LEAST_SHARE * alone, text);
    }
    Ok(())
}

fn eager_rate(run: &sending::Run) -> Option<f64> {
    let rates = run.flows.iter().zip(&run.observed.window.as_ref()?.rates);
    Some(rates.filter(|(flow, _)| flow.role == Role::Eager).map(|(_, rate)| rate).sum())
}

/// Merges keep their documented order: by time always, and by turns for one round after a rest.
pub(super) fn merge_order(run: &reading::Run, verdict: &mut Verdict) {
    if let Some(outcome) = run.merge_order.clone() {
        let holds = outcome.is_ok();
        verdict.judge(Check::MergeOrder, holds, outcome.err().unwrap_or("it was kept".into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(rates: &[f64], enough: f64) -> Option<bool> {
        let (groups, mut verdict) = (BTreeMap::from([(1, rates.to_vec())]), Verdict::default());
        shares(Check::SenderShares, "senders", &groups, enough, &mut verdict);
        verdict.findings.first().map(|finding| finding.holds)
    }

    #[test]
    fn the_least_served_needs_two_thirds_of_the_mean() {
        assert_eq!(holds(&[67.0, 100.0, 133.0], 300.0), Some(true));
        assert_eq!(holds(&[66.0, 100.0, 134.0], 300.0), Some(false));
    }

    #[test]
    fn too_few_turns_or_a_lone_member_are_not_judged() {
        assert_eq!(holds(&[0.0, 100.0], 101.0), None);
        assert_eq!(holds(&[100.0], 1.0), None);
    }
}
