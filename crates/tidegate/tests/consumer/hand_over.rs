use anyhow::{Context, Result};
use futures_util::future::{Either, select};
use tidegate::consumer::{Ack, Assignor, Consumer, Ending, Partition, Protocol};
use tidegate::{End, ErrorKind};
use tidegate_testkit::{Api, Fault};
use tokio::time::Instant;

use crate::support::*;

under_both_protocols!(
    a_hand_over_stops_delivery_and_waits_for_the_acks_and_the_handle,
    a_dropped_ack_leaves_its_record_to_the_next_owner,
    the_revoke_timeout_bounds_the_wait_and_a_late_ack_commits_nothing,
    a_merge_hands_over_without_being_polled,
    a_partition_that_was_never_taken_is_handed_over,
    a_dropped_partition_is_offered_again_from_its_finished_prefix,
    offers_that_are_dropped_back_off,
    a_look_up_outlasts_a_rebalance,
    each_partition_gets_a_task_and_a_handlers_error_ends_them_all,
);

/// A member that owned both partitions, has received three records of each, and is losing one.
struct HandOver {
    consumer: Consumer,
    moving: Partition,
    acks: [Ack; 3],
    _staying: (Partition, [Ack; 3]),
    second: Rig,
    newcomer: Consumer,
}

async fn hand_over(rig: &Rig) -> Result<HandOver> {
    let (mut consumer, mut one) = single(rig.builder(TWO)).await?;
    let mut other = resume(&mut consumer).await?;
    let sides = ((acks(&mut one).await?, one), (acks(&mut other).await?, other));
    let second = rig.second().await?;
    let newcomer = second.builder(TWO).build().await?;

    let leases = (sides.0.1.lease(), sides.1.1.lease());
    let ((acks, moving), (kept, staying)) =
        match select(Box::pin(leases.0.ended()), Box::pin(leases.1.ended())).await {
            Either::Left(_) => sides,
            Either::Right(_) => (sides.1, sides.0),
        };
    Ok(HandOver { consumer, moving, acks, _staying: (staying, kept), second, newcomer })
}

async fn first_offset(consumer: &mut Consumer) -> Result<i64> {
    Ok(next(&mut resume(consumer).await?).await?.0)
}

async fn a_hand_over_stops_delivery_and_waits_for_the_acks_and_the_handle(rig: Rig) -> Result<()> {
    let mut it = hand_over(&rig).await?;
    assert_eq!(it.moving.lease().ending(), Some(Ending::Revoked));
    assert!(it.moving.recv().await?.is_none(), "seven more records were buffered");
    assert!(waits(it.newcomer.next()).await);
    it.acks.into_iter().for_each(Ack::done);
    assert!(waits(it.newcomer.next()).await);
    drop(it.moving);
    assert_eq!(first_offset(&mut it.newcomer).await?, 3);

    let stats = rig.membership();
    assert_eq!(
        (stats.hand_overs(), stats.longest_hand_over().as_secs(), stats.losses()),
        (1, 20, 0)
    );
    Ok(())
}

async fn a_dropped_ack_leaves_its_record_to_the_next_owner(rig: Rig) -> Result<()> {
    let mut it = hand_over(&rig).await?;
    let ([first, second, third], start) = (it.acks, Instant::now());
    drop(second);
    assert!(it.moving.recv().await?.is_none());
    drop(it.moving);
    first.done();
    third.done();
    assert_eq!(first_offset(&mut it.newcomer).await?, 1);
    assert!(start.elapsed() < secs(5), "the hand-over waited for an Ack that could not come");
    Ok(())
}

async fn the_revoke_timeout_bounds_the_wait_and_a_late_ack_commits_nothing(rig: Rig) -> Result<()> {
    let mut it = hand_over(&rig).await?;
    let ([first, late, later], start) = (it.acks, Instant::now());
    first.done();
    assert_eq!(first_offset(&mut it.newcomer).await?, 1);
    assert!((secs(30)..secs(35)).contains(&start.elapsed()));
    assert_eq!(it.moving.lease().ending(), Some(Ending::Lost));

    drop((it.newcomer, it.second));
    let mut back = resume(&mut it.consumer).await?;
    late.done();
    later.done();
    pass(secs(10)).await;
    assert_eq!(rig.committed(TWO, back.topic_partition().partition()), Some(1));
    assert!(it.moving.recv().await?.is_none(), "the old stream came back to life");
    assert_eq!(next(&mut back).await?.0, 1);
    Ok(())
}

async fn a_merge_hands_over_without_being_polled(rig: Rig) -> Result<()> {
    let mut input = rig.builder(TWO).build().await?.merged();
    let mut held = Vec::new();
    while held.len() < 20 {
        held.extend(input.recv().await?.map(|(_, ack)| ack));
    }
    let mut newcomer = rig.second().await?.builder(TWO).build().await?;
    assert!(waits(newcomer.next()).await);
    assert_eq!(held.iter().filter(|ack| ack.lease().ending().is_some()).count(), 10);

    held.into_iter().for_each(Ack::done);
    let start = Instant::now();
    let assigned = newcomer.next().await?.context("ended")?;
    assert_eq!(assigned.committed().map(|it| it.offset()), Some(10));
    assert!(start.elapsed() < secs(5));
    assert!(waits(input.recv()).await, "a merge ends only when the client stops");
    Ok(())
}

async fn a_partition_that_was_never_taken_is_handed_over(rig: Rig) -> Result<()> {
    let mut consumer = rig.builder(TWO).build().await?;
    pass(secs(10)).await;
    let mut newcomer = rig.second().await?.builder(TWO).build().await?;
    let start = Instant::now();
    let moved = resume(&mut newcomer).await?;
    assert!(start.elapsed() < secs(10));
    let kept = resume(&mut consumer).await?;
    assert_ne!(kept.topic_partition(), moved.topic_partition());
    assert!(waits(consumer.next()).await);
    Ok(())
}

async fn a_dropped_partition_is_offered_again_from_its_finished_prefix(rig: Rig) -> Result<()> {
    let (mut consumer, mut partition) = rig.single().await?;
    let [first, second, third] = acks(&mut partition).await?;
    first.done();
    drop((partition, third));
    assert!(waits(consumer.next()).await, "work of the old stream is still going on");
    second.done();
    assert_eq!(first_offset(&mut consumer).await?, 2);
    assert_eq!(rig.membership().rebalances(), 1);
    Ok(())
}

async fn offers_that_are_dropped_back_off(rig: Rig) -> Result<()> {
    let mut consumer = rig.builder(ONE).build().await?;
    let (start, mut offers) = (Instant::now(), 0);
    while start.elapsed() < secs(60) && offers < 1000 {
        offers += usize::from(consumer.next().await?.is_some());
    }
    assert!((30..120).contains(&offers), "{offers} offers in a minute");
    Ok(())
}

async fn a_look_up_outlasts_a_rebalance(rig: Rig) -> Result<()> {
    (0..2).for_each(|partition| rig.cluster.set_committed_offset(GROUP, TWO, partition, 4));
    let unstable = refusal(Api::OffsetFetch, tidegate::ErrorCode::UNSTABLE_OFFSET_COMMIT);
    let unstable = rig.cluster.inject(unstable.client_id("first").topic(TWO));
    let mut consumer = rig.builder(TWO).build().await?;
    unstable.hit(1).await;
    let mut newcomer = rig.second().await?.builder(TWO).build().await?;
    assert_eq!(first_offset(&mut newcomer).await?, 4);
    unstable.release();
    assert_eq!(first_offset(&mut consumer).await?, 4);
    Ok(())
}

async fn each_partition_gets_a_task_and_a_handlers_error_ends_them_all(rig: Rig) -> Result<()> {
    let handle = |poison| {
        move |mut partition: Partition| async move {
            while let Some((message, ack)) = partition.recv().await? {
                if (message.partition(), message.offset()) == poison {
                    return Err("poison".into());
                }
                ack.done();
            }
            Ok(())
        }
    };
    let failing =
        rig.builder(TWO).build().await?.for_each_partition(handle((1, 6))).await.unwrap_err();
    assert_eq!(failing.kind(), ErrorKind::Handler);
    pass(secs(10)).await;
    assert_eq!(rig.committed(TWO, 1), Some(6));

    rig.builder(TWO).until(End::Latest).build().await?.for_each_partition(handle((9, 9))).await?;
    pass(secs(10)).await;
    assert_eq!([0, 1].map(|it| rig.committed(TWO, it)), [Some(10); 2]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn an_eager_member_commits_everything_before_it_rejoins() -> Result<()> {
    run(Protocol::Classic, async |rig| {
        let (mut consumer, mut partition) =
            single(rig.builder(ONE).assignor(Assignor::Range)).await?;
        let [ack] = acks(&mut partition).await?;
        let slow = Fault::delay(secs(2)).api(Api::OffsetCommit);
        rig.cluster.inject(slow);
        rig.cluster.rebalance(GROUP);
        assert_eq!(partition.lease().ended().await, Ending::Revoked);
        drop(partition);
        ack.done();
        assert_eq!(first_offset(&mut consumer).await?, 1);
        Ok(())
    })
    .await
}
