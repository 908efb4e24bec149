use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;
use tidegate::consumer::Protocol;
use tidegate::{End, Start};
use tidegate_testkit::{Cluster, Record};
use tokio::time::Instant;

use crate::support::*;

/// Replaces the ten records without a key by `count` that cycle through `keys` keys.
fn keyed(rig: &Rig, count: i64, keys: i64) {
    rig.cluster.delete_records(ONE, 0, 10);
    rig.cluster.append(
        ONE,
        0,
        (0..count).map(|it| Record::new("").with_key((it % keys).to_string())),
    );
}

#[deadline::test(start_paused = true)]
async fn handlers_run_side_by_side_up_to_the_limit_and_in_order_within_a_key() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        keyed(&rig, 200, 7);
        let (_consumer, partition) = single(rig.builder(ONE).until(End::Latest)).await?;
        let (running, peak, order) = (&Cell::new(0), &Cell::new(0), &RefCell::new(vec![vec![]; 7]));
        let handled = partition.for_each_keyed(4, |message, ack| async move {
            running.update(|it| it + 1);
            peak.update(|it| it.max(running.get()));
            pass(secs(1) * (message.offset() * 31 % 17) as u32 / 10).await;
            order.borrow_mut()[message.offset() as usize % 7].push(message.offset());
            running.update(|it| it - 1);
            ack.done();
            Result::<()>::Ok(())
        });
        handled.await?;
        assert_eq!((peak.get(), rig.settled_commit().await), (4, Some(210)));
        assert!(order.borrow().iter().all(|offsets| offsets.is_sorted()), "{order:?}");
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn records_without_a_key_wait_for_nothing_and_an_error_holds_the_commit() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let (_consumer, partition) =
            single(rig.client.consumer(GROUP, ONE, Start::Earliest)).await?;
        let start = Instant::now();
        let handled = partition.for_each_keyed(10, |message, ack| async move {
            pass(secs(if message.offset() == 6 { 2 } else { 1 })).await;
            anyhow::ensure!(message.offset() != 6, "poison");
            ack.done();
            Ok(())
        });
        assert_eq!(handled.await.unwrap_err().to_string(), "poison");
        assert_eq!((start.elapsed().as_secs(), rig.settled_commit().await), (2, Some(6)));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn at_a_stop_the_few_records_that_wait_for_their_key_are_still_handled() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        keyed(&rig, 1000, 1);
        let (_consumer, partition) = rig.single().await?;
        let handled = partition.for_each_keyed(2, |_, ack| async {
            pass(secs(1)).await;
            rig.client.stop(secs(60));
            ack.done();
            Result::<()>::Ok(())
        });
        handled.await?;
        rig.client.close().await?;
        assert_eq!(rig.committed(ONE, 0), Some(10 + 1 + 1));
        Ok(())
    })
    .await
}

/// A backlog in which one record of every `hot_interval` has the same key, and a stop in the middle of it.
#[derive(Clone, Copy, Debug)]
struct Backlog {
    limit: usize,
    hot_interval: i64,
    stop_after: Duration,
}

impl Backlog {
    /// How long the stop took, and how many records were handled before it. `time_of` is given whether a record has
    /// the hot key, its offset, and the time since the start.
    async fn stop(
        self,
        time_of: impl Fn(bool, i64, Duration) -> Duration,
    ) -> Result<(Duration, i64)> {
        const RECORDS: i64 = 12_000;

        let rig = Rig::on(Cluster::builder(), Protocol::Consumer).await?;
        rig.cluster.delete_records(ONE, 0, 10);
        let key = |offset: i64| if offset % self.hot_interval == 0 { 0 } else { offset };
        let records = (10..RECORDS).map(|it| Record::new("").with_key(key(it).to_string()));
        rig.cluster.append(ONE, 0, records);
        let (_consumer, partition) = rig.single().await?;

        let (started, handled, time_of) = (Instant::now(), &Cell::new(0), &time_of);
        let work = partition.for_each_keyed(self.limit, |message, ack| async move {
            pass(time_of(key(message.offset()) == 0, message.offset(), started.elapsed())).await;
            handled.update(|it| it + 1);
            ack.done();
            Result::<()>::Ok(())
        });
        let stop = async {
            pass(self.stop_after).await;
            rig.client.stop(secs(3600));
            handled.get()
        };
        let (outcome, handled_before) = tokio::join!(work, stop);
        outcome?;
        let drain_time = started.elapsed() - self.stop_after;
        rig.client.close().await?;
        assert_eq!(rig.committed(ONE, 0), Some(10 + handled.get()), "{self:?}");
        Ok((drain_time, handled_before))
    }
}

#[deadline::test(start_paused = true)]
async fn what_is_read_ahead_drains_in_five_seconds_whatever_the_pace_the_limit_and_the_hot_key()
-> Result<()> {
    for time in [ms(2), ms(20), ms(200), secs(2), secs(20)] {
        for (limit, hot_interval) in [(20, 1), (200, 20), (2000, 2), (2000, 200)] {
            for stop_after in [time / 2, time * 40] {
                let backlog = Backlog { limit, hot_interval, stop_after };
                let (drain_time, _) = backlog.stop(|_, _, _| time).await?;
                assert!(
                    drain_time <= secs(5).max(time * 2),
                    "{drain_time:?}: {time:?}, {backlog:?}"
                );
            }
        }
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_hot_key_is_judged_by_its_own_pace() -> Result<()> {
    for others in [Duration::ZERO, ms(1)] {
        for stop_after in [ms(500), secs(30)] {
            let backlog = Backlog { limit: 200, hot_interval: 20, stop_after };
            let time_of = |is_hot, _, _| if is_hot { secs(1) } else { others };
            let (drain_time, _) = backlog.stop(time_of).await?;
            assert!(drain_time <= secs(5), "{drain_time:?}: {others:?}, {backlog:?}");
        }
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn the_read_ahead_follows_a_pace_that_slows_or_varies() -> Result<()> {
    let backlog = Backlog { limit: 200, hot_interval: 2, stop_after: secs(120) };
    let slowing = |_, _, since| if since < secs(10) { ms(20) } else { ms(200) };
    let varying = |_, offset, _| if offset % 20 == 0 { secs(1) } else { ms(10) };
    for (drain_time, _) in [backlog.stop(slowing).await?, backlog.stop(varying).await?] {
        assert!(drain_time <= secs(6), "{drain_time:?}");
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_hot_key_is_read_past_while_its_records_would_drain_in_time() -> Result<()> {
    let backlog = Backlog { limit: 200, hot_interval: 20, stop_after: secs(4) };
    let (_, handled) = backlog.stop(|_, _, _| ms(20)).await?;
    // Twenty for each of the hot key's 200 records, and nineteen for each of some 240 that wait.
    assert!(handled > 8000, "{handled}");
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn records_that_wait_for_a_key_are_whole_and_take_an_eighth_of_the_budget() -> Result<()> {
    const BUDGET: usize = 256 << 10;
    run(Protocol::Consumer, async |rig| {
        let value = |index: i64| vec![index as u8; if index % 3 == 0 { 0 } else { 8 << 10 }];
        let record = |index: i64| {
            Record::new(value(index))
                .with_key("")
                .with_header("h", Some(index.to_string().as_bytes()))
        };
        rig.cluster.delete_records(ONE, 0, 10);
        rig.cluster.append(ONE, 0, (10..200).map(record));
        let builder = rig.builder(ONE).until(End::Latest).budget(BUDGET);
        let (_consumer, partition) = single(builder).await?;
        let (client, most_ahead) = (&rig.client, &Cell::new(0));
        let handled = partition.for_each_keyed(32, |message, ack| async move {
            let offset = message.offset();
            assert_eq!((message.key(), message.value()), (Some(&[][..]), Some(&value(offset)[..])));
            let header = message.headers().next().unwrap();
            assert_eq!(header.value(), Some(offset.to_string().as_bytes()));
            assert_eq!(message.next_position().offset(), offset + 1);
            pass(Duration::from_millis(1)).await;
            let position = client.stats().inputs()[0].partitions()[0].position().unwrap();
            most_ahead.update(|most| most.max(position - offset));
            ack.done();
            Result::<()>::Ok(())
        });
        handled.await?;
        assert!((2..8).contains(&most_ahead.get()), "{}", most_ahead.get());
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn acks_that_outlast_the_grace_are_not_blamed_on_a_healthy_output() -> Result<()> {
    let rig = Rig::on(Cluster::builder().latency(ms(50)), Protocol::Consumer).await?;
    keyed(&rig, 2000, 1);
    let output = &rig.client.producer().build().await?;
    let (_consumer, partition) = rig.single().await?;
    let work = partition.for_each_keyed(200, |_, mut ack| async move {
        pass(ms(20)).await;
        ack.after(output.send(tidegate::Record::to(OUT)).await?);
        ack.done();
        Result::<()>::Ok(())
    });
    let close = async {
        pass(secs(10)).await;
        rig.client.stop(secs(1));
        rig.client.close().await
    };
    let error = tokio::join!(work, close).1.unwrap_err().to_string();
    assert!(error.contains("Acks still to come") && !error.contains("output"), "{error}");
    Ok(())
}
