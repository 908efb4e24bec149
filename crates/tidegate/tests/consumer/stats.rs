use anyhow::{Context, Result};
use tidegate::consumer::Assignor;
use tidegate::stats::{Event, InputPartitionStats, InputWait};
use tidegate::{ErrorCode, ErrorKind, Record};
use tidegate_testkit::{Api, Fault};

use crate::support::*;

under_both_protocols!(
    each_wait_is_reported_when_it_is_provoked,
    a_partition_shows_its_commit_and_its_oldest_unfinished_record,
    gains_hand_overs_and_losses_are_events,
    an_offer_that_is_not_taken_is_a_stall,
    a_partition_is_listed_with_its_unfinished_work_through_a_hand_over_and_a_stop,
    a_failing_commit_and_a_dropped_ack_are_the_partitions_last_error,
    a_merge_knows_its_lag_only_while_it_reads_all_that_it_owns,
    a_partition_that_has_ended_or_failed_is_not_caught_up,
);

fn row(rig: &Rig) -> InputPartitionStats {
    rig.client.stats().inputs()[0].partitions()[0].clone()
}

async fn each_wait_is_reported_when_it_is_provoked(rig: Rig) -> Result<()> {
    let output = rig.client.producer().build().await?;
    let look_up = rig.cluster.inject(Fault::hold().api(Api::OffsetFetch));
    let mut consumer = rig.builder(ONE).ack_window(1).stall_timeout(secs(12)).build().await?;
    look_up.hit(1).await;
    assert_eq!(row(&rig).waiting_on(), Some(InputWait::Rebalance));
    look_up.release();

    let mut partition = resume(&mut consumer).await?;
    let [mut ack] = acks(&mut partition).await?;
    assert!(waits(partition.recv()).await);
    assert_eq!(row(&rig).waiting_on(), Some(InputWait::AckWindow));

    let produce = rig.cluster.inject(Fault::hold().api(Api::Produce));
    ack.after(output.send(Record::to(OUT).value("copy")).await?);
    assert!(tokio::join!(waits(partition.recv()), async { ack.done() }).0);
    assert_eq!((row(&rig).waiting_on(), row(&rig).is_stalled()), (Some(InputWait::Output), true));

    produce.release();
    finish::<1>(&mut partition).await?;
    pass(secs(1)).await;
    assert_eq!(
        (row(&rig).waiting_on(), row(&rig).is_stalled()),
        (Some(InputWait::Application), false)
    );
    for reason in [InputWait::AckWindow, InputWait::Output] {
        assert_eq!(row(&rig).waited(reason).as_secs(), 10, "{reason}");
    }
    Ok(())
}

async fn a_partition_shows_its_commit_and_its_oldest_unfinished_record(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    finish::<3>(&mut partition).await?;
    let [oldest, younger] = acks(&mut partition).await?;
    younger.done();
    pass(secs(30)).await;
    let (offset, age) = row(&rig).oldest_unfinished().context("nothing is unfinished")?;
    assert_eq!((row(&rig).committed(), offset), (Some(3), 3));
    assert!((secs(28)..=secs(30)).contains(&age), "{age:?}");

    oldest.done();
    partition.commit().await?;
    assert_eq!((row(&rig).committed(), row(&rig).oldest_unfinished()), (Some(5), None));
    let table = rig.client.stats().to_string();
    assert!(
        table.contains("partitions 1, rebalances 1") && table.contains("commits 2 (0 failed)"),
        "{table}"
    );
    Ok(())
}

async fn gains_hand_overs_and_losses_are_events(rig: Rig) -> Result<()> {
    let mut events = rig.client.events();
    let mut change = async || loop {
        if let Some(Event::AssignmentChanged { gained, revoked, lost, .. }) = events.recv().await {
            break [gained.len(), revoked.len(), lost.len()];
        }
    };
    let _input = rig.builder(TWO).build().await?.merged();
    assert_eq!(change().await, [2, 0, 0]);
    let _newcomer = single(rig.second().await?.builder(TWO)).await?;
    assert_eq!(change().await, [0, 1, 0]);
    rig.cluster.evict_member(GROUP, rig.membership().member_id());
    assert_eq!(change().await, [0, 0, 1]);
    Ok(())
}

async fn an_offer_that_is_not_taken_is_a_stall(rig: Rig) -> Result<()> {
    let builder = rig.builder(ONE).stall_timeout(secs(20));
    let mut consumer = builder.clone().build().await?;
    pass(secs(15)).await;
    assert!(!row(&rig).is_stalled());
    pass(secs(15)).await;
    assert_eq!((row(&rig).is_stalled(), row(&rig).lag()), (true, None));
    assert!(rig.client.stats().to_string().contains("lag unknown"));
    let partition = resume(&mut consumer).await?;
    assert!(!row(&rig).is_stalled());
    drop((consumer, partition));

    let mut consumer = builder.leave_when_stalled(true).build().await?;
    pass(secs(40)).await;
    assert!(rig.cluster.members(GROUP).is_empty());
    assert_eq!(consumer.next().await.unwrap_err().kind(), ErrorKind::Timeout);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_consumer_that_hangs_through_an_eager_rebalance_still_leaves() -> Result<()> {
    run(tidegate::consumer::Protocol::Classic, async |rig| {
        let builder = rig.builder(ONE).assignor(Assignor::Range).stall_timeout(secs(20));
        let mut input = builder.leave_when_stalled(true).build().await?.merged();
        input.recv().await?.context("ended")?.1.done();
        rig.cluster.rebalance(GROUP);
        pass(secs(40)).await;
        assert!(rig.cluster.members(GROUP).is_empty());
        assert_eq!(input.recv().await.unwrap_err().kind(), ErrorKind::Timeout);
        Ok(())
    })
    .await
}

async fn a_partition_is_listed_with_its_unfinished_work_through_a_hand_over_and_a_stop(
    rig: Rig,
) -> Result<()> {
    let mut consumer = rig.builder(TWO).build().await?;
    let mut partitions = [resume(&mut consumer).await?, resume(&mut consumer).await?];
    let _unfinished = [next(&mut partitions[0]).await?, next(&mut partitions[1]).await?];
    let _newcomer = rig.second().await?.builder(TWO).build().await?;
    pass(secs(15)).await;
    let rows = || rig.client.stats().inputs()[0].partitions().to_vec();
    let ending = rows().into_iter().find(|row| row.waiting_on() == Some(InputWait::Rebalance));
    let ending = ending.context("no partition is being handed over")?;
    assert_eq!((ending.oldest_unfinished().map(|it| it.0), ending.lag()), (Some(0), None));
    assert!(ending.waited(InputWait::Rebalance) > secs(5));

    rig.client.stop(secs(10));
    pass(secs(1)).await;
    let unfinished = rows().into_iter().map(|row| row.oldest_unfinished().map(|it| it.0));
    assert_eq!(Vec::from_iter(unfinished), [Some(0); 2]);
    Ok(())
}

async fn a_failing_commit_and_a_dropped_ack_are_the_partitions_last_error(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    let fault = rig.cluster.inject(refusal(Api::OffsetCommit, ErrorCode::REQUEST_TIMED_OUT));
    finish::<1>(&mut partition).await?;
    pass(secs(5)).await;
    assert!(row(&rig).last_error().is_some_and(|error| error.contains("cannot commit")));
    fault.release();
    partition.commit().await?;
    assert_eq!(row(&rig).last_error(), None);
    drop(next(&mut partition).await?);
    assert!(row(&rig).last_error().is_some_and(|error| error.contains("Ack was dropped")));
    Ok(())
}

async fn a_merge_knows_its_lag_only_while_it_reads_all_that_it_owns(rig: Rig) -> Result<()> {
    let pending = refusal(Api::OffsetFetch, ErrorCode::UNSTABLE_OFFSET_COMMIT).partition(TWO, 1);
    let pending = rig.cluster.inject(pending);
    let mut input = rig.builder(TWO).build().await?.merged();
    assert_eq!(input.lag(), None);
    for _ in 0..10 {
        input.recv().await?.context("ended")?.1.done();
    }
    assert_eq!(input.lag(), None);
    pending.release();
    input.recv().await?.context("ended")?.1.done();
    assert_eq!(input.lag(), Some(9));
    rig.client.stop(secs(10));
    assert!(input.recv().await?.is_none());
    assert_eq!(input.lag(), None);
    Ok(())
}

async fn a_partition_that_has_ended_or_failed_is_not_caught_up(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    finish::<9>(&mut partition).await?;
    let [last] = acks(&mut partition).await?;
    assert_eq!((partition.is_caught_up(), partition.lag()), (true, Some(0)));
    drop(last);
    assert!(!partition.is_caught_up());
    partition.rewind();
    finish::<1>(&mut partition).await?;
    rig.client.stop(secs(10));
    assert_eq!((partition.is_caught_up(), partition.lag()), (false, None));
    Ok(())
}
