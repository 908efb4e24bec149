use anyhow::{Context, Result};
use futures_util::StreamExt;
use tidegate::consumer::Ack;
use tidegate::{ErrorCode, ErrorKind, Limit, Position, Record, TopicPartition};
use tidegate_testkit::{Api, Fault};
use tokio::time::{Instant, timeout};

use crate::support::*;

under_both_protocols!(
    only_the_finished_prefix_is_committed,
    a_batch_is_one_ack,
    a_full_window_holds_up_its_own_partition_alone,
    a_dropped_ack_wakes_and_fails_the_receive_until_a_seek,
    a_seek_voids_outstanding_acks,
    a_seek_leaves_an_unreported_failure_to_the_producer,
    a_failure_that_was_received_and_rewound_is_not_reported_again,
    a_rewind_goes_back_past_the_failure_to_the_oldest_unfinished_record,
    an_ack_waits_for_all_its_deliveries,
    a_failed_delivery_is_noticed_behind_a_slow_one,
    markers_and_aborted_records_are_committed_over,
    cancelled_receives_lose_nothing,
);

async fn only_the_finished_prefix_is_committed(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    let [first, second, third, _fourth] = acks(&mut partition).await?;
    tokio::spawn(async { third.done() }).await?;
    assert_eq!(rig.settled_commit().await, Some(0));
    first.done();
    assert_eq!(rig.settled_commit().await, Some(1));
    second.done();
    assert_eq!(rig.settled_commit().await, Some(3));
    Ok(())
}

async fn a_batch_is_one_ack(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = single(rig.builder(ONE).ack_window(1)).await?;
    let (batch, ack) =
        partition.recv_batch(Limit::default().records(4)).await?.context("no batch")?;
    assert_eq!(batch.len(), 4);
    assert!(waits(partition.recv()).await);
    ack.done();
    assert_eq!(rig.settled_commit().await, Some(4));
    assert_eq!(partition.next().await.context("no record")??.0.offset(), 4);
    Ok(())
}

async fn a_full_window_holds_up_its_own_partition_alone(rig: Rig) -> Result<()> {
    let mut input = rig.builder(TWO).ack_window(3).build().await?.merged();
    let (mut held, mut finished) = (Vec::new(), 0);
    while let Ok(received) = timeout(secs(10), input.recv()).await {
        match received?.context("ended")? {
            (message, ack) if message.partition() == 0 => held.push(ack),
            (_, ack) => (_, finished) = (ack.done(), finished + 1),
        }
    }
    assert_eq!((held.len(), finished), (3, 10));

    held.remove(1).done();
    assert!(waits(input.recv()).await, "the window counts from the oldest unfinished Ack");
    let (received, ()) = tokio::join!(input.recv(), async { held.remove(0).done() });
    assert_eq!(received?.context("ended")?.0.offset(), 3);
    Ok(())
}

async fn a_dropped_ack_wakes_and_fails_the_receive_until_a_seek(rig: Rig) -> Result<()> {
    let mut input = rig.builder(ONE).build().await?.merged();
    let mut all = Vec::new();
    while all.len() < 10 {
        all.extend(input.recv().await?.map(|(_, ack)| ack));
    }
    let doomed = all.remove(4);
    all.into_iter().for_each(Ack::done);
    tokio::spawn(async {
        pass(secs(1)).await;
        drop(doomed);
    });

    for _ in 0..2 {
        let error = input.recv().await.unwrap_err();
        assert_eq!((error.kind(), error.offset()), (ErrorKind::Unacknowledged, Some(4)));
        assert!(error.to_string().contains("offset 4 of one[0]"), "{error}");
    }
    assert_eq!(rig.settled_commit().await, Some(4));
    input.rewind(&TopicPartition::new(ONE, 0))?;
    assert_eq!(input.recv().await?.context("ended")?.0.offset(), 4);

    let stranger = input.seek(&TopicPartition::new(TWO, 0), Position::new(0));
    assert_eq!(stranger.unwrap_err().kind(), ErrorKind::Revoked);
    Ok(())
}

async fn a_seek_voids_outstanding_acks(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    finish::<5>(&mut partition).await?;
    let [finished, dropped] = acks(&mut partition).await?;
    assert_eq!(rig.settled_commit().await, Some(5));

    partition.seek(Position::new(2));
    let (offset, _pending) = next(&mut partition).await?;
    finished.done();
    drop(dropped);
    assert_eq!((offset, rig.settled_commit().await), (2, Some(2)));
    assert_eq!(next(&mut partition).await?.0, 3);
    Ok(())
}

async fn a_rewind_goes_back_past_the_failure_to_the_oldest_unfinished_record(
    rig: Rig,
) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    let [finished, _in_progress, dropped] = acks(&mut partition).await?;
    finished.done();
    drop(dropped);
    assert_eq!(partition.recv().await.unwrap_err().offset(), Some(2));
    partition.rewind();
    assert_eq!(next(&mut partition).await?.0, 1);
    Ok(())
}

async fn an_ack_waits_for_all_its_deliveries(rig: Rig) -> Result<()> {
    let output = rig.client.producer().build().await?;
    let (_consumer, mut partition) = rig.single().await?;
    let hold = rig.cluster.inject(Fault::hold().api(Api::Produce).partition(OUT, 1));
    let [mut ack] = acks(&mut partition).await?;
    for target in 0..2 {
        ack.after(output.send(Record::to(OUT).partition(target).value("copy")).await?);
    }
    ack.done();
    assert_eq!(rig.settled_commit().await, Some(0));
    hold.release();
    assert_eq!(rig.settled_commit().await, Some(1));
    Ok(())
}

async fn a_failed_delivery_is_noticed_behind_a_slow_one(rig: Rig) -> Result<()> {
    let output = rig.client.producer().build().await?;
    let (_consumer, mut partition) = single(rig.builder(ONE).ack_window(2)).await?;
    let slow = rig.cluster.inject(Fault::hold().api(Api::Produce).partition(OUT, 0));
    rig.cluster.inject(refusal(Api::Produce, ErrorCode::INVALID_RECORD).partition(OUT, 1));
    for (target, mut ack) in (0..).zip(acks::<2>(&mut partition).await?) {
        ack.after(output.send(Record::to(OUT).partition(target).value("copy")).await?);
        ack.done();
    }

    let start = Instant::now();
    let error = partition.recv().await.unwrap_err();
    assert!(start.elapsed() < secs(3));
    assert_eq!(
        (error.offset(), error.code()),
        (Some(1), Some(ErrorCode::INVALID_RECORD)),
        "{error}"
    );
    slow.release();
    assert_eq!(rig.settled_commit().await, Some(1));
    Ok(())
}

async fn markers_and_aborted_records_are_committed_over(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    finish::<9>(&mut partition).await?;
    let [last] = acks(&mut partition).await?;
    rig.cluster.append_transactional(ONE, 0, 7, records(3));
    rig.cluster.append_abort(ONE, 0, 7);
    assert!(waits(partition.recv()).await);
    assert_eq!(rig.settled_commit().await, Some(9));
    last.done();
    assert_eq!(rig.settled_commit().await, Some(14));
    Ok(())
}

async fn cancelled_receives_lose_nothing(rig: Rig) -> Result<()> {
    (1..=3).for_each(|broker| rig.cluster.set_latency(broker, secs(1) / 100));
    let mut input = rig.builder(ONE).build().await?.merged();
    let mut offsets = Vec::new();
    while offsets.len() < 10 {
        if let Ok(received) = timeout(secs(1) / 1000, input.recv()).await {
            let (message, ack) = received?.context("ended")?;
            offsets.push(message.offset());
            ack.done();
            let _ = timeout(secs(0), input.commit()).await;
        }
    }
    assert_eq!(offsets, Vec::from_iter(0..10));
    input.commit().await?;
    assert_eq!(rig.committed(ONE, 0), Some(10));
    Ok(())
}

async fn a_seek_leaves_an_unreported_failure_to_the_producer(rig: Rig) -> Result<()> {
    let output = rig.client.producer().build().await?;
    let (_consumer, mut partition) = rig.single().await?;
    rig.cluster.inject(refusal(Api::Produce, ErrorCode::INVALID_RECORD));
    for has_failed_by_the_seek in [false, true] {
        let [mut ack] = acks(&mut partition).await?;
        ack.after(output.send(Record::to(OUT).value("copy")).await?);
        ack.done();
        if has_failed_by_the_seek {
            pass(secs(5)).await;
        }
        partition.seek(Position::new(5));
        pass(secs(5)).await;
        assert_eq!(output.flush().await.unwrap_err().code(), Some(ErrorCode::INVALID_RECORD));
    }
    Ok(())
}

async fn a_failure_that_was_received_and_rewound_is_not_reported_again(rig: Rig) -> Result<()> {
    let output = rig.client.producer().build().await?;
    let (_consumer, mut partition) = rig.single().await?;
    rig.cluster.inject(refusal(Api::Produce, ErrorCode::INVALID_RECORD));
    let [mut ack] = acks(&mut partition).await?;
    ack.after(output.send(Record::to(OUT).value("copy")).await?);
    ack.done();
    pass(secs(5)).await;
    assert_eq!(partition.recv().await.unwrap_err().kind(), ErrorKind::Unacknowledged);
    partition.rewind();
    partition.seek(Position::new(5));
    Ok(output.flush().await?)
}
