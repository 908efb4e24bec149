//! Committed, aborted or unknown, and fencing.

use super::*;

under_both_versions! {
    async fn a_new_instance_fences_the_old_for_good(rig: Rig) {
        let mut old = rig.output().await;
        let transaction = with_record(&mut old, 1).await;
        let mut new = rig.output().await;
        let successor = with_record(&mut new, 2).await;
        rig.cluster.clear_requests();
        assert_eq!(kind(transaction.commit().await), ErrorKind::Fenced);
        assert_eq!(kind(old.begin().await), ErrorKind::Fenced);
        sleep(secs(10)).await;
        assert!(rig.cluster.requests_of(Api::InitProducerId).is_empty());
        successor.commit().await.unwrap();
        assert_eq!(rig.visible(0), [2]);
    }

    async fn a_producer_that_was_fenced_while_idle_learns_it_from_its_next_commit(rig: Rig) {
        let (mut old, _new) = (rig.output().await, rig.output().await);
        assert_eq!(kind(write(&mut old, 1).await), ErrorKind::Fenced);
        assert!(rig.visible(0).is_empty());
    }

    async fn a_replaced_producer_that_needs_an_epoch_does_not_fence_its_successor(rig: Rig) {
        let mut old = rig.output().await;
        rig.cluster.inject(Fault::cut_reply().api(Api::EndTxn).times(1));
        let cut_off = rig.cluster.inject(Fault::cut().api(Api::InitProducerId));
        write(&mut old, 1).await.unwrap();
        sleep(secs(5)).await;
        cut_off.release();
        let mut new = rig.output().await;
        let successor = with_record(&mut new, 2).await;
        sleep(secs(5)).await;
        assert_eq!(kind(write(&mut old, 9).await), ErrorKind::Fenced);
        successor.commit().await.unwrap();
        assert_eq!((rig.visible(0), rig.cluster.request_count(Api::InitProducerId)), (vec![1, 2], 2));
    }

    async fn a_busy_coordinator_is_retried_soon_and_often(rig: Rig) {
        let (mut input, mut output) = (rig.input(1).await, rig.output().await);
        for api in [Api::AddPartitionsToTxn, Api::AddOffsetsToTxn, Api::TxnOffsetCommit, Api::EndTxn] {
            rig.refuse(api, ErrorCode::CONCURRENT_TRANSACTIONS, 50);
        }
        let start = Instant::now();
        with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        assert!(start.elapsed() < secs(25), "{:?}", start.elapsed());
        output.begin().await.unwrap().commit().await.unwrap();
        assert_eq!(rig.cluster.request_count(Api::InitProducerId), 1);
    }

    async fn a_throttle_in_any_reply_is_waited_out_and_counted(rig: Rig) {
        // Longer than the request timeout, so a request that was written meanwhile would be repeated.
        let throttle = |api| rig.cluster.inject(Fault::throttle(secs(45)).api(api).times(1));
        let faults = [Api::FindCoordinator, Api::InitProducerId, Api::EndTxn].map(throttle);
        let mut output = rig.output().await;
        for number in 0..2 {
            write(&mut output, number).await.unwrap();
        }
        assert_eq!(faults.each_ref().map(testkit::Injected::hits), [1; 3]);
        assert_eq!(rig.cluster.request_count(Api::EndTxn), 2);
        let throttled: Duration = rig.client.stats().brokers().iter().map(|it| it.throttled()).sum();
        assert_eq!(throttled, secs(3 * 45));
    }

    async fn a_commit_whose_reply_is_lost_is_asked_again(rig: Rig) {
        let mut output = rig.output().await;
        let garbled = Fault::error_after(ErrorCode::UNKNOWN_SERVER_ERROR.get());
        for (number, fault) in (0..).zip([Fault::cut_reply(), Fault::lose_reply(), garbled]) {
            let fault = rig.cluster.inject(fault.api(Api::EndTxn).times(1));
            write(&mut output, number).await.unwrap();
            assert_eq!(fault.hits(), 1);
        }
        assert_eq!(rig.visible(0), [0, 1, 2]);
    }

    async fn an_answer_that_is_not_understood_is_not_taken_for_an_abort(rig: Rig) {
        let (mut input, mut output) = (rig.input(1).await, rig.output().await);
        rig.cluster.inject(Fault::error_after(i16::MAX).api(Api::EndTxn));
        let outcome = with_copied_record(&mut input, &mut output).await.commit().await;
        assert_eq!((kind(outcome), rig.visible(0)), (ErrorKind::OutcomeUnknown, vec![0]));
        assert_eq!(kind(input.recv().await), ErrorKind::OutcomeUnknown);
    }

    async fn an_unknown_outcome_is_retried_as_a_commit_and_rewinds_nothing(rig: Rig) {
        let mut input = rig.input(2).await;
        let mut output = rig.client.transactional(ID).transaction_timeout(secs(600)).build().await.unwrap();
        let failing = rig.refuse(Api::EndTxn, ErrorCode::UNKNOWN_SERVER_ERROR, usize::MAX);
        assert_eq!(kind(with_copied_record(&mut input, &mut output).await.commit().await), ErrorKind::OutcomeUnknown);
        assert_eq!(kind(output.begin().await), ErrorKind::OutcomeUnknown);
        let (number, ack) = next(&mut input).await;
        failing.release();
        output.verdict().await.unwrap();
        let mut transaction = with_record(&mut output, number).await;
        transaction.include(ack);
        transaction.commit().await.unwrap();
        assert_eq!((rig.visible(0), rig.offset()), (vec![0, 1], Some(2)));
    }

    async fn fencing_after_a_lost_reply_leaves_the_outcome_unknown_and_stops_the_input(rig: Rig) {
        let (mut input, mut output) = (rig.input(2).await, rig.output().await);
        let transaction = with_copied_record(&mut input, &mut output).await;
        let lost = rig.cluster.inject(Fault::cut_reply().api(Api::EndTxn).times(1));
        let (outcome, _successor) = tokio::join!(transaction.commit(), async {
            lost.hit(1).await;
            connect(&rig.cluster).await.transactional(ID).build().await.unwrap()
        });
        assert_eq!(kind(outcome), ErrorKind::OutcomeUnknown);
        assert_eq!(kind(output.begin().await), ErrorKind::Fenced);
        assert_eq!(kind(input.recv().await), ErrorKind::OutcomeUnknown);
        let _ = rig.client.close().await;
        assert_eq!((rig.visible(0), rig.offset()), (vec![0], Some(1)));
    }

    async fn a_coordinator_that_moves_is_followed(rig: Rig) {
        let (mut input, mut output) = (rig.input(1).await, rig.output().await);
        let transaction = with_copied_record(&mut input, &mut output).await;
        let cluster = &rig.cluster;
        cluster.move_transaction_coordinator(ID, cluster.transaction_coordinator(ID).unwrap() % 3 + 1);
        cluster.move_group_coordinator(GROUP, cluster.group_coordinator(GROUP).unwrap() % 3 + 1);
        transaction.commit().await.unwrap();
        assert_eq!(rig.offset(), Some(1));
    }

    async fn a_late_request_cannot_end_the_next_transaction(rig: Rig) {
        let mut output = rig.output().await;
        let late = rig.cluster.inject(Fault::hold().api(Api::EndTxn).times(1));
        write(&mut output, 1).await.unwrap();
        let transaction = with_record(&mut output, 2).await;
        late.release();
        sleep(secs(1)).await;
        transaction.abort().await.unwrap();
        assert_eq!(rig.visible(0), [1]);
    }

    async fn a_late_record_cannot_join_the_next_transaction(rig: Rig) {
        let mut output = rig.output().await;
        let transaction = output.begin().await.unwrap();
        let late = rig.cluster.inject(Fault::hold().api(Api::Produce).partition("out", 1).times(1));
        transaction.send(numbered(1, 1)).await.unwrap();
        late.hit(1).await;
        transaction.abort().await.unwrap();

        let transaction = output.begin().await.unwrap();
        transaction.send(numbered(1, 2)).await.unwrap().await.unwrap();
        late.release();
        sleep(secs(1)).await;
        transaction.commit().await.unwrap();
        assert_eq!((rig.visible(1), rig.cluster.records("out", 1).len()), (vec![2], 1));
    }

    async fn closing_aborts_an_open_transaction(rig: Rig) {
        let mut output = rig.output().await;
        let transaction = with_record(&mut output, 1).await;
        rig.client.close().await.unwrap();
        assert!(!rig.cluster.in_transaction(ID));
        assert_eq!(kind(transaction.commit().await), ErrorKind::Aborted);
        assert_eq!(kind(output.begin().await), ErrorKind::Closed);
    }

    async fn closing_tells_of_a_commit_that_it_could_not_finish(rig: Rig) {
        let mut output = rig.output().await;
        rig.cluster.inject(Fault::hold().api(Api::EndTxn));
        timeout(secs(1), write(&mut output, 1)).await.unwrap_err();
        let error = rig.client.close().await.unwrap_err();
        assert!(error.to_string().contains("may or may not have been committed"), "{error}");
        assert_eq!(kind(output.verdict().await), ErrorKind::OutcomeUnknown);
    }
}
