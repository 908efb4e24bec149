//! Every record once and in order, whatever happens to its requests.

use tidegate::{ErrorKind, Outcome};
use tokio::time::{Instant, sleep};

use super::*;

/// The epoch and first sequence number of each batch that a broker took up.
fn numbers(rig: &Rig) -> Vec<(i16, i32)> {
    let requests = rig.cluster.requests_of(Api::Produce);
    let batches = requests.iter().flat_map(|request| request.partitions());
    batches
        .map(|batch| batch.sequence().map(|(_, epoch, sequence)| (epoch, sequence)).unwrap())
        .collect()
}

fn fail_after_append(code: ErrorCode) -> Fault {
    Fault::error_after(code.get()).api(Api::Produce)
}

#[deadline::test(start_paused = true)]
async fn a_fault_anywhere_in_a_full_pipeline_is_recovered_from_under_the_same_epoch() {
    let faults: [fn() -> Fault; 7] = [
        || Fault::cut().api(Api::Produce),
        || Fault::cut_reply().api(Api::Produce),
        || Fault::lose_reply().api(Api::Produce),
        || refuse(ErrorCode::NOT_ENOUGH_REPLICAS),
        || refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        || fail_after_append(ErrorCode::REQUEST_TIMED_OUT),
        || fail_after_append(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND),
    ];
    for (fault, skip) in faults.into_iter().flat_map(|fault| [0, 2, 4].map(|skip| (fault, skip))) {
        let rig =
            Rig::warm(cluster(1, 1).latency(ms(20)), |p| unbatched(p).max_in_flight(20)).await;
        rig.cluster.inject(fault().skip(skip).times(1));
        assert_eq!(offsets(rig.send(0, 0..20).await).await, (1..=20).collect::<Vec<_>>());
        assert_eq!(rig.stored(0), upto(20));
        assert!(rig.stats().retries() > 0 && numbers(&rig).iter().all(|&(epoch, _)| epoch == 0));
    }
}

#[deadline::test(start_paused = true)]
async fn the_window_of_five_counts_from_the_oldest_unresolved_batch() {
    let rig = Rig::warm(cluster(1, 1).latency(ms(20)), |p| unbatched(p).max_in_flight(20)).await;
    // The first two are stored unbeknown to the producer, and the three after them are acknowledged. Once the
    // first is mended, the second goes out at the head of a new pipeline and is left in doubt again.
    rig.cluster.inject(fail_after_append(ErrorCode::REQUEST_TIMED_OUT).times(2));
    rig.cluster.inject(fail_after_append(ErrorCode::REQUEST_TIMED_OUT).skip(6).times(1));
    assert_eq!(offsets(rig.send(0, 0..20).await).await, (1..=20).collect::<Vec<_>>());
}

#[deadline::test(start_paused = true)]
async fn a_broker_that_may_not_know_the_producer_gets_one_batch_at_first() {
    let refuse_first_of_five = async |rig: &Rig, first: u32| {
        rig.cluster.inject(refuse(ErrorCode::NOT_ENOUGH_REPLICAS).times(1));
        offsets(rig.send(0, first..first + 5).await).await;
        assert_eq!(rig.stored(0), upto(first + 5));
    };
    let rig = Rig::cold(cluster(2, 1).latency(ms(20)), unbatched).await;
    refuse_first_of_five(&rig, 0).await;

    sleep(secs(120)).await;
    rig.cluster.forget_producers("t", 0);
    refuse_first_of_five(&rig, 5).await;
}

#[deadline::test(start_paused = true)]
async fn a_new_leader_gets_one_batch_at_first() {
    let rig = Rig::warm(cluster(2, 1).topic("u", 1).latency(ms(20)), unbatched).await;
    rig.cluster.move_leader("t", 0, 2);
    rig.cluster.forget_producers("t", 0);
    // Another topic's first record brings fresh metadata, so the old leader is never tried.
    rig.producer.send(Record::to("u")).await.unwrap().await.unwrap();
    rig.cluster.inject(refuse(ErrorCode::NOT_ENOUGH_REPLICAS).broker(2).times(1));
    offsets(rig.send(0, 0..5).await).await;
    assert_eq!(rig.stored(0), upto(5));
}

#[deadline::test(start_paused = true)]
async fn a_refused_batch_is_not_written_behind_a_later_one_that_a_forgetful_broker_took() {
    let rig = Rig::warm(cluster(1, 1).latency(ms(20)), unbatched).await;
    rig.cluster.forget_producers("t", 0);
    rig.cluster.inject(refuse(ErrorCode::NOT_ENOUGH_REPLICAS).times(1));
    let outcomes = join_all(rig.send(0, 0..2).await).await;
    assert!(outcomes[0].is_err() && outcomes[1].is_ok(), "{outcomes:?}");
    assert_eq!(rig.stored(0), [1]);
}

#[deadline::test(start_paused = true)]
async fn after_an_unknown_outcome_new_records_get_a_new_epoch() {
    for fault in
        [fail_after_append(ErrorCode::REQUEST_TIMED_OUT), refuse(ErrorCode::REQUEST_TIMED_OUT)]
    {
        let rig = Rig::warm(cluster(1, 1), |p| p.delivery_timeout(secs(2))).await;
        let fault = rig.cluster.inject(fault);
        assert_eq!(failure(rig.send(0, 0..1).await).await.outcome(), Outcome::Unknown);
        fault.release();
        offsets(rig.send(0, 1..2).await).await;
        assert_eq!((rig.stored(0).last(), numbers(&rig).last()), (Some(&1), Some(&(1, 0))));
    }
}

#[deadline::test(start_paused = true)]
async fn a_batch_behind_one_that_expired_is_resolved_under_its_own_numbers() {
    let rig = Rig::warm(cluster(1, 1), |p| p.delivery_timeout(secs(10))).await;
    let held = rig.cluster.inject(Fault::hold_reply().api(Api::Produce).times(1));
    rig.cluster.inject(Fault::cut_reply().api(Api::Produce).skip(1).times(1));
    let first = rig.send(0, 0..1).await;
    sleep(secs(5)).await;
    let second = rig.send(0, 1..2).await;
    assert_eq!(failure(first).await.outcome(), Outcome::Unknown);
    let third = rig.send(0, 2..3).await;
    held.release();

    assert_eq!((offsets(second).await, offsets(third).await), (vec![2], vec![3]));
    assert_eq!(numbers(&rig), [(0, 1), (0, 2), (0, 2), (1, 0)]);
    assert_eq!(rig.stored(0), upto(3));
}

#[deadline::test(start_paused = true)]
async fn batches_behind_one_that_is_refused_for_good_are_renumbered_in_order() {
    let rig = Rig::warm(cluster(1, 2).latency(ms(20)), unbatched).await;
    rig.cluster.inject(refuse(ErrorCode::INVALID_RECORD).skip(1).times(1));
    let outcomes = join_all(rig.send(0, 0..8).await).await;
    assert_eq!(outcomes.iter().position(Result::is_err), Some(1));
    assert_eq!(rig.stored(0), [0, 2, 3, 4, 5, 6, 7]);

    offsets(rig.send(1, 0..1).await).await;
    assert_eq!((numbers(&rig).last(), rig.stats().sequence_restarts()), (Some(&(0, 1)), 1));
}

#[deadline::test(start_paused = true)]
async fn a_broker_that_lost_the_producer_or_its_last_batches_is_written_to_again() {
    let rig = Rig::warm(cluster(1, 1).pose_as(tidegate_testkit::Release::Kafka2_1), defaults).await;
    rig.cluster.forget_producers("t", 0);
    offsets(rig.send(0, 0..2).await).await;
    rig.cluster.inject(refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER).times(1));
    offsets(rig.send(0, 2..4).await).await;
    assert_eq!(numbers(&rig), [(0, 1), (1, 0), (1, 2), (2, 0)]);
    assert_eq!(rig.stored(0), upto(4));
}

#[deadline::test(start_paused = true)]
async fn a_duplicate_sequence_is_a_success_without_an_offset() {
    let rig = Rig::warm(cluster(1, 1), defaults).await;
    rig.cluster.inject(fail_after_append(ErrorCode::DUPLICATE_SEQUENCE_NUMBER).times(1));
    assert_eq!(rig.send(0, 0..1).await.remove(0).await.unwrap().offset(), None);
}

#[deadline::test(start_paused = true)]
async fn the_leader_named_in_a_reply_is_used_at_once_without_metadata() {
    let rig = Rig::warm(cluster(3, 3), unbatched).await;
    rig.cluster.inject(Fault::hold().api(Api::Metadata));
    rig.cluster.move_leader("t", 0, 2);
    let start = Instant::now();
    offsets(rig.send(0, 0..10).await).await;
    assert_eq!((start.elapsed(), rig.stored(0)), (ms(0), upto(10)));
}

#[deadline::test(start_paused = true)]
async fn the_old_leader_is_drained_before_the_new_one_is_written_to() {
    let rig = Rig::warm(cluster(2, 2), unbatched).await;
    let held = rig.cluster.inject(Fault::hold().api(Api::Produce).broker(1));
    rig.send(0, 0..2).await;
    held.hit(1).await;
    rig.cluster.move_leader("t", 0, 2);
    // Another topic's first record brings fresh metadata.
    rig.producer.try_send(&Record::to("other")).unwrap();
    sleep(secs(1)).await;
    let later = rig.send(0, 2..4).await;
    sleep(secs(1)).await;
    assert!(
        !rig.cluster
            .requests_of(Api::Produce)
            .iter()
            .any(|sent| sent.broker() == 2 && sent.names("t", 0))
    );
    held.release();
    offsets(later).await;
    assert_eq!(rig.stored(0), upto(4));
}

#[deadline::test(start_paused = true)]
async fn sequences_outlive_a_topic_that_is_briefly_missing_from_metadata() {
    let rig = Rig::warm(cluster(1, 1), defaults).await;
    let missing =
        rig.cluster.inject(Fault::error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.get()).topic("t"));
    let deliveries = rig.send(0, 0..1).await;
    sleep(secs(30)).await;
    missing.release();
    offsets(deliveries).await;
    assert!(
        rig.cluster.request_count(Api::Metadata) > 0
            && numbers(&rig).iter().all(|&number| number == (0, 1))
    );
    assert_eq!(rig.stored(0), [0]);
}

#[deadline::test(start_paused = true)]
async fn a_topic_that_is_created_anew_is_written_to_under_its_new_id() {
    let rig = Rig::warm(cluster(2, 4).auto_create(None), defaults).await;
    rig.cluster.delete_topic("t");
    rig.cluster.create_topic("t", 2);
    assert_eq!(offsets(rig.send(1, 0..2).await).await, [0, 1]);
    assert!(
        rig.producer.send(Record::to("t").key("k")).await.unwrap().await.unwrap().partition() < 2
    );
}

#[deadline::test(start_paused = true)]
async fn a_batch_that_is_too_large_is_halved_until_it_fits_and_only_a_lone_record_fails() {
    let rig = Rig::warm(cluster(1, 1).topic_default("max.message.bytes", 10_000), defaults).await;
    let record = |number| {
        if number == 40 { numbered(0, 40).value(vec![b'x'; 20_000]) } else { padded(0, number) }
    };
    let deliveries: Vec<_> =
        (0..100).map(|number| rig.producer.try_send(&record(number)).unwrap()).collect();
    let mut outcomes = join_all(deliveries).await;

    let failed = outcomes.remove(40).unwrap_err();
    assert_eq!(
        (failed.outcome(), failed.error().kind()),
        (Outcome::NotWritten, ErrorKind::TooLarge)
    );
    assert!(outcomes.into_iter().map(|receipt| receipt.unwrap().offset().unwrap()).eq(1..100));
    assert!(rig.stored(0).into_iter().eq((0..100).filter(|&number| number != 40)));

    let splits = rig.stats().splits();
    rig.producer.send_all((0..100).map(|number| padded(0, number))).await.unwrap();
    rig.producer.flush().await.unwrap();
    assert_eq!((rig.stats().splits(), rig.stats().buffer_used()), (splits, 0));
}

#[deadline::test(start_paused = true)]
async fn only_the_records_that_the_broker_names_fail() {
    let rig = Rig::cold(cluster(1, 1).topic_default("cleanup.policy", "compact"), defaults).await;
    let record = |number: u32| numbered(0, number).key((number % 3 != 1).then_some("key"));
    let deliveries: Vec<_> =
        (0..6).map(|number| rig.producer.try_send(&record(number)).unwrap()).collect();
    for (number, outcome) in (0..).zip(join_all(deliveries).await) {
        assert_eq!(outcome.is_err(), number % 3 == 1);
        if let Err(failed) = outcome {
            assert_eq!(
                (failed.outcome(), failed.error().code()),
                (Outcome::NotWritten, Some(ErrorCode::INVALID_RECORD))
            );
            assert_eq!(failed.record().get_value(), record(number).get_value());
        }
    }
    assert_eq!(rig.stored(0), [0, 2, 3, 5]);
}

#[deadline::test(start_paused = true)]
async fn a_batch_that_expires_halfway_into_the_socket_is_not_overwritten() {
    let rig = Rig::warm(cluster(2, 2), |p| p.delivery_timeout(secs(2))).await;
    rig.cluster.pause_broker(1);
    let large = |partition, byte| Record::to("t").partition(partition).value(vec![byte; 900_000]);
    for _ in 0..4 {
        rig.producer.send(large(0, b'a')).await.unwrap();
    }
    rig.producer.flush().await.unwrap_err();
    assert!(rig.stats().buffer_used() > 3_600_000);
    for _ in 0..4 {
        rig.producer.send(large(1, b'b')).await.unwrap().await.unwrap();
    }
    rig.cluster.resume_broker(1);
    sleep(secs(1)).await;
    let stored = rig.cluster.records("t", 0);
    assert!(
        stored.len() == 5
            && stored[1..].iter().all(|record| record.value() == large(0, b'a').get_value())
    );
    assert_eq!(rig.stats().buffer_used(), 0);
}

#[deadline::test(start_paused = true)]
async fn requests_for_a_producer_id_back_off() {
    let rig = Rig::cold(cluster(1, 1), defaults).await;
    let loading = Fault::error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.get());
    let loading = rig.cluster.inject(loading.api(Api::InitProducerId).times(100));
    let deliveries = rig.send(0, 0..1).await;
    sleep(secs(5)).await;
    assert!((8..=12).contains(&loading.hits()), "{} attempts", loading.hits());
    loading.release();
    assert_eq!(offsets(deliveries).await, [0]);
}
