use std::collections::BTreeMap;

use anyhow::Result;
use tidegate::Limit;
use tidegate_testkit::{Api, Record};
use tokio::time::{Instant, sleep, timeout};

use crate::support::{JOBS, Rig, drain, ms, next, records, secs, take};

#[deadline::test(start_paused = true)]
async fn nothing_is_acquired_unless_a_receive_is_waiting() -> Result<()> {
    let rig = Rig::new(3, 3, 0).await?;
    let mut jobs = rig.consumer().await?;
    assert!(timeout(secs(1), jobs.recv()).await.is_err());
    sleep(secs(1)).await;
    rig.cluster.append(JOBS, 0, records(10));
    sleep(secs(60)).await;
    assert_eq!(rig.stats().acquired(), 0);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn the_limit_holds_over_all_brokers_at_every_size() -> Result<()> {
    for (brokers, limit) in [(3, 1), (3, 2), (3, 64), (30, 7), (30, 640)] {
        let rig = Rig::new(brokers, 2 * brokers, 50).await?;
        let mut jobs = rig.builder().max_in_progress(limit).build().await?;
        let (mut most, mut rng) = (0, fastrand::Rng::with_seed(1));
        for _ in 0..100 * brokers {
            let (_, ack) = next(&mut jobs).await?;
            most = rig.locked().max(most);
            let work = ms(rng.u64(..2000));
            tokio::spawn(async move {
                sleep(work).await;
                ack.accept();
            });
        }
        assert_eq!(most, limit, "on {brokers} brokers");
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn one_slot_finds_a_record_on_whichever_broker_it_arrives() -> Result<()> {
    for brokers in [3, 30] {
        let rig = Rig::new(brokers, brokers, 0).await?;
        let mut jobs = rig.builder().max_in_progress(1).build().await?;
        assert_eq!(drain(&mut jobs).await?, []);
        for partition in (0..brokers).rev() {
            rig.cluster.append(JOBS, partition, records(1));
            let start = Instant::now();
            let (message, ack) = next(&mut jobs).await?;
            assert_eq!(message.partition(), partition);
            assert!(start.elapsed() < ms(700), "{:?} on {brokers} brokers", start.elapsed());
            ack.accept();
        }
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_backlog_on_one_broker_fills_every_slot_and_starves_no_other() -> Result<()> {
    let rig = Rig::new(10, 10, 0).await?;
    rig.cluster.append(JOBS, 0, records(1500));
    let mut jobs = rig.builder().max_in_progress(10).build().await?;
    let limit = Limit::default();
    let (start, mut count) = (Instant::now(), 0);
    while count < 1000 {
        for (_, ack) in jobs.recv_batch(limit).await?.unwrap() {
            ack.accept();
            count += 1;
        }
    }
    // Ten at a time and one round trip for each would take 0.4 s.
    assert!(start.elapsed() < secs(1), "{:?}", start.elapsed());
    rig.cluster.append(JOBS, 7, records(1));
    loop {
        let (message, ack) = next(&mut jobs).await?;
        ack.accept();
        sleep(ms(10)).await;
        assert!(message.offset() < 1100);
        if message.partition() == 7 {
            return Ok(());
        }
    }
}

#[deadline::test(start_paused = true)]
async fn partitions_are_served_evenly_even_when_every_other_request_is_an_acknowledgement()
-> Result<()> {
    for (brokers, partitions) in [(1, 2), (1, 8), (3, 4)] {
        let rig = Rig::new(brokers, partitions, 1000).await?;
        let mut jobs = rig.builder().max_in_progress(1).build().await?;
        let mut served = BTreeMap::from_iter((0..partitions).map(|partition| (partition, 0)));
        for _ in 0..100 * partitions {
            let (message, ack) = next(&mut jobs).await?;
            *served.entry(message.partition()).or_default() += 1;
            ack.accept().await?;
        }
        assert!(served.values().all(|&count| count >= 67), "{served:?}");
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_slow_receiver_reads_nothing_ahead_and_a_quick_one_saves_round_trips() -> Result<()> {
    let rig = Rig::new(1, 1, 1500).await?;
    let mut jobs = rig.consumer().await?;
    for _ in 0..20 {
        let (_, ack) = next(&mut jobs).await?;
        assert_eq!(rig.locked(), 1);
        sleep(secs(1)).await;
        ack.accept();
    }
    rig.cluster.clear_requests();
    for _ in 0..1400 {
        next(&mut jobs).await?.1.accept();
    }
    assert!(rig.cluster.requests_of(Api::ShareFetch).len() < 15);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn large_batches_from_many_brokers_stay_within_the_budget() -> Result<()> {
    let (rig, budget) = (Rig::new(8, 8, 0).await?, 250_000);
    let mut jobs = rig.builder().budget(budget).build().await?;
    let arrive = async {
        sleep(ms(1100)).await;
        for partition in 0..8 {
            rig.cluster.append(JOBS, partition, [Record::new(vec![0; 100_000])]);
        }
    };
    let (first, ()) = tokio::join!(jobs.recv_batch(Limit::default().bytes(1)), arrive);
    let _first = first?;
    sleep(secs(1)).await;
    assert_eq!(rig.locked(), 8);
    assert!((100_000..=budget).contains(&rig.stats().budget_used()), "{}", rig.stats());
    assert_eq!(take(&mut jobs, 7).await?.len(), 7);
    Ok(())
}
