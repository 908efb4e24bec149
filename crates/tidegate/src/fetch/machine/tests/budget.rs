//! The watermarks and the budget.

use std::time::Duration;

use super::rig::{Read, Rig, at, batch_size, records};

const BUDGET_IN_BATCHES: usize = 16;

fn small_budget() -> Rig {
    Rig::with_settings(|settings| settings.budget = BUDGET_IN_BATCHES * batch_size())
}

#[test]
fn fetching_stops_at_the_high_watermark_and_resumes_below_the_low_one() {
    let mut rig = Rig::with_settings(|settings| {
        settings.low_watermark = 2 * batch_size();
        settings.high_watermark = 4 * batch_size();
    });
    let id = rig.assign(0, at(0));
    rig.expect(&["Fetch to 1: t[0] at 0"]);
    rig.reply_fetch(1, &[records(0, 0..3, 100)]);
    rig.expect(&["Fetch to 1: t[0] at 3"]);
    rig.reply_fetch(1, &[records(0, 3..4, 100)]);
    rig.expect(&[]);

    rig.expect_batches(id, 0..2);
    rig.expect(&[]);
    rig.expect_batches(id, 2..3);
    rig.expect(&["Fetch to 1: t[0] at 4"]);
}

#[test]
fn prefetching_stops_within_the_budget_and_resumes_when_the_reader_catches_up() {
    let mut rig = small_budget();
    let id = rig.assign(0, at(0));
    let mut fetched = 0;
    while !rig.requests().is_empty() {
        rig.reply_fetch(1, &[records(0, fetched..fetched + 1, 100)]);
        fetched += 1;
        assert!(fetched as usize <= BUDGET_IN_BATCHES);
    }
    assert!(fetched as usize >= BUDGET_IN_BATCHES / 2, "{fetched}");

    rig.expect_batches(id, 0..fetched);
    rig.expect(&[&format!("Fetch to 1: t[0] at {fetched}")]);
}

#[test]
fn a_merge_stays_starved_when_data_comes_for_a_partition_that_it_is_not_reading() {
    let mut rig = small_budget();
    rig.machine.on_merged();
    rig.assign(0, at(0));
    let healthy = rig.assign(1, at(0));
    rig.set_leader(healthy, 2, 0);
    rig.expect(&["Fetch to 1: t[0] at 0", "Fetch to 2: t[1] at 0"]);
    rig.machine.on_merge_starved(rig.now);

    rig.reply_fetch(1, &[records(0, 0..14, 100)]);
    assert!(rig.admits(2, 4 * batch_size()));
}

#[test]
fn a_reply_larger_than_the_budget_stays_in_its_socket_until_a_reader_waits() {
    let mut rig = small_budget();
    let id = rig.assign(0, at(0));
    rig.expect(&["Fetch to 1: t[0] at 0"]);
    let size = 2 * BUDGET_IN_BATCHES * batch_size();
    assert!(!rig.admits(1, size));
    assert_eq!(rig.read(id), Read::Pending);
    assert!(rig.admits(1, size));
}

#[test]
fn prefetch_is_evicted_for_a_waiting_reader_and_fetched_again_only_when_it_is_read() {
    let mut rig = small_budget();
    let unread = rig.assign(0, at(0));
    let waiting = rig.assign(1, at(0));
    rig.expect(&["Fetch to 1: t[0] at 0, t[1] at 0"]);
    rig.reply_fetch(1, &[records(0, 0..12, 100), records(1, 0..0, 0)]);
    rig.expect(&["Fetch to 1: forget t[0]"]);

    assert_eq!(rig.read(waiting), Read::Pending);
    assert!(rig.admits(1, 8 * batch_size()));
    rig.reply_fetch(1, &[records(1, 0..8, 8)]);
    rig.expect_batches(waiting, 0..8);
    rig.expect(&["Fetch to 1: t[1] at 8"]);

    assert_eq!(rig.read(unread), Read::Pending);
    rig.expect(&["SideFetch to 1: t[0] at 0"]);
}

#[test]
fn records_that_trickle_in_do_not_spare_a_stalled_partition_for_ever() {
    let mut rig = small_budget();
    let stalled = rig.assign(0, at(0));
    let waiting = rig.assign(1, at(0));
    rig.set_leader(waiting, 2, 0);
    rig.expect(&["Fetch to 1: t[0] at 0", "Fetch to 2: t[1] at 0"]);
    rig.reply_fetch(1, &[records(0, 0..2, 2)]);
    rig.expect_batches(stalled, 0..1);
    for offset in 2..5 {
        rig.expect(&[&format!("Fetch to 1: t[0] at {offset}")]);
        rig.now += Duration::from_millis(90);
        rig.reply_fetch(1, &[records(0, offset..offset + 1, offset + 1)]);
    }

    assert_eq!(rig.read(waiting), Read::Pending);
    assert!(rig.admits(2, 14 * batch_size()));
}
