//! What each error code of each request leads to, here and in the Java client.
//!
//! The Java column is the response handlers of `TransactionManager` in Kafka 4.4.

use self::Handling::{Abort, Fatal, Retry};
use super::rig::Version::{self, V1, V2};
use super::rig::{Rig, TIMEOUT};
use crate::error::ErrorCode as Code;

/// From the worst for the application to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Handling {
    /// The producer cannot go on.
    Fatal,
    /// The transaction or the call fails, and the next one succeeds.
    Abort,
    /// The request is sent again.
    Retry,
}

/// Codes, what Java does with them, and what Tidegate does.
type Row<'a> = (&'a [Code], Handling, Handling);

const FENCED: &[Code] = &[Code::PRODUCER_FENCED, Code::INVALID_PRODUCER_EPOCH];
const EXPIRED: &[Code] = &[Code::INVALID_PRODUCER_ID_MAPPING];
const NO_ACL: &[Code] = &[Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED];

/// The codes whose exceptions are retriable in Java.
const JAVA_RETRIES: [i16; 32] = [
    2, 3, 5, 6, 7, 9, 13, 14, 15, 16, 19, 20, 41, 51, 56, 70, 71, 72, 74, 75, 78, 80, 83, 84, 88,
    89, 100, 103, 106, 122, 123, 133,
];

/// Tidegate also retries these, with which a broker answers while it starts or stops.
const ALSO_RETRIED: [Code; 3] =
    [Code::UNKNOWN_SERVER_ERROR, Code::BROKER_NOT_AVAILABLE, Code::REBOOTSTRAP_REQUIRED];

/// Refuses the request that `prepare` leaves in flight with every code in turn. `other` is Java's handling and ours of
/// the codes that are neither retriable nor in `rows`.
#[track_caller]
fn check(prepare: impl Fn() -> Rig, request: &str, rows: &[Row<'_>], other: (Handling, Handling)) {
    for code in (-1..=140).filter(|&code| code != 0).map(Code::new) {
        let row = rows.iter().find(|(codes, ..)| codes.contains(&code));
        let (java, ours) = match row {
            Some(&(_, java, ours)) => (java, ours),
            None if JAVA_RETRIES.contains(&code.get()) => (Retry, Retry),
            None if ALSO_RETRIED.contains(&code) => (other.0, Retry),
            None => other,
        };
        assert!(ours >= java, "{request} gives up on {code}, where Java goes on");
        let mut rig = prepare();
        rig.refuse(code);
        assert_eq!(handling(rig, request), ours, "{request}, {code}");
    }
}

/// What becomes of the producer if the coordinator accepts every request from now on.
fn handling(mut rig: Rig, request: &str) -> Handling {
    if let Some(retry_at) = rig.machine.retry.deadline(rig.now) {
        rig.now = retry_at;
        while !rig.poll().expect("the request is sent again").starts_with(request) {
            rig.succeed();
        }
        return Retry;
    }
    if rig.readiness().is_some_and(|readiness| readiness.is_err()) {
        rig.machine.begin(rig.now).expect("it is refused").unwrap_err();
    }
    rig.records.pending = false;
    rig.machine.set_begin_deadline(Some(rig.now + TIMEOUT));
    while rig.poll().is_some() {
        rig.succeed();
    }
    if rig.readiness().expect("nothing is left to wait for").is_ok() { Abort } else { Fatal }
}

fn sending_offsets(version: Version) -> Rig {
    let mut rig = Rig::written(version);
    rig.machine.on_commit(true, rig.now);
    rig.expect("StageOffsets").succeed();
    rig.expect("TxnOffsetCommit");
    rig
}

#[test]
fn init_producer_id_goes_on_wherever_java_does() {
    let prepare = || {
        let mut rig = Rig::committing(V1);
        rig.lose_response();
        rig.wait();
        rig.expect("EndTxn commit, epoch 0").succeed();
        rig.expect_new_epoch();
        rig
    };
    let rows: &[Row<'_>] = &[
        (NO_ACL, Abort, Abort),
        (&[Code::CLUSTER_AUTHORIZATION_FAILED, Code::TRANSACTION_ABORTABLE], Abort, Abort),
        (&[Code::TOPIC_AUTHORIZATION_FAILED, Code::GROUP_AUTHORIZATION_FAILED], Fatal, Abort),
    ];
    check(prepare, "InitProducerId", rows, (Fatal, Fatal));
}

#[test]
fn add_partitions_to_txn_goes_on_wherever_java_does() {
    let prepare = || {
        let mut rig = Rig::open(V1);
        rig.admit(0);
        rig.expect("AddPartitionsToTxn [0]");
        rig
    };
    let rows: &[Row<'_>] = &[
        (FENCED, Fatal, Fatal),
        (NO_ACL, Fatal, Fatal),
        (EXPIRED, Fatal, Abort),
        (&[Code::INVALID_TXN_STATE], Fatal, Abort),
    ];
    check(prepare, "AddPartitionsToTxn", rows, (Abort, Abort));
}

/// It is the first half of the machine's TxnOffsetCommit under version 1. After any refusal of either, the answer to
/// the abort tells whether the producer can go on.
#[test]
fn add_offsets_to_txn_goes_on_wherever_java_does() {
    let abortable =
        [Code::UNKNOWN_PRODUCER_ID, Code::GROUP_AUTHORIZATION_FAILED, Code::TRANSACTION_ABORTABLE];
    let rebalancing = [
        Code::UNKNOWN_MEMBER_ID,
        Code::ILLEGAL_GENERATION,
        Code::STALE_MEMBER_EPOCH,
        Code::REBALANCE_IN_PROGRESS,
    ];
    let rows: &[Row<'_>] = &[(&abortable, Abort, Abort), (&rebalancing, Fatal, Retry)];
    check(|| sending_offsets(V1), "TxnOffsetCommit", rows, (Fatal, Abort));
}

#[test]
fn txn_offset_commit_goes_on_wherever_java_does() {
    let abortable = [
        Code::GROUP_AUTHORIZATION_FAILED,
        Code::FENCED_INSTANCE_ID,
        Code::TRANSACTION_ABORTABLE,
        Code::GROUP_ID_NOT_FOUND,
    ];
    let rebalancing = [Code::UNKNOWN_MEMBER_ID, Code::ILLEGAL_GENERATION, Code::STALE_MEMBER_EPOCH];
    let rows: &[Row<'_>] = &[
        (&abortable, Abort, Abort),
        (&rebalancing, Abort, Retry),
        (&[Code::REBALANCE_IN_PROGRESS], Fatal, Retry),
    ];
    for version in [V1, V2] {
        check(|| sending_offsets(version), "TxnOffsetCommit", rows, (Fatal, Abort));
    }
}

#[test]
fn a_commit_goes_on_wherever_java_does() {
    for (version, fenced) in [(V1, Fatal), (V2, Abort)] {
        let rows: &[Row<'_>] = &[
            (FENCED, Fatal, fenced),
            (EXPIRED, Fatal, Abort),
            (&[Code::INVALID_TXN_STATE], Fatal, Abort),
            (&[Code::UNKNOWN_PRODUCER_ID, Code::TRANSACTION_ABORTABLE], Abort, Abort),
        ];
        check(|| Rig::committing(version), "EndTxn commit", rows, (Fatal, Fatal));
    }
}

#[test]
fn an_abort_goes_on_wherever_java_does() {
    for version in [V1, V2] {
        let prepare = || {
            let mut rig = Rig::written(version);
            rig.machine.on_abort();
            rig.expect("EndTxn abort, epoch 0");
            rig
        };
        let rows: &[Row<'_>] = &[
            (EXPIRED, Fatal, Abort),
            (&[Code::INVALID_TXN_STATE], Fatal, Abort),
            (&[Code::UNKNOWN_PRODUCER_ID], Abort, Abort),
        ];
        check(prepare, "EndTxn abort", rows, (Fatal, Fatal));
    }
}
