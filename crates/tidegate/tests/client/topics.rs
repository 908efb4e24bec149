//! What many topics cost, and what is kept of one that is no longer used.

use std::collections::BTreeSet;
use std::time::Duration;

use tidegate::admin::NewTopic;
use tidegate::consumer::Protocol;
use tidegate::{Client, ErrorCode, ErrorKind, KeyHash, Partitioner, Producer, Record, Start};
use tidegate_testkit::{Api, Cluster, ClusterBuilder, Fault};
use tokio::time::{Instant, sleep};

use crate::{cluster, connect, soon, write};

fn name(number: usize) -> String {
    format!("topic-{number:05}")
}

fn with_topics(count: usize) -> ClusterBuilder {
    (0..count).fold(Cluster::builder().brokers(3), |cluster, it| cluster.topic(&name(it), 2))
}

async fn send(producer: &Producer, topic: &str) {
    producer.send(Record::to(topic).value("v")).await.unwrap().await.unwrap();
}

/// The topics that Metadata requests have named since the log was last cleared.
fn asked_about(cluster: &Cluster) -> BTreeSet<String> {
    let requests = cluster.requests_of(Api::Metadata);
    requests.iter().flat_map(|request| request.topics()).map(str::to_owned).collect()
}

/// Metadata requests, the bytes of their replies, and the bytes allocated, which stand for the work done.
fn cost(cluster: ClusterBuilder, work: impl AsyncFnOnce(&Cluster, Client)) -> [usize; 3] {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().start_paused(true).build().unwrap();
    let cluster = runtime.block_on(cluster.in_memory().start()).unwrap();
    let client = runtime.block_on(connect(&cluster));
    let allocated = allocation_counter::measure(|| runtime.block_on(soon(work(&cluster, client))));
    let bytes = cluster.reply_bytes(Api::Metadata);
    [cluster.request_count(Api::Metadata), bytes, allocated.bytes_total as usize]
}

#[track_caller]
fn assert_linear(count: usize, cost_of: impl Fn(usize) -> [usize; 3]) {
    let (few, many) = (cost_of(count), cost_of(10 * count));
    let is_linear = few.iter().zip(&many).all(|(few, many)| *many <= 13 * few);
    assert!(is_linear, "{count} topics cost {few:?}, and ten times as many {many:?}");
}

#[test]
fn a_producer_pays_for_each_topic_once() {
    assert_linear(100, |count| {
        cost(with_topics(count), async |_, client| {
            let producer = client.producer().build().await.unwrap();
            for number in 0..count {
                send(&producer, &name(number)).await;
            }
        })
    });
}

#[test]
fn a_producer_pays_once_for_each_topic_that_is_slow_to_be_created_and_led() {
    assert_linear(20, |count| {
        let cluster = Cluster::builder().auto_create(Some(2)).latency(Duration::from_millis(60));
        // Routine refreshes are a matter of time, and the longer run takes ten times as long.
        cost(cluster, async |cluster, _| {
            let config = crate::config(cluster).metadata_max_age(Duration::MAX);
            let producer = Client::connect(config).await.unwrap().producer().build().await.unwrap();
            for number in 0..count {
                let refusal = Fault::error(ErrorCode::NOT_LEADER_OR_FOLLOWER.get());
                cluster.inject(refusal.api(Api::Produce).times(1));
                send(&producer, &name(number)).await;
            }
        })
    });
}

#[test]
fn a_reader_pays_for_each_topic_once() {
    assert_linear(50, |count| {
        cost(with_topics(count), async |cluster, client| {
            let names = Vec::from_iter((0..count).map(name));
            for name in &names {
                cluster.append(name, 0, [tidegate_testkit::Record::new("v")]);
            }
            let mut merged = client.reader(names, Start::Earliest).build().await.unwrap().merged();
            for _ in 0..count {
                merged.recv().await.unwrap().unwrap();
            }
        })
    });
}

#[test]
fn a_reader_for_each_topic_pays_for_no_other() {
    assert_linear(100, |count| {
        cost(with_topics(count), async |_, client| {
            let mut readers = Vec::new();
            for name in (0..count).map(name) {
                readers.push(client.reader(name, Start::Earliest).build().await.unwrap());
            }
        })
    });
}

#[test]
fn a_consumer_pays_for_each_topic_once() {
    for protocol in [Protocol::Classic, Protocol::Consumer] {
        assert_linear(50, |count| {
            cost(with_topics(count), async |cluster, client| {
                let names = Vec::from_iter((0..count).map(name));
                for name in &names {
                    cluster.append(name, 0, [tidegate_testkit::Record::new("v")]);
                }
                let consumer = client.consumer("g", names, Start::Earliest).protocol(protocol);
                let mut merged = consumer.build().await.unwrap().merged();
                for _ in 0..count {
                    merged.recv().await.unwrap().unwrap().1.done();
                }
            })
        });
    }
}

#[test]
fn a_consumer_for_each_topic_pays_for_no_other() {
    for protocol in [Protocol::Classic, Protocol::Consumer] {
        assert_linear(20, |count| {
            cost(with_topics(count), async |_, client| {
                let mut consumers = Vec::new();
                for name in (0..count).map(name) {
                    let consumer = client.consumer(&name, &name, Start::Earliest);
                    let mut consumer = consumer.protocol(protocol).build().await.unwrap();
                    consumers.push((consumer.next().await.unwrap().unwrap(), consumer));
                }
            })
        });
    }
}

#[deadline::test(start_paused = true)]
async fn creating_a_topic_refreshes_no_other() {
    let cluster = cluster().await;
    let client = connect(&cluster).await;
    let producer = client.producer().build().await.unwrap();
    write(&producer, 0).await;
    cluster.clear_requests();
    client.admin().create_topics([NewTopic::new("new")]).await.single().unwrap();
    sleep(Duration::from_secs(5)).await;
    assert_eq!(asked_about(&cluster), ["new".to_owned()].into());
}

#[deadline::test(start_paused = true)]
async fn a_new_reader_asks_about_its_own_topic_alone() {
    let cluster = with_topics(2).in_memory().start().await.unwrap();
    let client = connect(&cluster).await;
    let _first = client.reader(name(0), Start::Earliest).build().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    cluster.clear_requests();
    let _second = client.reader(name(1), Start::Earliest).build().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(asked_about(&cluster), [name(1)].into());
}

#[deadline::test(start_paused = true)]
async fn a_topic_without_a_leader_is_asked_about_alone() {
    let cluster = with_topics(2).in_memory().start().await.unwrap();
    cluster.remove_leader(&name(1), 0);
    let producer = connect(&cluster).await.producer().build().await.unwrap();
    send(&producer, &name(0)).await;
    cluster.clear_requests();
    let waiting = producer.send(Record::to(name(1)).partition(0)).await.unwrap();
    sleep(Duration::from_secs(30)).await;
    cluster.move_leader(&name(1), 0, 1);
    soon(waiting).await.unwrap();
    assert_eq!(asked_about(&cluster), [name(1)].into());
}

#[deadline::test(start_paused = true)]
async fn a_stream_of_new_topics_puts_off_neither_a_retry_nor_the_routine_refresh() {
    let cluster = with_topics(2).auto_create(Some(1)).in_memory().start().await.unwrap();
    cluster.remove_leader(&name(1), 0);
    let client = connect(&cluster).await;
    let producer = client.producer().build().await.unwrap();
    let mut merged = client.reader(name(0), Start::Earliest).build().await.unwrap().merged();
    // By now the reader has asked all that it will.
    sleep(Duration::from_secs(1)).await;
    cluster.add_partitions(&name(0), 1);
    cluster.append(&name(0), 2, [tidegate_testkit::Record::new("v")]);
    let waiting = producer.send(Record::to(name(1)).partition(0)).await.unwrap();

    let started = Instant::now();
    let new_topics = async {
        for number in 2..4000 {
            producer.send(Record::to(name(number))).await.unwrap();
            sleep(Duration::from_millis(if number < 200 { 20 } else { 500 })).await;
        }
    };
    let old_topics = async {
        sleep(Duration::from_secs(1)).await;
        cluster.move_leader(&name(1), 0, 1);
        waiting.await.unwrap();
        assert!(started.elapsed() < Duration::from_secs(3), "{:?}", started.elapsed());
        merged.recv().await.unwrap().unwrap();
        assert!(started.elapsed() < Duration::from_secs(62), "{:?}", started.elapsed());
    };
    tokio::select! {
        () = new_topics => panic!("the old topics were never refreshed"),
        () = old_topics => {}
    }
}

#[deadline::test(start_paused = true)]
async fn a_topic_whose_refresh_failed_is_not_taken_for_missing_when_another_succeeds() {
    let cluster = with_topics(2).in_memory().start().await.unwrap();
    let client = connect(&cluster).await;
    // The timeout outlasts the time that a missing topic is given to appear.
    let lost = cluster.inject(Fault::lose_reply().api(Api::Metadata).times(1));
    let second = async {
        lost.hit(1).await;
        client.reader(name(1), Start::Earliest).build().await
    };
    let (first, second) = tokio::join!(client.reader(name(0), Start::Earliest).build(), second);
    first.unwrap();
    second.unwrap();
}

#[deadline::test(start_paused = true)]
async fn an_idle_topic_is_forgotten_but_not_its_sequence_numbers() {
    let cluster = with_topics(1).topic("t", 1).in_memory().start().await.unwrap();
    let producer = connect(&cluster).await.producer().build().await.unwrap();
    write(&producer, 0).await;
    for _ in 0..5 {
        cluster.clear_requests();
        send(&producer, &name(0)).await;
        sleep(Duration::from_secs(100)).await;
    }
    assert_eq!(asked_about(&cluster), [name(0)].into());

    cluster.clear_requests();
    assert_eq!(write(&producer, 0).await, 1);
    let requests = cluster.requests_of(Api::Produce);
    let sequences = requests.iter().map(|request| request.partitions()[0].sequence().unwrap());
    assert_eq!(Vec::from_iter(sequences.map(|(_, epoch, first)| (epoch, first))), [(0, 1)]);
}

#[deadline::test(start_paused = true)]
async fn keys_are_spread_over_the_partitions_that_a_forgotten_topic_has_now() {
    let cluster = cluster().await;
    let producer = connect(&cluster).await.producer().build().await.unwrap();
    write(&producer, 0).await;
    sleep(Duration::from_mins(10)).await;
    cluster.add_partitions("t", 4);

    let record = |key: u8| Record::to("t").key(vec![key]);
    let deliveries = Vec::from_iter((0..20).map(|key| producer.try_send(&record(key)).unwrap()));
    for (key, delivery) in (0..).zip(deliveries) {
        let partition = soon(delivery).await.unwrap().partition();
        assert_eq!(Some(partition), KeyHash::Murmur2.partition(&record(key), 7));
    }
}

#[deadline::test(start_paused = true)]
async fn a_forgotten_topic_that_was_deleted_is_missing_and_one_created_anew_is_written() {
    let cluster = cluster().await;
    let client = connect(&cluster).await;
    let producer = client.producer().create_topics(false).build().await.unwrap();
    write(&producer, 0).await;
    sleep(Duration::from_mins(10)).await;
    cluster.delete_topic("t");

    let started = Instant::now();
    let failed = producer.send(Record::to("t")).await.unwrap().await.unwrap_err();
    assert_eq!((failed.error().kind(), started.elapsed().as_secs()), (ErrorKind::UnknownTopic, 15));
    cluster.create_topic("t", 1);
    assert_eq!(write(&producer, 0).await, 0);
}
