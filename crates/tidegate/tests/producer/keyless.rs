//! Which brokers get the records that may go anywhere.

use tokio::time::{sleep, timeout};

use super::*;

#[deadline::test(start_paused = true)]
async fn keyless_records_avoid_a_broker_that_hangs() {
    let rig = Rig::warm(cluster(3, 6), defaults).await;
    rig.cluster.pause_broker(2);
    for number in 0..3000 {
        rig.producer.try_send(&Record::to("t").value(number.to_string())).unwrap();
        sleep(ms(1)).await;
    }
    sleep(ms(10)).await;
    let stored: usize = (0..6).map(|partition| rig.stored(partition).len()).sum();
    assert!(stored >= 2970, "{stored}");
}

#[deadline::test(start_paused = true)]
async fn a_keyless_sender_at_full_speed_is_not_caught_by_a_broker_that_hangs() {
    let rig = Rig::warm(cluster(3, 3).latency(ms(10)), small_buffer).await;
    rig.cluster.pause_broker(2);
    let records = (0..3000).map(|_| Record::to("t").value(KILOBYTE));
    timeout(secs(5), rig.producer.send_all(records)).await.unwrap().unwrap();
}

#[deadline::test(start_paused = true)]
async fn keyless_records_prefer_fast_brokers() {
    let rig = Rig::warm(cluster(3, 3).latency(ms(2)), defaults).await;
    rig.cluster.set_latency(3, ms(400));
    assert_third_broker_is_avoided(&rig).await;

    assert_third_broker_is_avoided(&brokers_that_take(&[8, 8, 400]).await).await;
}

#[deadline::test(start_paused = true)]
async fn keyless_records_prefer_brokers_that_do_not_throttle() {
    let rig = brokers_that_take(&[8, 8, 0]).await;
    rig.cluster.inject(Fault::throttle(ms(400)).api(Api::Produce).broker(3));
    offer(&rig, ms(1)).await;
    let [first, second, throttling] = shares(&rig).await;
    assert!(throttling * 3 / 2 < first.min(second), "{first}, {second}, {throttling}");
}

#[deadline::test(start_paused = true)]
async fn keyless_records_avoid_a_broker_that_has_never_answered() {
    let rig = brokers_that_take(&[8, 8]).await;
    rig.cluster.inject(Fault::delay(secs(100)).api(Api::Produce).broker(3));
    offer(&rig, ms(1)).await;
    sleep(ms(100)).await;
    let stored = rig.stored(0).len() + rig.stored(1).len();
    assert!(stored >= 2800, "{stored}");
}

#[deadline::test(start_paused = true)]
async fn a_broker_that_is_a_little_slower_gets_its_share_of_keyless_records() {
    for millis in [[2, 2, 3], [20, 20, 21], [200, 200, 210]] {
        let rig = brokers_that_take(&millis).await;
        offer(&rig, ms(millis[0].div_ceil(10))).await;
        let shares = shares(&rig).await;
        assert!(shares.iter().all(|&share| share >= 666), "{millis:?} ms: {shares:?}");
    }
}

#[deadline::test(start_paused = true)]
async fn keyless_records_that_waited_for_metadata_stay_in_one_batch() {
    let rig = Rig::cold(cluster(3, 60).latency(ms(20)), defaults).await;
    for number in 0..200 {
        rig.producer.try_send(&Record::to("t").value(format!("{number:100}"))).unwrap();
    }
    rig.producer.flush().await.unwrap();
    let counts = (0..60).map(|partition| rig.stored(partition).len());
    assert_eq!(counts.filter(|&count| count > 0).collect::<Vec<_>>(), [200]);
}

/// Three brokers with a partition each. Those in `millis` take that long over a Produce request, and have answered one.
async fn brokers_that_take(millis: &[u64]) -> Rig {
    let rig = Rig::cold(cluster(3, 3).latency(ms(2)), defaults).await;
    for (partition, &millis) in (0..).zip(millis) {
        rig.cluster.inject(Fault::delay(ms(millis)).api(Api::Produce).broker(partition + 1));
        rig.producer.send(Record::to("t").partition(partition)).await.unwrap();
    }
    rig.producer.flush().await.unwrap();
    rig
}

/// Sends 3,000 keyless records.
async fn offer(rig: &Rig, interval: Duration) {
    for number in 0..3000 {
        rig.producer.send(Record::to("t").value(format!("{number:100}"))).await.unwrap();
        sleep(interval).await;
    }
}

async fn shares(rig: &Rig) -> [usize; 3] {
    rig.producer.flush().await.unwrap();
    [0, 1, 2].map(|partition| rig.stored(partition).len())
}

async fn assert_third_broker_is_avoided(rig: &Rig) {
    offer(rig, ms(1)).await;
    let [first, second, slow] = shares(rig).await;
    assert!(slow * 5 < first.min(second), "{first}, {second}, {slow}");
}
