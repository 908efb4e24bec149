use anyhow::Result;
use tidegate::Client;
use tidegate::properties::Properties;
use tidegate_testkit::{Api, Fault, Record};

use crate::{start, t};

#[deadline::test(start_paused = true)]
async fn a_partition_that_an_idle_group_never_committed_is_listed_without_a_figure() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.set_committed_offset("g", "t", 1, 0);
    let partitions = admin.lag(["g"]).await.single()?.partitions().clone().all()?;
    let lags = Vec::from_iter(partitions.iter().map(|(_, partition)| partition.lag()));
    assert_eq!(lags, [None, Some(2), None]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_commit_past_the_end_is_not_a_lag_of_zero() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.set_committed_offset("g", "t", 2, 4);
    let lag = admin.lag(["g"]).await.single()?;
    assert_eq!(lag.partitions().get(&t(2)).unwrap().clone()?.lag(), None);
    for partition in 0..2 {
        cluster.set_committed_offset("g", "t", partition, i64::from(partition) + 1);
    }
    assert!(!admin.lag(["g"]).await.single()?.is_caught_up());
    cluster.set_committed_offset("g", "t", 2, 3);
    assert!(admin.lag(["g"]).await.single()?.is_caught_up());
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn records_written_during_the_call_do_not_seem_to_wait_behind_a_transaction() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.set_committed_offset("g", "t", 0, 0);
    for answered in 0..3 {
        let held = cluster.inject(Fault::hold().api(Api::ListOffsets).broker(1).skip(answered));
        let writing = async {
            held.hit(1).await;
            cluster.append("t", 0, [Record::new("late")]);
            held.release();
        };
        let lag = tokio::join!(admin.lag(["g"]), writing).0.single()?;
        let first = lag.partitions().get(&t(0)).unwrap().clone()?;
        assert_eq!(first.high_watermark(), first.end());
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn the_isolation_of_the_properties_decides_where_a_log_ends() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.set_committed_offset("g", "t", 0, 1);
    cluster.append_transactional("t", 0, 1, [Record::new("open")]);
    assert_eq!(admin.lag(["g"]).await.single()?.total()?, 0);

    let config = Properties::new().set("isolation.level", "read_uncommitted").load()?.config();
    let client =
        Client::connect(config.bootstrap(cluster.bootstrap()).dialer(cluster.dialer())).await?;
    assert_eq!(client.admin().lag(["g"]).await.single()?.total()?, 1);
    Ok(())
}
