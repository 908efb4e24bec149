//! Replies that bring a partition nothing although it is behind.

use super::rig::{Rig, at, batch_size, records};

/// The wait of the last fetch, and what it asked of its first partition.
fn last_ask(rig: &Rig) -> (i32, usize) {
    let bytes = rig.last_fetch.topics[0].partitions[0].partition_max_bytes;
    (rig.last_fetch.max_wait_ms, bytes as usize)
}

#[test]
fn empty_replies_lengthen_the_wait_and_shrink_the_ask_to_one_batch() {
    // A session leaves a partition out of the reply unless its log has grown.
    for is_listed in [false, true] {
        let mut rig = Rig::new();
        let id = rig.assign(0, at(0));
        rig.expect(&["Fetch to 1: t[0] at 0"]);
        rig.reply_fetch(1, &[records(0, 0..1, 100)]);
        let mut asks = Vec::new();
        for _ in 0..20 {
            rig.expect(&["Fetch to 1: t[0] at 1"]);
            asks.push(last_ask(&rig));
            rig.reply_fetch(1, &[records(0, 0..0, 100)][..usize::from(is_listed)]);
        }
        let waits: Vec<_> = asks.iter().map(|&(wait, _)| wait).collect();
        assert_eq!(waits[..6], [500, 1000, 2000, 4000, 8000, 8000]);
        assert!(asks[3].1 < asks[0].1 / 3, "{asks:?}");
        assert_eq!(asks[19].1, batch_size() + batch_size() / 8);
        let reason = rig.machine.last_error(id).unwrap().to_string();
        assert!(reason.contains("remote.fetch.max.wait.ms"), "{reason}");
    }
}

#[test]
fn the_ask_grows_back_while_records_come() {
    let mut rig = Rig::new();
    let id = rig.assign(0, at(0));
    rig.requests();
    let usual = last_ask(&rig);
    for _ in 0..6 {
        rig.reply_fetch(1, &[records(0, 0..0, 1000)]);
        rig.requests();
    }
    for offset in 0..60 {
        rig.reply_fetch(1, &[records(0, offset..offset + 1, 1000)]);
        rig.expect_batches(id, offset..offset + 1);
        rig.requests();
    }
    let (wait, bytes) = last_ask(&rig);
    assert!(wait == usual.0 && bytes > usual.1 * 9 / 10, "{wait} ms, {bytes} bytes");
    assert!(rig.machine.last_error(id).is_none());
}

#[test]
fn a_partition_that_waits_for_storage_is_noticed_beside_one_that_gets_records() {
    let mut rig = Rig::new();
    rig.assign(0, at(0));
    rig.assign(1, at(0));
    rig.requests();
    rig.reply_fetch(1, &[records(0, 0..0, 100), records(1, 0..1, 1)]);
    rig.requests();
    // The first time, it may only have asked for less than a batch.
    assert_eq!(rig.last_fetch.max_wait_ms, 500);
    rig.reply_fetch(1, &[records(1, 1..2, 2)]);
    rig.requests();
    assert_eq!(rig.last_fetch.max_wait_ms, 1000);
}

#[test]
fn a_late_reply_does_not_take_a_partition_out_of_the_other_fetch() {
    let mut rig = Rig::new();
    let id = rig.assign(0, at(0));
    rig.requests();
    rig.reply_fetch(1, &[records(0, 0..0, 100)]);
    rig.expect(&["Fetch to 1: t[0] at 0"]);
    rig.seek(id, at(0));
    rig.expect(&["SideFetch to 1: t[0] at 0"]);

    rig.reply_fetch(1, &[records(0, 0..1, 100)]);
    rig.expect(&[]);
}
