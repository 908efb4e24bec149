//! A running reader that gains and drops partitions.

use tidegate::{End, ErrorKind, Start};
use tidegate_testkit::Record;

use crate::support::*;

#[deadline::test(start_paused = true)]
async fn a_merge_gains_and_drops_partitions_and_leaves_the_others_where_they_are() {
    let (cluster, client) = setup(2, 3).await;
    (0..3).for_each(|partition| append(&cluster, partition, 2));
    let reader = client.reader(t(0), Start::Earliest).build().await.unwrap();
    let (control, mut merged) = (reader.control(), reader.merged());
    let mut backlog = async || {
        let mut records = Vec::new();
        while let Some(message) = merged.recv_backlog().await.unwrap() {
            records.push((message.partition(), message.offset()));
        }
        records
    };
    assert_eq!(backlog().await, [(0, 0), (0, 1)]);
    control.add([t(0), t(1)], Start::BeforeEnd(1)).await.unwrap();
    assert_eq!(backlog().await, [(1, 1)]);

    control.remove(t(0)).await.unwrap();
    (0..3).for_each(|partition| append(&cluster, partition, 1));
    run_until_idle().await;
    assert_eq!(backlog().await, [(1, 2)]);
    control.remove("t").await.unwrap();
    assert!(client.stats().inputs()[0].partitions().is_empty());

    control.add(t(0), Start::BeforeEnd(1)).await.unwrap();
    assert!(!merged.is_caught_up() && merged.lag().is_none());
    assert_eq!(next_message(&mut merged).await.offset(), 2);
}

#[deadline::test(start_paused = true)]
async fn a_whole_topic_brings_its_later_partitions_until_it_is_removed() {
    let (cluster, client) = setup(1, 1).await;
    cluster.create_topic("u", 1);
    let mut reader = client.reader("t", Start::Latest).build().await.unwrap();
    let control = reader.control();
    let mut first = reader.next().await.unwrap().unwrap().resume();
    control.add("u", Start::Latest).await.unwrap();
    control.remove("t").await.unwrap();
    assert!(first.recv().await.unwrap().is_none());
    for topic in ["t", "u"] {
        cluster.add_partitions(topic, 2);
        cluster.append(topic, 1, [Record::new("new")]);
    }
    let mut merged = reader.merged();
    assert_eq!(next_message(&mut merged).await.topic(), "u");
    assert!(tokio::time::timeout(200 * SECOND, merged.recv()).await.is_err());
}

#[deadline::test(start_paused = true)]
async fn partitions_that_are_added_share_the_one_budget() {
    let (cluster, client) = setup(3, 100).await;
    (0..100).for_each(|partition| append_batches(&cluster, partition, 10, 20 * KIB));
    let reader = client.reader(t(0), Start::Earliest).budget(1024 * KIB).build().await.unwrap();
    let (control, mut merged) = (reader.control(), reader.merged());
    for partition in 1..100 {
        control.add(t(partition), Start::Earliest).await.unwrap();
    }
    for _ in 0..1000 {
        next_message(&mut merged).await;
        let stats = client.stats();
        assert!(stats.inputs().len() == 1 && stats.inputs()[0].budget_used() <= 1280 * KIB);
    }
}

#[deadline::test(start_paused = true)]
async fn an_addition_that_is_refused_says_why_and_adds_nothing() {
    let (_cluster, client) = setup(1, 2).await;
    let reader = client.reader(t(0), Start::Earliest).build().await.unwrap();
    let control = reader.control();
    let kind = control.add([t(1), t(2)], Start::Earliest).await.unwrap_err().kind();
    assert_eq!((kind, client.stats().inputs()[0].partitions().len()), (ErrorKind::UnknownTopic, 1));
    drop(reader);
    run_until_idle().await;
    assert_eq!(control.add(t(1), Start::Earliest).await.unwrap_err().kind(), ErrorKind::Closed);

    let ending = client.reader(t(0), Start::Earliest).until(End::Latest).build().await.unwrap();
    let refused = ending.control().add(t(1), Start::Earliest).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::InvalidInput);
}
