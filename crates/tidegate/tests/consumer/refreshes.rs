//! The offsets of quiet partitions are committed again, so that the coordinator does not expire them.

use anyhow::Result;
use tidegate::consumer::{Ending, Protocol};
use tidegate::{ErrorCode, Start};
use tidegate_testkit::{Api, Cluster, Fault};
use tokio::time::Instant;

use crate::support::*;

under_both_protocols!(
    only_a_quiet_partition_is_refreshed,
    a_short_run_refreshes_an_offset_that_it_did_not_move,
    a_refresh_that_fails_is_not_work_left_undone,
    a_refresh_that_is_refused_does_not_fail_a_stop,
    a_lost_partition_is_not_refreshed,
);

fn commits_of(rig: &Rig, partition: i32) -> Vec<i64> {
    let requests = rig.cluster.requests_of(Api::OffsetCommit);
    let rows = requests.iter().flat_map(|request| request.partitions());
    rows.filter(|row| row.partition() == partition).filter_map(|row| row.offset()).collect()
}

#[deadline::test(start_paused = true)]
async fn a_quiet_partition_keeps_its_offset_through_a_restart_and_a_crash() -> Result<()> {
    for crashes in [false, true] {
        let cluster =
            Cluster::builder().offsets_retention(secs(120)).expiration_check_interval(secs(1));
        let rig = Rig::on(cluster, Protocol::Consumer).await?;
        let (_consumer, mut partition) = rig.single().await?;
        finish::<10>(&mut partition).await?;
        pass(secs(600)).await;
        if crashes {
            rig.cluster.inject(Fault::cut().client_id("first"));
            rig.cluster.until(|cluster| cluster.members(GROUP).is_empty()).await;
        } else {
            rig.client.close().await?;
        }
        rig.cluster.append(ONE, 0, records(1));
        pass(secs(4)).await;

        assert_eq!(rig.committed(ONE, 0), Some(10));
        let restarted = rig.second().await?.client.consumer(GROUP, ONE, Start::Latest);
        assert_eq!(next(&mut single(restarted).await?.1).await?.0, 10);
    }
    Ok(())
}

async fn only_a_quiet_partition_is_refreshed(rig: Rig) -> Result<()> {
    rig.cluster.set_committed_offset(GROUP, TWO, 0, 10);
    let mut input = rig.builder(TWO).build().await?.merged();
    for _ in 0..10 {
        input.recv().await?.expect("the client is running").1.done();
        pass(secs(10)).await;
    }
    assert_eq!((commits_of(&rig, 0), commits_of(&rig, 1)), (vec![10; 3], Vec::from_iter(1..=10)));
    Ok(())
}

async fn a_short_run_refreshes_an_offset_that_it_did_not_move(rig: Rig) -> Result<()> {
    rig.cluster.set_committed_offset(GROUP, ONE, 0, 10);
    let _input = rig.single().await?;
    rig.client.close().await?;
    assert_eq!(commits_of(&rig, 0), [10]);
    Ok(())
}

async fn a_refresh_that_fails_is_not_work_left_undone(rig: Rig) -> Result<()> {
    rig.cluster.set_committed_offset(GROUP, ONE, 0, 10);
    let (_consumer, partition) = rig.single().await?;
    let fault = refusal(Api::OffsetCommit, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    rig.cluster.inject(fault).hit(1).await;
    let start = Instant::now();
    partition.commit().await?;
    rig.client.close().await?;
    assert!(start.elapsed() < secs(3), "{:?}", start.elapsed());
    Ok(())
}

async fn a_refresh_that_is_refused_does_not_fail_a_stop(rig: Rig) -> Result<()> {
    rig.cluster.set_committed_offset(GROUP, ONE, 0, 10);
    let _input = rig.single().await?;
    rig.cluster.inject(refusal(Api::OffsetCommit, ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    rig.client.close().await?;
    assert_eq!(commits_of(&rig, 0), [10]);
    Ok(())
}

async fn a_lost_partition_is_not_refreshed(rig: Rig) -> Result<()> {
    rig.cluster.set_committed_offset(GROUP, ONE, 0, 10);
    let (_consumer, partition) = rig.single().await?;
    rig.cluster.inject(Fault::hold().api(Api::OffsetFetch));
    rig.cluster.evict_member(GROUP, rig.membership().member_id());
    assert_eq!(partition.lease().ended().await, Ending::Lost);
    pass(secs(100)).await;
    rig.client.close().await?;
    assert!(commits_of(&rig, 0).is_empty());
    Ok(())
}
