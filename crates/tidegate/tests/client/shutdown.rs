use std::time::Duration;

use futures_util::FutureExt;
use tidegate::stats::Event;
use tidegate::{Client, ErrorKind, Record, Start};
use tidegate_testkit::{Api, Fault};
use tokio::time::Instant;

use crate::{cluster, config, connect, soon, write};

#[deadline::test(start_paused = true)]
async fn stop_ends_receives_and_leaves_producers_working() {
    let cluster = cluster().await;
    let client = connect(&cluster).await;
    let producer = client.producer().build().await.unwrap();
    let mut reader = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    let pending = tokio::spawn(async move { reader.recv().await });
    tokio::task::yield_now().await;

    client.stop(Duration::from_secs(5));
    assert!(soon(pending).await.unwrap().unwrap().is_none());
    assert_eq!(write(&producer, 0).await, 0);
}

#[deadline::test(start_paused = true)]
async fn a_cancelled_close_still_flushes_and_then_nothing_new_can_be_made() {
    let cluster = cluster().await;
    let client = connect(&cluster).await;
    let producer = client.producer().linger(Duration::from_secs(60)).build().await.unwrap();
    producer.send(Record::to("t").partition(0).value("v")).await.unwrap();

    let started = Instant::now();
    assert!(client.close().now_or_never().is_none());
    soon(cluster.until(|cluster| cluster.end_offset("t", 0) == 1)).await;
    assert!(started.elapsed() < Duration::from_secs(1));

    soon(client.close()).await.unwrap();
    assert_eq!(client.producer().build().await.unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(
        client.reader("t", Start::Earliest).build().await.unwrap_err().kind(),
        ErrorKind::Closed
    );
}

#[deadline::test(start_paused = true)]
async fn close_keeps_to_the_grace_of_stop_or_else_to_its_timeout_and_says_what_is_undone() {
    for (grace, seconds) in [(Some(3), 3), (None, 8)] {
        let cluster = cluster().await;
        let client =
            Client::connect(config(&cluster).close_timeout(Duration::from_secs(8))).await.unwrap();
        let producer = client.producer().build().await.unwrap();
        cluster.inject(Fault::hold().api(Api::Produce));
        producer.send(Record::to("t").value("v")).await.unwrap();

        let started = Instant::now();
        if let Some(grace) = grace {
            client.stop(Duration::from_secs(grace));
        }
        let error = soon(client.close()).await.unwrap_err();
        assert_eq!(
            (error.kind(), started.elapsed().as_secs()),
            (ErrorKind::Incomplete, seconds),
            "{error}"
        );
    }
}

#[deadline::test(start_paused = true)]
async fn a_subscriber_that_never_reads_holds_nothing_up_and_learns_what_it_missed() {
    let cluster = cluster().await;
    let client = connect(&cluster).await;
    let mut events = client.events();
    let producer = client.producer().build().await.unwrap();
    cluster.inject(Fault::throttle(Duration::from_millis(10)).api(Api::Produce));
    for _ in 0..300 {
        write(&producer, 0).await;
    }
    assert!(matches!(soon(events.recv()).await, Some(Event::Missed { count: 40..=44, .. })));
    assert!(matches!(soon(events.recv()).await, Some(Event::Throttled { .. })));
}
