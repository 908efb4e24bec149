use anyhow::{Context, Result};
use tidegate::consumer::Ending;
use tidegate::{ErrorCode, ErrorKind, Record};
use tidegate_testkit::{Api, Fault};
use tokio::time::Instant;

use crate::support::*;

under_both_protocols!(
    stop_ends_every_receive_and_lets_work_in_hand_finish,
    close_waits_for_deliveries_and_not_for_handles,
    close_keeps_its_deadline_and_names_what_was_left,
    close_reports_an_output_that_failed_after_the_last_receive,
    close_reports_a_commit_that_could_not_be_made,
    an_ack_dropped_after_stop_is_left_to_the_next_owner,
    dropping_the_last_handle_commits_and_leaves,
);

async fn stop_ends_every_receive_and_lets_work_in_hand_finish(rig: Rig) -> Result<()> {
    let (mut consumer, mut partition) = rig.single().await?;
    let [ack] = acks(&mut partition).await?;
    let (offered, ()) = tokio::join!(consumer.next(), async { rig.client.stop(secs(20)) });
    assert!(offered?.is_none() && partition.recv().await?.is_none());
    assert_eq!(partition.lease().ended().await, Ending::Stopped);

    pass(secs(10)).await;
    assert_eq!(rig.cluster.members(GROUP).len(), 1);
    ack.done();
    pass(secs(1)).await;
    assert_eq!((rig.committed(ONE, 0), rig.cluster.members(GROUP).len()), (Some(1), 0));
    partition.commit().await?;
    Ok(rig.client.close().await?)
}

async fn close_waits_for_deliveries_and_not_for_handles(rig: Rig) -> Result<()> {
    let output = rig.client.producer().build().await?;
    let (_consumer, mut partition) = rig.single().await?;
    rig.cluster.inject(Fault::delay(secs(3)).api(Api::Produce));
    let [mut ack] = acks(&mut partition).await?;
    ack.after(output.send(Record::to(OUT).value("copy")).await?);
    ack.done();

    let start = Instant::now();
    rig.client.close().await?;
    assert_eq!((start.elapsed().as_secs(), rig.committed(ONE, 0)), (3, Some(1)));
    Ok(())
}

async fn close_keeps_its_deadline_and_names_what_was_left(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    finish::<4>(&mut partition).await?;
    let _stuck = acks::<1>(&mut partition).await?;
    let start = Instant::now();
    rig.client.stop(secs(8));
    let error = rig.client.close().await.unwrap_err();
    assert!((secs(6)..=secs(8)).contains(&start.elapsed()));
    assert_eq!((error.kind(), error.offset()), (ErrorKind::Incomplete, Some(4)), "{error}");
    assert_eq!((rig.committed(ONE, 0), rig.cluster.members(GROUP).len()), (Some(4), 0));
    Ok(())
}

async fn close_reports_an_output_that_failed_after_the_last_receive(rig: Rig) -> Result<()> {
    let output = rig.client.producer().build().await?;
    let mut input = rig.builder(ONE).build().await?.merged();
    rig.cluster.inject(refusal(Api::Produce, ErrorCode::INVALID_RECORD));
    let (_, mut ack) = input.recv().await?.context("ended")?;
    rig.client.stop(secs(10));
    assert!(input.recv().await?.is_none());
    ack.after(output.send(Record::to(OUT).value("copy")).await?);
    ack.done();

    let error = rig.client.close().await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::INVALID_RECORD), "{error}");
    assert_eq!(rig.committed(ONE, 0), Some(0));
    Ok(())
}

async fn close_reports_a_commit_that_could_not_be_made(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    finish::<1>(&mut partition).await?;
    (1..=3).for_each(|broker| rig.cluster.pause_broker(broker));
    let start = Instant::now();
    rig.client.stop(secs(8));
    let error = rig.client.close().await.unwrap_err();
    assert!(start.elapsed() <= secs(8));
    assert!(error.to_string().contains("one[0] was not committed"), "{error}");
    Ok(())
}

async fn an_ack_dropped_after_stop_is_left_to_the_next_owner(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    let [first, second] = acks(&mut partition).await?;
    rig.client.stop(secs(0));
    first.done();
    drop(second);
    rig.client.close().await?;
    assert_eq!(rig.committed(ONE, 0), Some(1));
    Ok(())
}

async fn dropping_the_last_handle_commits_and_leaves(rig: Rig) -> Result<()> {
    let Rig { cluster, client, .. } = &rig;
    let (consumer, mut partition) = rig.single().await?;
    drop(consumer);
    pass(secs(10)).await;
    let [ack] = acks(&mut partition).await?;
    drop(partition);
    pass(secs(5)).await;
    assert_eq!(cluster.members(GROUP).len(), 1);

    ack.done();
    pass(secs(1)).await;
    assert_eq!((rig.committed(ONE, 0), cluster.members(GROUP).len()), (Some(1), 0));
    let stats = client.stats();
    assert!(stats.groups().is_empty() && stats.inputs().is_empty(), "a task lives on");
    Ok(())
}
