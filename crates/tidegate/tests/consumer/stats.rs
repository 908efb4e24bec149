use anyhow::{Context, Result};
use tidegate::Record;
use tidegate::stats::{Event, InputPartitionStats, InputWait};
use tidegate_testkit::{Api, Fault};

use crate::support::*;

under_both_protocols!(
    each_wait_is_reported_when_it_is_provoked,
    a_partition_shows_its_commit_and_its_oldest_unfinished_record,
    gains_hand_overs_and_losses_are_events,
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
