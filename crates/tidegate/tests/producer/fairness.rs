//! A full buffer is shared evenly, whichever sender is polled first.

use std::task::Poll;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};

use super::senders::{Lateness, Senders};
use super::*;

async fn saturable(brokers: i32, partitions: i32) -> Rig {
    Rig::warm(cluster(brokers, partitions).latency(ms(100)), |p| p.buffer_bytes(1 << 20)).await
}

#[track_caller]
fn assert_even(bytes: &[usize]) {
    let (least, sum) = (*bytes.iter().min().unwrap(), bytes.iter().sum::<usize>());
    assert!(least > 0 && least * bytes.len() * 3 >= sum * 2, "{bytes:?}");
}

#[deadline::test(start_paused = true)]
async fn senders_with_a_partition_each_are_served_evenly() {
    for count in [3, 30, 300] {
        let rig = saturable(1, count).await;
        let mut senders = Senders::new(&rig);
        for partition in 0..count {
            senders.spawn_late(partition, 1000, Lateness::Yields(partition as usize % 4 * 3));
        }
        assert_even(&senders.measure(secs(1)).await);
    }
}

#[deadline::test(start_paused = true)]
async fn senders_of_one_partition_are_served_evenly() {
    for count in [2, 20, 200] {
        let rig = saturable(1, 1).await;
        let mut senders = Senders::new(&rig);
        for sender in 0..count {
            senders.spawn_late(0, 1000, Lateness::Yields(sender % 4 * 3));
        }
        assert_even(&senders.measure(secs(1)).await);
    }
}

#[deadline::test(start_paused = true)]
async fn shares_are_in_bytes_whatever_the_size_of_the_records() {
    for partitions in [1, 4] {
        let rig = saturable(1, partitions).await;
        let mut senders = Senders::new(&rig);
        for (size, sender) in [100, 1000, 10_000, 100_000].into_iter().zip(0..) {
            senders.spawn_late(
                sender % partitions,
                size,
                Lateness::Yields(9 - 3 * sender as usize),
            );
        }
        assert_even(&senders.measure(secs(1)).await);
    }
}

#[deadline::test(start_paused = true)]
async fn a_partition_with_many_senders_gets_no_more_than_one_with_a_single_sender() {
    let rig = saturable(1, 3).await;
    let mut senders = Senders::new(&rig);
    for partition in [0, 1].into_iter().chain([2; 50]) {
        senders.spawn(partition, 1000);
    }
    let bytes = senders.measure(secs(1)).await;
    assert_even(&[bytes[0], bytes[1], bytes[2..].iter().sum()]);
    assert_even(&bytes[2..]);
}

#[deadline::test(start_paused = true)]
async fn a_sender_that_is_polled_milliseconds_late_gets_its_share_and_slows_no_broker() {
    for partitions in [1, 4] {
        let mut totals = Vec::new();
        for lateness in [Lateness::Yields(0), Lateness::Time(ms(5))] {
            let rig = saturable(1, partitions).await;
            let mut senders = Senders::new(&rig);
            senders.spawn_late(0, 2000, lateness);
            for sender in 1..4 {
                senders.spawn(sender % partitions, 2000);
            }
            let bytes = senders.measure(secs(2)).await;
            assert_even(&bytes);
            totals.push(bytes.iter().sum::<usize>());
        }
        assert!(totals[1] * 10 >= totals[0] * 8, "{partitions} partitions: {totals:?}");
    }
}

#[deadline::test(start_paused = true)]
async fn keyed_and_keyless_senders_are_served_evenly() {
    let rig = saturable(3, 12).await;
    let mut senders = Senders::new(&rig);
    for sender in 0..16 {
        let mut rng = fastrand::Rng::with_seed(sender);
        let partitions = std::iter::repeat_with(move || (sender < 8).then(|| rng.i32(0..12)));
        senders.spawn_over(partitions, 1000, Lateness::Yields(sender as usize % 4));
    }
    let bytes = senders.measure(secs(2)).await;
    assert_even(&bytes[..8]);
    assert_even(&bytes[8..]);
}

#[deadline::test(start_paused = true)]
async fn senders_to_new_topics_do_not_wait_for_metadata_one_after_another() {
    let rig = saturable(1, 1).await;
    let sends = (0..40).map(|number| {
        let topic = format!("new-{number}");
        rig.cluster.create_topic(&topic, 1);
        rig.producer.send(Record::to(topic).value(vec![0; 120_000]))
    });
    let start = Instant::now();
    assert!(join_all(sends).await.iter().all(Result::is_ok));
    assert!(start.elapsed() < ms(1200), "{:?}", start.elapsed());
}

#[deadline::test(start_paused = true)]
async fn a_backlog_from_before_others_came_does_not_shut_out_its_brokers_partitions() {
    let settings = |p: ProducerBuilder| p.buffer_bytes(1 << 20).batch_bytes(4096);
    let rig = Rig::warm(cluster(10, 11).latency(ms(100)), settings).await;
    assert!(rig.fill(0) > 300);
    let mut senders = Senders::new(&rig);
    for partition in 0..11 {
        senders.spawn(partition, 1000);
    }
    assert_even(&senders.measure(secs(1)).await.into_iter().step_by(10).collect::<Vec<_>>());
}

#[deadline::test(start_paused = true)]
async fn a_lone_send_of_any_size_gets_in_beside_busy_tasks() {
    let rig = saturable(2, 21).await;
    let mut senders = Senders::new(&rig);
    for partition in 0..20 {
        senders.spawn(partition, 1000);
    }
    sleep(ms(250)).await;
    for (partition, size) in [(20, 10), (0, 10), (20, 100_000), (0, 100_000), (20, 1_000_000)] {
        let record = Record::to("t").partition(partition).value(vec![0; size]);
        let sent = timeout(ms(450), rig.producer.send(record)).await;
        assert!(sent.is_ok(), "{size} bytes to partition {partition}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_send_that_is_no_longer_polled_holds_up_nobody_and_keeps_its_place() {
    let rig = Rig::warm(cluster(1, 1).latency(ms(10)), small_buffer).await;
    rig.fill(0);
    let mut forgotten: Vec<_> =
        (0..20).map(|number| Box::pin(rig.producer.send(padded(0, number)))).collect();
    for send in &mut forgotten {
        assert!(send.now_or_never().is_none());
    }
    let start = Instant::now();
    rig.producer.send(padded(0, 99)).await.unwrap().await.unwrap();
    assert!(start.elapsed() < ms(200), "{:?}", start.elapsed());

    join_all(forgotten).await;
    rig.producer.flush().await.unwrap();
    assert_eq!(rig.stored(0), [vec![99], upto(20)].concat());
}

#[deadline::test(start_paused = true)]
async fn a_sender_that_is_always_polled_too_late_gets_in_at_last() {
    let rig = Rig::warm(cluster(1, 1).latency(ms(100)), small_buffer).await;
    let mut senders = Senders::new(&rig);
    senders.spawn(0, 1000);
    senders.spawn_late(0, 1000, Lateness::Time(ms(300)));
    assert!(senders.measure(secs(3)).await[1] > 0);
}

#[deadline::test(start_paused = true)]
async fn a_turn_does_not_take_a_record_past_an_earlier_one_of_its_task() {
    let rig = Rig::warm(cluster(1, 1).latency(ms(10)), small_buffer).await;
    let mut senders = Senders::new(&rig);
    senders.spawn(0, 1000);
    let mut window = std::collections::VecDeque::new();
    for number in 0..300 {
        let mut send = Box::pin(rig.producer.send(padded(0, number)));
        if std::future::poll_fn(|cx| Poll::Ready(send.poll_unpin(cx))).await.is_pending() {
            window.push_back(send);
        }
        if window.len() > 2 {
            window.pop_front().unwrap().await.unwrap();
        }
    }
    join_all(window).await;
    rig.producer.flush().await.unwrap();
    assert_eq!(rig.stored(0), upto(300));
}

#[deadline::test(start_paused = true)]
async fn fairness_does_not_cost_a_wake_up_for_each_record() {
    for partitions in [1, 16] {
        let rig = saturable(1, partitions).await;
        let mut senders = Senders::new(&rig);
        for sender in 0..32 {
            let partitions = (0..partitions).cycle().skip(sender).map(Some);
            senders.spawn_over(partitions, 100, Lateness::Yields(0));
        }
        let records = senders.measure(ms(300)).await.iter().sum::<usize>() / 100;
        let polls = senders.take_polls();
        assert!(polls * 15 < records, "{partitions} partitions: {polls} polls, {records} records");
    }
}
