//! A sink that takes chunks across partitions.

use std::time::Duration;

use anyhow::Result;
use tidegate::consumer::ChunkEnd;
use tidegate::{Client, End, Limit, Start};
use tidegate_testkit::Record;

use crate::{connect, soon};

/// Gives the size of each chunk, and why it ended.
async fn run(client: &Client) -> Result<Vec<(usize, ChunkEnd)>> {
    let consumer = client.consumer("chunks", ["in", "other"], Start::Earliest).until(End::Latest);
    let mut input = consumer.build().await?.merged();
    let limit = Limit::default().records(4).wait(Duration::from_secs(60));
    let mut stored = Vec::new();
    while let Some((chunk, ack)) = input.recv_chunk(limit).await? {
        assert_eq!(chunk.iter().count(), chunk.batches().iter().map(|it| it.len()).sum::<usize>());
        assert!(ack.acks().iter().all(|it| !it.is_void() && it.topic_partition().partition() == 0));
        stored.push((chunk.len(), chunk.end()));
        ack.done();
    }
    Ok(stored)
}

#[tokio::test(start_paused = true)]
async fn chunks_span_partitions_and_are_committed() -> Result<()> {
    let (cluster, client) = connect().await?;
    for topic in ["in", "other"] {
        cluster.append(topic, 0, ["a", "b", "c"].map(Record::new));
    }
    assert_eq!(soon(run(&client)).await?, [(4, ChunkEnd::Records), (2, ChunkEnd::Until)]);
    soon(client.close()).await?;
    assert_eq!(["in", "other"].map(|it| cluster.committed_offset("chunks", it, 0)), [Some(3); 2]);
    Ok(())
}
