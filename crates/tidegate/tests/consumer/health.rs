//! What probes are told of a consumer, and partitions that are held on purpose.

use std::future::pending;

use anyhow::{Context, Result};
use tidegate::consumer::{Keyed, Protocol};
use tidegate::stats::InputWait;
use tidegate::{ErrorCode, Limit, Record, TopicPartition};
use tidegate_testkit::{Api, Cluster, Fault};
use tokio::time::Instant;

use crate::support::*;

under_both_protocols!(
    an_outage_is_not_ready_and_stays_live,
    a_spare_member_is_ready,
    a_hold_ends_at_once_for_a_hand_over,
    a_consumer_that_has_failed_is_not_live_until_it_is_dropped,
);

impl Rig {
    /// Whether it is ready, and whether it is live.
    fn probes(&self) -> (bool, bool) {
        let health = self.client.health();
        assert_eq!(health.is_ready(), health.reasons().len() == 0);
        (health.is_ready(), health.is_live())
    }

    /// Probes every five seconds.
    async fn assert_stays(&self, expected: (bool, bool), seconds: u64) {
        for step in 0..seconds / 5 {
            assert_eq!(self.probes(), expected, "after {} s: {}", step * 5, self.client.health());
            pass(secs(5)).await;
        }
    }
}

/// The handler waits in `send` for much longer than the stall timeout, with its Ack.
async fn an_outage_is_not_ready_and_stays_live(rig: Rig) -> Result<()> {
    let output = rig.client.producer().delivery_timeout(secs(3000)).build().await?;
    let consumer = rig.builder(ONE).session_timeout(secs(1000)).build().await?;
    assert_eq!(rig.probes(), (false, true));
    tokio::spawn(consumer.for_each_keyed(Keyed::new(1), move |_| {
        let output = output.clone();
        async move {
            pass(secs(5)).await;
            anyhow::Ok(output.send(Record::to(OUT)).await?.await.map(drop)?)
        }
    }));
    pass(secs(7)).await;
    assert_eq!(rig.probes(), (true, true));
    (1..=3).for_each(|broker| rig.cluster.pause_broker(broker));
    pass(secs(7)).await;
    rig.assert_stays((false, true), 300).await;
    assert!(rig.client.health().to_string().starts_with("no broker answers"));
    (1..=3).for_each(|broker| rig.cluster.resume_broker(broker));
    for _ in 0..600 {
        assert!(rig.probes().1, "{}", rig.client.health());
        pass(ms(100)).await;
    }
    assert_eq!(rig.probes(), (true, true));
    Ok(())
}

async fn a_spare_member_is_ready(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    finish::<10>(&mut partition).await?;
    let spare = rig.second().await?;
    let _spare = spare.builder(ONE).build().await?;
    pass(secs(10)).await;
    assert_eq!(spare.membership().partitions(), 0);
    spare.assert_stays((true, true), 200).await;
    spare.client.stop(secs(10));
    assert_eq!(spare.probes(), (false, true));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn one_wedged_handler_among_busy_ones_is_not_live() -> Result<()> {
    for timeout in [6, 60, 600] {
        let rig = Rig::on(Cluster::builder(), Protocol::Consumer).await?;
        rig.work(2, 10_000, |_, offset| offset);
        let consumer = rig.builder(WORK).stall_timeout(secs(timeout)).build().await?;
        tokio::spawn(consumer.for_each_keyed(Keyed::new(4), |message| async move {
            if message.offset() == 0 {
                pending().await
            } else {
                pass(secs(1)).await
            }
            anyhow::Ok(())
        }));
        pass(secs(timeout - 1)).await;
        assert_eq!(rig.probes(), (true, true), "{}", rig.client.health());
        pass(secs(3)).await;
        assert_eq!(rig.probes(), (false, false));
        assert!(rig.client.health().to_string().contains("has kept an Ack of work["));
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_consumer_that_is_not_received_from_is_not_live_but_a_slow_merge_is() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut input = rig.builder(TWO).build().await?.merged();
        for _ in 0..9 {
            input.recv().await?.context("it has ended")?.1.done();
            rig.assert_stays((true, true), 30).await;
        }
        pass(secs(60)).await;
        assert_eq!(rig.probes(), (false, false));
        assert!(
            rig.client.health().to_string().contains("has not received from two[0] and 1 more")
        );
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_chunk_that_fills_slowly_is_live_and_one_that_is_never_finished_is_not() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut input = rig.builder(TWO).build().await?.merged();
        let probes = async {
            pass(secs(5)).await;
            rig.assert_stays((true, true), 640).await;
        };
        let (_chunk, ()) = tokio::join!(input.recv_chunk(Limit::default().wait(secs(600))), probes);
        pass(secs(20)).await;
        assert_eq!(rig.probes(), (false, false));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_delay_queue_is_healthy_and_does_not_leave() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let (_consumer, mut partition) = single(rig.builder(ONE).leave_when_stalled(true)).await?;
        let (_, ack) = next(&mut partition).await?;
        let probes = async {
            rig.assert_stays((true, true), 590).await;
            let stats = rig.client.stats();
            let row = &stats.inputs()[0].partitions()[0];
            assert_eq!((row.waiting_on(), row.is_stalled()), (Some(InputWait::Held), false));
        };
        let start = Instant::now();
        let (is_due, ()) = tokio::join!(partition.hold_until(start + secs(600)), probes);
        assert_eq!((is_due, start.elapsed().as_secs()), (true, 600));
        ack.done();
        assert_eq!(next(&mut partition).await?.0, 1);
        Ok(())
    })
    .await
}

async fn a_hold_ends_at_once_for_a_hand_over(rig: Rig) -> Result<()> {
    let consumer = rig.builder(TWO).build().await?;
    tokio::spawn(consumer.for_each_partition(|mut partition| async move {
        while let Some((_, ack)) = partition.recv().await? {
            if partition.hold_until(Instant::now() + secs(1000)).await {
                ack.done();
            }
        }
        Ok(())
    }));
    pass(secs(5)).await;
    let second = rig.second().await?;
    assert_eq!(next(&mut single(second.builder(TWO)).await?.1).await?.0, 0);
    assert!(rig.membership().longest_hand_over() < secs(1));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn one_partition_of_a_merge_is_held_while_the_others_go_on() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut input = rig.builder(TWO).build().await?.merged();
        let (first, ack) = input.recv().await?.context("it has ended")?;
        let start = Instant::now();
        input.hold_until(first.topic_partition(), start + secs(300))?;
        let unknown = input.hold_until(&TopicPartition::new(ONE, 0), start).unwrap_err();
        assert_eq!(unknown.kind(), tidegate::ErrorKind::Revoked);
        let receive = async {
            let mut times = Vec::new();
            for _ in 0..19 {
                let (message, ack) = input.recv().await?.context("it has ended")?;
                times.push((message.partition() == first.partition(), start.elapsed().as_secs()));
                ack.done();
            }
            anyhow::Ok(times)
        };
        let (times, ()) = tokio::join!(receive, rig.assert_stays((true, true), 300));
        assert_eq!(times?, [[(false, 0); 10].as_slice(), &[(true, 300); 9]].concat());
        ack.done();
        Ok(())
    })
    .await
}

async fn a_consumer_that_has_failed_is_not_live_until_it_is_dropped(rig: Rig) -> Result<()> {
    for api in [Api::JoinGroup, Api::ConsumerGroupHeartbeat] {
        rig.cluster.inject(refusal(api, ErrorCode::GROUP_AUTHORIZATION_FAILED));
    }
    let consumer = rig.builder(ONE).build().await?;
    pass(secs(100)).await;
    assert_eq!(rig.probes(), (false, false));
    assert!(rig.client.health().to_string().contains("GROUP_AUTHORIZATION_FAILED"));
    drop(consumer);
    assert_eq!(rig.probes(), (true, true));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_partition_that_cannot_be_read_or_written_is_not_ready() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let output = rig.client.producer().build().await?;
        let (_consumer, mut partition) = rig.single().await?;
        finish::<10>(&mut partition).await?;
        for (api, code, reason) in [
            (Api::Fetch, ErrorCode::KAFKA_STORAGE_ERROR, "one[0] cannot be read"),
            (Api::Produce, ErrorCode::NOT_ENOUGH_REPLICAS, "records for `out` have gone unwritten"),
        ] {
            let fault = rig.cluster.inject(Fault::error(code.get()).api(api));
            output.send(Record::to(OUT)).await?;
            rig.assert_stays((true, true), 10).await;
            // A fetch that was parked before the fault takes five seconds to end.
            pass(secs(7)).await;
            rig.assert_stays((false, true), 30).await;
            assert!(rig.client.health().to_string().contains(reason), "{}", rig.client.health());
            fault.release();
            pass(secs(5)).await;
        }
        assert_eq!(rig.probes(), (true, true));
        Ok(())
    })
    .await
}
