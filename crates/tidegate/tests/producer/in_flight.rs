//! How many requests are in flight by default, for tasks that each await their deliveries.

use tidegate_testkit::Request;
use tokio::time::{Instant, sleep};

use super::*;

const TASKS: u32 = 30;

/// How many records are written in 80 round trips, and the most requests that were in flight in the last 10.
async fn written(network: Duration, service: Duration, limit: Option<usize>) -> (u32, usize) {
    let configure = |builder: ProducerBuilder| match limit {
        Some(limit) => builder.max_in_flight(limit),
        None => builder,
    };
    let rig = Rig::cold(cluster(3, 3).latency(network), configure).await;
    rig.cluster.inject(Fault::delay(service).api(Api::Produce));
    let round_trip = network + service;
    let end = Instant::now() + round_trip * 80;
    let task = async |index| {
        sleep(round_trip * 5 * index / TASKS).await;
        let mut rng = fastrand::Rng::with_seed(index.into());
        let mut count = 0;
        while Instant::now() < end {
            rig.producer.send(numbered(rng.i32(0..3), count)).await.unwrap().await.unwrap();
            count += 1;
        }
        count
    };
    let total = join_all((0..TASKS).map(task)).await.into_iter().sum();
    let requests = rig.cluster.requests_of(Api::Produce);
    (total, requests.iter().rev().take(10).map(Request::in_flight).max().unwrap())
}

#[deadline::test(start_paused = true)]
async fn the_default_keeps_up_with_the_best_limit_on_any_link() {
    for (network, service) in [(0, 20), (0, 200), (10, 4), (100, 4), (100, 40), (1000, 40)] {
        let (network, service) = (ms(network), ms(service));
        let mut best = 0;
        for limit in [1, 2, 3, 5] {
            best = best.max(written(network, service, Some(limit)).await.0);
        }
        let (default, _) = written(network, service, None).await;
        // Which tasks happen to fall into step moves each figure by a tenth.
        assert!(default * 10 >= best * 8, "{default} against {best}: {network:?}, {service:?}");
    }
}

#[deadline::test(start_paused = true)]
async fn only_a_limit_that_is_set_queues_small_requests_at_a_slow_broker() {
    assert!(written(ms(2), ms(100), None).await.1 <= 2);
    assert_eq!(written(ms(2), ms(100), Some(5)).await.1, 5);
}

#[deadline::test(start_paused = true)]
async fn full_requests_are_pipelined_by_default_even_to_a_slow_broker() {
    let rig =
        Rig::warm(cluster(1, 4).latency(ms(2)), |builder| builder.max_request_bytes(20_000)).await;
    rig.cluster.inject(Fault::delay(ms(100)).api(Api::Produce));
    for number in 0..10 {
        rig.producer.send(numbered(0, number)).await.unwrap().await.unwrap();
    }
    for number in 0..400 {
        let record = Record::to("t").partition(number % 4).value(vec![0; 1000]);
        rig.producer.send(record).await.unwrap();
    }
    sleep(ms(550)).await;
    let requests = rig.cluster.requests_of(Api::Produce);
    assert_eq!(requests.iter().map(Request::in_flight).max(), Some(5));
}

#[deadline::test(start_paused = true)]
async fn a_flush_sends_a_batch_that_was_waiting_for_a_reply() {
    let rig = Rig::cold(cluster(1, 1).latency(ms(10)), defaults).await;
    rig.cluster.inject(Fault::delay(ms(100)).api(Api::Produce));
    for number in 0..10 {
        rig.send(0, number..number + 1).await;
        late(&rig).await;
        rig.producer.flush().await.unwrap();
    }
    rig.send(0, 0..1).await;
    late(&rig).await;
    let in_flight = || rig.stats().outputs().last().unwrap().batches_in_flight();
    sleep(ms(10)).await;
    assert_eq!(in_flight(), 1);
    assert!(tokio::time::timeout(ms(10), rig.producer.flush()).await.is_err());
    assert_eq!(in_flight(), 2);
}

/// Sends a record once any batch before it has left.
async fn late(rig: &Rig) -> Vec<Delivery> {
    sleep(ms(10)).await;
    rig.send(0, 0..1).await
}
