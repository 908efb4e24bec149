//! What the logs tell of an incident.

use super::callbacks::{assert_logged, capture_logs, without_deadlock};
use super::*;

#[test]
fn a_retry_a_new_leader_and_a_failure_are_logged_with_their_causes() {
    without_deadlock(async || {
        let rig = Rig::warm(cluster(2, 1), defaults).await;
        let lines = capture_logs();
        rig.cluster.inject(refuse(ErrorCode::NOT_ENOUGH_REPLICAS).times(1));
        offsets(rig.send(0, 0..1).await).await;
        rig.cluster.move_leader("t", 0, 2);
        offsets(rig.send(0, 1..2).await).await;
        rig.cluster.inject(refuse(ErrorCode::INVALID_RECORD).times(1));
        let secret = Record::to("t").key("secret").value("secret");
        rig.producer.send(secret).await.unwrap().await.unwrap_err();

        let lines = lines.borrow();
        assert_logged(
            &lines,
            &[
                &[
                    "tidegate::producer",
                    "retrying",
                    "topic=t partition=0 broker=1",
                    "code=NOT_ENOUGH_REPLICAS",
                    "backoff=",
                ],
                &["tidegate::producer", "old_leader=1 leader=2"],
                &["a batch failed", "records=1 outcome=NotWritten code=INVALID_RECORD"],
                &["restarting the sequence", "old_epoch=0"],
            ],
        );
        assert!(!lines.iter().any(|line| line.contains("secret")), "{lines:#?}");
    });
}

#[test]
fn records_that_are_simply_written_log_nothing() {
    without_deadlock(async || {
        let rig = Rig::warm(cluster(1, 1), unbatched).await;
        let lines = capture_logs();
        offsets(rig.send(0, 0..100).await).await;
        assert_eq!(*lines.borrow(), [""; 0]);
    });
}
