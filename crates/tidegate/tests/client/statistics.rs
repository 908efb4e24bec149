//! What the statistics of connections say during an outage and after a close.

use std::time::Duration;

use tidegate::stats::{BrokerStats, ConnectionState};
use tidegate::{Client, ErrorCode, Record, Start};
use tidegate_testkit::{Api, Cluster, Fault};
use tokio::time::sleep;

use crate::{cluster, connect, soon, write};

fn broker_one(client: &Client) -> BrokerStats {
    client.stats().brokers().iter().find(|broker| broker.id() == Some(1)).unwrap().clone()
}

#[deadline::test(start_paused = true)]
async fn a_broker_that_hangs_is_failing_although_an_idle_connection_is_open() {
    let cluster = Cluster::builder().brokers(1).topic("t", 1).in_memory().start().await.unwrap();
    let client = connect(&cluster).await;
    let (idle, busy) = (client.producer().build().await.unwrap(), client.producer().build());
    let busy = busy.await.unwrap();
    write(&idle, 0).await;
    write(&busy, 0).await;
    assert!(!broker_one(&client).is_failing());

    cluster.pause_broker(1);
    let delivery = busy.send(Record::to("t")).await.unwrap();
    sleep(Duration::from_secs(50)).await;
    let broker = broker_one(&client);
    assert_eq!((broker.state(), broker.is_failing()), (ConnectionState::Connected, true));
    assert!(client.stats().to_string().contains(broker.last_error().unwrap()));

    cluster.resume_broker(1);
    soon(delivery).await.unwrap();
    assert!(!broker_one(&client).is_failing());
}

#[deadline::test(start_paused = true)]
async fn metadata_that_cannot_be_refreshed_shows_although_no_connection_fails() {
    let cluster = cluster().await;
    let client = connect(&cluster).await;
    assert_eq!(client.stats().metadata_error(), None);

    cluster.inject(Fault::error(ErrorCode::REBOOTSTRAP_REQUIRED.get()).api(Api::Metadata));
    sleep(Duration::from_secs(70)).await;
    let stats = client.stats();
    assert!(!stats.brokers().iter().any(BrokerStats::is_failing), "{stats}");
    assert!(stats.metadata_error().unwrap().contains("REBOOTSTRAP_REQUIRED"), "{stats}");

    cluster.release_faults();
    sleep(Duration::from_secs(5)).await;
    assert_eq!(client.stats().metadata_error(), None);
}

#[deadline::test(start_paused = true)]
async fn a_closed_client_has_nothing_open_or_in_flight_and_says_that_it_is_closed() {
    let cluster = cluster().await;
    let client = connect(&cluster).await;
    let producer = client.producer().build().await.unwrap();
    let mut input = client.consumer("g", "t", Start::Earliest).build().await.unwrap().merged();
    write(&producer, 0).await;
    soon(input.recv()).await.unwrap().unwrap().1.done();

    client.close().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let stats = client.stats();
    assert!(stats.brokers().iter().all(|it| it.state() == ConnectionState::Idle), "{stats}");
    assert_eq!(stats.traffic().in_flight().now(), 0);
    assert_eq!(stats.metadata_error(), Some("the client is closed"));
}
