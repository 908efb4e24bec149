//! Code that is not async.

use tidegate::ErrorKind;
use tidegate_testkit::{Api, Fault};
use tokio::runtime::Runtime;

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

/// A cluster on loopback, and the runtime that it needs.
fn cluster_on_its_own_runtime() -> (Runtime, Cluster) {
    let runtime = Runtime::new().unwrap();
    let cluster = runtime.block_on(Cluster::builder().topic("t", 1).start()).unwrap();
    (runtime, cluster)
}

#[test]
fn a_thread_without_a_runtime_sends_far_more_than_the_buffer_in_order() {
    let (_runtime, cluster) = cluster_on_its_own_runtime();
    let client = Client::blocking_connect(cluster.bootstrap()).unwrap();
    let producer = client.producer().buffer_bytes(64 << 10).blocking_build().unwrap();
    let value = |number| format!("{number:1000}");
    for number in 0..2000 {
        producer.blocking_send(Record::to("t").value(value(number))).unwrap();
    }
    producer.blocking_flush(PATIENCE).unwrap();
    assert!(client.stats().producers()[0].delayed_sends() > 0);
    assert!(cluster.records("t", 0).iter().map(|it| it.text()).eq((0..2000).map(value)));
    client.blocking_close().unwrap();
    assert_eq!(producer.blocking_send(Record::to("t")).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_flush_ends_at_its_timeout_and_the_record_is_still_sent() {
    let (_runtime, cluster) = cluster_on_its_own_runtime();
    let held = cluster.inject(Fault::hold().api(Api::Produce));
    let client = Client::blocking_connect(cluster.bootstrap()).unwrap();
    let producer = client.producer().blocking_build().unwrap();
    producer.blocking_send(Record::to("t")).unwrap();
    let error = producer.blocking_flush(Duration::from_millis(20)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    held.release();
    client.blocking_close().unwrap();
    assert_eq!(cluster.end_offset("t", 0), 1);
}

#[deadline::test]
async fn async_code_gets_an_error_and_a_blocking_thread_of_the_same_runtime_does_not() {
    let cluster = cluster().await;
    let (client, config) = (connect(&cluster).await, config(&cluster));
    let producer = client.producer().build().await.unwrap();
    let calls = move || {
        [
            Client::blocking_connect(config.clone()).map(drop),
            client.producer().blocking_build().map(drop),
            producer.blocking_send(Record::to("t").partition(0)).map(drop),
            producer.blocking_flush(PATIENCE),
            client.blocking_close(),
        ]
        .map(|outcome| outcome.map_err(|error| error.kind()))
    };
    assert_eq!(calls(), [Err(ErrorKind::InvalidInput); 5]);
    assert!(tokio::task::coop::has_budget_remaining());
    let in_task = calls.clone();
    assert_eq!(
        tokio::spawn(async move { in_task() }).await.unwrap(),
        [Err(ErrorKind::InvalidInput); 5]
    );
    assert_eq!(tokio::task::spawn_blocking(calls).await.unwrap(), [Ok(()); 5]);
    assert_eq!(cluster.end_offset("t", 0), 1);
}
