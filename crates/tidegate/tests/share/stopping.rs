use anyhow::Result;
use tidegate::ErrorKind;
use tokio::time::{Instant, sleep};

use crate::support::{GROUP, Rig, drain, ms, next, secs, take};

#[deadline::test(start_paused = true)]
async fn a_clean_stop_wastes_no_attempt_and_leaves_no_lock() -> Result<()> {
    for pace in [ms(1), ms(50), secs(2)] {
        let rig = Rig::new(3, 3, 400).await?;
        let (mut jobs, mut handled) = (rig.consumer().await?, 0);
        while let Some((_, ack)) = jobs.recv().await? {
            sleep(pace).await;
            ack.accept();
            handled += 1;
            if handled == 300 {
                rig.client.stop(secs(10));
            }
        }
        rig.client.close().await?;
        assert_eq!((rig.locked(), rig.cluster.members(GROUP).len()), (0, 0));
        assert!(pace * (handled - 300) <= ms(300), "{handled}");
        let rest = drain(&mut rig.second().await?.consumer().await?).await?;
        assert_eq!(rest.len(), 1200 - handled as usize);
        assert!(rest.iter().all(|&(_, count)| count == 1));
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_stopping_member_gives_up_its_partitions_at_once_and_renews_until_its_work_is_done()
-> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    let mut jobs = rig.consumer().await?;
    let (_, ack) = next(&mut jobs).await?;
    rig.client.stop(secs(120));
    assert!(jobs.recv().await?.is_none());
    sleep(secs(1)).await;
    assert_eq!(rig.cluster.members(GROUP)[0].partitions(), []);
    sleep(secs(90)).await;
    ack.accept();
    rig.client.close().await?;
    assert_eq!(rig.start_offset(), Some(1));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn work_that_outlasts_the_grace_is_released_and_reported() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    let mut jobs = rig.consumer().await?;
    let (_, ack) = next(&mut jobs).await?;
    rig.client.stop(secs(2));
    assert_eq!(rig.client.close().await.unwrap_err().kind(), ErrorKind::Incomplete);
    assert_eq!(ack.accept().await.unwrap_err().kind(), ErrorKind::Revoked);
    assert_eq!(drain(&mut rig.second().await?.consumer().await?).await?, [(0, 2)]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn closing_does_not_wait_for_records_that_nobody_receives() -> Result<()> {
    let rig = Rig::new(1, 1, 100).await?;
    let mut jobs = rig.consumer().await?;
    for _ in 0..10 {
        next(&mut jobs).await?.1.accept();
    }
    assert!(rig.stats().buffered() > 0);
    let start = Instant::now();
    rig.client.close().await?;
    assert!(start.elapsed() < ms(300));
    assert_eq!((rig.locked(), rig.start_offset()), (0, Some(10)));
    assert!(jobs.recv().await?.is_none());
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn acks_outlive_their_consumer() -> Result<()> {
    let rig = Rig::new(1, 1, 100).await?;
    let mut jobs = rig.consumer().await?;
    let mut held = Vec::new();
    for _ in 0..10 {
        held.push(next(&mut jobs).await?.1);
    }
    drop(jobs);
    sleep(secs(100)).await;
    assert_eq!((rig.locked(), rig.cluster.members(GROUP)[0].partitions().len()), (10, 0));
    futures_util::future::try_join_all(held.into_iter().map(|ack| ack.accept())).await?;
    sleep(secs(1)).await;
    assert!(rig.client.stats().shares().is_empty() && rig.cluster.members(GROUP).is_empty());
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn closing_ends_in_time_on_a_hung_broker_and_says_what_is_unknown() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    let mut jobs = rig.consumer().await?;
    let (_, ack) = take(&mut jobs, 1).await?.remove(0);
    rig.cluster.pause_broker(1);
    let (confirmation, start) = (ack.accept(), Instant::now());
    rig.client.stop(secs(2));
    let error = rig.client.close().await.unwrap_err();
    assert!(error.to_string().contains("may be delivered again"), "{error}");
    assert!(start.elapsed() < secs(3));
    assert_eq!(confirmation.await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    Ok(())
}
