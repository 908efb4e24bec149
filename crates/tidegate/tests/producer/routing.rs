//! Which partition a record goes to, and what happens while that is not known.

use tidegate::{ErrorKind, KeyHash, Outcome, Partitioner};
use tokio::time::{Instant, sleep};

use super::*;

fn keyed(number: u32) -> Record<'static> {
    Record::to("t").key((number % 7).to_string()).value(format!("{number:500}"))
}

#[deadline::test(start_paused = true)]
async fn cold_metadata_refuses_nothing_and_keys_keep_their_order() {
    let rig = Rig::cold(cluster(3, 6), small_buffer).await;
    let cold = rig.cluster.inject(Fault::hold().api(Api::Metadata));
    let early: Vec<_> =
        (0..20).map(|number| rig.producer.try_send(&keyed(number)).unwrap()).collect();
    let mut senders = Vec::new();
    for number in 20..400 {
        if number == 300 {
            assert!(rig.stats().waiting_senders() > 100);
            cold.release();
        }
        let producer = rig.producer.clone();
        senders.push(tokio::spawn(async move { producer.send(keyed(number)).await }));
        sleep(ms(1)).await;
    }
    let later = join_all(senders).await.into_iter().map(|sent| sent.unwrap().unwrap());
    for (number, receipt) in (0..).zip(join_all(early.into_iter().chain(later)).await) {
        let receipt = receipt.unwrap();
        assert_eq!(Some(receipt.partition()), KeyHash::Murmur2.partition(&keyed(number), 6));
        assert_eq!(rig.stored(receipt.partition())[receipt.offset().unwrap() as usize], number);
    }
    assert!((0..6).all(|partition| rig.stored(partition).is_sorted()));
    assert!(rig.stats().buffer_peak() <= SMALL_BUFFER);
}

#[deadline::test(start_paused = true)]
async fn a_missing_topic_is_created_unless_that_is_turned_off() {
    let rig = Rig::cold(cluster(1, 1), |p| p.create_topics(false)).await;
    let start = Instant::now();
    let failed = rig.producer.send(Record::to("typo")).await.unwrap().await.unwrap_err();
    assert_eq!((start.elapsed(), failed.error().kind()), (secs(15), ErrorKind::UnknownTopic));
    assert_eq!(
        (failed.outcome(), rig.cluster.partition_count("typo")),
        (Outcome::NotWritten, None)
    );

    let creating = rig.client.producer().build().await.unwrap();
    assert_eq!(creating.send(Record::to("new")).await.unwrap().await.unwrap().offset(), Some(0));
}

#[deadline::test(start_paused = true)]
async fn a_forbidden_topic_fails_each_record_promptly() {
    let rig = Rig::cold(cluster(1, 1), defaults).await;
    rig.cluster.inject(
        Fault::error(ErrorCode::TOPIC_AUTHORIZATION_FAILED.get()).api(Api::Metadata).topic("t"),
    );
    for number in 0..2 {
        let start = Instant::now();
        assert_eq!(
            failure(rig.send(0, number..number + 1).await).await.error().kind(),
            ErrorKind::Authorization
        );
        assert!(start.elapsed() < secs(2), "{:?}", start.elapsed());
    }
}

#[deadline::test(start_paused = true)]
async fn a_new_partition_can_be_named_at_once_and_one_that_never_comes_fails() {
    let rig = Rig::warm(cluster(1, 2), defaults).await;
    rig.cluster.add_partitions("t", 1);
    let start = Instant::now();
    offsets(rig.send(2, 0..1).await).await;
    assert!(start.elapsed() < secs(1));

    let failed = failure(rig.send(i32::MAX, 0..1).await).await;
    assert!(
        failed.error().kind() == ErrorKind::UnknownTopic && failed.to_string().contains("0 to 2"),
        "{failed}"
    );
}

#[deadline::test(start_paused = true)]
async fn keyless_records_stick_for_a_batch_and_spread_over_new_partitions_too() {
    let rig = Rig::warm(cluster(2, 2), |p| p.batch_bytes(10_500).linger(secs(1))).await;
    rig.cluster.add_partitions("t", 2);
    sleep(secs(61)).await;
    for _ in 0..100 {
        rig.producer.send_all((0..20).map(|_| Record::to("t").value(KILOBYTE))).await.unwrap();
        rig.producer.flush().await.unwrap();
    }
    assert!((0..4).all(|partition| rig.cluster.end_offset("t", partition) > 200));
    let requests = rig.cluster.requests_of(Api::Produce);
    assert!(
        requests.iter().flat_map(|request| request.partitions()).all(|batch| batch.records() == 10)
    );
}

#[deadline::test(start_paused = true)]
async fn keyed_records_wait_for_a_leader_and_keyless_ones_go_elsewhere() {
    let rig = Rig::cold(cluster(2, 2), defaults).await;
    rig.cluster.remove_leader("t", 0);
    let waiting = rig.send(0, 0..1).await;
    for _ in 0..20 {
        assert_eq!(rig.producer.send(Record::to("t")).await.unwrap().await.unwrap().partition(), 1);
    }
    sleep(secs(60)).await;
    rig.cluster.move_leader("t", 0, 1);
    assert_eq!(offsets(waiting).await, [0]);
}

#[deadline::test(start_paused = true)]
async fn a_users_partitioner_is_obeyed_and_its_mistakes_fail_only_their_record() {
    let by_value = |record: &Record<'_>, _: i32| {
        Some(std::str::from_utf8(record.get_value()?).ok()?.parse().unwrap())
    };
    let rig = Rig::cold(cluster(1, 3), |p| p.partitioner(by_value)).await;
    let send = |value: &str| rig.producer.try_send(&Record::to("t").value(value));

    let [wild, panicky, good] = ["3", "no number", "2"].map(|value| send(value).unwrap());
    assert_eq!(wild.await.unwrap_err().error().kind(), ErrorKind::Handler);
    assert_eq!(panicky.await.unwrap_err().error().kind(), ErrorKind::Handler);
    assert_eq!(good.await.unwrap().partition(), 2);

    assert_eq!(send("-1").unwrap_err().kind(), ErrorKind::Handler);
    assert_eq!(send("1").unwrap().await.unwrap().partition(), 1);
}

#[deadline::test(start_paused = true)]
async fn a_deleted_topic_is_left_alone_until_there_is_another_record_for_it() {
    let rig = Rig::warm(cluster(1, 1), defaults).await;
    rig.cluster.delete_topic("t");
    sleep(secs(70)).await;
    rig.cluster.clear_requests();
    sleep(secs(100)).await;
    assert!(
        rig.cluster.partition_count("t").is_none() && rig.cluster.request_count(Api::Metadata) <= 2
    );
    assert_eq!(offsets(rig.send(0, 0..1).await).await, [0]);
}

#[deadline::test(start_paused = true)]
async fn without_acks_a_broker_that_hangs_up_prompts_a_search_for_the_leader() {
    let rig = Rig::warm(cluster(2, 1), |p| p.acks(tidegate::Acks::None)).await;
    rig.cluster.move_leader("t", 0, 2);
    for number in 0..10 {
        rig.send(0, number..number + 1).await;
        sleep(ms(200)).await;
    }
    assert!(rig.stored(0).ends_with(&[5, 6, 7, 8, 9]), "{:?}", rig.stored(0));
}
