//! Futures that are dropped.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use super::*;

/// Drops `future` at its `waits`th wait, after the background has had `late` to move on.
async fn cancel_at_wait<T>(
    waits: u32,
    late: Duration,
    future: impl Future<Output = T>,
) -> Option<T> {
    let (mut future, mut left) = (pin!(future), waits);
    let output = poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Pending if left > 1 => {
            left -= 1;
            Poll::Pending
        }
        Poll::Pending => Poll::Ready(None),
        ready => ready.map(Some),
    })
    .await;
    sleep(late).await;
    output
}

under_both_versions! {
    async fn a_pipeline_that_is_dropped_at_any_wait_loses_and_repeats_nothing(rig: Rig) {
        for broker in 1..=3 {
            rig.cluster.set_latency(broker, ms(4));
        }
        let mut input = rig.input(0).await;
        let mut output = rig.client.transactional(ID).buffer_bytes(1024).build().await.unwrap();
        let mut total = 0;
        for (waits, late) in (1..).flat_map(|waits| [(waits, ms(0)), (waits, ms(9))]) {
            for _ in 0..4 {
                rig.cluster.append("in", 0, [testkit::Record::new(format!("{total:200}"))]);
                total += 1;
            }
            let run = timeout(secs(1), resumable(&mut input, &mut output));
            let ran_through = cancel_at_wait(waits, late, run).await.is_some();
            timeout(secs(1), resumable(&mut input, &mut output)).await.unwrap_err();
            assert_eq!((rig.visible(0), rig.offset()), ((0..total).collect(), Some(total.into())));
            if ran_through {
                assert!(waits > 8, "the pipeline waited only {waits} times");
                return;
            }
        }
    }

    async fn a_commit_goes_on_once_polled_and_aborts_if_it_never_was(rig: Rig) {
        let mut output = rig.output().await;
        drop(with_record(&mut output, 1).await.commit());
        assert_eq!(kind(output.verdict().await), ErrorKind::Aborted);

        rig.cluster.inject(Fault::delay(secs(5)).api(Api::EndTxn));
        assert!(cancel_at_wait(1, ms(0), with_record(&mut output, 2).await.commit()).await.is_none());
        let transaction = output.begin().await.unwrap();
        assert_eq!(rig.visible(0), [2]);

        transaction.send(numbered(0, 3)).await.unwrap();
        assert!(cancel_at_wait(1, ms(0), transaction.commit()).await.is_none());
        drop(output);
        rig.client.close().await.unwrap();
        assert_eq!(rig.visible(0), [2, 3]);
    }

    async fn a_failed_commit_that_nobody_has_heard_of_fails_close(rig: Rig) {
        for (is_asked, late) in [(false, ms(0)), (false, secs(5)), (true, secs(5))] {
            let client = connect(&rig.cluster).await;
            let mut output = client.transactional(ID).build().await.unwrap();
            let transaction = with_record(&mut output, 1).await;
            let fenced = rig.refuse(Api::EndTxn, ErrorCode::PRODUCER_FENCED, usize::MAX);
            assert!(cancel_at_wait(1, late, transaction.commit()).await.is_none());
            if is_asked {
                assert_eq!(kind(output.verdict().await), ErrorKind::Fenced);
            }
            drop(output);
            sleep(late).await;
            let closed = client.close().await.err().map(|error| (error.kind(), error.code()));
            let undone = (ErrorKind::Incomplete, Some(ErrorCode::PRODUCER_FENCED));
            assert_eq!(closed, (!is_asked).then_some(undone));
            fenced.release();
        }
    }

    async fn a_begin_that_closing_cuts_short_leaves_the_outcome_to_close(rig: Rig) {
        let mut output = rig.output().await;
        rig.cluster.inject(Fault::delay(secs(2)).api(Api::EndTxn));
        rig.refuse(Api::EndTxn, ErrorCode::PRODUCER_FENCED, 1);
        cancel_at_wait(1, secs(1), with_record(&mut output, 1).await.commit()).await;
        let (closed, begun) = tokio::join!(rig.client.close(), output.begin());
        assert_eq!((kind(closed), kind(begun)), (ErrorKind::Incomplete, ErrorKind::Closed));
    }

    async fn a_transaction_that_is_leaked_is_aborted_by_the_next(rig: Rig) {
        let mut output = rig.output().await;
        std::mem::forget(output.begin().await.unwrap());
        std::mem::forget(with_record(&mut output, 1).await);
        write(&mut output, 2).await.unwrap();
        assert_eq!(rig.visible(0), [2]);
    }

    async fn an_abort_or_a_build_that_is_dropped_leaves_nothing_open(rig: Rig) {
        for broker in 1..=3 {
            rig.cluster.set_latency(broker, ms(4));
        }
        for waits in 1..6 {
            cancel_at_wait(waits, ms(0), rig.output()).await;
            sleep(secs(1)).await;
            let mut output = rig.output().await;
            cancel_at_wait(waits, ms(0), with_record(&mut output, 1).await.abort()).await;
            drop(output);
            sleep(secs(1)).await;
            assert!(!rig.cluster.in_transaction(ID) && rig.client.stats().producers().is_empty());
        }
        assert!(rig.visible(0).is_empty());
    }
}

/// The pipeline, for a caller that may drop it: it holds no Ack outside a transaction while it waits.
async fn resumable(input: &mut Merged, output: &mut TransactionalProducer) {
    loop {
        let mut transaction = output.begin().await.unwrap();
        let (batch, ack) = input.recv_batch(Limit::default().records(3)).await.unwrap().unwrap();
        transaction.include(ack);
        for message in &batch {
            transaction.send(Record::to("out").partition(0).value(message.value())).await.unwrap();
        }
        transaction.commit().await.unwrap();
    }
}

#[test]
fn handles_and_futures_can_move_between_threads() {
    fn is_send(_: impl Send) {}
    let _ = |mut input: Merged, mut output: TransactionalProducer, client: Client| {
        is_send(client.transactional(ID).build());
        is_send(async move { pipeline(&mut input, &mut output).await });
    };
}
