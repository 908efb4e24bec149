//! Offset look-ups, seeks and resets.

use super::rig::{Read, Rig, at, partition_error, records};
use crate::error::{ErrorCode, ErrorKind};
use crate::position::{Reset, Start};
use crate::stats::Event;

#[test]
fn a_start_is_looked_up_and_then_fetched_from() {
    let mut rig = Rig::new();
    let id = rig.assign(0, Start::Latest);
    rig.expect(&["ListOffsets to 1: t[0] latest"]);
    rig.reply_offset(1, 7);
    rig.expect(&["Fetch to 1: t[0] at 7"]);
    assert_eq!(rig.read(id), Read::Pending);
    assert!(!rig.take_woken());

    rig.reply_fetch(1, &[records(0, 7..9, 9)]);
    assert!(rig.take_woken());
    rig.expect(&["Fetch to 1: t[0] at 9"]);
    rig.expect_batches(id, 7..9);
    assert_eq!(rig.read(id), Read::Pending);
}

#[test]
fn a_start_before_the_end_is_never_before_the_log_start() {
    for (log_start, expected) in [(0, "Fetch to 1: t[0] at 2"), (4, "Fetch to 1: t[0] at 4")] {
        let mut rig = Rig::new();
        rig.assign(0, Start::BeforeEnd(5));
        rig.expect(&["ListOffsets to 1: t[0] latest"]);
        rig.reply_offset(1, 7);
        rig.expect(&["ListOffsets to 1: t[0] earliest"]);
        rig.reply_offset(1, log_start);
        rig.expect(&[expected]);
    }
}

#[test]
fn a_time_after_every_record_starts_at_the_end_that_was_looked_up_first() {
    let mut rig = Rig::new();
    rig.assign(0, Start::Time(1000));
    rig.expect(&["ListOffsets to 1: t[0] latest"]);
    rig.reply_offset(1, 9);
    rig.expect(&["ListOffsets to 1: t[0] time 1000"]);
    rig.reply_offset(1, -1);
    rig.expect(&["Fetch to 1: t[0] at 9"]);
}

#[test]
fn a_seek_discards_what_is_buffered_and_what_is_in_flight() {
    let mut rig = Rig::new();
    let id = rig.assign(0, at(0));
    rig.expect(&["Fetch to 1: t[0] at 0"]);
    rig.reply_fetch(1, &[records(0, 0..3, 10)]);
    rig.expect(&["Fetch to 1: t[0] at 3"]);

    rig.seek(id, at(1));
    rig.expect(&[]);
    rig.reply_fetch(1, &[records(0, 3..5, 10)]);
    assert_eq!(rig.read(id), Read::Pending);
    rig.expect(&["Fetch to 1: t[0] at 1"]);
}

#[test]
fn the_answer_to_a_look_up_from_before_a_seek_is_ignored() {
    let mut rig = Rig::new();
    let id = rig.assign(0, Start::Latest);
    rig.expect(&["ListOffsets to 1: t[0] latest"]);
    rig.seek(id, Start::Earliest);
    rig.reply_offset(1, 9);
    rig.expect(&["ListOffsets to 1: t[0] earliest"]);
    rig.reply_offset(1, 2);
    rig.expect(&["Fetch to 1: t[0] at 2"]);
}

#[test]
fn without_a_policy_an_offset_out_of_range_fails_until_a_seek() {
    let mut rig = Rig::new();
    let id = rig.assign(0, at(99));
    rig.expect(&["Fetch to 1: t[0] at 99"]);
    rig.reply_fetch(1, &[partition_error(0, ErrorCode::OFFSET_OUT_OF_RANGE)]);
    assert_eq!(rig.read(id), Read::Failed(ErrorKind::OutOfRange));
    assert_eq!(rig.read(id), Read::Failed(ErrorKind::OutOfRange));
    rig.expect(&[]);

    rig.seek(id, at(3));
    rig.expect(&["Fetch to 1: t[0] at 3"]);
}

#[test]
fn a_policy_resets_the_position_only_once_the_buffer_is_read() {
    for (policy, lookup) in [
        (Reset::Earliest, "ListOffsets to 1: t[0] earliest"),
        (Reset::Latest, "ListOffsets to 1: t[0] latest"),
    ] {
        let mut rig = Rig::with_settings(|settings| settings.reset = policy.into());
        let id = rig.assign(0, at(0));
        rig.expect(&["Fetch to 1: t[0] at 0"]);
        rig.reply_fetch(1, &[records(0, 0..2, 10)]);
        rig.expect(&["Fetch to 1: t[0] at 2"]);
        rig.reply_fetch(1, &[partition_error(0, ErrorCode::OFFSET_OUT_OF_RANGE)]);
        rig.expect(&[]);

        rig.expect_batches(id, 0..2);
        assert_eq!(rig.read(id), Read::Reset);
        assert!(matches!(rig.machine.take_events()[..], [Event::Reset { from: 2, .. }]));
        rig.expect(&[lookup]);
        rig.reply_offset(1, 6);
        rig.expect(&["Fetch to 1: t[0] at 6"]);
    }
}
