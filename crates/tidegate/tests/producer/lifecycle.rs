//! Flushing, dropping and closing.

use futures_util::FutureExt;
use futures_util::future::select_all;
use tidegate::{Compression, ErrorKind, Failures, Outcome, SendAll};
use tokio::time::{Instant, sleep, timeout};

use super::*;

#[test]
fn handles_and_futures_can_move_between_threads() {
    fn shareable<T: Send + Sync + 'static>() {}
    fn sendable<T: Send>(_: T) {}
    shareable::<(Producer, ProducerBuilder, Delivery, DeliveryError, Failures, Record<'static>)>();
    let _ = |producer: Producer, all: SendAll<'_>| {
        sendable((producer.send(Record::to("t")), producer.flush(), all))
    };
}

#[deadline::test(start_paused = true)]
async fn flush_does_not_wait_for_records_admitted_after_it_began() {
    let rig = Rig::warm(cluster(2, 2).latency(ms(10)), defaults).await;
    rig.cluster.pause_broker(2);
    rig.send(0, 0..1).await;
    let (flushed, _later) =
        tokio::join!(biased; timeout(secs(1), rig.producer.flush()), rig.send(1, 0..1));
    flushed.unwrap().unwrap();
}

#[deadline::test(start_paused = true)]
async fn a_dropped_producer_and_client_still_send_what_was_admitted() {
    let rig = Rig::cold(cluster(1, 1).latency(ms(10)), |p| p.linger(secs(60))).await;
    let (deliveries, mut failures) = (rig.send(0, 0..3).await, rig.producer.failures());
    let Rig { cluster, client, producer } = rig;
    drop((client, producer));
    assert_eq!(timeout(secs(1), offsets(deliveries)).await.unwrap(), [0, 1, 2]);
    assert!(failures.recv().await.is_none());
    timeout(secs(1), cluster.until(|cluster| cluster.connection_count() == 0)).await.unwrap();
}

#[deadline::test(start_paused = true)]
async fn close_flushes_and_then_refuses_while_deliveries_still_resolve() {
    let rig = Rig::cold(cluster(1, 1), |p| p.linger(secs(60))).await;
    let deliveries = rig.send(0, 0..3).await;
    rig.client.close().await.unwrap();
    assert_eq!(offsets(deliveries).now_or_never().unwrap(), [0, 1, 2]);
    assert_eq!(rig.producer.send(numbered(0, 3)).await.unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(rig.client.producer().build().await.unwrap_err().kind(), ErrorKind::Closed);
    rig.producer.flush().await.unwrap();
}

#[deadline::test(start_paused = true)]
async fn after_stop_records_are_accepted_and_do_not_linger() {
    let rig = Rig::warm(cluster(1, 1), |p| p.linger(secs(60))).await;
    rig.client.stop(secs(10));
    timeout(secs(1), offsets(rig.send(0, 0..1).await)).await.unwrap();
}

#[deadline::test(start_paused = true)]
async fn close_keeps_its_deadline_releases_waiters_and_says_what_is_undone() {
    let rig = Rig::warm(cluster(1, 1), |p| small_buffer(p).max_in_flight(1)).await;
    rig.cluster.pause_broker(1);
    let sent = rig.send(0, 0..1).await;
    sleep(ms(10)).await;
    let unsent = rig.send(0, 1..2).await;
    let waiter = tokio::spawn(rig.producer.send_all((0..).map(|number| padded(0, number))));
    sleep(ms(10)).await;

    let start = Instant::now();
    rig.client.stop(secs(2));
    let error = rig.client.close().await.unwrap_err();
    assert_eq!((start.elapsed(), error.kind()), (secs(2), ErrorKind::Incomplete));
    let refused = waiter.await.unwrap().unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Closed);
    assert!(
        error.to_string().contains(&format!("{} records", refused.admitted().unwrap() + 2)),
        "{error}"
    );
    assert_eq!(failure(sent).await.outcome(), Outcome::Unknown);
    assert_eq!(failure(unsent).await.outcome(), Outcome::NotWritten);
}

#[test]
fn a_close_that_times_out_fails_the_batches_that_wait_to_be_compressed() {
    blocking_pool::with_one_thread(async {
        let cluster = cluster(2, 2).start().await.unwrap();
        let config = Config::new(cluster.bootstrap()).dialer(cluster.dialer());
        let client = Client::connect(config.compression_threads(1)).await.unwrap();
        let producer = client.producer().compression(Compression::Gzip).build().await.unwrap();
        for partition in 0..2 {
            producer.send(numbered(partition, 0)).await.unwrap().await.unwrap();
        }

        let occupied = blocking_pool::occupy();
        let mut deliveries = Vec::new();
        for partition in 0..2 {
            let heavy = Record::to("t").partition(partition).value(vec![b'x'; 100_000]);
            deliveries.push(producer.send(heavy).await.unwrap());
        }
        client.stop(ms(100));
        let closing = tokio::spawn(async move { client.close().await });

        // The other has the only compression thread, and ends when that does.
        let (waiting, _, started) = select_all(deliveries).await;
        assert_eq!(waiting.unwrap_err().outcome(), Outcome::NotWritten);
        drop(occupied);
        assert_eq!(failure(started).await.outcome(), Outcome::NotWritten);
        closing.await.unwrap().expect("each failure has been seen");
    });
}

#[deadline::test(start_paused = true)]
async fn close_reports_the_failures_of_a_producer_that_was_dropped() {
    let rig = Rig::warm(cluster(1, 1), defaults).await;
    rig.cluster.inject(refuse(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    rig.send(0, 0..1).await;
    drop(rig.producer);
    sleep(secs(1)).await;
    assert_eq!(
        rig.client.close().await.unwrap_err().code(),
        Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED)
    );
}

#[deadline::test(start_paused = true)]
async fn close_reports_what_the_listener_of_a_dropped_producer_has_not_read() {
    for is_read in [false, true] {
        let rig = Rig::warm(cluster(1, 1), defaults).await;
        rig.cluster.inject(refuse(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
        let mut failures = rig.producer.failures();
        rig.send(0, 0..1).await;
        drop(rig.producer);
        sleep(secs(1)).await;
        if is_read {
            assert!(failures.recv().await.is_some() && failures.recv().await.is_none());
        }
        assert_eq!(rig.client.close().await.is_ok(), is_read);
    }
}

#[test]
fn a_delivery_resolves_when_the_runtime_goes_away() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let rig = runtime.block_on(Rig::cold(cluster(1, 1), defaults));
    let delivery = rig.producer.try_send(&numbered(0, 7)).unwrap();
    drop(runtime);
    let failed = delivery.now_or_never().unwrap().unwrap_err();
    assert_eq!(
        (failed.outcome(), failed.record().get_value()),
        (Outcome::NotWritten, Some(&b"7"[..]))
    );
}

#[deadline::test(start_paused = true)]
async fn a_connection_that_closed_while_idle_costs_no_retry() {
    let rig = Rig::warm(cluster(1, 1), defaults).await;
    sleep(secs(200)).await;
    let start = Instant::now();
    offsets(rig.send(0, 0..1).await).await;
    assert_eq!((start.elapsed(), rig.stats().retries()), (ms(0), 0));
}

#[test]
fn on_the_clients_own_threads_a_producer_outlives_the_runtime_that_built_it() {
    let servers = tokio::runtime::Runtime::new().unwrap();
    let cluster = servers.block_on(Cluster::builder().topic("t", 1).start()).unwrap();
    let caller = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let producer = caller.block_on(async {
        let client = Client::connect(Config::new(cluster.bootstrap()).io_threads(1)).await.unwrap();
        client.producer().build().await.unwrap()
    });
    drop(caller);

    // The retry needs the driver's timer.
    cluster.inject(refuse(ErrorCode::NOT_ENOUGH_REPLICAS).times(1));
    let delivery = producer.try_send(&numbered(0, 0)).unwrap();
    let receipt = servers.block_on(async { timeout(secs(20), delivery).await }).unwrap();
    assert_eq!(receipt.unwrap().offset(), Some(0));
}
