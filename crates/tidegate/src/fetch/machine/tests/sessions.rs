//! Incremental fetch sessions, and the side fetch that passes a long poll.

use super::rig::{Read, Rig, SESSION_ID, at, records};
use crate::error::ErrorCode;
use crate::fetch::machine::{RequestKind, StreamId};

/// Two empty partitions, for which the session's second fetch is in flight as a long poll.
fn idle_session() -> (Rig, [StreamId; 2]) {
    let mut rig = Rig::new();
    let ids = [rig.assign(0, at(0)), rig.assign(1, at(0))];
    rig.expect(&["Fetch to 1: t[0] at 0, t[1] at 0"]);
    assert_eq!(rig.session(), (0, 0));
    rig.reply_fetch(1, &[records(0, 0..0, 0), records(1, 0..0, 0)]);
    rig.expect(&["Fetch to 1: "]);
    assert_eq!(rig.session(), (SESSION_ID, 1));
    (rig, ids)
}

#[test]
fn an_incremental_fetch_lists_only_what_moved_or_was_removed() {
    let (mut rig, [_, second]) = idle_session();
    rig.reply_fetch(1, &[records(0, 0..2, 2)]);
    rig.expect(&["Fetch to 1: t[0] at 2"]);
    assert_eq!(rig.session(), (SESSION_ID, 2));

    rig.machine.remove(second, rig.now);
    rig.reply_fetch(1, &[]);
    rig.expect(&["Fetch to 1: forget t[1]"]);
}

#[test]
fn a_session_that_the_broker_rejects_is_replaced_without_a_back_off() {
    for (code, id_to_close) in [
        (ErrorCode::FETCH_SESSION_ID_NOT_FOUND, 0),
        (ErrorCode::INVALID_FETCH_SESSION_EPOCH, SESSION_ID),
    ] {
        let (mut rig, _) = idle_session();
        rig.refuse_fetch(1, code);
        rig.expect(&["Fetch to 1: t[0] at 0, t[1] at 0"]);
        assert_eq!(rig.session(), (id_to_close, 0));
    }
}

#[test]
fn a_full_fetch_follows_one_whose_reply_was_lost() {
    let (mut rig, _) = idle_session();
    rig.disconnect(1, RequestKind::Fetch);
    rig.expect(&["Metadata"]);
    rig.advance_to_deadline();
    rig.expect(&["Fetch to 1: t[0] at 0, t[1] at 0"]);
    assert_eq!(rig.session(), (SESSION_ID, 0));
}

#[test]
fn a_seek_does_not_wait_behind_a_long_poll() {
    let (mut rig, [first, _]) = idle_session();
    let long_wait = rig.last_fetch.max_wait_ms;
    rig.seek(first, at(5));
    rig.expect(&["SideFetch to 1: t[0] at 5"]);
    assert_eq!(rig.session(), (0, -1));
    assert!(rig.last_fetch.max_wait_ms < long_wait);
}

#[test]
fn stopping_ends_the_readers_and_closes_the_session_beside_the_long_poll() {
    let (mut rig, [first, _]) = idle_session();
    assert_eq!(rig.read(first), Read::Pending);
    rig.machine.stop(rig.now);
    assert!(rig.take_woken());
    assert_eq!(rig.read(first), Read::Ended);

    let requests = rig.machine.close_session_requests();
    let [(1, RequestKind::SideFetch, request)] = &requests[..] else { panic!("{requests:?}") };
    assert_eq!((request.session_id, request.session_epoch), (SESSION_ID, -1));
}
