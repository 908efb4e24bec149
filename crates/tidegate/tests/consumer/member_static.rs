//! Static members that restart.

use anyhow::Result;
use tidegate::consumer::Protocol;
use tidegate_testkit::{Cluster, Release};

use crate::support::*;

under_both_protocols!(a_restart_with_another_topic_reads_only_that);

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
