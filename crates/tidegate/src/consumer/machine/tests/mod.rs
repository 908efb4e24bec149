//! The machine against models of a group and an application, under seeded random faults.

mod application;
mod world;

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use self::world::{PARTITIONS, TIMEOUTS, World};
use super::Assignment;
use crate::error::{Error, ErrorCode};
use crate::group::GroupEvent;
use crate::position::Position;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TIDEGATE_SEEDS").map_or(150, |count| count.parse().unwrap())
}

/// Every step checks that no offset skips a record, and that transactions alone repeat none.
#[test]
fn no_record_is_lost_or_repeated_and_all_are_committed_once_the_faults_end() {
    let mut seen = BTreeMap::<&str, u64>::new();
    for seed in seeds() {
        let mut world = World::new(seed);
        world.run_with_faults(1500);
        world.has_faults = false;
        for _ in 0..200 {
            world.step_everything();
        }
        // The last round may have refreshed the offsets.
        for partition in (0..PARTITIONS).cycle().take(3 * PARTITIONS) {
            world.step_group(partition);
        }
        for log in &world.logs {
            let left =
                (log.committed.unwrap_or(0)..log.end).find(|&offset| world::is_record(offset));
            let assignment = log.owner.map(|owner| &world.owners[owner].assignment);
            assert_eq!(left, None, "seed {seed}: a record is never committed: {assignment:?}");
            assert_eq!(log.queued, None, "seed {seed}: an idle consumer goes on committing");
        }
        for (what, count) in world.seen {
            *seen.entry(what).or_default() += count;
        }
    }
    assert_eq!(seen.len(), 8, "the faults miss something: {seen:?}");
}

#[test]
fn a_close_keeps_its_deadline_whatever_is_going_on() {
    for seed in seeds() {
        let mut world = World::new(seed);
        world.run_with_faults(300);
        let deadline = world.now + TIMEOUTS.close;
        world.machine.close(Ok(()), deadline, world.now);
        world.drive();
        while world.now + Duration::from_secs(1) < deadline {
            world.run_with_faults(1);
        }
        world.pass(deadline - world.now);
        assert!(world.machine.outcome().is_some(), "seed {seed}");
        assert!(world.owners.iter().all(|owner| owner.assignment.is_released()), "seed {seed}");
    }
}

#[test]
fn a_close_that_reports_nothing_undone_has_committed_all_finished_work() {
    let mut clean = 0;
    for seed in seeds() {
        let mut world = World::new(seed);
        world.is_exactly_once = true;
        world.run_with_faults(300);
        world.has_faults = false;
        world.machine.close(Ok(()), world.now + TIMEOUTS.close, world.now);
        world.drive();
        while world.machine.outcome().is_none() {
            world.step_everything();
        }
        if world.machine.outcome().is_some_and(|outcome| outcome.is_ok()) {
            clean += 1;
            for log in &world.logs {
                assert!(log.processed.last() < log.committed.as_ref().or(Some(&0)), "seed {seed}");
            }
        }
    }
    assert!(clean > seeds().end / 2, "only {clean} closed cleanly");
}

#[test]
fn a_hand_over_waits_for_the_commit_of_finished_work() {
    let mut world = World::new(0);
    world.has_faults = false;
    world.logs[0].end = 1;
    while world.work.is_empty() {
        world.step_group(0);
        world.step_stream(0);
    }
    let work = world.work.remove(0);
    world.owners[0].assignment.on_ack_done(work.id);
    world.logs[0].processed.insert(work.offset);

    world.revoke(0);
    world.drop_handle(0);
    world.drive();
    while world.logs[0].owner.is_some() {
        world.step_group(0);
    }
    assert_eq!(world.logs[0].committed, Some(1));
}

#[test]
fn a_transaction_hears_of_a_refused_commit_although_another_has_come_due() {
    let now = Instant::now();
    let mut assignment = Assignment::new(world::name(0), 4);
    assignment.on_offset_fetched(Some(Position::new(0)), now);
    let (first, _) = assignment.hand_out(0, Position::new(1)).unwrap();
    assignment.on_ack_done(first);
    assignment.on_commit_round(now);
    let sent = assignment.commits.poll(&mut assignment.offsets, now).unwrap();
    let (second, _) = assignment.hand_out(1, Position::new(2)).unwrap();
    assignment.include(second, 7).unwrap();
    assignment.prepare_txn(7).unwrap();

    let refusal = Error::refused("refused", ErrorCode::TOPIC_AUTHORIZATION_FAILED, None);
    assignment.on_commit_answered(Err(refusal), &TIMEOUTS, now);
    assignment.on_commit_round(now);
    assert!(matches!(assignment.commit_outcome(sent.revision), Some(Err(_))));
}

impl World {
    fn run_with_faults(&mut self, steps: usize) {
        for _ in 0..steps {
            let partition = self.rng.usize(..PARTITIONS);
            // Streams of earlier assignments are still about.
            let owner = self
                .rng
                .choice(self.owners.len().saturating_sub(2 * PARTITIONS)..self.owners.len());
            let owner = self.logs[partition].owner.filter(|_| self.rng.u8(..4) > 0).or(owner);
            let work =
                self.rng.choice(0..self.work.len()).map(|index| index / self.rng.usize(1..4));
            match (self.rng.u32(..400), owner, work) {
                (0, ..) => self.tell(GroupEvent::Lost),
                (1..4, ..) => self.revoke(partition),
                (4..8, Some(owner), _) if !self.is_exactly_once => self.seek(owner),
                (8..12, Some(owner), _) => self.rewind(owner),
                (12..15, Some(owner), _) => self.drop_handle(owner),
                (15..20, Some(owner), _) => {
                    self.owners[owner].assignment.request_commit();
                }
                (20..45, ..) => self.logs[partition].end += 1,
                (45..65, ..) => {
                    let time = Duration::from_millis(self.rng.u64(..700));
                    self.pass(time);
                }
                (65..105, ..) => self.step_txn(partition / 2),
                (105..200, Some(owner), _) => self.step_stream(owner),
                (200..320, _, Some(work)) => self.step_work(work),
                _ => self.step_group(partition),
            }
            self.drive();
        }
    }

    /// One round of a well-behaved application and a healthy group.
    fn step_everything(&mut self) {
        for owner in 0..self.owners.len() {
            self.step_stream(owner);
            self.drive();
        }
        for _ in 0..3 {
            for work in (0..self.work.len()).rev() {
                self.step_work(work);
                self.drive();
            }
        }
        for step in 0..3 {
            for partition in 0..PARTITIONS {
                self.step_group(partition);
            }
            for txn in 0..2 {
                // One that has just begun stays open, or it might never be given an Ack.
                if step == 0 || self.txns[txn].is_prepared {
                    self.step_txn(txn);
                    self.drive();
                }
            }
        }
        self.pass(Duration::from_millis(200));
    }
}
