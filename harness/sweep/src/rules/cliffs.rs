//! Rule 4: no cliffs.

use anyhow::Result;

use super::live;
use crate::layout::Layout;
use crate::schedule::Goal;
use crate::shape::{Codec, KIB, Occasional, RECORD_OVERHEAD, Shape, Way};
use crate::verdict::{Check, Verdict, size};
use crate::world::Cost;
use crate::{reading, sending};

/// What *about ten times* is taken to mean.
const MAX_GROWTH: f64 = 20.0;

/// Bytes fetched, and bytes unpacked, each stay within 3 × max(1, s) times the data, and for
/// `merged()` within 3 times.
///
/// *s* is an unpacked batch of each partition that is not stalled, over the budget. *The data* is
/// every batch that a record was received from, and what the client may read ahead once: the budget,
/// and a batch of each partition, stalled and unread ones too. It is counted packed for fetching and
/// unpacked for unpacking. Bytes fetched are those of the brokers' replies, with their framing.
pub(super) fn amplification(shape: &Shape, run: &reading::Run, verdict: &mut Verdict) {
    let read = shape.partitions - shape.stalled;
    let shortage = (read * run.batch_unpacked) as f64 / shape.budget as f64;
    let factor = if shape.way == Way::Merged { 3.0 } else { 3.0 * shortage.max(1.0) };
    let mut judge = |check, verb, bytes: usize, batch: usize| {
        let ahead = shape.budget / batch + shape.partitions;
        let data = (run.batches_begun + ahead).min(run.batches_stored) * batch;
        let times = bytes as f64 / data as f64;
        let text = format!(
            "{} were {verb} for {} of data: {times:.1} times, where s = {shortage:.2} allows {factor:.1}",
            size(bytes as f64),
            size(data as f64)
        );
        verdict.judge(check, times <= factor, text);
    };
    judge(Check::Fetched, "fetched", run.fetched, run.batch_packed);
    if shape.codec != Codec::None {
        judge(Check::Unpacked, "unpacked", run.unpacked, run.batch_unpacked);
    }
}

/// Ten times the partitions, topics, tasks or waiters cost about ten times the work.
///
/// A few small records go through each of the shape's partitions and senders, with a budget that
/// holds a quarter of them. That is compared with a run that has a tenth of all these, and of the
/// bandwidth. Work is each count of a [`Cost`]; a scan that allocates nothing is not seen.
pub(super) fn growth(shape: &Shape, verdict: &mut Verdict) -> Result<()> {
    const RECORDS_PER_BATCH: usize = 4;

    let units = shape.partitions.max(shape.senders);
    if units < 20 {
        return Ok(());
    }
    let record = shape.record.min(500);
    let batch = RECORDS_PER_BATCH * (record + RECORD_OVERHEAD);
    let large = Shape {
        record,
        batch,
        budget: (units * batch / 2).max(160 * KIB),
        bandwidth: shape.bandwidth.max(1_000_000),
        stalled: 0,
        slow: 0,
        hung: 0,
        absent: 0,
        held: 0,
        occasional: Occasional::None,
        ..*shape
    };
    let small = Shape {
        partitions: large.partitions.div_ceil(10),
        topics: large.topics.div_ceil(10),
        senders: large.senders.div_ceil(10),
        budget: large.budget / 10,
        bandwidth: large.bandwidth / 10,
        ..large
    };
    let (small, is_small_complete) = cost(&small.consistent(), verdict)?;
    let (large, is_large_complete) = cost(&large.consistent(), verdict)?;

    // Each has a floor, below which a count is mostly chance.
    let counts = [
        ("requests", small.requests, large.requests, 30),
        ("bytes on the network", small.network_bytes, large.network_bytes, 4096),
        ("allocations", small.allocations, large.allocations, 1000),
        ("bytes allocated", small.allocated_bytes, large.allocated_bytes, 100_000),
        ("polls", small.polls, large.polls, 1000),
    ];
    let growths = counts.map(|(name, small, large, floor)| {
        (large as f64 / small.max(floor) as f64, name, small, large)
    });
    let worst = growths.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
    // A large run that was cut short has only shown that it costs at least this much.
    if let Some((times, name, small, large)) = worst
        && is_small_complete
        && (is_large_complete || times > MAX_GROWTH)
    {
        let text =
            format!("ten times the size took {times:.1} times the {name}: {large} for {small}");
        verdict.judge(Check::Growth, times <= MAX_GROWTH, text);
    }
    Ok(())
}

/// Also says whether the run got through everything.
fn cost(shape: &Shape, verdict: &mut Verdict) -> Result<(Cost, bool)> {
    let (cost, observed, standstill) = if shape.way.sends() {
        let run = sending::run(shape, Goal::Everything, true)?;
        (run.cost, run.observed, run.standstill)
    } else {
        let run = reading::run(shape, &Layout::new(shape), Goal::Everything, false)?;
        (run.cost, run.observed, run.standstill)
    };
    if standstill.is_some() {
        live::progress(standstill, verdict);
    }
    Ok((cost, observed.is_complete))
}
