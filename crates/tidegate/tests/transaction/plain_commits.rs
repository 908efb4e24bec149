//! The consumer's own commits never undo a transaction's.

use tidegate::consumer::Protocol;

use super::*;

under_both_versions! {
    async fn a_slow_commit_is_waited_for(rig: Rig) {
        let (mut input, mut output) = (rig.input(2).await, rig.output().await);
        let slow = rig.cluster.inject(Fault::delay(secs(10)).api(Api::OffsetCommit));
        next(&mut input).await.1.done();
        slow.hit(1).await;
        with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        sleep(secs(20)).await;
        assert_eq!(rig.offset(), Some(2));
    }

    async fn a_slow_refresh_is_waited_for(rig: Rig) {
        let (mut input, mut output) = (rig.input(2).await, rig.output().await);
        with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        rig.cluster.inject(Fault::delay(secs(5)).api(Api::OffsetCommit)).hit(1).await;
        with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        sleep(secs(10)).await;
        assert_eq!(rig.offset(), Some(2));
    }

    async fn an_offset_is_refreshed_between_transactions_and_never_during_one(rig: Rig) {
        let mut input = rig.input(2).await;
        let mut output = rig.client.transactional(ID).transaction_timeout(secs(600)).build().await.unwrap();
        with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        let transaction = with_copied_record(&mut input, &mut output).await;
        sleep(secs(100)).await;
        assert_eq!(rig.cluster.request_count(Api::OffsetCommit), 0);
        transaction.abort().await.unwrap();
        sleep(secs(1)).await;
        assert_eq!((rig.cluster.request_count(Api::OffsetCommit), rig.offset()), (1, Some(1)));
    }
}

#[deadline::test(start_paused = true)]
async fn a_commit_that_went_unanswered_is_fenced_before_the_next_transaction() {
    for protocol in [Protocol::Consumer, Protocol::Classic] {
        for is_static in [false, true] {
            let rig = Rig::new(cluster(2)).await;
            let builder = rig.consumer(2).protocol(protocol);
            let builder = if is_static { builder.instance_id("static") } else { builder };
            let mut input = builder.build().await.unwrap().merged();
            let mut output = rig.output().await;
            with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
            let refresh = rig.cluster.inject(Fault::hold().api(Api::OffsetCommit).times(1));
            refresh.hit(1).await;

            let error =
                with_copied_record(&mut input, &mut output).await.commit().await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Aborted);
            assert!(error.to_string().contains("went unanswered"), "{error}");
            with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
            refresh.release();
            sleep(secs(1)).await;
            let case = format!("{protocol:?}, static: {is_static}");
            assert_eq!((rig.visible(0), rig.offset()), (vec![0, 1], Some(2)), "{case}");
        }
    }
}
