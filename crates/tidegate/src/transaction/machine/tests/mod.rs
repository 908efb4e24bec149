//! The machine in conversation with a coordinator that each test plays.

mod codes;
mod epochs;
mod rig;

use std::time::Duration;

use self::rig::Version::{V1, V2};
use self::rig::{Rig, TIMEOUT, refusal};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::machine::Machine;

#[test]
fn a_commit_waits_for_the_records_then_sends_the_offsets_and_only_then_ends() {
    let mut rig = Rig::written(V2);
    rig.records.pending = true;
    rig.machine.on_commit(true, rig.now);
    rig.expect_idle();
    rig.records.pending = false;
    rig.expect("StageOffsets").succeed();
    rig.expect("TxnOffsetCommit").succeed();
    assert_eq!(rig.expect("EndTxn commit, epoch 0").commands(), ["Flush"]);
    rig.succeed();
    assert_eq!(rig.commands(), ["Settle(Committed)"]);
    assert_eq!((rig.outcome(), rig.machine.deadline(rig.now)), (Ok(()), None));
}

#[test]
fn version_1_adds_each_partition_once_with_one_request_in_flight() {
    let mut rig = Rig::open(V1);
    rig.admit(0);
    rig.expect("AddPartitionsToTxn [0]");
    rig.admit(1);
    rig.admit(2);
    rig.expect_idle();
    rig.succeed();
    rig.expect("AddPartitionsToTxn [1, 2]").succeed();
    rig.expect_idle();
    assert_eq!(rig.commands(), ["PartitionsAdded(1)", "PartitionsAdded(2)"]);
}

#[test]
fn version_1_keeps_its_epoch_and_version_2_takes_the_next_from_end_txn() {
    for (version, next) in [(V1, "EndTxn commit, epoch 0"), (V2, "EndTxn commit, epoch 1")] {
        let mut rig = Rig::committing(version);
        rig.succeed();
        rig.commands();
        rig.begin();
        rig.write();
        rig.machine.on_commit(false, rig.now);
        rig.expect(next);
    }
}

#[test]
fn a_change_of_version_needs_a_new_epoch() {
    let mut rig = Rig::committing(V1);
    rig.version = V2;
    rig.succeed();
    assert_eq!(rig.readiness(), None);
    rig.expect_new_epoch().succeed();
    assert_eq!(rig.readiness(), Some(Ok(())));
}

#[test]
fn a_transaction_that_the_coordinator_never_heard_of_ends_without_a_request() {
    let mut rig = Rig::open(V2);
    rig.machine.on_commit(false, rig.now);
    rig.expect_idle();
    assert_eq!(rig.outcome(), Ok(()));

    let mut rig = Rig::open(V2);
    rig.machine.on_abort();
    rig.expect_idle();
    assert_eq!(rig.outcome(), Err(ErrorKind::Aborted));
}

#[test]
fn an_abort_frees_the_inputs_at_once_and_waits_for_produce_only_under_version_1() {
    for version in [V1, V2] {
        let mut rig = Rig::written(version);
        rig.records.in_flight = true;
        rig.machine.on_abort();
        assert_eq!(rig.commands(), ["FailBatches", "Settle(Aborted)"]);
        if version == V1 {
            rig.expect_idle();
            rig.records.in_flight = false;
        }
        rig.expect("EndTxn abort, epoch 0").succeed();
        assert_eq!((rig.outcome(), rig.readiness()), (Err(ErrorKind::Aborted), Some(Ok(()))));
    }
}

#[test]
fn an_abort_waits_for_offsets_in_flight_and_their_success_does_not_commit() {
    let mut rig = Rig::open(V2);
    rig.machine.on_commit(true, rig.now);
    rig.expect("StageOffsets").succeed();
    rig.expect("TxnOffsetCommit");
    rig.wait();
    rig.expect_idle();
    rig.succeed();
    rig.expect("EndTxn abort, epoch 0");
}

#[test]
fn a_failed_record_aborts_and_under_version_1_needs_a_new_epoch() {
    let mut rig = Rig::written(V1);
    rig.records.failure = Some(refusal(ErrorCode::INVALID_RECORD));
    rig.machine.on_commit(false, rig.now);
    rig.expect("EndTxn abort, epoch 0").succeed();
    assert_eq!(rig.machine.outcome().unwrap_err().code(), Some(ErrorCode::INVALID_RECORD));
    rig.expect_new_epoch();
}

#[test]
fn retries_back_off_and_a_success_resets_that() {
    let mut rig = Rig::new(V2);
    for longest in [100, 200, 400, 800, 1000, 1000] {
        rig.expect("InitProducerId").refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        assert!((longest * 3 / 4..=longest).contains(&rig.wait().as_millis()), "{longest}");
    }
    rig.expect("InitProducerId").succeed();
    rig.begin();
    rig.write();
    rig.machine.on_abort();
    rig.expect("EndTxn abort, epoch 0").lose_response();
    assert!(rig.wait() <= Duration::from_millis(100));
}

#[test]
fn a_seed_replays_the_jitter() {
    let [first, second] = [(); 2].map(|()| {
        let mut rig = Rig::committing(V2);
        rig.lose_response();
        rig.wait()
    });
    assert_eq!(first, second);
}

#[test]
fn concurrent_transactions_is_retried_soon_and_leaves_no_doubt() {
    let mut rig = Rig::committing(V1);
    rig.refuse(ErrorCode::CONCURRENT_TRANSACTIONS);
    assert!(rig.wait() <= Duration::from_millis(2));
    rig.expect("EndTxn commit, epoch 0").refuse(ErrorCode::PRODUCER_FENCED);
    assert_eq!(rig.outcome(), Err(ErrorKind::Fenced));
}

#[test]
fn only_forced_aborts_after_the_first_in_a_row_hold_the_next_transaction_back() {
    let force_abort = |rig: &mut Rig| {
        rig.machine.force_abort(refusal(ErrorCode::INVALID_RECORD), rig.now);
        rig.expect_idle();
        rig.commands();
    };
    let mut rig = Rig::open(V2);
    for _ in 0..2 {
        force_abort(&mut rig);
        rig.begin();
        force_abort(&mut rig);
        assert_eq!(rig.readiness(), None);
        assert!(rig.wait() <= Duration::from_millis(100));
        rig.begin();
        rig.machine.on_commit(false, rig.now);
        rig.expect_idle();
        rig.commands();
        rig.begin();
    }
}

#[test]
fn a_commit_in_doubt_is_retried_as_a_commit_even_past_the_timeout() {
    let mut rig = Rig::committing(V1);
    rig.lose_response();
    rig.now += 2 * TIMEOUT;
    rig.machine.on_abort();
    rig.expect("EndTxn commit, epoch 0");
    assert_eq!(rig.machine.outcome().unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    rig.succeed();
    assert_eq!(rig.commands(), ["Settle(Committed)"]);
    // The lost request could otherwise end the next transaction.
    rig.expect_new_epoch();
}

#[test]
fn a_final_error_after_a_lost_commit_leaves_the_outcome_unknown() {
    for code in [ErrorCode::PRODUCER_FENCED, ErrorCode::TRANSACTION_ABORTABLE] {
        let mut rig = Rig::committing(V2);
        rig.lose_response();
        rig.wait();
        rig.expect("EndTxn commit, epoch 0").refuse(code);
        rig.expect("EndTxn abort, epoch 0").refuse(ErrorCode::PRODUCER_FENCED);
        assert_eq!(rig.outcome(), Err(ErrorKind::OutcomeUnknown));
        assert_eq!(rig.commands(), ["FailBatches", "Settle(Unknown)"]);
        assert!(rig.machine.is_finished());
    }
}

#[test]
fn a_refused_commit_in_doubt_counts_as_aborted_only_once_an_abort_has_succeeded() {
    for code in [ErrorCode::PRODUCER_FENCED, ErrorCode::TRANSACTION_ABORTABLE] {
        let mut rig = Rig::committing(V2);
        rig.lose_response();
        rig.wait();
        rig.expect("EndTxn commit, epoch 0").refuse(code);
        rig.expect("EndTxn abort, epoch 0").lose_response();
        rig.wait();
        assert_eq!(rig.machine.outcome().unwrap_err().kind(), ErrorKind::OutcomeUnknown);
        assert!(rig.commands().is_empty());
        rig.expect("EndTxn abort, epoch 0").succeed();
        assert_eq!(rig.commands(), ["Settle(Aborted)"]);
        assert_eq!((rig.outcome(), rig.readiness()), (Err(ErrorKind::Aborted), Some(Ok(()))));
    }
}

#[test]
fn a_forgotten_producer_registers_again_only_where_that_cannot_fence_a_successor() {
    for (can_resume, epoch, goes_on) in
        [(true, 0, true), (false, 0, false), (true, i16::MAX - 1, false)]
    {
        let mut rig = Rig::new(V1);
        rig.can_resume = can_resume;
        rig.epoch = epoch - 1;
        rig.expect("InitProducerId").succeed();
        rig.begin();
        rig.admit(0);
        rig.expect("AddPartitionsToTxn [0]").refuse(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
        rig.records.pending = false;
        if goes_on {
            rig.expect_new_epoch().succeed();
        }
        rig.expect_idle();
        let error = rig.machine.outcome().unwrap_err();
        assert!(error.to_string().contains("transactional.id.expiration.ms"), "{error}");
        assert_eq!(error.to_string().contains("build a new one"), !goes_on, "{error}");
        assert_eq!(rig.readiness() == Some(Ok(())), goes_on);
    }
}

#[test]
fn a_commit_in_doubt_stays_unknown_if_the_producer_is_forgotten() {
    let mut rig = Rig::committing(V2);
    rig.lose_response();
    rig.wait();
    rig.expect("EndTxn commit, epoch 0").refuse(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
    assert_eq!(rig.outcome(), Err(ErrorKind::OutcomeUnknown));
}

#[test]
fn an_unknown_error_code_leaves_the_outcome_of_a_commit_unknown() {
    let mut rig = Rig::committing(V2);
    rig.refuse(ErrorCode::new(i16::MAX));
    assert_eq!(rig.outcome(), Err(ErrorKind::OutcomeUnknown));
}

#[test]
fn a_commit_that_certainly_did_not_happen_becomes_an_abort() {
    let mut rig = Rig::committing(V2);
    rig.fail(Error::new(ErrorKind::Network, "cannot connect").unsent());
    rig.wait();
    rig.expect("EndTxn commit, epoch 0").refuse(ErrorCode::TRANSACTION_ABORTABLE);
    rig.expect("EndTxn abort, epoch 0").succeed();
    assert_eq!(rig.outcome(), Err(ErrorKind::Aborted));
}

#[test]
fn a_fenced_producer_never_asks_for_a_new_epoch() {
    let mut rig = Rig::written(V1);
    rig.records.failure = Some(refusal(ErrorCode::INVALID_PRODUCER_EPOCH));
    rig.expect("EndTxn abort, epoch 0").refuse(ErrorCode::PRODUCER_FENCED);
    rig.now += TIMEOUT;
    rig.expect_idle();
    assert_eq!(rig.readiness(), Some(Err(ErrorKind::Fenced)));
}

#[test]
fn fencing_before_anything_is_written_leaves_nothing_to_abort() {
    let mut rig = Rig::open(V1);
    rig.admit(0);
    rig.expect("AddPartitionsToTxn [0]").refuse(ErrorCode::PRODUCER_FENCED);
    rig.expect_idle();
    assert_eq!(rig.outcome(), Err(ErrorKind::Fenced));
    assert_eq!(rig.commands(), ["FailBatches", "Settle(Aborted)"]);
}

#[test]
fn a_transaction_expires_at_nine_tenths_of_its_timeout_from_its_first_record() {
    let mut rig = Rig::open(V2);
    rig.expect_idle();
    rig.now += 10 * TIMEOUT;
    rig.write();
    assert_eq!(rig.wait(), TIMEOUT / 10 * 9);
    rig.expect("EndTxn abort, epoch 0").succeed();
    let error = rig.machine.outcome().unwrap_err();
    assert_eq!(
        (error.kind(), error.code()),
        (ErrorKind::Aborted, Some(ErrorCode::NOT_ENOUGH_REPLICAS))
    );
}

#[test]
fn closing_aborts_an_open_transaction() {
    let mut rig = Rig::written(V2);
    rig.machine.close(rig.now);
    assert!(!rig.machine.is_finished());
    rig.expect("EndTxn abort, epoch 0").succeed();
    assert!(rig.machine.is_finished());
    assert_eq!(rig.readiness(), Some(Err(ErrorKind::Closed)));
}

#[test]
fn closing_lets_a_commit_finish() {
    let mut rig = Rig::written(V2);
    rig.machine.on_commit(false, rig.now);
    rig.machine.close(rig.now);
    rig.expect("EndTxn commit, epoch 0").succeed();
    assert_eq!((rig.outcome(), rig.machine.is_finished()), (Ok(()), true));
}

#[test]
fn giving_up_with_a_commit_in_flight_leaves_its_outcome_unknown() {
    let mut rig = Rig::committing(V2);
    rig.machine.on_fatal_error(Error::closed());
    assert_eq!(rig.outcome(), Err(ErrorKind::OutcomeUnknown));
}
