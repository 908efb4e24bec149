//! From a seed to a shape.

use fastrand::Rng;

use crate::layout::{HIGH_WATERMARK, RUN_IN_REACHES};
use crate::shape::{
    Codec, Group, MAX_DATA, MAX_RECORD, MIB, Occasional, Order, RECORD_OVERHEAD, Receive, Routing,
    Shape, Way,
};

/// Each way, as often as it is to be drawn.
const WAYS: [(Way, usize); 9] = [
    (Way::Send, 22),
    (Way::SendAll, 7),
    (Way::TrySend, 2),
    (Way::SendAndWait, 4),
    (Way::Streams, 17),
    (Way::ForEachPartition, 17),
    (Way::ForEachKeyed, 11),
    (Way::Merged, 12),
    (Way::MergedByTime, 8),
];

/// No shape of a costly kind fits the lowest caps, so the cap doubles after this many tries.
const TRIES_PER_CAP: usize = 2000;

/// Sizes are drawn again until the shape is cheap enough. What kind of shape it is stays, so that
/// the cap does not favour a kind.
pub(crate) fn draw(seed: u64) -> Shape {
    let mut draw = Draw(Rng::with_seed(seed));
    let kind = over_a_whole_consumer(draw.kind(seed));
    // About the nanoseconds of an optimised run.
    let mut cap = draw.log(60_000_000, 600_000_000) as f64;
    // The other shapes may be too large to reach a steady state, and are judged on the other rules.
    let must_be_steady = draw.percent(85);
    let mut tries = 0_usize;
    loop {
        tries += 1;
        if tries.is_multiple_of(TRIES_PER_CAP) {
            cap *= 2.0;
        }
        let shape = draw.sizes(kind).consistent();
        let Estimate { fixed_cost, cost_per_byte, least_data, steady_data } = estimate(&shape);
        let affordable = ((cap - fixed_cost) / cost_per_byte).min(MAX_DATA as f64);
        if affordable >= if must_be_steady { steady_data } else { least_data } {
            let data = if must_be_steady { MAX_DATA } else { affordable as usize };
            return Shape { data, ..shape };
        }
    }
}

/// One seed in three takes the form of its way that works on a whole consumer.
fn over_a_whole_consumer(kind: Shape) -> Shape {
    match (kind.way, kind.seed % 3 == 1) {
        (Way::ForEachKeyed, true) => Shape { way: Way::ConsumerKeyed, ..kind },
        (Way::Merged, true) if kind.group != Group::None => {
            Shape { receive: Receive::Chunk, ..kind }
        }
        (Way::MergedByTime, false) => Shape { group: Group::None, ..kind },
        _ => kind,
    }
}

struct Draw(Rng);

impl Draw {
    /// A count here only says whether there are any.
    fn kind(&mut self, seed: u64) -> Shape {
        let ways: Vec<_> = WAYS.iter().flat_map(|&(way, weight)| vec![way; weight]).collect();
        let way = self.pick(&ways);
        let codecs = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
        let is_compressed = self.percent(if way.sends() { 25 } else { 50 });
        Shape {
            seed,
            way,
            codec: if is_compressed { self.pick(&codecs) } else { Codec::None },
            stalled: self.percent(if way.merges() { 40 } else { 70 }).into(),
            slow: self.percent(30).into(),
            hung: self.percent(if way.sends() { 40 } else { 15 }).into(),
            order: self.pick(&[Order::Woken, Order::Shuffled, Order::SomeLast, Order::OneTask]),
            in_main: self.percent(50),
            late: self.percent(50),
            routing: match self.percent(75) {
                true => Routing::Named,
                false => self.pick(&[Routing::Keyed, Routing::Keyless]),
            },
            occasional: self.pick(&[
                Occasional::None,
                Occasional::OwnTopic,
                Occasional::BusyPartition,
            ]),
            absent: self.percent(15).into(),
            timeout_s: self.percent(25).into(),
            group: match self.percent(55) {
                true => self.pick(&[Group::Consumer, Group::Classic]),
                false => Group::None,
            },
            receive: match self.percent(60) {
                true => Receive::Record,
                false => self.pick(&[Receive::Batch, Receive::BatchWithWait]),
            },
            stall_after: self.percent(50).into(),
            uneven: self.percent(25),
            held: self.percent(40).into(),
            ..Shape::PLAIN
        }
    }

    fn sizes(&mut self, kind: Shape) -> Shape {
        let partitions = self.log(1 + kind.stalled.max(kind.hung), 10_000);
        let brokers = self.log(1 + kind.hung, 30);
        let record = self.log(10, MAX_RECORD);
        let ratio = if kind.codec == Codec::None { 1 } else { self.log(1, 1000) };
        let batch = match self.0.u8(..10) {
            0 => record,
            1..=3 => MAX_RECORD,
            4 => self.log(record, MAX_RECORD * ratio.min(64)),
            _ => self.log(record, MAX_RECORD),
        };
        let stalled = kind.stalled * self.part(partitions - 1);
        let slow = match kind.way.sends() {
            true => self.part(brokers - 1),
            false if self.percent(30) => partitions - stalled,
            false => self.part(partitions - stalled - 1),
        };
        Shape {
            partitions,
            topics: match self.0.u8(..4) {
                0 | 1 => 1,
                2 => self.log(1, partitions.min(2000)),
                _ => partitions.min(2000),
            },
            senders: if self.percent(25) { partitions.min(1000) } else { self.log(1, 1000) },
            stalled,
            slow: kind.slow * slow,
            brokers,
            hung: kind.hung * self.part(brokers - 1),
            budget: self.log(MIB, 256 * MIB),
            batch,
            record,
            ratio,
            round_trip_ms: self.log(1, 301) - 1,
            bandwidth: self.log(2_000_000, 1_250_000_000),
            absent: kind.absent * self.log(1, 100),
            timeout_s: kind.timeout_s * self.log(2, 120),
            stall_after: kind.stall_after * self.log(1, 4 * batch.div_ceil(record)),
            slow_ms: self.log(10, 30_000),
            held: kind.held * self.log(1, 200),
            handlers: self.log(1, (20_000 / partitions).min(256)),
            hot_percent: self.log(1, 101) - 1,
            handler_ms: self.log(1, 2000),
            ..kind
        }
    }

    /// From `least` to `most`, with each order of magnitude as likely as another.
    fn log(&mut self, least: usize, most: usize) -> usize {
        let span = (most + 1) as f64 / least as f64;
        ((least as f64 * span.powf(self.0.f64())) as usize).clamp(least, most.max(least))
    }

    /// A few of `all`, or more often, all but a few.
    fn part(&mut self, all: usize) -> usize {
        let few = self.log(1, all).min(all);
        if self.percent(30) { few } else { (all + 1 - few).min(all) }
    }

    fn percent(&mut self, chance: u8) -> bool {
        self.0.u8(..100) < chance
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }
}

/// Costs are in nanoseconds of an optimised build, roughly.
struct Estimate {
    fixed_cost: f64,
    cost_per_byte: f64,
    /// What gives each sender a record, or each partition that is read a batch.
    least_data: f64,
    steady_data: f64,
}

fn estimate(shape: &Shape) -> Estimate {
    let record = (shape.record + RECORD_OVERHEAD) as f64;
    let (budget, batch, ratio) = (shape.budget as f64, shape.batch as f64, shape.ratio as f64);
    let fixed_cost = 40_000.0 * shape.partitions as f64;
    let codec_cost = match (shape.codec, shape.way.sends()) {
        (Codec::None, _) => 0.0,
        (Codec::Gzip, true) => 12.0,
        (_, true) => 3.0,
        (_, false) => 0.5,
    };
    let cost_per_byte = 1.5 + codec_cost + 400.0 / record + 3000.0 / batch;
    if shape.way.sends() {
        let least_data = shape.senders as f64 * record;
        let steady_data = RUN_IN_REACHES as f64 * (budget + least_data);
        return Estimate { fixed_cost, cost_per_byte, least_data, steady_data };
    }
    let read = (shape.partitions - shape.stalled) as f64;
    let stalled = shape.stalled as f64;
    let read_before_stalling = match shape.way {
        Way::ForEachKeyed | Way::Merged => shape.stall_after + 9 * shape.handlers,
        _ => shape.stall_after,
    };
    let stalled_data = match read_before_stalling {
        0 => 0.0,
        records => stalled * batch.max(records as f64 * record),
    };
    let prefetch = |partitions: f64| budget.min(partitions * HIGH_WATERMARK as f64);
    let least_data = read * batch + stalled_data;
    let steady_data = match shape.slow + shape.stalled == shape.partitions {
        // With nobody eager, there is no rate to measure.
        true => 2.0 * least_data,
        false => RUN_IN_REACHES as f64 * (prefetch(read) * ratio + read * batch) + stalled_data,
    };
    let fixed_cost = fixed_cost + prefetch(stalled) * (1.0 + 1000.0 * ratio / batch);
    Estimate { fixed_cost, cost_per_byte, least_data, steady_data }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cap_on_cost_leaves_both_ends_of_every_range() {
        let shapes: Vec<_> = (0..2000).map(draw).collect();
        let reaches = |field: fn(&Shape) -> usize, low: usize, high: usize| {
            shapes.iter().any(|shape| field(shape) <= low)
                && shapes.iter().any(|shape| field(shape) >= high)
        };
        assert!(reaches(|shape| shape.brokers, 1, 30));
        assert!(reaches(|shape| shape.partitions, 1, 8000));
        assert!(reaches(|shape| shape.topics, 1, 2000));
        assert!(reaches(|shape| shape.senders, 1, 1000));
        assert!(reaches(|shape| shape.stalled, 0, 5000));
        assert!(reaches(|shape| shape.slow, 0, 600));
        assert!(reaches(|shape| shape.round_trip_ms, 0, 290));
        assert!(reaches(|shape| shape.record, 10, 900_000));
        assert!(reaches(|shape| shape.batch, 100, 16 * MIB));
        assert!(reaches(|shape| shape.ratio, 1, 900));
        assert!(reaches(|shape| shape.budget, MIB + MIB / 10, 230 * MIB));
    }
}
