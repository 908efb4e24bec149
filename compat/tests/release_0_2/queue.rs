//! A worker of a share group.

use anyhow::{Context, Result};
use tidegate::Client;
use tidegate_testkit::Record;

use crate::{connect, soon, values};

/// Copies jobs to `out`, until it has settled `count` deliveries.
async fn run(client: &Client, count: usize) -> Result<()> {
    let output = client.producer().build().await?;
    let mut jobs = client.share_consumer("workers", "in").max_in_progress(4).build().await?;
    for _ in 0..count {
        let (job, mut ack) = jobs.recv().await?.context("the consumer ended")?;
        match (job.value().unwrap_or_default(), ack.delivery_count()) {
            (b"bad", _) => ack.reject().await?,
            (b"later", 1) => ack.release().await?,
            _ => {
                ack.after(output.send(job.to_record("out")).await?);
                ack.accept().await?
            }
        }
    }
    let stats = client.stats();
    let share = &stats.shares()[0];
    assert_eq!((share.accepted(), share.released(), share.rejected()), (2, 1, 1));
    assert_eq!((share.redelivered(), share.wasted_attempts()), (1, 0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn jobs_are_accepted_released_and_rejected() -> Result<()> {
    let (cluster, client) = connect().await?;
    cluster.configure_group("workers", "share.auto.offset.reset", "earliest");
    cluster.append("in", 0, ["now", "bad", "later"].map(Record::new));
    soon(run(&client, 4)).await?;
    assert_eq!(values(&cluster, "out"), ["now", "later"]);
    assert_eq!(cluster.share_start_offset("workers", "in", 0), Some(3));
    let offsets = client.admin().share_offsets("workers").await?;
    assert!(offsets.values().map(|it| it.start().offset()).eq([3]));
    Ok(())
}
