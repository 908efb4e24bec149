//! Acks that wait for a transaction's records.

use tidegate::TopicPartition;

use super::*;

/// The next Ack of `input`, waiting for a copy of its record in `transaction`.
async fn copy(input: &mut Merged, transaction: &Transaction<'_>) -> Ack {
    let (number, mut ack) = next(input).await;
    ack.after(transaction.send(numbered(0, number)).await.unwrap());
    ack
}

under_both_versions! {
    async fn an_ack_after_a_transactions_record_finishes_only_if_that_commits(rig: Rig) {
        let (mut input, mut output) = (rig.input(1).await, rig.output().await);
        let transaction = output.begin().await.unwrap();
        copy(&mut input, &transaction).await.done();
        sleep(secs(5)).await;
        transaction.abort().await.unwrap();
        assert_eq!(kind(timeout(secs(5), input.recv()).await.unwrap()), ErrorKind::Unacknowledged);
        assert_eq!(rig.offset(), Some(0));

        input.rewind(&TopicPartition::new("in", 0)).unwrap();
        let transaction = output.begin().await.unwrap();
        copy(&mut input, &transaction).await.done();
        transaction.commit().await.unwrap();
        input.commit().await.unwrap();
        assert_eq!((rig.visible(0), rig.offset()), (vec![0], Some(1)));
    }

    async fn a_delivery_that_outlives_its_aborted_transaction_fails_its_ack(rig: Rig) {
        let (mut input, mut output) = (rig.input(2).await, rig.output().await);
        let transaction = output.begin().await.unwrap();
        let delivery = transaction.send(numbered(0, 0)).await.unwrap();
        sleep(secs(1)).await;
        drop(transaction);
        write(&mut output, 1).await.unwrap();
        let (_, mut ack) = next(&mut input).await;
        ack.after(delivery);
        ack.done();
        assert_eq!(kind(input.recv().await), ErrorKind::Unacknowledged);
    }

    async fn acks_that_wait_for_a_transaction_take_no_room_in_the_window(rig: Rig) {
        let mut input = rig.consumer(50).ack_window(4).build().await.unwrap().merged();
        let mut output = rig.output().await;
        let transaction = output.begin().await.unwrap();
        for _ in 0..50 {
            timeout(secs(5), copy(&mut input, &transaction)).await.unwrap().done();
        }
        transaction.commit().await.unwrap();
        input.commit().await.unwrap();
        assert_eq!(rig.offset(), Some(50));
    }

    async fn acks_that_wait_for_a_transaction_do_not_keep_it_from_committing(rig: Rig) {
        let (mut input, mut output) = (rig.input(3).await, rig.output().await);
        for commits in [false, true] {
            let mut transaction = output.begin().await.unwrap();
            copy(&mut input, &transaction).await.done();
            let included = copy(&mut input, &transaction).await;
            transaction.include(included);
            copy(&mut input, &transaction).await.done();
            sleep(secs(5)).await;
            assert_eq!(rig.offset(), Some(0));
            if commits { transaction.commit().await } else { transaction.abort().await }.unwrap();
        }
        input.commit().await.unwrap();
        assert_eq!((rig.visible(0), rig.offset()), (vec![0, 1, 2], Some(3)));
    }
}
