//! Raising the epoch without fencing a successor.

use std::time::Duration;

use super::rig::Version::V1;
use super::rig::{Rig, TIMEOUT};
use crate::error::{Error, ErrorCode, ErrorKind};

const CHECK: &str = "EndTxn abort, epoch 0";
const REQUEST: &str = "InitProducerId, epoch 0";

/// Its commit was retried, so it needs a new epoch.
fn after_a_retried_commit() -> Rig {
    let mut rig = Rig::committing(V1);
    rig.lose_response();
    rig.wait();
    rig.expect("EndTxn commit, epoch 0").succeed();
    rig
}

fn wait_in_begin(rig: &mut Rig) {
    rig.machine.set_begin_deadline(Some(rig.now + TIMEOUT));
}

#[test]
fn nothing_is_asked_before_begin_or_after_its_deadline() {
    let mut rig = after_a_retried_commit();
    rig.expect_idle();
    rig.expect_new_epoch().lose_response();
    rig.now += TIMEOUT;
    rig.expect_idle();
}

#[test]
fn a_producer_that_was_replaced_learns_it_without_asking_for_an_epoch() {
    let mut rig = after_a_retried_commit();
    wait_in_begin(&mut rig);
    rig.expect(CHECK).lose_response();
    rig.wait();
    rig.expect(CHECK).refuse(ErrorCode::PRODUCER_FENCED);
    rig.expect_idle();
    assert_eq!((rig.outcome(), rig.readiness()), (Ok(()), Some(Err(ErrorKind::Fenced))));
}

#[test]
fn a_request_that_was_not_sent_is_checked_again() {
    let mut rig = after_a_retried_commit();
    rig.expect_new_epoch().fail(Error::new(ErrorKind::Network, "cannot connect").unsent());
    rig.wait();
    rig.expect(CHECK);
}

#[test]
fn an_unanswered_request_is_repeated_unchecked_only_until_its_deadline() {
    let mut rig = after_a_retried_commit();
    rig.expect_new_epoch().lose_response();
    rig.now += TIMEOUT / 2;
    wait_in_begin(&mut rig);
    rig.expect(REQUEST).lose_response();
    rig.now += TIMEOUT / 2;
    rig.expect(CHECK);
}

#[test]
fn a_slow_check_is_made_again_and_in_the_end_trusted() {
    let mut rig = after_a_retried_commit();
    wait_in_begin(&mut rig);
    for _ in 0..2 {
        rig.expect(CHECK).now += Duration::from_millis(1500);
        rig.succeed();
    }
    rig.expect(REQUEST).succeed();
    assert_eq!(rig.readiness(), Some(Ok(())));
}
