//! An operator's script. The testkit serves only some of its calls, and the rest must compile.

use anyhow::{Context, Result};
use tidegate::TopicPartition;
use tidegate::admin::{Admin, Election, OffsetSpec};
use tidegate_testkit::Record;

use crate::{connect, soon};

#[allow(dead_code, reason = "it only has to compile")]
async fn repair(admin: &Admin, partition: TopicPartition) -> Result<()> {
    let only = || [partition.clone()];
    for (_, directories) in admin.describe_log_dirs([1]).await.all()? {
        if directories.iter().any(|it| it.is_offline() || it.usable_bytes() == Some(0)) {
            admin.reassign_partitions([(partition.clone(), [2, 3])]).await.all()?;
        }
    }
    if admin.list_reassignments().await?.values().any(|it| it.adding_replicas().contains(&1)) {
        admin.cancel_reassignments(only()).await.all()?;
    }
    admin.elect_leaders(Election::Preferred, only()).await.all()?;

    let known = admin.list_transactions().await?;
    for producer in admin.describe_producers(only()).await.single()? {
        let Some(offset) = producer.transaction_start_offset() else { continue };
        match known.iter().find(|it| it.producer_id() == producer.producer_id()) {
            Some(open) => admin.fence_producers([open.id()]).await.single()?,
            None => {
                admin.abort_hanging_transactions([(partition.clone(), offset)]).await.single()?
            }
        }
    }
    Ok(admin.remove_members("billing", ["billing-0"]).await.single()?)
}

#[tokio::test(start_paused = true)]
async fn the_record_with_the_greatest_timestamp_is_found() -> Result<()> {
    let (cluster, client) = connect().await?;
    cluster.append("in", 0, [10, 30, 20].map(|time| Record::new("a").with_timestamp(time)));
    let found =
        client.admin().find_offsets(OffsetSpec::MaxTimestamp, [TopicPartition::new("in", 0)]);
    let found = soon(async { found.await }).await.single()?.context("there is none")?;
    assert_eq!((found.offset(), found.timestamp()), (1, Some(30)));
    Ok(())
}
