//! Where the two versions of the protocol, and old brokers, differ.

use testkit::Release;

use super::*;

impl Rig {
    /// Copies `count` records in a transaction each.
    async fn copy(&self, count: u32) {
        let (mut input, mut output) = (self.input(count).await, self.output().await);
        for _ in 0..count {
            with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        }
        assert_eq!((self.visible(0), self.offset()), ((0..count).collect(), Some(count.into())));
    }

    fn versions(&self) -> [i16; 3] {
        [Api::Produce, Api::TxnOffsetCommit, Api::EndTxn]
            .map(|api| self.cluster.requests_of(api).last().unwrap().version())
    }

    fn additions(&self) -> [usize; 2] {
        [Api::AddPartitionsToTxn, Api::AddOffsetsToTxn].map(|api| self.cluster.request_count(api))
    }
}

#[deadline::test(start_paused = true)]
async fn without_the_feature_new_requests_are_not_used_though_brokers_offer_them() {
    let rig = Rig::new(cluster(1)).await;
    rig.copy(2).await;
    assert_eq!((rig.versions(), rig.additions()), ([11, 4, 4], [2, 2]));
    let (id, ..) = rig.sequences()[0];
    assert_eq!(rig.sequences(), [(id, 0, 0), (id, 0, 1)]);
}

#[deadline::test(start_paused = true)]
async fn version_2_adds_nothing_and_takes_each_epoch_from_the_last_outcome() {
    let rig = Rig::new(cluster(2).first_producer_epoch(i16::MAX - 2)).await;
    rig.copy(3).await;
    assert_eq!((rig.versions(), rig.additions()), ([13, 5, 5], [0, 0]));
    let (id, ..) = rig.sequences()[0];
    assert_eq!(rig.sequences(), [(id, i16::MAX - 2, 0), (id, i16::MAX - 1, 0), (id + 1, 0, 0)]);
}

#[deadline::test(start_paused = true)]
async fn the_version_changes_only_between_transactions_and_under_a_new_epoch() {
    for (from, to, ends) in [(1, 2, [4, 4, 5]), (2, 1, [5, 5, 4])] {
        let rig = Rig::new(cluster(from)).await;
        let mut output = rig.output().await;
        let transaction = with_record(&mut output, 1).await;
        rig.cluster.set_transaction_version(to);
        for broker in 1..=3 {
            rig.cluster.disconnect_broker(broker);
        }
        sleep(secs(1)).await;
        transaction.send(numbered(1, 2)).await.unwrap();
        transaction.commit().await.unwrap();
        write(&mut output, 3).await.unwrap();

        let requests = rig.cluster.requests_of(Api::EndTxn);
        assert_eq!(Vec::from_iter(requests.iter().map(|it| it.version())), ends);
        assert_eq!(
            (rig.cluster.request_count(Api::InitProducerId), rig.visible(0)),
            (2, vec![1, 3])
        );
    }
}

#[deadline::test(start_paused = true)]
async fn a_transaction_that_the_coordinator_timed_out_fences_only_under_version_1() {
    for (version, expected) in [(1, ErrorKind::Fenced), (2, ErrorKind::Aborted)] {
        let rig = Rig::new(cluster(version)).await;
        let mut output = rig.output().await;
        let transaction = with_record(&mut output, 1).await;
        rig.cluster.expire_transaction(ID);
        assert_eq!(kind(transaction.commit().await), expected);
        assert_eq!(write(&mut output, 2).await.is_ok(), version == 2);
        assert_eq!(rig.visible(0), if version == 2 { vec![2] } else { vec![] });
    }
}

#[deadline::test(start_paused = true)]
async fn a_late_commit_that_is_called_fenced_is_an_abort_if_the_coordinator_confirms_that() {
    for is_in_doubt in [false, true] {
        let rig = Rig::new(cluster(2)).await;
        let (mut input, mut output) = (rig.input(1).await, rig.output().await);
        let transaction = with_copied_record(&mut input, &mut output).await;
        let lost = usize::from(is_in_doubt);
        rig.cluster.inject(Fault::cut().api(Api::EndTxn).times(lost));
        let fenced = Fault::error(ErrorCode::PRODUCER_FENCED.get());
        rig.cluster.inject(fenced.api(Api::EndTxn).skip(lost).times(1));
        let held = rig.cluster.inject(Fault::hold().api(Api::EndTxn).skip(lost));
        let (outcome, ()) = tokio::join!(transaction.commit(), async {
            held.hit(1).await;
            rig.cluster.expire_transaction(ID);
            held.release();
        });
        assert_eq!(kind(outcome), ErrorKind::Aborted);
        with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        assert_eq!(rig.visible(0), [0]);
    }
}

#[deadline::test(start_paused = true)]
async fn an_expired_id_costs_one_abort_unless_a_successor_has_taken_it() {
    for version in [1, 2] {
        let cluster = cluster(version).transactional_id_expiration(secs(60));
        let rig = Rig::new(cluster.expiration_check_interval(secs(1))).await;
        let mut output = rig.output().await;
        write(&mut output, 1).await.unwrap();
        sleep(secs(90)).await;
        assert_eq!(kind(write(&mut output, 9).await), ErrorKind::Aborted);
        write(&mut output, 2).await.unwrap();

        sleep(secs(90)).await;
        let mut successor = rig.output().await;
        let transaction = with_record(&mut successor, 3).await;
        assert_eq!(kind(write(&mut output, 9).await), ErrorKind::Aborted);
        assert_eq!(kind(output.begin().await), ErrorKind::Fenced);
        transaction.commit().await.unwrap();
        assert_eq!(rig.visible(0), [1, 2, 3]);
    }
}

#[deadline::test(start_paused = true)]
async fn a_partition_that_the_coordinator_refuses_is_named_and_sent_nothing() {
    let rig = Rig::new(cluster(1)).await;
    let mut output = rig.output().await;
    rig.refuse(Api::AddPartitionsToTxn, ErrorCode::TOPIC_AUTHORIZATION_FAILED, 1);
    let error = write(&mut output, 1).await.unwrap_err();
    assert_eq!((error.kind(), error.partition().unwrap().topic()), (ErrorKind::Aborted, "out"));
    assert_eq!([Api::Produce, Api::EndTxn].map(|api| rig.cluster.request_count(api)), [0, 0]);
    write(&mut output, 2).await.unwrap();
}

#[deadline::test(start_paused = true)]
async fn the_oldest_brokers_commit_recover_and_fence() {
    let rig = Rig::new(cluster(0).pose_as(Release::Kafka2_1)).await;
    rig.copy(2).await;
    let mut output = rig.output().await;
    rig.refuse(Api::Produce, ErrorCode::UNKNOWN_PRODUCER_ID, 1);
    assert_eq!(kind(write(&mut output, 8).await), ErrorKind::Aborted);
    write(&mut output, 2).await.unwrap();
    let _successor = rig.output().await;
    assert_eq!(kind(write(&mut output, 9).await), ErrorKind::Fenced);
    assert_eq!(rig.visible(0), [0, 1, 2]);
}
