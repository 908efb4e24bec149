use anyhow::Result;
use tidegate::{Client, Config, ErrorKind};
use tidegate_testkit::{Api, Fault};
use tokio::time::sleep;

use crate::support::{GROUP, JOBS, LOCK, Rig, drain, failed_acks, ms, next, records, secs, take};

#[deadline::test(start_paused = true)]
async fn a_long_job_is_delivered_once() -> Result<()> {
    for lock in [ms(1000), secs(30), secs(300)] {
        let rig = Rig::new(1, 1, 1).await?;
        rig.cluster.configure_group(GROUP, "share.record.lock.duration.ms", lock.as_millis());
        let mut jobs = rig.builder().max_renewal(lock * 10).build().await?;
        let (_, ack) = next(&mut jobs).await?;
        let mut other = rig.second().await?.consumer().await?;
        assert!(tokio::time::timeout(lock * 3, other.recv()).await.is_err());
        ack.accept().await?;
        assert!((3..=12).contains(&rig.stats().renewed()), "{}", rig.stats().renewed());
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn the_connection_of_a_long_job_does_not_close_as_idle() -> Result<()> {
    let Rig { cluster, .. } = Rig::new(1, 1, 1).await?;
    let config = Config::new(cluster.bootstrap()).dialer(cluster.dialer()).idle_timeout(secs(1));
    let client = Client::connect(config).await?;
    let mut jobs = client.share_consumer(GROUP, JOBS).max_renewal(secs(0)).build().await?;
    let (_, ack) = next(&mut jobs).await?;
    sleep(secs(20)).await;
    Ok(ack.accept().await?)
}

#[deadline::test(start_paused = true)]
async fn past_the_limit_a_lock_expires_and_its_ack_fails_without_harming_others() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    let (mut jobs, mut events) =
        (rig.builder().max_renewal(secs(40)).build().await?, rig.client.events());
    let (_, late) = next(&mut jobs).await?;
    sleep(secs(65)).await;
    assert!(rig.client.health().is_live());
    sleep(secs(10)).await;
    assert!(!rig.client.health().is_live(), "{}", rig.client.health());

    let (_, again) = next(&mut jobs).await?;
    assert_eq!(again.delivery_count(), 2);
    let (late, again) = tokio::join!(late.reject(), again.accept());
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Revoked);
    again?;
    assert_eq!(failed_acks(&mut events).await?.0, 1);
    assert!(rig.client.health().is_live());
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_group_that_forbids_renewal_still_takes_the_accept() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    rig.cluster.configure_group(GROUP, "share.renew.acknowledge.enable", false);
    let mut jobs = rig.consumer().await?;
    let (_, ack) = next(&mut jobs).await?;
    sleep(LOCK - secs(2)).await;
    ack.accept().await?;
    assert!(rig.stats().last_error().unwrap().contains("forbids renewing"));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn an_accept_during_a_renewal_is_not_overwritten() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    let mut jobs = rig.consumer().await?;
    let (_, ack) = next(&mut jobs).await?;
    let renewal = rig.cluster.inject(Fault::hold_reply().api(Api::ShareAcknowledge).times(1));
    renewal.hit(1).await;
    let confirmation = ack.accept();
    renewal.release();
    confirmation.await?;
    assert_eq!((rig.start_offset(), rig.stats().renewed()), (Some(1), 1));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_reply_that_comes_after_its_locks_have_expired_gives_no_record() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    rig.cluster.configure_group(GROUP, "share.record.lock.duration.ms", 2000);
    rig.cluster.inject(Fault::delay_reply(secs(3)).api(Api::ShareFetch).skip(1).times(1));
    assert_eq!(drain(&mut rig.consumer().await?).await?, [(0, 2)]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_slow_record_that_stops_its_partition_shows_in_the_statistics() -> Result<()> {
    let rig = Rig::new(1, 1, 300).await?;
    rig.cluster.configure_group(GROUP, "share.partition.max.record.locks", 100);
    let mut jobs = rig.consumer().await?;
    let slow = take(&mut jobs, 1).await?;
    assert_eq!(drain(&mut jobs).await?.len(), 99);
    let stats = rig.stats();
    let partition = &stats.partitions()[0];
    assert_eq!((partition.locked(), partition.offsets_from_oldest_unfinished()), (1, 100));
    assert!(
        partition.oldest_unfinished().is_some_and(|(offset, age)| offset == 0 && age >= secs(5))
    );
    drop(slow);
    rig.cluster.append(JOBS, 0, records(1));
    assert_eq!(drain(&mut jobs).await?.len(), 202);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn renewals_over_a_slow_link_leave_room_for_acknowledgements() -> Result<()> {
    let rig = Rig::new(1, 1, 2).await?;
    rig.cluster.configure_group(GROUP, "share.record.lock.duration.ms", 2000);
    let mut jobs = rig.consumer().await?;
    let mut held = take(&mut jobs, 2).await?;
    rig.cluster.set_latency(1, ms(510));
    sleep(secs(5)).await;
    tokio::time::timeout(secs(2), held.remove(0).1.accept()).await??;
    Ok(held.remove(0).1.accept().await?)
}
