//! The cluster changes, or misleads, under a working client.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate::stats::{ConnectionState, Event};
use tidegate::{Client, Config, ErrorKind, Start};
use tidegate_testkit::{Api, Cluster, Fault, Record, Release};
use tokio::time::{Instant, sleep};

use crate::{cluster, config, connect, soon, write};

#[deadline::test(start_paused = true)]
async fn a_request_timeout_closes_the_socket_and_the_request_is_tried_again() {
    let cluster = cluster().await;
    let client =
        Client::connect(config(&cluster).request_timeout(Duration::from_secs(7))).await.unwrap();
    let mut events = client.events();
    let producer = client.producer().build().await.unwrap();
    cluster.inject(Fault::lose_reply().api(Api::Produce).times(1));

    let started = Instant::now();
    assert_eq!(write(&producer, 0).await, 0);
    assert_eq!((started.elapsed().as_secs(), cluster.end_offset("t", 0)), (7, 1));
    let attempts = cluster.requests_of(Api::Produce);
    assert_ne!(attempts[0].connection(), attempts[1].connection());
    let Some(Event::ConnectionLost { error, .. }) = soon(events.recv()).await else {
        panic!("no event")
    };
    assert_eq!((error.kind(), error.broker()), (ErrorKind::Timeout, cluster.leader("t", 0)));
}

#[deadline::test(start_paused = true)]
async fn a_broker_is_followed_to_its_new_address() {
    let cluster = cluster().await;
    let producer = connect(&cluster).await.producer().build().await.unwrap();
    cluster.move_leader("t", 0, 3);
    write(&producer, 0).await;

    cluster.stop_broker(3);
    cluster.start_broker_elsewhere(3).await.unwrap();
    cluster.move_leader("t", 0, 3);
    assert_eq!(write(&producer, 0).await, 1);
}

#[deadline::test(start_paused = true)]
async fn when_every_known_broker_is_gone_the_bootstrap_name_is_dialled_again() {
    let cluster = Cluster::builder().brokers(1).topic("t", 1).in_memory().start().await.unwrap();
    let behind_the_name = Arc::new(Mutex::new(cluster.address(1)));
    let config = Config::new("balancer:1").dialer({
        let (dial, behind_the_name) = (cluster.dialer(), Arc::clone(&behind_the_name));
        move |host, port| match behind_the_name.lock().rsplit_once(':') {
            Some((real_host, real_port)) if host == "balancer" => {
                dial(real_host.into(), real_port.parse().unwrap())
            }
            _ => dial(host, port),
        }
    });
    let producer = Client::connect(config).await.unwrap().producer().build().await.unwrap();
    write(&producer, 0).await;

    cluster.stop_broker(1);
    cluster.start_broker_elsewhere(1).await.unwrap();
    *behind_the_name.lock() = cluster.address(1);
    assert_eq!(write(&producer, 0).await, 1);
}

#[deadline::test(start_paused = true)]
async fn a_broker_that_describes_the_past_or_hangs_is_passed_over_for_metadata() {
    for mislead in [Cluster::freeze_metadata, Cluster::pause_broker] {
        let cluster = cluster().await;
        cluster.move_leader("t", 0, 2);
        let producer = connect(&cluster).await.producer().build().await.unwrap();
        write(&producer, 0).await;

        mislead(&cluster, 1);
        cluster.stop_broker(2);
        cluster.move_leader("t", 0, 3);
        let started = Instant::now();
        assert_eq!(write(&producer, 0).await, 1);
        assert!(started.elapsed() < Duration::from_secs(10), "{:?}", started.elapsed());
    }
}

#[deadline::test(start_paused = true)]
async fn an_outage_is_retried_with_back_off_and_shows_in_the_statistics() {
    let cluster = Cluster::builder().brokers(1).topic("t", 1).in_memory().start().await.unwrap();
    let dials = Arc::new(Mutex::new(0));
    let config = Config::new(cluster.bootstrap()).dialer({
        let (dial, dials) = (cluster.dialer(), Arc::clone(&dials));
        move |host, port| {
            *dials.lock() += 1;
            dial(host, port)
        }
    });
    let client = Client::connect(config).await.unwrap();
    let mut reader = client.reader("t", Start::Earliest).build().await.unwrap().merged();

    cluster.stop_broker(1);
    sleep(Duration::from_secs(30)).await;
    assert!((30..250).contains(&*dials.lock()), "{} dials in 30 s", dials.lock());
    let stats = client.stats();
    assert!(
        stats.brokers().iter().all(|broker| broker.state() == ConnectionState::Failed),
        "{stats}"
    );
    assert!(stats.to_string().contains("refused"), "{stats}");

    cluster.start_broker(1).await.unwrap();
    cluster.append("t", 0, [Record::new("back")]);
    assert_eq!(soon(reader.recv()).await.unwrap().unwrap().value(), Some(&b"back"[..]));
}

#[deadline::test(start_paused = true)]
async fn records_make_the_round_trip_on_the_versions_of_kafka_2_1() {
    let cluster =
        Cluster::builder().brokers(2).topic("t", 1).pose_as(Release::Kafka2_1).in_memory();
    let cluster = cluster.start().await.unwrap();
    let client = connect(&cluster).await;
    let producer = client.producer().build().await.unwrap();
    let mut reader = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    for (offset, leader) in [(0, 1), (1, 2), (2, 1)] {
        cluster.move_leader("t", 0, leader);
        assert_eq!(write(&producer, 0).await, offset);
        assert_eq!(soon(reader.recv()).await.unwrap().unwrap().offset(), offset);
    }
}

#[deadline::test(start_paused = true)]
async fn a_topic_that_is_created_again_with_fewer_partitions_is_believed_without_topic_ids() {
    let cluster = Cluster::builder().brokers(3).topic("t", 8).pose_as(Release::Kafka2_1);
    let cluster = cluster.in_memory().start().await.unwrap();
    let producer = connect(&cluster).await.producer().build().await.unwrap();
    write(&producer, 7).await;

    cluster.delete_topic("t");
    cluster.create_topic("t", 3);
    // The routine refresh is the first to find out.
    sleep(Duration::from_secs(70)).await;
    for key in 0..20 {
        let record = tidegate::Record::to("t").key(key.to_string());
        soon(producer.send(record).await.unwrap()).await.unwrap();
    }
    assert_eq!((0..3).map(|partition| cluster.end_offset("t", partition)).sum::<i64>(), 20);
}
