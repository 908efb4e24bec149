//! The statistics name what is really in the way.

use tidegate::stats::{OutputStats, OutputWait};
use tokio::time::sleep;

use super::*;

fn output(rig: &Rig) -> OutputStats {
    rig.stats().outputs().iter().find(|output| output.buffered_bytes() > 0).unwrap().clone()
}

/// Sends a record in each of two batches, and checks that their partition spends the next seconds on `reason`.
async fn assert_waits_on(rig: &Rig, reason: OutputWait) {
    rig.send(0, 0..1).await;
    sleep(secs(1)).await;
    rig.send(0, 1..2).await;
    sleep(secs(1)).await;
    let before = output(rig).waited(reason);
    sleep(secs(2)).await;
    let output = output(rig);
    assert_eq!(
        (output.waiting_on(), output.waited(reason) - before),
        (Some(reason), secs(2)),
        "{}",
        rig.stats()
    );
    assert_eq!(output.waits().map(|(_, time)| time).sum::<Duration>(), secs(4));
    assert!(rig.client.stats().to_string().contains(&reason.to_string()));
}

#[deadline::test(start_paused = true)]
async fn each_waiting_reason_is_reported_when_it_is_provoked() {
    let cold = async |fault: Fault| {
        let rig = Rig::cold(cluster(1, 1), defaults).await;
        rig.cluster.inject(fault);
        rig
    };
    assert_waits_on(&cold(Fault::hold().api(Api::Metadata)).await, OutputWait::Metadata).await;
    assert_waits_on(&cold(Fault::hold().api(Api::ApiVersions)).await, OutputWait::Connection).await;
    let loading =
        Fault::error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.get()).api(Api::InitProducerId);
    assert_waits_on(&cold(loading).await, OutputWait::ProducerId).await;
    assert_waits_on(&cold(refuse(ErrorCode::NOT_ENOUGH_REPLICAS)).await, OutputWait::Retry).await;
    assert_waits_on(&Rig::cold(cluster(1, 1), |p| p.linger(secs(60))).await, OutputWait::Batching)
        .await;

    for (limit, reason) in [(1, OutputWait::InFlightLimit), (5, OutputWait::Broker)] {
        let rig = Rig::warm(cluster(1, 1), |p| p.max_in_flight(limit)).await;
        rig.cluster.pause_broker(1);
        assert_waits_on(&rig, reason).await;
    }
    let throttled = cold(Fault::throttle(secs(20)).api(Api::Produce)).await;
    offsets(throttled.send(0, 0..1).await).await;
    assert_waits_on(&throttled, OutputWait::Throttle).await;
}

#[deadline::test(start_paused = true)]
async fn time_in_the_queue_is_told_apart_from_time_on_the_wire() {
    let rig = Rig::cold(cluster(1, 1), |p| p.linger(ms(500))).await;
    rig.cluster.inject(Fault::delay_reply(ms(100)).api(Api::Produce));
    offsets(rig.send(0, 0..10).await).await;
    let stats = rig.stats();
    assert!((ms(470)..ms(540)).contains(&stats.queue_time().p50()), "{stats}");
    assert!((ms(94)..ms(108)).contains(&stats.wire_time().p50()), "{stats}");
    assert_eq!(stats.mean_batch_bytes(), rig.cluster.batches("t", 0)[0].len() as u64);
    assert_eq!((stats.batches(), stats.compression_ratio()), (1, 1.0));
    assert_eq!(stats.outputs()[0].waiting_on(), None);
}

#[deadline::test(start_paused = true)]
async fn every_admitted_record_is_counted_under_one_outcome() {
    let rig = Rig::cold(cluster(1, 1), defaults).await;
    offsets(rig.send(0, 0..4).await).await;
    for (code, records) in [(ErrorCode::INVALID_RECORD, 2), (ErrorCode::UNKNOWN_SERVER_ERROR, 1)] {
        rig.cluster.inject(refuse(code).times(1));
        failure(rig.send(0, 0..records).await).await;
    }
    let stats = rig.stats();
    assert_eq!(
        (stats.admitted(), stats.written(), stats.not_written(), stats.unknown()),
        (7, 4, 2, 1)
    );
}
