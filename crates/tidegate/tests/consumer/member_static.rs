//! Static members that restart.

use anyhow::Result;
use tidegate::consumer::Protocol;
use tidegate::{ErrorCode, Start};
use tidegate_testkit::{Api, Cluster, Release};

use crate::support::*;

under_both_protocols!(
    a_restart_with_another_topic_reads_only_that,
    a_restart_takes_in_new_topics_and_partitions_and_otherwise_changes_nothing
);

async fn a_restart_with_another_topic_reads_only_that(rig: Rig) -> Result<()> {
    let _first = single(rig.builder(ONE).instance_id("i")).await?;
    rig.client.close().await?;
    let (_again, partition) = single(rig.second().await?.builder(TWO).instance_id("i")).await?;
    assert_eq!(partition.topic_partition().topic(), TWO);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn where_the_broker_has_no_static_members_the_member_leaves() -> Result<()> {
    let rig = Rig::on(Cluster::builder().pose_as(Release::Kafka2_1), Protocol::Classic).await?;
    let _member = single(rig.builder(ONE).instance_id("i")).await?;
    rig.client.close().await?;
    assert!(rig.cluster.members(GROUP).is_empty());
    Ok(())
}

async fn a_restart_takes_in_new_topics_and_partitions_and_otherwise_changes_nothing(
    rig: Rig,
) -> Result<()> {
    let restart = async |topics: &[&str]| {
        let rig = rig.second().await?;
        let builder = rig.client.consumer(GROUP, topics, Start::Earliest).protocol(rig.protocol);
        let _member = builder.instance_id("i").build().await?;
        pass(secs(20)).await;
        let member = rig.membership();
        rig.client.close().await?;
        anyhow::Ok((member.partitions(), member.epoch()))
    };
    let first = restart(&[ONE]).await?;
    assert_eq!(restart(&[ONE]).await?, first);
    assert_eq!(restart(&[ONE, TWO]).await?.0, 3);
    rig.cluster.add_partitions(TWO, 3);
    let total = rig.cluster.partition_count(TWO).map(|count| count as usize + 1);
    assert_eq!(Some(restart(&[ONE, TWO]).await?.0), total);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_restart_during_a_hand_over_brings_the_second_round() -> Result<()> {
    for can_describe in [true, false] {
        let rig = Rig::on(Cluster::builder(), Protocol::Classic).await?;
        if !can_describe {
            rig.cluster.inject(refusal(Api::DescribeGroups, ErrorCode::GROUP_AUTHORIZATION_FAILED));
        }
        let (mut first, one) = single(rig.builder(TWO).instance_id("i")).await?;
        let _held = [one, resume(&mut first).await?];
        let (other, again) = (rig.second().await?, rig.second().await?);
        let _other = other.builder(TWO).build().await?;
        pass(secs(10)).await;
        assert_eq!(other.membership().partitions(), 0);

        let _again = again.builder(TWO).instance_id("i").build().await?;
        pass(secs(10)).await;
        assert_eq!((again.membership().partitions(), other.membership().partitions()), (1, 1));
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_leader_that_is_not_told_that_it_leads_still_notices_anothers_topic_grow() -> Result<()> {
    let rig = Rig::on(Cluster::builder().max_version(Api::JoinGroup, 8), Protocol::Classic).await?;
    let _leader = rig.builder(ONE).instance_id("i").build().await?;
    pass(secs(10)).await;
    let (other, again) = (rig.second().await?, rig.second().await?);
    let _other = other.builder(TWO).build().await?;
    pass(secs(10)).await;
    rig.client.close().await?;
    let _again = again.builder(ONE).instance_id("i").build().await?;
    pass(secs(10)).await;

    rig.cluster.add_partitions(TWO, 3);
    pass(secs(400)).await;
    assert_eq!(Some(other.membership().partitions() as i32), rig.cluster.partition_count(TWO));
    Ok(())
}
