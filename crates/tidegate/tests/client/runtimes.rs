//! A client depends on the runtime that runs its tasks, and not on the one where it and its handles were built.

use std::time::Duration;

use tidegate::consumer::{Merged, Protocol};
use tidegate::{Client, Config, ErrorKind, Producer, Record, Start};
use tidegate_testkit::{Api, Cluster, Fault};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::write;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(50);

const PROTOCOLS: [(Protocol, Api); 2] =
    [(Protocol::Consumer, Api::ConsumerGroupHeartbeat), (Protocol::Classic, Api::Heartbeat)];

/// Runs `future` on the real clock, which the client's threads keep.
fn run<T>(runtime: &Runtime, future: impl Future<Output = T>) -> T {
    runtime.block_on(async { timeout(Duration::from_secs(20), future).await }).expect("it hangs")
}

/// A runtime that is blocked whenever nothing is being run on it.
fn callers_runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Brokers on loopback, and the runtime that serves them.
fn start_cluster() -> (Runtime, Cluster) {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let cluster = Cluster::builder().topic("t", 1).heartbeat_interval(HEARTBEAT_INTERVAL);
    let cluster = run(&runtime, cluster.start()).unwrap();
    (runtime, cluster)
}

async fn connect(cluster: &Cluster) -> Client {
    Client::connect(Config::new(cluster.bootstrap()).io_threads(1)).await.unwrap()
}

async fn build(client: &Client, protocol: Protocol) -> (Producer, Merged) {
    let consumer = client
        .consumer("g", "t", Start::Earliest)
        .protocol(protocol)
        .heartbeat_interval(HEARTBEAT_INTERVAL);
    (client.producer().build().await.unwrap(), consumer.build().await.unwrap().merged())
}

#[test]
fn heartbeats_and_records_go_on_while_the_callers_runtime_is_blocked() {
    for (protocol, heartbeat) in PROTOCOLS {
        let (brokers, cluster) = start_cluster();
        let blocked = callers_runtime();
        let client = run(&blocked, connect(&cluster));
        let (producer, _input) = run(&blocked, build(&client, protocol));
        let _delivery = run(&blocked, producer.send(Record::to("t").value("v"))).unwrap();

        run(&brokers, cluster.until(|cluster| cluster.request_count(heartbeat) >= 8));
        run(&brokers, cluster.until(|cluster| cluster.end_offset("t", 0) == 1));
        assert_eq!(cluster.members("g")[0].partitions(), [("t".to_owned(), 0)]);
    }
}

#[test]
fn producers_and_consumers_outlive_the_runtime_that_built_them() {
    for (protocol, heartbeat) in PROTOCOLS {
        let (_brokers, cluster) = start_cluster();
        let ended = callers_runtime();
        let client = run(&ended, connect(&cluster));
        let (producer, mut input) = run(&ended, build(&client, protocol));
        drop(ended);

        run(&callers_runtime(), async {
            cluster.until(|cluster| cluster.request_count(heartbeat) >= 8).await;
            write(&producer, 0).await;
            input.recv().await.unwrap().unwrap().1.done();
            client.close().await.unwrap();
        });
        assert_eq!(cluster.committed_offset("g", "t", 0), Some(1));
    }
}

#[test]
fn readers_and_transactional_producers_outlive_the_runtime_that_built_them() {
    let (_brokers, cluster) = start_cluster();
    let ended = callers_runtime();
    let client = run(&ended, connect(&cluster));
    let mut output = run(&ended, client.transactional("id").build()).unwrap();
    let mut input = run(&ended, client.reader("t", Start::Earliest).build()).unwrap().merged();
    drop(ended);

    run(&callers_runtime(), async {
        let transaction = output.begin().await.unwrap();
        drop(transaction.send(Record::to("t").value("v")).await.unwrap());
        transaction.commit().await.unwrap();
        assert_eq!(input.recv().await.unwrap().unwrap().offset(), 0);
        client.close().await.unwrap();
    });
}

#[test]
fn every_call_says_closed_once_the_clients_runtime_has_shut_down() {
    let (_brokers, cluster) = start_cluster();
    let given = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let config = Config::new(cluster.bootstrap()).runtime(given.handle().clone());
    run(&callers_runtime(), async {
        let client = Client::connect(config.clone()).await.unwrap();
        let (producer, mut input) = build(&client, Protocol::Consumer).await;
        let mut output = client.transactional("id").build().await.unwrap();

        let held = cluster.inject(Fault::hold().api(Api::Metadata).topic("other"));
        let (building, listing, ()) = tokio::join!(
            client.reader("other", Start::Earliest).build(),
            client.admin().describe_topics(["other"]),
            async {
                held.hit(1).await;
                tokio::task::spawn_blocking(|| drop(given)).await.unwrap();
            }
        );
        let errors = [
            building.err(),
            listing.single().err(),
            input.recv().await.err(),
            producer.send(Record::to("t")).await.err(),
            output.begin().await.err(),
            client.producer().build().await.err(),
            client.transactional("other").build().await.err(),
            client.reader("t", Start::Earliest).build().await.err(),
            client.consumer("g", "t", Start::Earliest).build().await.err(),
            client.admin().list_topics().await.err(),
            client.close().await.err(),
            Client::connect(config).await.err(),
        ];
        let is_closed = |error: &tidegate::Error| {
            error.kind() == ErrorKind::Closed && error.to_string().contains("runtime")
        };
        assert!(errors.iter().all(|error| error.as_ref().is_some_and(is_closed)), "{errors:#?}");
    });
}
