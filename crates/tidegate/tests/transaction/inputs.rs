//! Acks in transactions.

use tidegate::TopicPartition;
use tidegate::consumer::Protocol;

use super::*;

under_both_versions! {
    async fn offsets_alone_are_committed_and_by_nothing_but_the_transaction(rig: Rig) {
        let (mut input, mut output) = (rig.input(2).await, rig.output().await);
        let mut transaction = output.begin().await.unwrap();
        transaction.include(next(&mut input).await.1);
        transaction.include(next(&mut input).await.1);
        transaction.commit().await.unwrap();
        assert_eq!(rig.offset(), Some(2));
        input.commit().await.unwrap();
        sleep(secs(20)).await;
        rig.client.close().await.unwrap();
        assert_eq!(rig.cluster.request_count(Api::OffsetCommit), 0);
    }

    async fn an_abort_rewinds_the_input_and_voids_its_later_acks(rig: Rig) {
        let (mut input, mut output) = (rig.input(3).await, rig.output().await);
        with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        let transaction = with_copied_record(&mut input, &mut output).await;
        let (number, void) = next(&mut input).await;
        drop(transaction);

        let mut transaction = with_record(&mut output, number).await;
        transaction.include(void);
        assert_eq!(kind(transaction.commit().await), ErrorKind::Aborted);
        for _ in 1..3 {
            with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        }
        assert_eq!((rig.visible(0), rig.offset()), (vec![0, 1, 2], Some(3)));
    }

    async fn an_abort_wakes_a_receive_that_is_waiting(rig: Rig) {
        let (mut input, mut output) = (rig.input(1).await, rig.output().await);
        let transaction = with_copied_record(&mut input, &mut output).await;
        let waiting = tokio::spawn(async move { next(&mut input).await.0 });
        sleep(secs(1)).await;
        transaction.abort().await.unwrap();
        assert_eq!(waiting.await.unwrap(), 0);
    }

    async fn acks_may_be_included_in_any_order_and_among_finished_ones(rig: Rig) {
        let (mut input, mut output) = (rig.input(5).await, rig.output().await);
        let mut acks = Vec::new();
        for _ in 0..5 {
            acks.push(next(&mut input).await.1);
        }
        let last = acks.pop().unwrap();
        let mut transaction = output.begin().await.unwrap();
        for (index, ack) in acks.into_iter().enumerate().rev() {
            if index % 2 == 0 { ack.done() } else { transaction.include(ack) }
        }
        transaction.commit().await.unwrap();
        assert_eq!(rig.offset(), Some(4));
        last.done();
        input.commit().await.unwrap();
        assert_eq!(rig.offset(), Some(5));
    }

    async fn an_unfinished_predecessor_forces_an_abort(rig: Rig) {
        let (mut input, mut output) = (rig.input(2).await, rig.output().await);
        let _unfinished = next(&mut input).await;
        let error = with_copied_record(&mut input, &mut output).await.commit().await.unwrap_err();
        assert_eq!((error.kind(), error.offset()), (ErrorKind::Aborted, Some(0)));
        assert_eq!((next(&mut input).await.0, rig.visible(0)), (0, vec![]));
    }

    async fn a_predecessor_in_another_transaction_forces_an_abort_of_the_later_only(rig: Rig) {
        let (mut input, mut output) = (rig.input(2).await, rig.output().await);
        let mut other = rig.client.transactional("other").build().await.unwrap();
        let first = with_copied_record(&mut input, &mut output).await;
        assert_eq!(kind(with_copied_record(&mut input, &mut other).await.commit().await), ErrorKind::Aborted);
        first.commit().await.unwrap();
        with_copied_record(&mut input, &mut other).await.commit().await.unwrap();
        assert_eq!((rig.visible(0), rig.offset()), (vec![0, 1], Some(2)));
    }

    async fn a_seek_forces_an_abort_and_stands(rig: Rig) {
        let (mut input, mut output) = (rig.input(3).await, rig.output().await);
        let transaction = with_copied_record(&mut input, &mut output).await;
        input.seek(&TopicPartition::new("in", 0), tidegate::Position::new(2)).unwrap();
        assert_eq!(kind(transaction.commit().await), ErrorKind::Aborted);
        assert_eq!(next(&mut input).await.0, 2);
    }

    async fn a_partition_that_is_offered_again_starts_after_a_commit_under_way(rig: Rig) {
        let mut consumer = rig.consumer(2).revoke_timeout(secs(1)).build().await.unwrap();
        let mut output = rig.output().await;
        let mut partition = consumer.next().await.unwrap().unwrap().resume();
        let mut transaction = with_record(&mut output, 0).await;
        transaction.include(partition.recv().await.unwrap().unwrap().1);
        let held = rig.cluster.inject(Fault::hold().api(Api::EndTxn));
        timeout(secs(1), transaction.commit()).await.unwrap_err();
        drop(partition);
        let mut partition = consumer.next().await.unwrap().unwrap().resume();
        assert_eq!(partition.recv().await.unwrap().unwrap().0.offset(), 1);
        held.release();
        output.verdict().await.unwrap();
    }

    async fn a_hand_over_waits_for_the_outcome(rig: Rig) {
        for (commit, start) in [(false, 0), (true, 1)] {
            let (mut input, mut output) = (rig.input(2).await, rig.output().await);
            let transaction = with_copied_record(&mut input, &mut output).await;
            let mut new_owner = rig.input(0).await;
            rig.hand_over().await;
            assert!(timeout(secs(10), new_owner.recv()).await.is_err());
            if commit { transaction.commit().await } else { transaction.abort().await }.unwrap();
            assert_eq!(timeout(secs(5), next(&mut new_owner)).await.unwrap().0, start);
            drop((input, new_owner));
            rig.cluster.until(|cluster| cluster.members(GROUP).is_empty()).await;
        }
    }

    async fn an_assignment_that_ends_before_its_offset_arrives_forces_an_abort(rig: Rig) {
        let mut input = rig.consumer(1).revoke_timeout(secs(1)).build().await.unwrap().merged();
        let mut output = rig.output().await;
        let transaction = with_copied_record(&mut input, &mut output).await;
        let mut new_owner = rig.input(0).await;
        let held = rig.cluster.inject(Fault::hold_reply().api(Api::TxnOffsetCommit));
        let (outcome, ()) = tokio::join!(transaction.commit(), async {
            held.hit(1).await;
            rig.hand_over().await;
            sleep(secs(5)).await;
            held.release();
        });
        assert_eq!(kind(outcome), ErrorKind::Aborted);
        assert_eq!((next(&mut new_owner).await.0, rig.visible(0)), (0, vec![]));
    }

    async fn an_evicted_member_commits_nothing(rig: Rig) {
        let (mut input, mut output) = (rig.input(1).await, rig.output().await);
        let transaction = with_copied_record(&mut input, &mut output).await;
        rig.cluster.evict_member(GROUP, rig.cluster.members(GROUP)[0].id());
        assert_eq!(kind(transaction.commit().await), ErrorKind::Aborted);
        with_copied_record(&mut input, &mut output).await.commit().await.unwrap();
        assert_eq!(rig.visible(0), [0]);
    }

    async fn a_new_generation_does_not_cost_a_kept_partition_its_transaction(rig: Rig) {
        let mut input = rig.consumer(1).protocol(Protocol::Classic).build().await.unwrap().merged();
        let mut output = rig.output().await;
        let transaction = with_copied_record(&mut input, &mut output).await;
        rig.cluster.rebalance(GROUP);
        sleep(secs(10)).await;
        rig.refuse(Api::TxnOffsetCommit, ErrorCode::ILLEGAL_GENERATION, 2);
        transaction.commit().await.unwrap();
        assert_eq!(rig.offset(), Some(1));
    }

    async fn a_commit_that_outlasts_the_wait_for_acks_is_not_undone_by_the_hand_over(rig: Rig) {
        let consumer = rig.consumer(2).revoke_timeout(secs(1)).commit_interval(secs(8));
        let (mut input, mut output) = (consumer.build().await.unwrap().merged(), rig.output().await);
        let held = rig.committing(&mut input, &mut output).await;
        let _heir = rig.input(0).await;
        rig.hand_over().await;
        sleep(secs(5)).await;
        held.release();
        output.verdict().await.unwrap();
        sleep(secs(20)).await;
        assert_eq!(rig.offset(), Some(2));
    }

    async fn a_seek_during_a_commit_moves_the_offset_only_once_it_has_found_its_offset(rig: Rig) {
        let (mut input, mut output) = (rig.input(3).await, rig.output().await);
        let held = rig.committing(&mut input, &mut output).await;
        input.seek(&TopicPartition::new("in", 0), Start::Latest).unwrap();
        held.release();
        output.verdict().await.unwrap();
        sleep(secs(20)).await;
        assert_eq!(rig.offset(), Some(2));
        timeout(secs(20), input.recv()).await.unwrap_err();
        assert_eq!(rig.offset(), Some(3));
    }

    async fn a_seek_and_a_rewind_during_a_commit_repeat_nothing_of_it(rig: Rig) {
        let (mut input, mut output) = (rig.input(3).await, rig.output().await);
        let held = rig.committing(&mut input, &mut output).await;
        input.seek(&TopicPartition::new("in", 0), Start::Latest).unwrap();
        input.rewind(&TopicPartition::new("in", 0)).unwrap();
        held.release();
        output.verdict().await.unwrap();
        sleep(secs(20)).await;
        assert_eq!((rig.offset(), next(&mut input).await.0), (Some(2), 2));
    }

    async fn a_seek_after_an_unknown_outcome_does_not_commit_the_offset_before_it(rig: Rig) {
        let (mut input, mut output) = (rig.input(3).await, rig.output().await);
        rig.cluster.inject(Fault::error_after(ErrorCode::INVALID_REQUEST.get()).api(Api::EndTxn));
        next(&mut input).await.1.done();
        let outcome = with_copied_record(&mut input, &mut output).await.commit().await;
        assert_eq!(kind(outcome), ErrorKind::OutcomeUnknown);
        input.seek(&TopicPartition::new("in", 0), Start::Latest).unwrap();
        sleep(secs(20)).await;
        assert_eq!(rig.offset(), Some(2));
    }

    async fn an_unknown_outcome_stands_until_a_seek_has_found_its_offset(rig: Rig) {
        let (mut input, mut output) = (rig.input(3).await, rig.output().await);
        rig.cluster.inject(Fault::error_after(ErrorCode::INVALID_REQUEST.get()).api(Api::EndTxn));
        next(&mut input).await.1.done();
        let outcome = with_copied_record(&mut input, &mut output).await.commit().await;
        assert_eq!(kind(outcome), ErrorKind::OutcomeUnknown);
        let partition = TopicPartition::new("in", 0);
        input.seek(&partition, Start::Latest).unwrap();
        sleep(secs(120)).await;
        assert_eq!(rig.offset(), Some(2));
        input.rewind(&partition).unwrap();
        assert_eq!(kind(input.recv().await), ErrorKind::OutcomeUnknown);
        input.seek(&partition, Start::Earliest).unwrap();
        assert_eq!(next(&mut input).await.0, 0);
    }

    async fn an_unknown_outcome_ends_a_hand_over_at_once(rig: Rig) {
        let consumer = rig.consumer(3).revoke_timeout(secs(1)).commit_interval(secs(600));
        let (mut input, mut output) = (consumer.build().await.unwrap().merged(), rig.output().await);
        rig.cluster.inject(Fault::error_after(ErrorCode::INVALID_REQUEST.get()).api(Api::EndTxn));
        let held = rig.committing(&mut input, &mut output).await;
        let mut new_owner = rig.input(0).await;
        rig.hand_over().await;
        sleep(secs(3)).await;
        held.release();
        assert_eq!(kind(output.verdict().await), ErrorKind::OutcomeUnknown);
        assert_eq!(timeout(secs(10), next(&mut new_owner)).await.unwrap().0, 2);
    }

    async fn the_last_commit_of_a_hand_over_follows_an_abort_at_once(rig: Rig) {
        let consumer = rig.consumer(2).revoke_timeout(secs(1)).commit_interval(secs(600));
        let (mut input, mut output) = (consumer.build().await.unwrap().merged(), rig.output().await);
        let held = rig.committing(&mut input, &mut output).await;
        let _heir = rig.input(0).await;
        rig.hand_over().await;
        sleep(secs(3)).await;
        let _successor = connect(&rig.cluster).await.transactional(ID).build().await.unwrap();
        held.release();
        assert_eq!(kind(output.verdict().await), ErrorKind::Fenced);
        sleep(secs(1)).await;
        assert_eq!(rig.offset(), Some(1));
    }

    async fn included_acks_take_neither_room_in_the_window_nor_memory(rig: Rig) {
        let mut input = rig.consumer(500).ack_window(2).build().await.unwrap().merged();
        let mut output = rig.output().await;
        let mut transaction = with_copied_record(&mut input, &mut output).await;
        for _ in 1..500 {
            let (_, ack) = next(&mut input).await;
            assert_eq!(allocation_counter::measure(|| transaction.include(ack)).count_total, 0);
        }
        transaction.commit().await.unwrap();
        assert_eq!(rig.offset(), Some(500));
    }

    async fn a_full_output_holds_the_input_back(rig: Rig) {
        let mut input = rig.input(1000).await;
        let mut output = rig.client.transactional(ID).buffer_bytes(16_000).build().await.unwrap();
        let held = rig.cluster.inject(Fault::hold().api(Api::Produce));
        let (mut transaction, mut taken) = (output.begin().await.unwrap(), 0);
        let copy = async {
            loop {
                transaction.include(next(&mut input).await.1);
                taken += 1;
                transaction.send(numbered(0, 0).value([b'0'; 1000])).await.unwrap();
            }
        };
        timeout(secs(10), copy).await.unwrap_err();
        assert!(held.hits() > 0 && taken < 16, "{taken} records were taken");
    }

    async fn stopping_lets_the_last_transaction_commit(rig: Rig) {
        let (mut input, mut output) = (rig.input(2).await, rig.output().await);
        let transaction = with_copied_record(&mut input, &mut output).await;
        let (closed, outcome) = tokio::join!(rig.client.close(), async {
            sleep(secs(1)).await;
            transaction.commit().await
        });
        closed.and(outcome).unwrap();
        assert_eq!((rig.visible(0), rig.offset()), (vec![0], Some(1)));
    }

    async fn the_pipeline_copies_each_record_once_through_faults(rig: Rig) {
        let mut input = rig.consumer(300).until(End::Latest).build().await.unwrap().merged();
        let mut output = rig.output().await;
        let apis = [Api::Produce, Api::AddPartitionsToTxn, Api::AddOffsetsToTxn, Api::TxnOffsetCommit, Api::EndTxn];
        for api in apis {
            let abortable = Fault::error(ErrorCode::TRANSACTION_ABORTABLE.get());
            let faults = [Fault::cut(), Fault::cut_reply()].into_iter();
            for fault in faults.chain((api != Api::EndTxn).then_some(abortable)) {
                rig.cluster.inject(fault.api(api).probability(0.1));
            }
        }
        pipeline(&mut input, &mut output).await.unwrap();
        assert_eq!((rig.visible(0), rig.offset()), ((0..300).collect(), Some(300)));
        assert!(rig.cluster.records("out", 0).len() > 300, "nothing was aborted");
    }
}

impl Rig {
    /// Finishes record 0 without committing it, and leaves record 1 in a transaction whose EndTxn is held.
    async fn committing(
        &self,
        input: &mut Merged,
        output: &mut TransactionalProducer,
    ) -> testkit::Injected {
        next(input).await.1.done();
        let held = self.cluster.inject(Fault::hold().api(Api::EndTxn));
        timeout(ms(100), with_copied_record(input, output).await.commit()).await.unwrap_err();
        assert_eq!((held.hits(), self.offset()), (1, None));
        held
    }

    /// Takes `in` from its owner, for the other member.
    async fn hand_over(&self) {
        self.cluster.until(|cluster| cluster.members(GROUP).len() == 2).await;
        let members = self.cluster.members(GROUP);
        let new_owner = members.iter().find(|member| member.partitions().is_empty()).unwrap();
        self.cluster.reassign(GROUP, "in", 0, new_owner.id());
    }
}
