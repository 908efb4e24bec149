//! Written, not written or unknown, and who gets to hear of it.

use tidegate::{Acks, ErrorKind, Field, Outcome};
use tidegate_testkit::Topic;
use tokio::time::{Instant, sleep};

use super::*;

fn short_timeout(builder: ProducerBuilder) -> ProducerBuilder {
    builder.delivery_timeout(secs(5))
}

async fn forbidden(settings: impl FnOnce(ProducerBuilder) -> ProducerBuilder) -> Rig {
    let rig = Rig::warm(cluster(1, 1), settings).await;
    rig.cluster.inject(refuse(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    rig
}

#[deadline::test(start_paused = true)]
async fn with_every_broker_down_flush_ends_on_time_and_names_the_address_and_the_cause() {
    for rig in [
        Rig::warm(cluster(1, 1), short_timeout).await,
        Rig::cold(cluster(1, 1), short_timeout).await,
    ] {
        rig.cluster.unplug_broker(1);
        sleep(ms(10)).await;
        rig.send(0, 0..3).await;
        let start = Instant::now();
        let error = rig.producer.flush().await.unwrap_err();
        assert_eq!((start.elapsed(), error.kind()), (secs(5), ErrorKind::Timeout));
        for part in ["3 records", "not written", &rig.cluster.address(1), "refused"] {
            assert!(error.to_string().contains(part), "{error}");
        }
    }
}

#[deadline::test(start_paused = true)]
async fn a_record_in_flight_expires_on_time_as_unknown_and_names_the_silent_broker() {
    let rig = Rig::warm(cluster(1, 1), short_timeout).await;
    rig.cluster.pause_broker(1);
    let start = Instant::now();
    let failed = failure(rig.send(0, 0..1).await).await;
    assert_eq!((start.elapsed(), failed.outcome()), (secs(5), Outcome::Unknown));
    assert!(failed.to_string().contains(&rig.cluster.address(1)), "{failed}");
    assert_eq!(failed.error().partition().unwrap().to_string(), "t[0]");
}

#[deadline::test(start_paused = true)]
async fn only_an_error_raised_before_the_append_means_not_written() {
    for (code, outcome) in [
        (ErrorCode::NOT_ENOUGH_REPLICAS, Outcome::NotWritten),
        (ErrorCode::TOPIC_AUTHORIZATION_FAILED, Outcome::NotWritten),
        (ErrorCode::MESSAGE_TOO_LARGE, Outcome::NotWritten),
        (ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND, Outcome::Unknown),
        (ErrorCode::NOT_LEADER_OR_FOLLOWER, Outcome::Unknown),
        (ErrorCode::REQUEST_TIMED_OUT, Outcome::Unknown),
        (ErrorCode::UNKNOWN_SERVER_ERROR, Outcome::Unknown),
        (ErrorCode::new(9999), Outcome::Unknown),
    ] {
        let rig = Rig::warm(cluster(1, 1), short_timeout).await;
        rig.cluster.inject(refuse(code));
        let failed = failure(rig.send(0, 0..1).await).await;
        assert_eq!((failed.outcome(), failed.error().code()), (outcome, Some(code)), "{failed}");
    }
}

#[deadline::test(start_paused = true)]
async fn one_ambiguous_attempt_keeps_the_outcome_unknown_and_the_batch_whole() {
    for later in [
        ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        ErrorCode::MESSAGE_TOO_LARGE,
        ErrorCode::UNKNOWN_PRODUCER_ID,
    ] {
        let rig = Rig::warm(cluster(1, 1), defaults).await;
        rig.cluster.inject(
            Fault::error_after(ErrorCode::NOT_LEADER_OR_FOLLOWER.get()).api(Api::Produce).times(1),
        );
        rig.cluster.inject(refuse(later).skip(1).times(1));
        assert_eq!(failure(rig.send(0, 0..4).await).await.outcome(), Outcome::Unknown);
        offsets(rig.send(0, 4..6).await).await;
        assert_eq!(rig.stored(0), upto(6));
    }
}

#[deadline::test(start_paused = true)]
async fn a_failure_gives_the_record_back_whole() {
    let rig = forbidden(|p| p.compression(tidegate::Compression::Zstd)).await;
    let plain = Record::to("t")
        .key("")
        .value(KILOBYTE)
        .header("a", "1")
        .header("a", Field::NULL)
        .timestamp(5);
    let records = [plain.clone(), plain.clone().partition(0), Record::to("t").timestamp(-1)];
    let deliveries: Vec<_> =
        records.iter().map(|record| rig.producer.try_send(record).unwrap()).collect();
    for (delivery, record) in deliveries.into_iter().zip(records) {
        assert_eq!(delivery.await.unwrap_err().record().into_owned(), record);
    }
}

#[deadline::test(start_paused = true)]
async fn a_failure_that_nobody_awaited_fails_the_next_flush_only() {
    let rig = forbidden(defaults).await;
    let held = rig.send(0, 0..3).await.pop();
    sleep(secs(1)).await;
    let error = rig.producer.flush().await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Authorization && error.to_string().starts_with("3 records"),
        "{error}"
    );
    drop(held);
    rig.producer.flush().await.unwrap();
    rig.client.close().await.unwrap();
}

#[deadline::test(start_paused = true)]
async fn flushes_that_overlap_all_learn_of_a_failure() {
    let rig = forbidden(defaults).await;
    rig.send(0, 0..1).await;
    let (first, second) = tokio::join!(rig.producer.flush(), rig.producer.flush());
    assert!(first.is_err() && second.is_err());
}

#[deadline::test(start_paused = true)]
async fn each_failure_is_told_once_to_its_delivery_or_else_to_failures() {
    let rig = forbidden(defaults).await;
    let mut failures = rig.producer.failures();
    let [early, late, dropped, dropped_late, cancelled] =
        <[_; 5]>::try_from(rig.send(0, 0..5).await).unwrap();
    drop(dropped);
    assert!(futures_util::FutureExt::now_or_never(cancelled).is_none());
    early.await.unwrap_err();
    late.await.unwrap_err();
    drop(dropped_late);

    rig.producer.flush().await.unwrap();
    let told = std::iter::from_fn(|| failures.try_recv())
        .map(|failed| failed.record().get_value().unwrap().to_vec());
    assert_eq!(told.collect::<Vec<_>>(), [b"2", b"4", b"3"]);
    drop(failures);
    rig.client.close().await.unwrap();
}

#[deadline::test(start_paused = true)]
async fn failures_left_unread_fail_a_later_flush_or_close() {
    let rig = forbidden(defaults).await;
    let failures = rig.producer.failures();
    rig.send(0, 0..1).await;
    rig.producer.flush().await.unwrap();
    drop(failures);
    rig.producer.flush().await.unwrap_err();

    let _unread = rig.producer.failures();
    rig.send(0, 0..1).await;
    rig.client.close().await.unwrap_err();
}

#[deadline::test(start_paused = true)]
async fn unread_failures_are_bounded_and_the_overflow_is_counted_and_fails_flush() {
    let rig = forbidden(small_buffer).await;
    let mut failures = rig.producer.failures();
    rig.producer.send_all((0..1000).map(|number| padded(0, number))).await.unwrap();
    let error = rig.producer.flush().await.unwrap_err();
    let kept = std::iter::from_fn(|| failures.try_recv()).count();
    assert!((1..=SMALL_BUFFER / 1000).contains(&kept), "{kept}");
    assert_eq!(failures.overflowed(), 1000 - kept as u64);
    assert!(error.to_string().starts_with(&format!("{} records", 1000 - kept)), "{error}");
}

#[deadline::test(start_paused = true)]
async fn of_one_failed_batch_the_listener_gets_just_the_records_that_have_no_delivery() {
    let rig = forbidden(defaults).await;
    let record = |value: &'static str| Record::to("t").partition(0).value(value);
    rig.producer.send_all(["a", "b"].map(record)).await.unwrap();
    let held = rig.producer.send(record("c")).await.unwrap();
    rig.producer.send_all(["d"].map(record)).await.unwrap();
    held.await.unwrap_err();
    let mut failures = rig.producer.failures();
    let values = std::iter::from_fn(|| Some(failures.try_recv()?.record().get_value()?.to_vec()));
    assert_eq!(values.collect::<Vec<_>>().concat(), b"abd");
}

#[deadline::test(start_paused = true)]
async fn a_listener_is_woken_by_a_failure_of_a_record_that_was_rerouted() {
    let rig = Rig::cold(cluster(1, 1), defaults).await;
    rig.cluster.inject(refuse(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    rig.send(0, 7..8).await;
    assert_eq!(rig.producer.failures().recv().await.unwrap().record().get_value(), Some(&b"7"[..]));
}

#[deadline::test(start_paused = true)]
async fn a_refused_producer_id_fails_the_records_at_once_and_is_asked_for_again_later() {
    let rig = Rig::cold(cluster(1, 1), defaults).await;
    let denial = rig.cluster.inject(
        Fault::error(ErrorCode::CLUSTER_AUTHORIZATION_FAILED.get()).api(Api::InitProducerId),
    );
    let start = Instant::now();
    let failed = failure(rig.send(0, 0..1).await).await;
    assert!(
        start.elapsed() < secs(1) && failed.error().kind() == ErrorKind::Authorization,
        "{failed}"
    );
    denial.release();
    rig.cluster.inject(
        Fault::error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.get())
            .api(Api::InitProducerId)
            .times(3),
    );
    assert_eq!(offsets(rig.send(0, 1..2).await).await, [0]);
}

#[deadline::test(start_paused = true)]
async fn a_receipt_carries_the_brokers_time_only_where_the_topic_uses_it() {
    let stamped = Topic::new("stamped", 1).config("message.timestamp.type", "LogAppendTime");
    let rig = Rig::cold(cluster(1, 1).topic_with(stamped), defaults).await;
    for (topic, has_time) in [("t", false), ("stamped", true)] {
        let receipt = rig.producer.send(Record::to(topic)).await.unwrap().await.unwrap();
        assert_eq!(receipt.append_time().is_some(), has_time);
    }
}

#[deadline::test(start_paused = true)]
async fn without_replies_records_for_a_deleted_topic_fail_until_it_is_back() {
    let settings = |p| short_timeout(p).acks(Acks::None);
    let rig = Rig::warm(cluster(1, 1).auto_create(None), settings).await;
    rig.cluster.delete_topic("t");
    // The broker hangs up on the first, which the second finds out.
    for number in 0..2 {
        rig.send(0, number..number + 1).await;
        sleep(secs(1)).await;
    }
    let failed = failure(rig.send(0, 2..3).await).await;
    assert_eq!(failed.outcome(), Outcome::NotWritten);
    assert!(failed.to_string().contains("UNKNOWN_TOPIC"), "{failed}");

    rig.cluster.create_topic("t", 1);
    rig.send(0, 3..4).await.remove(0).await.unwrap();
    sleep(secs(1)).await;
    assert_eq!(rig.stored(0), [3]);
}
