//! The machine against a model of a broker, under seeded random faults.

mod model;
mod senders;
mod world;

use std::collections::BTreeMap;

use self::world::World;
use super::sequence::{ProducerIdAndEpoch, ProducerIdState};
use crate::machine::Machine;
use crate::producer::Outcome;

#[test]
fn what_is_reported_written_is_in_the_log_once_and_in_order_and_what_is_not_is_absent() {
    let seeds = std::env::var("TIDEGATE_SEEDS").map_or(100, |count| count.parse().unwrap());
    let mut seen = BTreeMap::<&str, u64>::new();
    for seed in 0..seeds {
        let mut world = World::new(seed);
        for _ in 0..900 {
            world.step();
        }
        world.run_to_end();
        check(&world, seed);

        let counts = world.machine.meter.counts;
        let wrapped = world.logs.iter().any(|log| log.has_wrapped);
        for (what, count) in [
            ("written", counts.written),
            ("not written", counts.not_written),
            ("unknown", counts.unknown),
            ("waits", counts.waits),
            ("retries", counts.retries),
            ("splits", counts.splits),
            ("restarts", counts.sequence_restarts),
            ("wraps", wrapped.into()),
            ("exhausted epochs", world.producer_ids.saturating_sub(1)),
        ] {
            *seen.entry(what).or_default() += count;
        }
    }
    assert!(seen.values().all(|&count| count >= seeds / 10), "the faults miss something: {seen:?}");
}

fn check(world: &World, seed: u64) {
    let mut positions = BTreeMap::new();
    for (log, partition) in world.logs.iter().zip(0..) {
        for (&number, offset) in log.records.iter().zip(0..) {
            assert_eq!(
                positions.insert(number, (partition, offset)),
                None,
                "seed {seed}: {number} is stored twice"
            );
        }
    }
    let mut last_offsets = BTreeMap::new();
    for (&number, outcome) in &world.outcomes {
        let position = positions.get(&number).copied();
        match outcome {
            Ok(receipt) => {
                assert_eq!(
                    position,
                    receipt.offset().map(|at| (receipt.partition(), at)),
                    "seed {seed}: {number}"
                );
                let last = last_offsets.insert(receipt.partition(), receipt.offset());
                assert!(last < Some(receipt.offset()), "seed {seed}: {number} is out of order");
            }
            Err(failed) => {
                assert_eq!(model::number_of(failed.record().get_value()), number, "seed {seed}");
                assert!(
                    failed.outcome() == Outcome::Unknown || position.is_none(),
                    "seed {seed}: {number} is stored"
                );
            }
        }
    }
    assert_eq!(world.overdrafts, 0, "seed {seed}");
    assert_eq!(world.machine.budget.held(), 0, "seed {seed}");
    assert_eq!(world.machine.deadline(world.now), None, "seed {seed}");
}

#[test]
fn sequences_count_records_and_wrap_to_zero_within_a_batch() {
    let mut sequence =
        ProducerIdState::Current(ProducerIdAndEpoch { id: 1, epoch: 0 }).start_sequence().unwrap();
    sequence.next = i32::MAX - 4;
    let bases = [3, 5, 1].map(|records| sequence.assign(records).stamp.base_sequence);
    assert_eq!(bases, [i32::MAX - 4, i32::MAX - 1, 3]);
}

#[test]
fn an_epoch_is_retired_once_and_the_last_epoch_calls_for_a_new_id() {
    let mut producer_ids =
        ProducerIdState::Current(ProducerIdAndEpoch { id: 1, epoch: i16::MAX - 2 });
    let [first, second] = [(); 2].map(|()| producer_ids.start_sequence().unwrap());
    producer_ids.retire(first);
    producer_ids.retire(second);
    assert_eq!(
        producer_ids,
        ProducerIdState::Current(ProducerIdAndEpoch { id: 1, epoch: i16::MAX - 1 })
    );
    producer_ids.retire(producer_ids.start_sequence().unwrap());
    assert_eq!(producer_ids, ProducerIdState::Missing);
}
