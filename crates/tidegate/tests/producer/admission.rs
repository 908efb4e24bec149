//! Waiting for room: order, cancellation and limits.

use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tidegate::{Acks, Compression, ErrorKind, Field};
use tokio::time::{Instant, sleep, timeout};

use super::*;

#[deadline::test(start_paused = true)]
async fn a_record_is_stored_as_it_was_given() {
    let rig = Rig::cold(cluster(1, 1), defaults).await;
    let full =
        Record::to("t").key("").value(b"v").timestamp(7).header("h", "1").header("h", Field::NULL);
    rig.producer.send(full).await.unwrap();
    let receipt = rig.producer.send(Record::to("t")).await.unwrap().await.unwrap();
    assert_eq!((receipt.topic(), receipt.partition(), receipt.offset()), ("t", 0, Some(1)));

    let [full, null] = &rig.cluster.records("t", 0)[..] else { panic!("two records were sent") };
    assert_eq!((full.key(), full.value(), full.timestamp()), (Some(&b""[..]), Some(&b"v"[..]), 7));
    assert_eq!(full.headers().collect::<Vec<_>>(), [("h", Some(&b"1"[..])), ("h", None)]);
    assert_eq!((null.key(), null.value()), (None, None));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    assert!((now - 60_000..=now).contains(&null.timestamp()));
}

#[deadline::test(start_paused = true)]
async fn waiters_are_served_in_order_and_try_send_overtakes_none() {
    let rig = Rig::warm(cluster(1, 1), small_buffer).await;
    rig.cluster.pause_broker(1);
    rig.fill(0);
    let mut waiters: Vec<_> =
        (0..20).map(|number| Box::pin(rig.producer.send(padded(0, number)))).collect();
    for waiter in &mut waiters {
        assert!(waiter.now_or_never().is_none());
    }
    assert_eq!(rig.stats().waiting_senders(), 20);

    rig.cluster.resume_broker(1);
    rig.producer.flush().await.unwrap();
    assert_eq!(rig.stats().buffer_used(), 0);
    assert_eq!(rig.producer.try_send(&numbered(0, 99)).unwrap_err().kind(), ErrorKind::Full);

    join_all(waiters.into_iter().rev()).await;
    rig.producer.flush().await.unwrap();
    assert_eq!(rig.stored(0), upto(20));
}

#[deadline::test(start_paused = true)]
async fn a_sender_that_began_to_wait_before_metadata_came_is_not_overtaken() {
    let rig = Rig::cold(cluster(1, 1), small_buffer).await;
    rig.fill(0);
    let mut waiter = Box::pin(rig.producer.send(padded(0, 0)));
    assert!((&mut waiter).now_or_never().is_none());
    rig.producer.flush().await.unwrap();
    assert_eq!(rig.producer.try_send(&numbered(0, 99)).unwrap_err().kind(), ErrorKind::Full);

    tokio::try_join!(rig.producer.send(numbered(0, 1)), waiter).unwrap();
    rig.producer.flush().await.unwrap();
    assert_eq!(rig.stored(0), upto(2));
}

#[deadline::test(start_paused = true)]
async fn a_keyless_record_overtakes_no_sender_that_waits_for_a_partition() {
    let rig = Rig::warm(cluster(1, 2), small_buffer).await;
    let mut waiters = Vec::new();
    for partition in 0..2 {
        rig.fill(partition);
        let mut waiter = Box::pin(rig.producer.send(padded(partition, 0)));
        assert!((&mut waiter).now_or_never().is_none());
        waiters.push(waiter);
    }
    rig.producer.flush().await.unwrap();
    assert_eq!(rig.producer.try_send(&Record::to("t")).unwrap_err().kind(), ErrorKind::Full);
    drop(waiters);
    rig.producer.try_send(&Record::to("t")).unwrap();
}

#[deadline::test(start_paused = true)]
async fn a_cancelled_send_queues_nothing_and_lets_the_next_sender_go() {
    let rig = Rig::warm(cluster(1, 1), small_buffer).await;
    rig.cluster.pause_broker(1);
    rig.fill(0);
    let mut first = Box::pin(rig.producer.send(padded(0, 1)));
    assert!((&mut first).now_or_never().is_none());
    assert!(timeout(ms(1), rig.producer.send(padded(0, 2))).await.is_err());
    let producer = rig.producer.clone();
    let third =
        tokio::spawn(async move { producer.send(padded(0, 3)).await.unwrap().await.unwrap() });

    rig.cluster.resume_broker(1);
    sleep(secs(1)).await;
    drop(first);
    timeout(secs(1), third).await.unwrap().unwrap();
    assert_eq!(rig.stored(0), [3]);
    assert_eq!((rig.stats().waiting_senders(), rig.stats().buffer_used()), (0, 0));
}

#[deadline::test(start_paused = true)]
async fn a_record_that_can_never_be_sent_fails_at_once() {
    let rig = Rig::cold(cluster(1, 1), small_buffer).await;
    let refusal = |record| rig.producer.send(record).now_or_never().unwrap().unwrap_err();
    let huge = refusal(Record::to("t").value(vec![0; SMALL_BUFFER]));
    assert_eq!(huge.kind(), ErrorKind::TooLarge);
    assert!(huge.to_string().contains("buffer_bytes"), "{huge}");
    for invalid in [
        Record::to(""),
        Record::to("a b"),
        Record::to("x".repeat(250)),
        Record::to("t").partition(-1),
    ] {
        assert_eq!(refusal(invalid).kind(), ErrorKind::InvalidInput);
    }
}

#[deadline::test(start_paused = true)]
async fn a_record_of_nearly_the_whole_buffer_ends_the_linger_of_others_and_gets_through() {
    let rig = Rig::warm(cluster(2, 2), |p| small_buffer(p).linger(secs(60))).await;
    rig.send(1, 0..500).await;
    let large = Record::to("t").partition(0).value(vec![b'x'; SMALL_BUFFER - 1000]);
    timeout(secs(1), async { rig.producer.send(large).await.unwrap().await.unwrap() })
        .await
        .unwrap();
    assert!(rig.stats().buffer_peak() <= SMALL_BUFFER);
}

#[deadline::test(start_paused = true)]
async fn a_full_buffer_ends_the_linger() {
    let rig = Rig::warm(cluster(1, 50), |p| small_buffer(p).linger(secs(60))).await;
    let start = Instant::now();
    for number in 0..1000 {
        rig.producer.send(padded(number as i32 % 50, number)).await.unwrap();
    }
    assert!(start.elapsed() < secs(1), "{:?}", start.elapsed());
}

#[deadline::test(start_paused = true)]
async fn an_endless_sender_stays_within_the_budget_on_a_slow_link() {
    let rig = Rig::cold(cluster(3, 6).latency(ms(50)), small_buffer).await;
    for number in 0..3000 {
        rig.producer.send(padded(number as i32 % 6, number)).await.unwrap();
    }
    rig.producer.flush().await.unwrap();
    let stats = rig.stats();
    assert!(stats.delayed_sends() > 0 && stats.buffer_peak() <= SMALL_BUFFER, "{stats}");
    for partition in 0..6 {
        assert_eq!(rig.stored(partition), (partition as u32..3000).step_by(6).collect::<Vec<_>>());
    }
}

#[deadline::test(start_paused = true)]
async fn sends_that_never_wait_let_other_tasks_run() {
    let rig = Rig::warm(cluster(1, 1), |p| p.batch_bytes(1000)).await;
    rig.send(0, 0..5000).await;
    assert!(rig.stats().delayed_sends() == 0 && !rig.stored(0).is_empty());
}

#[deadline::test(start_paused = true)]
async fn concurrent_send_futures_keep_the_order_in_which_they_were_first_polled() {
    let rig = Rig::warm(cluster(1, 1), defaults).await;
    let sends: FuturesOrdered<_> =
        (0..1000).map(|number| rig.producer.send(numbered(0, number))).collect();
    assert_eq!(sends.count().await, 1000);
    rig.producer.flush().await.unwrap();
    assert_eq!(rig.stored(0), upto(1000));
}

#[deadline::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_tasks_on_real_threads_lose_and_repeat_nothing() {
    let rig = Rig::cold(cluster(3, 3), small_buffer).await;
    let tasks = (0..64).map(|task| {
        let records = (0..200).map(move |step| numbered(task as i32 % 3, task * 1000 + step));
        tokio::spawn(rig.producer.send_all(records))
    });
    assert!(join_all(tasks).await.into_iter().all(|sent| sent.unwrap().unwrap() == 200));
    rig.producer.flush().await.unwrap();
    for task in 0..64 {
        let own = rig.stored(task as i32 % 3).into_iter().filter(|number| number / 1000 == task);
        assert_eq!(own.map(|number| number % 1000).collect::<Vec<_>>(), upto(200));
    }
}

#[deadline::test(start_paused = true)]
async fn send_all_stops_at_a_bad_record_and_still_sends_those_before_it() {
    let rig = Rig::cold(cluster(1, 1), defaults).await;
    let records = (0..10).map(|number| numbered(if number == 4 { -1 } else { 0 }, number));
    assert_eq!(rig.producer.send_all(records).await.unwrap_err().admitted(), Some(4));
    rig.producer.flush().await.unwrap();
    assert_eq!(rig.stored(0), upto(4));
}

#[deadline::test(start_paused = true)]
async fn a_cancelled_send_all_sends_exactly_what_it_admitted() {
    let rig = Rig::warm(cluster(1, 1), small_buffer).await;
    rig.cluster.pause_broker(1);
    let mut sending = rig.producer.send_all((0..).map(|number| padded(0, number)));
    assert!(timeout(secs(1), &mut sending).await.is_err());
    let admitted = sending.admitted() as u32;
    drop(sending);
    rig.cluster.resume_broker(1);
    rig.producer.flush().await.unwrap();
    assert!(admitted > 10);
    assert_eq!(rig.stored(0), upto(admitted));
}

#[deadline::test(start_paused = true)]
async fn settings_that_cannot_work_are_refused_by_name() {
    let rig = Rig::cold(cluster(1, 1), defaults).await;
    let builder = || rig.client.producer();
    for (builder, name) in [
        (builder().acks(Acks::Leader).idempotent(true), "idempotence"),
        (builder().max_in_flight(0), "max_in_flight"),
        (builder().batch_bytes(0), "batch_bytes"),
        (builder().buffer_bytes(0), "buffer_bytes"),
        (builder().max_request_bytes(0), "max_request_bytes"),
        (builder().linger(secs(120)), "delivery_timeout"),
        (builder().compression(Compression::Gzip).compression_level(10), "compression_level"),
        (builder().compression(Compression::Lz4).compression_level(1), "compression_level"),
    ] {
        let error = builder.build().await.unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(name), "{error}");
    }
}

#[deadline::test(start_paused = true)]
async fn the_largest_settings_overflow_nothing() {
    let rig = Rig::cold(cluster(1, 1), |p| {
        let p = p.buffer_bytes(usize::MAX).batch_bytes(usize::MAX).max_request_bytes(usize::MAX);
        let p = p.delivery_timeout(Duration::MAX).missing_topic_timeout(Duration::MAX);
        p.max_in_flight(usize::MAX).linger(Duration::MAX - secs(1))
    })
    .await;
    rig.send(0, 0..3).await;
    rig.producer.flush().await.unwrap();
    assert_eq!(rig.stored(0), upto(3));
}
