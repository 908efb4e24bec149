//! Errors, and the back-off after them.

use super::rig::{Read, Rig, at, partition_error, records};
use crate::error::{ErrorCode, ErrorKind};
use crate::fetch::machine::RequestKind;
use crate::position::Start;

/// Fails the fetch in flight, and waits for the retry. Jitter takes up to a quarter off the back-off.
#[track_caller]
fn expect_backoff(rig: &mut Rig, nominal_millis: u128) {
    rig.disconnect(1, RequestKind::Fetch);
    rig.expect(&["Metadata"]);
    let waited = rig.advance_to_deadline().as_millis();
    assert!((nominal_millis * 3 / 4..=nominal_millis).contains(&waited), "{waited} ms");
}

#[test]
fn the_back_off_doubles_up_to_its_limit_and_a_success_resets_it() {
    let mut rig = Rig::new();
    let id = rig.assign(0, at(0));
    rig.expect(&["Fetch to 1: t[0] at 0"]);
    for millis in [100, 200, 400, 800, 1000] {
        expect_backoff(&mut rig, millis);
        rig.expect(&["Fetch to 1: t[0] at 0"]);
        assert_eq!(rig.read(id), Read::Pending);
    }

    rig.reply_fetch(1, &[records(0, 0..1, 1)]);
    rig.expect(&["Fetch to 1: t[0] at 1"]);
    expect_backoff(&mut rig, 100);
}

#[test]
fn partitions_that_fail_together_retry_in_one_request() {
    let mut rig = Rig::new();
    rig.assign(0, Start::Latest);
    rig.assign(1, Start::Earliest);
    rig.expect(&["ListOffsets to 1: t[0] latest, t[1] earliest"]);
    rig.disconnect(1, RequestKind::ListOffsets);
    rig.expect(&["Metadata"]);
    rig.advance_to_deadline();
    rig.expect(&["ListOffsets to 1: t[0] latest, t[1] earliest"]);
}

#[test]
fn a_partition_that_backs_off_does_not_delay_its_neighbour() {
    let mut rig = Rig::new();
    rig.assign(0, at(0));
    rig.assign(1, at(0));
    rig.expect(&["Fetch to 1: t[0] at 0, t[1] at 0"]);
    rig.reply_fetch(1, &[partition_error(0, ErrorCode::KAFKA_STORAGE_ERROR), records(1, 0..1, 9)]);
    rig.expect(&["Metadata", "Fetch to 1: t[1] at 1, forget t[0]"]);

    rig.advance_to_deadline();
    rig.reply_fetch(1, &[records(1, 1..2, 9)]);
    rig.expect(&["Fetch to 1: t[0] at 0, t[1] at 2"]);
}

#[test]
fn an_error_that_is_not_retriable_goes_to_the_reader_at_once() {
    let mut rig = Rig::new();
    let id = rig.assign(0, at(0));
    rig.expect(&["Fetch to 1: t[0] at 0"]);
    assert_eq!(rig.read(id), Read::Pending);
    rig.reply_fetch(1, &[partition_error(0, ErrorCode::TOPIC_AUTHORIZATION_FAILED)]);
    assert!(rig.take_woken());
    assert_eq!(rig.read(id), Read::Failed(ErrorKind::Authorization));
    rig.expect(&[]);
}
