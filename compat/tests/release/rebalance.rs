use std::time::Duration;

use anyhow::{Context, Result};
use tidegate::consumer::{Consumer, Ending, Partition, Protocol};
use tidegate::{Client, Config, Start};
use tidegate_testkit::{Cluster, Record};
use tokio::time::timeout;

use crate::soon;

async fn join(cluster: &Cluster, protocol: Protocol) -> Result<Consumer> {
    let client = Client::connect(Config::new(cluster.bootstrap()).dialer(cluster.dialer())).await?;
    Ok(client.consumer("billing", "orders", Start::Earliest).protocol(protocol).build().await?)
}

async fn take(consumer: &mut Consumer) -> Result<Partition> {
    Ok(consumer.next().await?.context("the consumer ended")?.resume())
}

async fn hand_over(protocol: Protocol) -> Result<()> {
    let cluster = Cluster::builder().topic("orders", 2).in_memory().start().await?;
    for partition in 0..2 {
        cluster.append("orders", partition, ["a", "b"].map(Record::new));
    }
    let mut first = join(&cluster, protocol).await?;
    let (mut one, mut other) = (take(&mut first).await?, take(&mut first).await?);
    let (_, ack_of_one) = one.recv().await?.context("no record")?;
    let (_, ack_of_other) = other.recv().await?.context("no record")?;

    let mut second = join(&cluster, protocol).await?;
    let leases = (one.lease(), other.lease());
    let ((mut revoked, unfinished), (mut kept, _in_hand)) = tokio::select! {
        _ = leases.0.ended() => ((one, ack_of_one), (other, ack_of_other)),
        _ = leases.1.ended() => ((other, ack_of_other), (one, ack_of_one)),
    };
    let moved = revoked.topic_partition().clone();
    assert_eq!(revoked.lease().ending(), Some(Ending::Revoked));
    assert!(revoked.recv().await?.is_none());
    drop(revoked);

    let early = timeout(Duration::from_secs(20), second.next()).await;
    assert!(early.is_err(), "the partition moved while a record was unfinished");
    assert_eq!(kept.recv().await?.context("the other partition ended")?.0.offset(), 1);

    unfinished.done();
    let (message, _ack) = take(&mut second).await?.recv().await?.context("no record")?;
    assert_eq!((message.topic_partition(), message.offset()), (&moved, 1));
    assert_eq!(cluster.committed_offset("billing", "orders", moved.partition()), Some(1));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_hand_over_waits_for_work_in_hand_and_repeats_nothing() -> Result<()> {
    soon(hand_over(Protocol::Consumer)).await?;
    soon(hand_over(Protocol::Classic)).await
}
