//! Changes of leader, and the truncation that may come with them.

use super::rig::{Read, Rig, at, partition_error, records};
use crate::error::{ErrorCode, ErrorKind};
use crate::fetch::machine::StreamId;
use crate::position::Reset;

/// Fetches offsets 0 to 3 in epoch 0, reads `read` of them, and moves the partition to broker 2.
fn change_leader_after_reading(rig: &mut Rig, read: i64) -> StreamId {
    let id = rig.assign(0, at(0));
    rig.expect(&["Fetch to 1: t[0] at 0"]);
    rig.reply_fetch(1, &[records(0, 0..4, 4)]);
    rig.expect(&["Fetch to 1: t[0] at 4"]);
    rig.expect_batches(id, 0..read);
    rig.set_leader(id, 2, 1);
    rig.expect(&["OffsetForLeaderEpoch to 2: t[0] epoch 0"]);
    id
}

#[test]
fn a_new_leader_validates_the_position_and_the_old_ones_reply_is_ignored() {
    let mut rig = Rig::new();
    let id = change_leader_after_reading(&mut rig, 1);
    rig.reply_fetch(1, &[records(0, 4..6, 6)]);
    rig.expect(&[]);

    rig.reply_epoch_end(2, 0, 4);
    rig.expect(&["Fetch to 2: t[0] at 4"]);
    assert_eq!(rig.last_fetch.topics[0].partitions[0].current_leader_epoch, 1);
    rig.expect_batches(id, 1..4);
    assert_eq!(rig.read(id), Read::Pending);
}

#[test]
fn a_broker_that_no_longer_leads_causes_a_refresh_and_the_new_leader_ends_the_back_off() {
    let mut rig = Rig::new();
    let id = rig.assign(0, at(0));
    rig.expect(&["Fetch to 1: t[0] at 0"]);
    rig.reply_fetch(1, &[partition_error(0, ErrorCode::NOT_LEADER_OR_FOLLOWER)]);
    rig.expect(&["Metadata"]);
    rig.set_leader(id, 2, 1);
    rig.expect(&["Fetch to 2: t[0] at 0"]);
}

#[test]
fn a_truncation_of_unread_records_drops_them_without_an_error() {
    let mut rig = Rig::new();
    let id = change_leader_after_reading(&mut rig, 1);
    rig.reply_epoch_end(2, 0, 2);
    assert_eq!(rig.read(id), Read::Pending);
    rig.expect(&["Fetch to 2: t[0] at 1"]);
}

#[test]
fn a_truncation_of_records_that_were_read_is_an_error() {
    let mut rig = Rig::new();
    let id = change_leader_after_reading(&mut rig, 3);
    rig.reply_epoch_end(2, 0, 2);
    assert_eq!(rig.read(id), Read::Failed(ErrorKind::Diverged));
    rig.expect(&[]);
}

#[test]
fn any_reset_policy_resumes_where_the_log_was_truncated() {
    for policy in [Reset::Earliest, Reset::Latest] {
        let mut rig = Rig::with_settings(|settings| settings.reset = policy.into());
        let id = change_leader_after_reading(&mut rig, 3);
        rig.reply_epoch_end(2, 0, 2);
        assert_eq!(rig.read(id), Read::Reset);
        rig.expect(&["Fetch to 2: t[0] at 2"]);
    }
}

#[test]
fn an_epoch_that_the_leader_does_not_know_proves_no_truncation() {
    let mut rig = Rig::new();
    let id = change_leader_after_reading(&mut rig, 3);
    rig.reply_epoch_end(2, -1, -1);
    rig.expect(&["Fetch to 2: t[0] at 4"]);
    rig.expect_batches(id, 3..4);
}
