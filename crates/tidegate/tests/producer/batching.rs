//! When batches leave, how many are on the wire, and what they look like there.

use tidegate::stats::Event;
use tidegate::{Acks, Compression};
use tidegate_testkit::Request;
use tokio::time::{Instant, sleep};

use super::*;

fn requests(rig: &Rig) -> Vec<Request> {
    rig.cluster.requests_of(Api::Produce)
}

fn batch_sizes(rig: &Rig) -> Vec<usize> {
    requests(rig)
        .iter()
        .flat_map(|request| request.partitions().iter().map(|batch| batch.records()))
        .collect()
}

fn peak_in_flight(rig: &Rig) -> usize {
    requests(rig).iter().map(Request::in_flight).max().unwrap()
}

#[deadline::test(start_paused = true)]
async fn records_leave_at_once_in_a_short_burst_and_then_each_half_millisecond_for_each_broker() {
    for (brokers, expected) in
        [(1, &[0, 1, 2, 3, 4, 5, 6, 7][..]), (6, &[0, 1, 2, 3, 4, 6, 9]), (20, &[0, 1, 2, 3, 9])]
    {
        let rig = Rig::warm(cluster(brokers, brokers), defaults).await;
        let start = Instant::now();
        for number in 0..8 {
            rig.send(0, number..number + 1).await;
            sleep(ms(1)).await;
        }
        sleep(ms(20)).await;
        let sent_at: Vec<_> =
            requests(&rig).iter().map(|sent| (sent.at() - start).as_millis()).collect();
        assert_eq!(sent_at, expected, "with {brokers} brokers");
    }
}

#[deadline::test(start_paused = true)]
async fn an_awaited_record_does_not_linger_on_an_idle_link() {
    let rig = Rig::warm(cluster(1, 1), defaults).await;
    let start = Instant::now();
    for number in 0..10 {
        offsets(rig.send(0, number..number + 1).await).await;
    }
    assert_eq!(start.elapsed(), ms(0));
}

#[deadline::test(start_paused = true)]
async fn a_chosen_linger_holds_every_batch_until_it_is_full_or_flushed() {
    let rig = Rig::warm(cluster(1, 2), |p| p.linger(secs(1)).batch_bytes(4096)).await;
    let start = Instant::now();
    offsets(rig.send(0, 0..1).await).await;
    assert_eq!(start.elapsed(), secs(1));

    rig.send(1, 0..1).await;
    rig.producer.send_all((1..6).map(|number| padded(0, number))).await.unwrap();
    sleep(ms(10)).await;
    assert_eq!((rig.stored(0), rig.stored(1)), (upto(4), upto(0)));
    rig.producer.flush().await.unwrap();
    assert_eq!((rig.stored(0), rig.stored(1), start.elapsed()), (upto(6), upto(1), ms(1010)));
}

#[deadline::test(start_paused = true)]
async fn a_batch_keeps_growing_while_the_window_is_full() {
    let rig = Rig::warm(cluster(1, 1).latency(ms(100)), |p| p.max_in_flight(1)).await;
    for number in 0..10 {
        rig.send(0, number..number + 1).await;
        sleep(ms(10)).await;
    }
    rig.producer.flush().await.unwrap();
    assert_eq!(batch_sizes(&rig), [1, 9]);
}

#[deadline::test(start_paused = true)]
async fn one_partition_has_five_batches_on_the_wire_and_never_more() {
    for (limit, expected) in [(1, 1), (5, 5), (20, 5)] {
        let rig =
            Rig::warm(cluster(1, 1).latency(ms(70)), |p| unbatched(p).max_in_flight(limit)).await;
        let start = Instant::now();
        offsets(rig.send(0, 0..50).await).await;
        assert_eq!(peak_in_flight(&rig), expected);
        assert_eq!(start.elapsed(), ms(70) * 50 / expected as u32);
    }
}

#[deadline::test(start_paused = true)]
async fn many_partitions_fill_a_limit_above_five_in_requests_of_capped_size() {
    let rig =
        Rig::warm(cluster(1, 64).latency(ms(70)), |p| p.max_in_flight(20).max_request_bytes(8192))
            .await;
    rig.producer
        .send_all((0..2000).map(|number| padded(number as i32 % 64, number)))
        .await
        .unwrap();
    rig.producer.flush().await.unwrap();
    assert_eq!(peak_in_flight(&rig), 20);
    assert!(requests(&rig).iter().all(|request| request.bytes() + 4 <= 8192));
}

#[deadline::test(start_paused = true)]
async fn by_default_no_request_exceeds_what_event_hubs_takes() {
    let rig = Rig::warm(cluster(1, 8), defaults).await;
    let sizes = (0..8).map(|_| 300_000).chain((1_046_200..1_046_528).step_by(41));
    let records = sizes
        .zip((0..8).cycle())
        .map(|(size, partition)| Record::to("t").partition(partition).value(vec![0; size]));
    assert!(rig.producer.send_all(records).await.unwrap_err().admitted().unwrap() > 8);
    rig.producer.flush().await.unwrap();
    let largest = requests(&rig).iter().map(|request| request.bytes() + 4).max().unwrap();
    assert!((1_046_200..=1_046_528).contains(&largest), "{largest}");
}

#[deadline::test(start_paused = true)]
async fn a_request_carries_one_batch_for_each_of_many_partitions_and_topics() {
    let rig = Rig::warm(cluster(1, 4).topic("u", 1), defaults).await;
    rig.producer.send(Record::to("u")).await.unwrap().await.unwrap();
    rig.cluster.clear_requests();
    let mut deliveries = rig.send(3, 0..2).await;
    deliveries.push(rig.producer.send(Record::to("u")).await.unwrap());
    deliveries.extend(rig.send(0, 0..1).await);
    assert_eq!(offsets(deliveries).await, [1, 2, 1, 1]);
    assert_eq!((requests(&rig).len(), batch_sizes(&rig)), (1, vec![1, 2, 1]));
}

#[deadline::test(start_paused = true)]
async fn a_throttle_is_obeyed_counted_and_reported_and_its_batch_is_not_repeated() {
    let rig = Rig::warm(cluster(1, 1), defaults).await;
    let mut events = rig.client.events();
    rig.cluster.inject(Fault::throttle(secs(45)).api(Api::Produce).times(1));
    offsets(rig.send(0, 0..1).await).await;
    let start = Instant::now();
    for number in 1..10 {
        rig.send(0, number..number + 1).await;
        sleep(secs(1)).await;
    }
    rig.producer.flush().await.unwrap();
    assert_eq!(
        (start.elapsed(), batch_sizes(&rig), rig.stored(0)),
        (secs(45), vec![1, 9], upto(10))
    );
    assert_eq!((rig.stats().throttles(), rig.stats().retries()), (1, 0));
    assert!(matches!(events.recv().await, Some(Event::Throttled { broker: 1, .. })));
}

#[deadline::test(start_paused = true)]
async fn without_acks_a_record_is_done_when_it_is_sent_and_has_no_offset() {
    let rig = Rig::warm(cluster(1, 1).latency(ms(100)), |p| p.acks(Acks::None)).await;
    let start = Instant::now();
    assert_eq!(rig.send(0, 0..1).await.remove(0).await.unwrap().offset(), None);
    assert_eq!(start.elapsed(), ms(0));
    sleep(secs(1)).await;
    assert_eq!(rig.stored(0), [0]);
}

#[deadline::test(start_paused = true)]
async fn without_idempotence_there_is_no_producer_id_and_no_limit_of_five() {
    for settings in
        [|p: ProducerBuilder| p.acks(Acks::Leader), |p: ProducerBuilder| p.idempotent(false)]
    {
        let rig =
            Rig::cold(cluster(1, 1).latency(ms(70)), |p| settings(unbatched(p)).max_in_flight(8))
                .await;
        assert_eq!(offsets(rig.send(0, 0..20).await).await, (0..20).collect::<Vec<_>>());
        assert_eq!((rig.cluster.request_count(Api::InitProducerId), peak_in_flight(&rig)), (0, 8));
        assert!(requests(&rig).iter().all(|request| request.partitions()[0].sequence().is_none()));
    }
}

#[deadline::test(start_paused = true)]
async fn topics_go_by_id_only_when_metadata_gives_ids() {
    for (metadata_version, produce_version) in [(12, 13), (9, 12)] {
        let rig =
            Rig::warm(cluster(1, 1).max_version(Api::Metadata, metadata_version), defaults).await;
        offsets(rig.send(0, 0..1).await).await;
        assert_eq!(requests(&rig)[0].version(), produce_version);
    }
}

#[deadline::test(start_paused = true)]
async fn every_codec_shrinks_what_it_sends() {
    for codec in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        let rig = Rig::cold(cluster(1, 1), |p| p.compression(codec).linger(secs(1))).await;
        rig.producer.send_all((0..400).map(|number| padded(0, number))).await.unwrap();
        rig.producer.flush().await.unwrap();
        assert_eq!(rig.stored(0), upto(400));
        let stats = rig.stats();
        assert!(stats.compression_ratio() > 10.0 && stats.buffer_used() == 0, "{codec:?}: {stats}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_higher_level_makes_smaller_batches() {
    for (codec, levels) in [(Compression::Gzip, [1, 9]), (Compression::Zstd, [-50, 9])] {
        let mut sizes = Vec::new();
        for level in levels {
            let rig = Rig::cold(cluster(1, 1), |p| {
                p.compression(codec).compression_level(level).linger(secs(1))
            })
            .await;
            rig.producer
                .send_all((0..500).map(|number| padded(0, number * 7919).timestamp(0)))
                .await
                .unwrap();
            rig.producer.flush().await.unwrap();
            sizes.push(rig.stats().wire_bytes());
        }
        assert!(sizes[1] < sizes[0], "{codec:?}: {sizes:?}");
    }
}

/// With the blocking pool's only thread taken, a batch that needs the pool cannot leave, and all else goes on.
#[test]
fn heavy_compression_runs_off_the_runtime_thread() {
    blocking_pool::with_one_thread(async {
        let rig = Rig::warm(cluster(2, 2), |p| p.compression(Compression::Gzip)).await;
        let occupied = blocking_pool::occupy();

        let heavy = rig
            .producer
            .send(Record::to("t").partition(0).value(vec![b'x'; 100_000]))
            .await
            .unwrap();
        for number in 0..5 {
            offsets(rig.send(1, number..number + 1).await).await;
        }
        assert_eq!(rig.cluster.end_offset("t", 0), 1);
        drop(occupied);
        assert_eq!(heavy.await.unwrap().offset(), Some(1));
    });
}

/// With its blocking pool held up, the jobs that a producer has begun show as the threads that it has asked for.
#[test]
fn one_broker_uses_every_compression_thread_and_still_keeps_its_limit_and_its_order() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::sync::{Arc, RwLock};

    for threads in [1, 2, 12] {
        let (started, gate) = (Arc::new(AtomicUsize::new(0)), Arc::new(RwLock::new(())));
        let closed = gate.write().unwrap();
        let (count, at_gate) = (Arc::clone(&started), Arc::clone(&gate));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .on_thread_start(move || {
                count.fetch_add(1, SeqCst);
                drop(at_gate.read());
            })
            .build()
            .unwrap();
        let rig = runtime.block_on(async {
            let cluster = cluster(1, 20).start().await.unwrap();
            let config = Config::new(cluster.bootstrap())
                .dialer(cluster.dialer())
                .compression_threads(threads);
            let client = Client::connect(config).await.unwrap();
            let producer = client.producer().compression(Compression::Zstd).compression_level(4);
            let producer = producer.max_request_bytes(2048).max_in_flight(2).build().await.unwrap();
            let rig = Rig { cluster, client, producer };
            for partition in 0..20 {
                rig.send(partition, 0..500).await;
            }
            let all_asked_for = async {
                while started.load(SeqCst) < threads {
                    sleep(ms(1)).await;
                }
            };
            tokio::time::timeout(Duration::from_secs(30), all_asked_for).await.unwrap();
            rig
        });
        assert_eq!(started.load(SeqCst), threads);
        drop(closed);
        runtime.block_on(async {
            rig.producer.flush().await.unwrap();
            assert!(peak_in_flight(&rig) <= 2);
            assert!((0..20).all(|partition| rig.stored(partition) == Vec::from_iter(0..500)));
        });
    }
}
