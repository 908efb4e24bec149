//! Which error codes stop a partition, beside those for which the Java consumer throws.

use std::ops::RangeInclusive;

use super::rig::{Read, Rig, at, partition_error};
use crate::error::ErrorCode;
use crate::fetch::machine::RequestKind;
use crate::position::{Position, Start};

/// Every code that Kafka has, and some that it may add.
const CODES: RangeInclusive<i16> = -1..=150;

/// The codes after which the reader gets an error. After any other, the request is sent again.
fn final_codes(start: Start, refuse: impl Fn(&mut Rig, ErrorCode)) -> Vec<ErrorCode> {
    let is_final = |&code: &ErrorCode| {
        let mut rig = Rig::new();
        let id = rig.assign(0, start);
        assert_eq!(rig.requests().len(), 1);
        refuse(&mut rig, code);
        if matches!(rig.read(id), Read::Failed(_)) {
            return true;
        }
        let mut requests = rig.requests();
        rig.advance_to_deadline();
        requests.extend(rig.requests());
        assert!(requests.iter().any(|request| request.contains("t[0]")), "{code}: {requests:?}");
        false
    };
    CODES.filter(|code| *code != 0).map(ErrorCode::new).filter(is_final).collect()
}

#[test]
fn no_error_of_a_whole_fetch_is_final() {
    assert_eq!(final_codes(at(0), |rig, code| rig.refuse_fetch(1, code)), []);
}

/// Java goes on after these, and throws for any other.
#[test]
fn a_leaders_refusal_to_fetch_is_retried_wherever_java_retries() {
    let stopping = final_codes(at(0), |rig, code| rig.reply_fetch(1, &[partition_error(0, code)]));
    for code in [
        ErrorCode::NOT_LEADER_OR_FOLLOWER,
        ErrorCode::REPLICA_NOT_AVAILABLE,
        ErrorCode::KAFKA_STORAGE_ERROR,
        ErrorCode::FENCED_LEADER_EPOCH,
        ErrorCode::UNKNOWN_LEADER_EPOCH,
        ErrorCode::OFFSET_NOT_AVAILABLE,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode::UNKNOWN_TOPIC_ID,
        ErrorCode::INCONSISTENT_TOPIC_ID,
        ErrorCode::UNKNOWN_SERVER_ERROR,
    ] {
        assert!(!stopping.contains(&code), "{code}");
    }
    for code in [
        ErrorCode::OFFSET_OUT_OF_RANGE,
        ErrorCode::CORRUPT_MESSAGE,
        ErrorCode::TOPIC_AUTHORIZATION_FAILED,
    ] {
        assert!(stopping.contains(&code), "{code}");
    }
}

#[test]
fn no_refusal_by_a_follower_is_final() {
    let refuse = |rig: &mut Rig, code| {
        let mut redirect = partition_error(0, ErrorCode::NONE);
        redirect.preferred_read_replica = 2;
        rig.reply_fetch(1, &[redirect]);
        rig.expect(&["Fetch to 2: t[0] at 0"]);
        rig.reply_fetch(2, &[partition_error(0, code)]);
    };
    assert_eq!(final_codes(at(0), refuse), []);
}

/// Java throws for the first, and takes the second to mean that there is no such offset.
#[test]
fn a_look_up_ends_only_for_a_missing_permission_or_a_log_without_timestamps() {
    let expected =
        [ErrorCode::TOPIC_AUTHORIZATION_FAILED, ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT];
    let refuse = |rig: &mut Rig, code| rig.refuse_lookup(1, RequestKind::ListOffsets, code);
    assert_eq!(final_codes(Start::Latest, refuse), expected);

    let start = Start::At(Position::new(5).with_leader_epoch(7));
    let refuse =
        |rig: &mut Rig, code| rig.refuse_lookup(1, RequestKind::OffsetForLeaderEpoch, code);
    assert_eq!(final_codes(start, refuse), expected);
}
