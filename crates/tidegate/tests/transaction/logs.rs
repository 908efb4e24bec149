//! What the logs tell of a transaction.

use super::callbacks::{assert_logged, capture_logs, without_deadlock};
use super::*;

#[test]
fn each_step_and_retry_of_a_commit_and_the_cause_of_an_abort_are_logged() {
    without_deadlock(async || {
        let rig = Rig::new(cluster(1)).await;
        let lines = capture_logs();
        let mut input = rig.input(1).await;
        let mut output = rig.output().await;
        rig.refuse(Api::EndTxn, ErrorCode::CONCURRENT_TRANSACTIONS, 1);
        with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        rig.refuse(Api::Produce, ErrorCode::INVALID_RECORD, 1);
        write(&mut output, 1).await.unwrap_err();

        assert_logged(
            &lines.borrow(),
            &[
                &["tidegate::transaction", "got an epoch", "transactional_id=id", "epoch=0"],
                &["transaction begun"],
                &["partitions added", "out[0]"],
                &["sending the offsets"],
                &["committing"],
                &["retrying", "EndTxn", "code=CONCURRENT_TRANSACTIONS", "backoff="],
                &["transaction committed"],
                &["abort decided", "code=INVALID_RECORD"],
                &["transaction not committed"],
            ],
        );
    });
}
