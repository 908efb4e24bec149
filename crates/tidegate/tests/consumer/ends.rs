//! A receive gives `None` only at an end that was asked for.

use std::time::Duration;

use anyhow::{Context, Result};
use tidegate::{Client, Config, End, ErrorCode, ErrorKind, Reset, Start};
use tidegate_testkit::{Api, Cluster};

use crate::support::*;

under_both_protocols!(
    a_commit_beyond_the_log_is_an_error_and_not_an_end,
    a_commit_beyond_the_log_is_replaced_by_the_reset,
    a_commit_beyond_the_end_but_within_the_log_is_an_end,
    an_outage_is_not_an_end,
    an_open_transactions_offset_is_not_an_end,
    a_deleted_topic_is_not_an_end,
);

async fn a_commit_beyond_the_log_is_an_error_and_not_an_end(rig: Rig) -> Result<()> {
    rig.cluster.set_committed_offset(GROUP, ONE, 0, 100);
    let mut input = rig.builder(ONE).until(End::Latest).build().await?.merged();
    assert_eq!(input.recv().await.unwrap_err().kind(), ErrorKind::OutOfRange);
    assert_eq!(input.lag(), None);
    Ok(())
}

async fn a_commit_beyond_the_log_is_replaced_by_the_reset(rig: Rig) -> Result<()> {
    let builder = |reset| rig.builder(ONE).until(End::Latest).reset(reset);
    rig.cluster.set_committed_offset(GROUP, ONE, 0, 100);
    let mut input = builder(Reset::Latest).build().await?.merged();
    assert!(input.recv().await?.is_none());
    input.commit().await?;
    assert_eq!(rig.committed(ONE, 0), Some(10));
    drop(input);
    rig.cluster.until(|cluster| cluster.members(GROUP).is_empty()).await;

    // Unfinished work holds the commit where the reset went, or a log that grew past it would be skipped.
    rig.cluster.set_committed_offset(GROUP, ONE, 0, 100);
    let (_consumer, mut partition) = single(builder(Reset::Earliest)).await?;
    let (offset, _unfinished) = next(&mut partition).await?;
    assert_eq!((offset, rig.settled_commit().await), (0, Some(0)));
    Ok(())
}

async fn a_commit_beyond_the_end_but_within_the_log_is_an_end(rig: Rig) -> Result<()> {
    rig.cluster.set_committed_offset(GROUP, ONE, 0, 15);
    let mut input = rig.builder(ONE).until(End::Latest).build().await?.merged();
    rig.cluster.append(ONE, 0, records(10));
    assert!(input.recv().await?.is_none());
    assert_eq!(rig.settled_commit().await, Some(15));
    Ok(())
}

async fn an_outage_is_not_an_end(rig: Rig) -> Result<()> {
    let mut input = rig.builder(ONE).until(End::Latest).build().await?.merged();
    input.recv().await?.context("ended")?.1.done();
    input.commit().await?;
    (1..=3).for_each(|broker| rig.cluster.pause_broker(broker));
    pass(secs(100)).await;
    assert!(waits(input.recv()).await);
    assert_eq!(input.lag(), None);
    (1..=3).for_each(|broker| rig.cluster.resume_broker(broker));
    assert_eq!(input.recv().await?.context("ended")?.0.offset(), 1);
    Ok(())
}

async fn an_open_transactions_offset_is_not_an_end(rig: Rig) -> Result<()> {
    let pending = rig.cluster.inject(refusal(Api::OffsetFetch, ErrorCode::UNSTABLE_OFFSET_COMMIT));
    let mut input = rig.builder(ONE).until(End::Latest).build().await?.merged();
    assert!(waits(input.recv()).await);
    pending.release();
    assert_eq!(input.recv().await?.context("ended")?.0.offset(), 0);
    Ok(())
}

async fn a_deleted_topic_is_not_an_end(rig: Rig) -> Result<()> {
    let mut input = rig.builder(ONE).until(End::Latest).build().await?.merged();
    pass(secs(10)).await;
    rig.cluster.delete_topic(ONE);
    pass(secs(10)).await;
    assert_eq!(input.recv().await.unwrap_err().kind(), ErrorKind::UnknownTopic);
    Ok(())
}

#[deadline::test]
async fn a_runtime_that_shuts_down_is_not_an_end() -> Result<()> {
    let cluster = Cluster::builder().topic(TWO, 2).heartbeat_interval(Duration::from_millis(50));
    let cluster = cluster.start().await?;
    cluster.append(TWO, 0, records(10));
    cluster.append(TWO, 1, records(10));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let config = Config::new(cluster.bootstrap()).runtime(runtime.handle().clone());
    let client = Client::connect(config).await?;
    let builder = client.consumer(GROUP, TWO, Start::Earliest).until(End::Latest);
    let (consumer, mut partition) = single(builder.clone()).await?;
    let mut merged = consumer.merged();
    finish::<1>(&mut partition).await?;
    merged.recv().await?.context("ended")?.1.done();

    tokio::task::spawn_blocking(move || drop(runtime)).await?;
    assert_eq!(partition.recv().await.unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(merged.recv().await.unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!((partition.is_caught_up(), partition.lag(), merged.lag()), (false, None, None));
    assert_eq!(builder.build().await.unwrap_err().kind(), ErrorKind::Closed);
    Ok(())
}
