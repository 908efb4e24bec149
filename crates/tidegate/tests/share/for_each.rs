use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tidegate::{ErrorCode, Record};
use tidegate_testkit::{Api, Fault};
use tokio::time::{Instant, sleep, timeout};

use crate::support::{GROUP, Rig, ms, secs};

#[deadline::test(start_paused = true)]
async fn every_handler_is_kept_busy_and_no_record_waits_for_one() -> Result<()> {
    for handlers in [1, 10, 100] {
        let rig = Rig::new(3, 3, 10 * handlers).await?;
        let mut jobs = rig.builder().max_in_progress(handlers).build().await?;
        let handling = jobs.for_each(|_, _| async {
            sleep(secs(1)).await;
            anyhow::Ok(())
        });
        let watching = async {
            sleep(ms(20_700)).await;
            let stats = rig.stats();
            assert_eq!(
                (stats.in_progress(), stats.buffered(), rig.locked()),
                (handlers, 0, handlers)
            );
            assert_eq!(stats.accepted(), 20 * handlers as u64);
            rig.client.close().await
        };
        tokio::try_join!(handling, watching)?;
        assert_eq!((rig.stats().accepted(), rig.locked()), (21 * handlers as u64, 0));
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_brief_outage_costs_no_record_and_a_long_one_only_a_few() -> Result<()> {
    for (outage, most_lost) in [(secs(2), 0), (secs(20), 0), (secs(600), 12)] {
        let rig = Rig::new(1, 1, 1000).await?;
        let mut jobs = rig.builder().max_in_progress(4).build().await?;
        let back_at = Instant::now() + outage;
        let handling = jobs.for_each(move |_, _| async move {
            ensure!(Instant::now() >= back_at, "the database is down");
            Ok(())
        });
        assert!(timeout(outage + secs(90), handling).await.is_err());
        let stats = rig.stats();
        assert_eq!(stats.accepted() + stats.failed_last_attempts(), 1000);
        assert!(stats.failed_last_attempts() <= most_lost, "{stats}");
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_record_that_always_fails_backs_off_further_and_is_counted_at_the_groups_limit()
-> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    rig.cluster.configure_group(GROUP, "share.delivery.count.limit", 3);
    let mut jobs = rig.builder().failure_backoff(secs(20), secs(100)).build().await?;
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&attempts);
    let handling = jobs.for_each(move |_, attempt| {
        seen.lock().push((attempt, Instant::now()));
        async { Err("it is malformed") }
    });
    assert!(timeout(secs(600), handling).await.is_err());
    let [(1, first), (2, second), (3, third)] = attempts.lock()[..] else { panic!("{attempts:?}") };
    assert!((secs(15)..secs(21)).contains(&(second - first)));
    assert!((secs(30)..secs(41)).contains(&(third - second)));
    assert_eq!((rig.stats().failed_last_attempts(), rig.stats().failed_acks()), (1, 0));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_stop_cuts_a_back_off_short() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    let mut jobs = rig.builder().failure_backoff(secs(100), secs(100)).build().await?;
    let closing = async {
        sleep(secs(5)).await;
        rig.client.close().await
    };
    let handling = jobs.for_each(|_, _| async { Err("no") });
    timeout(secs(6), async { tokio::try_join!(handling, closing) }).await??;
    assert_eq!((rig.locked(), rig.stats().released()), (0, 1));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_record_is_accepted_only_once_what_its_handler_sent_is_stored() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    rig.cluster.create_topic("out", 1);
    rig.cluster.inject(Fault::error(ErrorCode::INVALID_RECORD).api(Api::Produce).times(1));
    let (producer, mut jobs) = (rig.client.producer().build().await?, rig.consumer().await?);
    let handling = jobs.for_each(move |_, attempt| {
        let producer = producer.clone();
        async move { producer.send(Record::to("out").value(attempt.to_string())).await.map(drop) }
    });
    assert!(timeout(secs(10), handling).await.is_err());
    assert_eq!(rig.cluster.records("out", 0)[0].value(), Some(&b"2"[..]));
    assert_eq!(rig.start_offset(), Some(1));
    Ok(())
}
