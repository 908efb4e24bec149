//! What becomes of a transaction's records.

use tidegate::{Compression, Outcome};

use super::*;

under_both_versions! {
    async fn only_committed_records_are_visible(rig: Rig) {
        let mut output = rig.output().await;
        let transaction = with_record(&mut output, 1).await;
        transaction.send(numbered(1, 2)).await.unwrap();
        assert!(rig.visible(0).is_empty());
        transaction.commit().await.unwrap();
        with_record(&mut output, 3).await.abort().await.unwrap();
        assert!(!rig.cluster.in_transaction(ID));
        drop(with_record(&mut output, 4).await);
        write(&mut output, 5).await.unwrap();
        assert_eq!((rig.visible(0), rig.visible(1)), (vec![1, 5], vec![2]));
        assert_eq!(rig.cluster.request_count(Api::InitProducerId), 1);
        rig.client.close().await.unwrap();
    }

    async fn a_record_that_times_out_unawaited_aborts_the_transaction(rig: Rig) {
        let mut output = rig.client.transactional(ID).delivery_timeout(secs(5)).build().await.unwrap();
        let transaction = with_record(&mut output, 1).await;
        let stuck = Fault::error(ErrorCode::NOT_ENOUGH_REPLICAS.get()).api(Api::Produce);
        let stuck = rig.cluster.inject(stuck.partition("out", 1));
        transaction.send(numbered(1, 2)).await.unwrap();
        let error = transaction.commit().await.unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Aborted, Some(ErrorCode::NOT_ENOUGH_REPLICAS)));
        stuck.release();
        let transaction = with_record(&mut output, 3).await;
        transaction.send(numbered(1, 4)).await.unwrap();
        transaction.commit().await.unwrap();
        assert_eq!((rig.visible(0), rig.visible(1)), (vec![3], vec![4]));
        rig.client.close().await.unwrap();
    }

    async fn a_record_that_is_refused_at_once_aborts_the_transaction(rig: Rig) {
        let mut output = rig.output().await;
        let transaction = with_record(&mut output, 1).await;
        let huge = Record::to("out").value(vec![0; 2 << 20]);
        assert_eq!(kind(transaction.send(huge).await), ErrorKind::TooLarge);
        assert_eq!(kind(transaction.commit().await), ErrorKind::Aborted);
        assert!(rig.visible(0).is_empty());
    }

    async fn a_sequence_error_aborts_and_only_then_raises_the_epoch(rig: Rig) {
        let mut output = rig.output().await;
        let transaction = with_record(&mut output, 1).await;
        rig.refuse(Api::Produce, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, 1);
        transaction.send(numbered(0, 2)).await.unwrap();
        assert_eq!(kind(transaction.commit().await), ErrorKind::Aborted);
        write(&mut output, 3).await.unwrap();
        let numbers = Vec::from_iter(rig.sequences().iter().map(|&(_, epoch, first)| (epoch, first)));
        assert_eq!((numbers, rig.visible(0)), (vec![(0, 0), (0, 1), (1, 0)], vec![3]));
    }

    async fn records_sent_after_a_forced_abort_reach_no_transaction(rig: Rig) {
        let mut output = rig.output().await;
        let transaction = with_record(&mut output, 1).await;
        rig.refuse(Api::Produce, ErrorCode::INVALID_RECORD, 1);
        transaction.send(numbered(0, 2)).await.unwrap().await.unwrap_err();
        sleep(secs(1)).await;
        assert!(!rig.cluster.in_transaction(ID), "the abort does not wait for the handle");
        let late = transaction.send(numbered(0, 3)).await.unwrap();
        assert_eq!(kind(transaction.commit().await), ErrorKind::Aborted);
        write(&mut output, 4).await.unwrap();
        assert_eq!(late.await.unwrap_err().outcome(), Outcome::NotWritten);
        assert_eq!(rig.visible(0), [4]);
    }

    async fn a_commit_waits_for_every_record(rig: Rig) {
        let mut output = rig.client.transactional(ID).linger(secs(100)).build().await.unwrap();
        rig.cluster.inject(Fault::delay(secs(5)).api(Api::Produce));
        write(&mut output, 1).await.unwrap();
        let [produce, end] = [Api::Produce, Api::EndTxn].map(|api| rig.cluster.requests_of(api)[0].at());
        assert_eq!((end - produce, rig.visible(0)), (secs(5), vec![1]));
    }

    async fn lost_replies_and_a_new_leader_do_not_disturb_a_transaction(rig: Rig) {
        let mut output = rig.output().await;
        let transaction = with_record(&mut output, 1).await;
        rig.cluster.inject(Fault::cut_reply().api(Api::Produce).times(2));
        rig.cluster.move_leader("out", 0, 2);
        transaction.send(numbered(0, 2)).await.unwrap();
        transaction.commit().await.unwrap();
        assert_eq!(rig.visible(0), [1, 2]);
    }

    async fn a_batch_that_is_too_large_is_split_within_the_transaction(rig: Rig) {
        rig.cluster.configure_topic("out", "max.message.bytes", 3000);
        let mut output = rig.output().await;
        let transaction = with_record(&mut output, 0).await;
        for number in 1..40 {
            transaction.send(numbered(0, 0).value(format!("{number:1000}"))).await.unwrap();
        }
        transaction.commit().await.unwrap();
        assert_eq!(rig.visible(0), Vec::from_iter(0..40));
    }

    async fn a_transaction_that_nothing_reached_asks_nothing_of_the_coordinator(rig: Rig) {
        let mut output = rig.client.transactional(ID).create_topics(false).build().await.unwrap();
        output.begin().await.unwrap().commit().await.unwrap();
        output.begin().await.unwrap().abort().await.unwrap();
        let transaction = output.begin().await.unwrap();
        transaction.send(Record::to("missing")).await.unwrap();
        assert_eq!(kind(transaction.commit().await), ErrorKind::Aborted);
        assert_eq!(rig.cluster.request_count(Api::EndTxn), 0);
        write(&mut output, 1).await.unwrap();
    }

    async fn a_transaction_whose_only_record_failed_is_ended_at_once(rig: Rig) {
        let mut output = rig.output().await;
        let start = Instant::now();
        rig.cluster.inject(Fault::error_after(ErrorCode::UNKNOWN_SERVER_ERROR.get()).api(Api::Produce));
        assert_eq!(kind(write(&mut output, 1).await), ErrorKind::Aborted);
        assert!(!rig.cluster.in_transaction(ID) && start.elapsed() < secs(1));
    }

    async fn a_stalled_output_ends_in_an_abort_before_the_coordinator_fences(rig: Rig) {
        let mut output = rig.client.transactional(ID).transaction_timeout(secs(10)).build().await.unwrap();
        let stuck = rig.refuse(Api::Produce, ErrorCode::NOT_ENOUGH_REPLICAS, usize::MAX);
        let error = write(&mut output, 1).await.unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Aborted, Some(ErrorCode::NOT_ENOUGH_REPLICAS)));
        assert!(error.to_string().contains("transaction_timeout of 10s"), "{error}");
        stuck.release();

        let transaction = output.begin().await.unwrap();
        sleep(secs(100)).await;
        transaction.send(numbered(0, 2)).await.unwrap();
        transaction.commit().await.expect("the clock starts with the first record");
    }

    async fn a_lasting_refusal_does_not_make_a_pipeline_spin(rig: Rig) {
        let (mut input, mut output) = (rig.input(1).await, rig.output().await);
        let refusals = rig.refuse(Api::Produce, ErrorCode::TOPIC_AUTHORIZATION_FAILED, 1000);
        timeout(secs(10), pipeline(&mut input, &mut output)).await.unwrap_err();
        assert!((3..30).contains(&refusals.hits()), "{} attempts", refusals.hits());
    }

    async fn bad_settings_are_named(rig: Rig) {
        let build = async |id, timeout| {
            rig.client.transactional(id).transaction_timeout(timeout).build().await.unwrap_err()
        };
        assert_eq!(build("", secs(1)).await.kind(), ErrorKind::Config);
        assert_eq!(build(ID, Duration::ZERO).await.kind(), ErrorKind::Config);
        assert_eq!(build(ID, Duration::MAX).await.code(), Some(ErrorCode::INVALID_TRANSACTION_TIMEOUT));
        rig.client.close().await.unwrap();
    }
}

#[test]
fn a_batch_whose_transaction_fails_while_it_is_compressed_is_not_sent() {
    for version in [1, 2] {
        blocking_pool::with_one_thread(async {
            let rig = Rig::new(cluster(version)).await;
            let gzip = rig.client.transactional(ID).compression(Compression::Gzip);
            let mut output = gzip.build().await.unwrap();
            let transaction = with_record(&mut output, 0).await;
            transaction.send(numbered(1, 0)).await.unwrap().await.unwrap();

            let occupied = blocking_pool::occupy();
            let heavy = Record::to("out").partition(0).value(vec![b'x'; 100_000]);
            let heavy = transaction.send(heavy).await.unwrap();
            transaction.send(numbered(1, 1)).await.unwrap().await.unwrap();
            let _refusal = rig.refuse(Api::Produce, ErrorCode::TOPIC_AUTHORIZATION_FAILED, 1);
            transaction.send(numbered(1, 2)).await.unwrap().await.unwrap_err();
            rig.cluster.clear_requests();

            drop(occupied);
            assert_eq!(heavy.await.unwrap_err().outcome(), Outcome::NotWritten);
            assert_eq!(kind(transaction.commit().await), ErrorKind::Aborted);
            assert_eq!(rig.sequences(), []);
            write(&mut output, 7).await.unwrap();
            assert_eq!(rig.visible(0), [7]);
        });
    }
}
