//! What does not drain must not hold up what does.

use futures_util::FutureExt;
use tokio::task::coop::unconstrained;
use tokio::time::sleep;

use super::senders::Senders;
use super::*;

/// Offers a partition a record every millisecond, and fails if one would have to wait.
async fn assert_flows(rig: &Rig, partition: i32) {
    for number in 0..200 {
        rig.producer.try_send(&padded(partition, number)).unwrap();
        sleep(ms(1)).await;
    }
    sleep(ms(10)).await;
    assert_eq!(rig.stored(partition), upto(200));
}

#[deadline::test(start_paused = true)]
async fn a_hung_broker_with_many_partitions_leaves_room_for_the_others() {
    let rig = Rig::warm(cluster(3, 300), megabyte_buffer).await;
    rig.cluster.pause_broker(1);
    for partition in (0..300).step_by(3) {
        rig.fill(partition);
    }
    assert!(rig.stats().buffer_used() > 512 << 10);
    assert_flows(&rig, 1).await;
}

#[deadline::test(start_paused = true)]
async fn the_last_healthy_broker_keeps_the_reserve_however_many_hang() {
    let rig = Rig::warm(cluster(20, 80), megabyte_buffer).await;
    for broker in 2..=20 {
        rig.cluster.pause_broker(broker);
    }
    let hung = || (0..80).filter(|partition| partition % 20 != 0);
    for partition in hung() {
        rig.send(partition, 0..1).await;
    }
    sleep(secs(2)).await;
    for partition in hung() {
        rig.fill(partition);
    }
    assert_flows(&rig, 0).await;
}

#[deadline::test(start_paused = true)]
async fn refused_partitions_do_not_use_up_their_brokers_share() {
    let rig = Rig::warm(cluster(1, 9), megabyte_buffer).await;
    for partition in 1..9 {
        rig.cluster.inject(refuse(ErrorCode::NOT_ENOUGH_REPLICAS).partition("t", partition));
        rig.send(partition, 0..1).await;
    }
    sleep(secs(1)).await;
    for partition in 1..9 {
        rig.fill(partition);
    }
    assert_flows(&rig, 0).await;
}

#[deadline::test(start_paused = true)]
async fn a_missing_topic_holds_up_no_other() {
    let rig = Rig::warm(cluster(1, 1).auto_create(None), megabyte_buffer).await;
    while rig.producer.try_send(&Record::to("missing").value(KILOBYTE)).is_ok() {}
    assert_flows(&rig, 0).await;
}

#[deadline::test(start_paused = true)]
async fn a_sender_that_waits_on_a_hung_broker_holds_up_no_other() {
    let rig = Rig::warm(cluster(2, 2), megabyte_buffer).await;
    rig.cluster.pause_broker(1);
    let stuck = tokio::spawn(rig.producer.send_all((0..).map(|number| padded(0, number))));
    sleep(secs(1)).await;
    assert_eq!(rig.stats().waiting_senders(), 1);
    assert_flows(&rig, 1).await;
    stuck.abort();
}

#[deadline::test(start_paused = true)]
async fn the_broker_that_answers_can_fill_a_fifth_of_the_buffer_however_many_hang() {
    for brokers in [2, 3, 30] {
        let rig = Rig::warm(cluster(brokers, brokers).latency(ms(10)), megabyte_buffer).await;
        let mut senders = Senders::new(&rig);
        for broker in 2..=brokers {
            rig.cluster.pause_broker(broker);
            senders.spawn(broker - 1, 1000);
        }
        sleep(secs(2)).await;
        let hung = rig.stats().buffer_used();
        offsets(rig.send(0, 0..1).await).await;
        rig.fill(0);
        let kept = rig.stats().buffer_used() - hung;
        // A batch grows by up to half of its 32 KiB at a time.
        assert!(kept + (17 << 10) > (1 << 20) / 5, "{brokers} brokers: {kept}");
    }
}

#[deadline::test(start_paused = true)]
async fn large_records_for_idle_brokers_that_hang_do_not_take_the_last_fifth() {
    let rig = Rig::warm(cluster(30, 30).latency(ms(100)), megabyte_buffer).await;
    let mut senders = Senders::new(&rig);
    for broker in 2..=30 {
        rig.cluster.pause_broker(broker);
        senders.spawn(broker - 1, 100_000);
    }
    sleep(secs(5)).await;
    assert!(rig.stats().buffer_used() < (1 << 20) / 5 * 4, "{}", rig.stats());
    senders.spawn(0, 100_000);
    sleep(secs(1)).await;
    assert!(senders.take_bytes()[29] >= 1_000_000);
}

/// A sixteenth of the default buffer and batch, and of 20,000 records a second.
#[deadline::test(start_paused = true)]
async fn with_two_of_three_brokers_hung_no_send_to_the_third_waits_through_a_pause() {
    for pause in [252, 300] {
        let settings = |p: ProducerBuilder| p.buffer_bytes(2 << 20).batch_bytes(62_500);
        let rig = Rig::warm(cluster(3, 12).latency(ms(2)), settings).await;
        rig.cluster.pause_broker(2);
        rig.cluster.pause_broker(3);
        let mut senders = Senders::new(&rig);
        for partition in (0..12).filter(|partition| partition % 3 > 0) {
            senders.spawn(partition, 1000);
        }
        let mut partitions = (0..12).step_by(3).cycle();
        for time in (0..2000).step_by(4) {
            if time == 1200 {
                rig.cluster.pause_broker(1);
            } else if time == 1200 + pause {
                rig.cluster.resume_broker(1);
            }
            for partition in partitions.by_ref().take(5) {
                let record = Record::to("t").partition(partition).key("0123456789").value(KILOBYTE);
                assert!(rig.producer.try_send(&record).is_ok(), "at {time} ms: {}", rig.stats());
            }
            sleep(ms(4)).await;
        }
        assert!(rig.stats().buffer_used() > 1 << 20);
    }
}

#[deadline::test(start_paused = true)]
async fn sends_that_are_no_longer_polled_do_not_shrink_the_share_of_other_brokers() {
    let rig = Rig::warm(cluster(5, 5).latency(ms(10)), megabyte_buffer).await;
    let mut forgotten = Vec::new();
    for partition in 1..5 {
        rig.fill(partition);
        let mut send = Box::pin(rig.producer.send(padded(partition, 0)));
        assert!(unconstrained(&mut send).now_or_never().is_none());
        forgotten.push(send);
    }
    sleep(secs(1)).await;
    assert_eq!((rig.stats().buffer_used(), rig.stats().waiting_senders()), (0, 4));
    assert!(rig.fill(0) > 450, "{}", rig.stats());
}
