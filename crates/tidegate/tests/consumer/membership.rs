use anyhow::{Context, Result};
use tidegate::consumer::{Assignor, Ending, Protocol, Topics};
use tidegate::{ErrorCode, ErrorKind, Start};
use tidegate_testkit::{Api, Cluster, Fault, Release};
use tokio::time::Instant;

use crate::support::*;

under_both_protocols!(
    a_member_that_is_cut_off_loses_its_partitions_when_its_session_ends,
    a_silent_coordinator_is_replaced_within_the_session,
    lost_replies_cost_no_partition,
    an_evicted_member_rejoins,
    a_member_that_reads_nothing_stays,
    leaving_over_a_stall_is_opt_in,
    a_refusal_ends_every_receive_with_its_reason,
    a_pattern_matches_whole_names_as_topics_come_and_go,
);

async fn a_member_that_is_cut_off_loses_its_partitions_when_its_session_ends(
    rig: Rig,
) -> Result<()> {
    let (mut consumer, mut partition) = rig.single().await?;
    let [ack] = acks(&mut partition).await?;
    assert_eq!(rig.settled_commit().await, Some(0));
    let cut = rig.cluster.inject(Fault::cut().api(rig.heartbeat()));
    let start = Instant::now();
    assert_eq!(partition.lease().ended().await, Ending::Lost);
    assert!((secs(40)..=secs(45)).contains(&start.elapsed()), "{:?}", start.elapsed());
    assert!(partition.recv().await?.is_none());

    ack.done();
    cut.release();
    assert_eq!(next(&mut resume(&mut consumer).await?).await?.0, 0);
    Ok(())
}

async fn a_silent_coordinator_is_replaced_within_the_session(rig: Rig) -> Result<()> {
    let (_consumer, partition) = rig.single().await?;
    let old = rig.cluster.group_coordinator(GROUP).context("no coordinator")?;
    rig.cluster.pause_broker(old);
    rig.cluster.move_group_coordinator(GROUP, old % 3 + 1);
    pass(secs(120)).await;
    assert_eq!(partition.lease().ending(), None);
    Ok(())
}

async fn lost_replies_cost_no_partition(rig: Rig) -> Result<()> {
    for api in [rig.heartbeat(), Api::JoinGroup, Api::SyncGroup] {
        rig.cluster.inject(Fault::cut_reply().api(api).client_id("first").probability(0.4));
    }
    let _input = rig.builder(TWO).build().await?.merged();
    let second = rig.second().await?;
    for _ in 0..10 {
        let (newcomer, partition) = single(second.builder(TWO)).await?;
        pass(secs(20)).await;
        assert_eq!(rig.membership().partitions(), 1);
        drop((newcomer, partition));
        pass(secs(20)).await;
        assert_eq!(rig.membership().partitions(), 2);
    }
    assert_eq!(rig.membership().losses(), 0);
    Ok(())
}

async fn an_evicted_member_rejoins(rig: Rig) -> Result<()> {
    let (mut consumer, partition) = rig.single().await?;
    let before = rig.membership();
    rig.cluster.evict_member(GROUP, before.member_id());
    assert_eq!(partition.lease().ended().await, Ending::Lost);
    let _again = resume(&mut consumer).await?;
    let after = rig.membership();
    assert_eq!(after.losses(), 1);
    assert_eq!(after.member_id() == before.member_id(), rig.protocol == Protocol::Consumer);
    Ok(())
}

async fn a_member_that_reads_nothing_stays(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    pass(secs(600)).await;
    assert!(rig.client.stats().inputs()[0].partitions()[0].is_stalled());
    assert_eq!((next(&mut partition).await?.0, rig.membership().rebalances()), (0, 1));
    Ok(())
}

async fn leaving_over_a_stall_is_opt_in(rig: Rig) -> Result<()> {
    let builder = rig.builder(ONE).stall_timeout(secs(20)).leave_when_stalled(true);
    let (mut consumer, mut partition) = single(builder.instance_id("static")).await?;
    finish::<10>(&mut partition).await?;
    assert!(
        tokio::time::timeout(secs(100), partition.recv()).await.is_err(),
        "idle is not stalled"
    );

    rig.cluster.append(ONE, 0, records(1));
    pass(secs(35)).await;
    assert!(rig.cluster.members(GROUP).is_empty());
    let error = consumer.next().await.unwrap_err();
    assert!(error.to_string().contains("one[0] made no progress"), "{error}");
    Ok(())
}

async fn a_refusal_ends_every_receive_with_its_reason(rig: Rig) -> Result<()> {
    let (mut consumer, mut partition) = rig.single().await?;
    finish::<10>(&mut partition).await?;
    partition.commit().await?;
    rig.cluster.inject(refusal(rig.heartbeat(), ErrorCode::GROUP_AUTHORIZATION_FAILED));
    assert_eq!(partition.recv().await.unwrap_err().kind(), ErrorKind::Authorization);
    let error = consumer.next().await.unwrap_err();
    assert!(error.to_string().contains("group `group`"), "{error}");
    Ok(())
}

async fn a_pattern_matches_whole_names_as_topics_come_and_go(rig: Rig) -> Result<()> {
    rig.cluster.create_topic("someone", 4);
    let builder = rig.client.consumer(GROUP, Topics::matching("one|t.o"), Start::Earliest);
    let _input = builder.protocol(rig.protocol).build().await?.merged();
    let after_a_refresh = async || {
        pass(secs(400)).await;
        rig.membership().partitions()
    };
    assert_eq!(after_a_refresh().await, 3);
    rig.cluster.create_topic("too", 5);
    assert_eq!(after_a_refresh().await, 8);
    rig.cluster.delete_topic(TWO);
    assert_eq!(after_a_refresh().await, 6);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn an_old_cluster_gets_the_classic_protocol_unless_the_other_is_insisted_on() -> Result<()> {
    let rig = Rig::on(Cluster::builder().pose_as(Release::Kafka2_1), Protocol::Consumer).await?;
    let error = rig.builder(ONE).build().await?.next().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);

    rig.cluster.set_committed_offset(GROUP, ONE, 0, 3);
    let (_consumer, mut partition) =
        single(rig.client.consumer(GROUP, ONE, Start::Earliest)).await?;
    finish::<1>(&mut partition).await?;
    rig.client.close().await?;
    assert_eq!((rig.committed(ONE, 0), rig.cluster.members(GROUP).len()), (Some(4), 0));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn by_default_a_member_fits_into_an_eager_classic_group() -> Result<()> {
    run(Protocol::Classic, async |rig| {
        let _input = rig.builder(TWO).assignor(Assignor::RoundRobin).build().await?.merged();
        pass(secs(10)).await;
        let not_convertible = refusal(Api::ConsumerGroupHeartbeat, ErrorCode::GROUP_ID_NOT_FOUND);
        rig.cluster.inject(not_convertible);
        let second = rig.second().await?;
        let _member = single(second.client.consumer(GROUP, TWO, Start::Earliest)).await?;
        assert!(second.membership().is_classic());

        let picky = second.builder(TWO).assignor(Assignor::CooperativeSticky);
        let error = picky.build().await?.next().await.unwrap_err();
        assert_eq!(error.code(), Some(ErrorCode::INCONSISTENT_GROUP_PROTOCOL));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_join_that_is_held_costs_the_partitions_only_if_the_coordinator_is_out_of_reach()
-> Result<()> {
    run(Protocol::Classic, async |rig| {
        let builder = rig.builder(ONE).session_timeout(secs(10)).rebalance_timeout(secs(300));
        let (_consumer, partition) = single(builder).await?;
        rig.cluster.inject(Fault::hold().api(Api::JoinGroup));
        rig.cluster.rebalance(GROUP);
        pass(secs(60)).await;
        assert_eq!(partition.lease().ending(), None);

        rig.cluster.inject(Fault::hold().api(Api::Heartbeat));
        pass(secs(10)).await;
        assert_eq!(partition.lease().ending(), Some(Ending::Lost));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn an_assignment_waits_for_the_metadata_of_its_topic() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let (mut consumer, partition) = rig.single().await?;
        (1..=3).for_each(|broker| rig.cluster.freeze_metadata(broker));
        rig.cluster.delete_topic(ONE);
        rig.cluster.create_topic(ONE, 1);
        rig.cluster.append(ONE, 0, records(1));
        partition.lease().ended().await;
        drop(partition);
        assert!(waits(consumer.next()).await);

        (1..=3).for_each(|broker| rig.cluster.thaw_metadata(broker));
        let start = Instant::now();
        assert_eq!(next(&mut resume(&mut consumer).await?).await?.0, 0);
        assert!(start.elapsed() < secs(5));
        Ok(())
    })
    .await
}
