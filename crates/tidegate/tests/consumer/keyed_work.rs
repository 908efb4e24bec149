//! Keyed work over a whole consumer, while handlers succeed.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use anyhow::Result;
use tidegate::consumer::{Keyed, Protocol};
use tidegate::{End, ErrorKind, Record};
use tidegate_testkit::{Api, Cluster, Fault};
use tokio::time::Instant;

use crate::support::*;

under_both_protocols!(a_rebalance_and_a_stop_repeat_nothing_and_are_quick);

#[deadline::test(start_paused = true)]
async fn one_limit_holds_over_any_number_of_partitions_and_each_key_keeps_its_order() -> Result<()>
{
    for (partitions, limit) in [(1, 4), (6, 20), (60, 20), (60, 200)] {
        let rig = Rig::on(Cluster::builder(), Protocol::Consumer).await?;
        rig.work(partitions, 100, |_, offset| offset % 10);
        let (running, seen) = (Arc::new(AtomicUsize::new(0)), Seen::new());
        let consumer = rig.builder(WORK).until(End::Latest).build().await?;
        let log = seen.clone();
        let handled = consumer.for_each_keyed(Keyed::new(limit), move |message| {
            let (running, log) = (Arc::clone(&running), log.clone());
            async move {
                let count = running.fetch_add(1, Ordering::Relaxed) + 1;
                pass(ms(10 + message.offset() as u64 * 31 % 17)).await;
                running.fetch_sub(1, Ordering::Relaxed);
                log.push((message.partition(), message.offset() % 10, message.offset(), count));
                anyhow::Ok(())
            }
        });
        handled.await?;
        rig.client.close().await?;

        let mut seen = seen.all();
        assert_eq!(seen.iter().map(|it| it.3).max(), Some(limit));
        seen.sort_by_key(|it| (it.0, it.1));
        assert!(seen.is_sorted_by(|a, b| (a.0, a.1, a.2) < (b.0, b.1, b.2)));
        assert_eq!(seen.len(), partitions as usize * 100);
        assert!((0..partitions).all(|partition| rig.committed(WORK, partition) == Some(100)));
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn key_by_replaces_the_key() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.work(1, 10, |_, _| 0);
        let consumer = rig.builder(WORK).until(End::Latest).build().await?;
        // Three records share a key, and the others have none.
        let work = Keyed::new(10).key_by(|message| (message.offset() < 3).then_some("first"));
        let start = Instant::now();
        let handler = |_| async {
            pass(secs(10)).await;
            anyhow::Ok(())
        };
        consumer.for_each_keyed(work, handler).await?;
        assert_eq!(start.elapsed().as_secs() / 10, 3);
        Ok(())
    })
    .await
}

#[deadline::test(flavor = "multi_thread", worker_threads = 3)]
async fn handlers_of_one_partition_run_on_several_threads() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.work(1, 2, |_, offset| offset);
        let consumer = rig.builder(WORK).until(End::Latest).build().await?;
        let (both, threads) = (Arc::new(Barrier::new(2)), Seen::new());
        let log = threads.clone();
        let handled = consumer.for_each_keyed(Keyed::new(2), move |_| {
            both.wait();
            log.push(format!("{:?}", std::thread::current().id()));
            async { anyhow::Ok(()) }
        });
        handled.await?;
        assert_eq!(BTreeSet::from_iter(threads.all()).len(), 2);
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_partition_with_one_slow_key_delays_no_other() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.work(4, 2000, |partition, offset| if partition == 0 { 0 } else { offset });
        let consumer = rig.builder(WORK).build().await?;
        let handling = consumer.for_each_keyed(Keyed::new(21), |message| async move {
            pass(if message.partition() == 0 { secs(1) } else { ms(10) }).await;
            anyhow::Ok(())
        });
        // The others need 3 s for their records, and a second more to commit.
        assert!(tokio::time::timeout(secs(5), handling).await.is_err());
        assert_eq!([1, 2, 3].map(|partition| rig.committed(WORK, partition)), [Some(2000); 3]);
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_record_is_committed_only_once_what_its_handler_sent_is_stored() -> Result<()> {
    for uses_send_all in [false, true] {
        let rig = Rig::on(Cluster::builder(), Protocol::Consumer).await?;
        let output = rig.client.producer().build().await?;
        let held = rig.cluster.inject(Fault::hold().api(Api::Produce));
        let consumer = rig.builder(ONE).build().await?;
        tokio::spawn(consumer.for_each_keyed(Keyed::new(4), move |message| {
            let output = output.clone();
            async move {
                if uses_send_all {
                    output.send_all([message.to_record(OUT), Record::to(OUT)]).await?;
                } else {
                    output.send(message.to_record(OUT)).await?;
                }
                anyhow::Ok(())
            }
        }));
        assert_eq!(rig.settled_commit().await, Some(0));
        held.release();
        assert_eq!(rig.settled_commit().await, Some(10));
    }
    Ok(())
}

async fn a_rebalance_and_a_stop_repeat_nothing_and_are_quick(rig: Rig) -> Result<()> {
    rig.work(6, 3000, |_, offset| offset % 500);
    let (second, seen) = (rig.second().await?, Seen::new());
    let member = async |rig: &Rig| {
        let (consumer, log) = (rig.builder(WORK).build().await?, seen.clone());
        let handling = consumer.for_each_keyed(Keyed::new(20), move |message| {
            log.push((message.partition(), message.offset()));
            async {
                pass(ms(50)).await;
                anyhow::Ok(())
            }
        });
        anyhow::Ok(tokio::spawn(handling))
    };
    let first = member(&rig).await?;
    pass(secs(2)).await;
    let _second = member(&second).await?;
    pass(secs(12)).await;
    let membership = rig.membership();
    assert!(
        membership.hand_overs() > 0 && membership.longest_hand_over() < secs(1),
        "{membership}"
    );

    let start = Instant::now();
    rig.client.stop(secs(30));
    first.await??;
    rig.client.close().await?;
    assert!(start.elapsed() < secs(1), "{:?}", start.elapsed());
    rig.cluster.until(|_| (0..6).all(|it| rig.committed(WORK, it) == Some(3000))).await;
    assert_eq!((seen.all().len(), BTreeSet::from_iter(seen.all()).len()), (18_000, 18_000));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn handlers_that_never_end_do_not_outlast_the_grace() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let consumer = rig.builder(ONE).build().await?;
        let handling =
            tokio::spawn(consumer.for_each_keyed(Keyed::new(2), |_| pending::<Result<()>>()));
        pass(secs(5)).await;
        let start = Instant::now();
        rig.client.stop(secs(8));
        assert_eq!(handling.await?.unwrap_err().kind(), ErrorKind::Timeout);
        assert_eq!((start.elapsed().as_secs(), rig.committed(ONE, 0)), (8, Some(0)));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_partition_that_was_lost_and_is_back_waits_for_its_old_handlers() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.work(1, 2, |_, _| 0);
        let (begun, ended) = (Seen::new(), Seen::new());
        let log = ended.clone();
        tokio::spawn(rig.builder(WORK).build().await?.for_each_keyed(
            Keyed::new(4),
            move |message| {
                let (is_first, log) = (begun.push(()) == 1, log.clone());
                async move {
                    pass(secs(if is_first { 100 } else { 1 })).await;
                    log.push((message.offset(), is_first));
                    anyhow::Ok(())
                }
            },
        ));
        pass(secs(5)).await;
        rig.cluster.evict_member(GROUP, rig.membership().member_id());
        pass(secs(200)).await;
        assert_eq!(ended.all(), [(0, true), (0, false), (1, false)]);
        Ok(())
    })
    .await
}
