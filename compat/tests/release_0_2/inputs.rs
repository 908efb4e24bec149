//! A join of two topics, and inputs that change while they are read.

use anyhow::{Context, Result};
use tidegate::{Client, End, Start};
use tidegate_testkit::Record;

use crate::{connect, soon, values};

/// Joins each record of `in` to the latest of `other`.
async fn join(client: &Client) -> Result<()> {
    let output = client.producer().build().await?;
    let consumer = client.consumer("join", ["in", "other"], Start::Earliest).until(End::Latest);
    let mut input = consumer.co_partitioned().replay("other").build().await?.merged_by_time();
    let mut latest = Vec::new();
    while let Some((message, mut ack)) = input.recv().await? {
        let value = message.value().unwrap_or_default();
        if message.topic() == "other" {
            latest = value.to_vec();
        } else {
            let record = message.to_record("out").without_header("private");
            ack.after(output.send(record.value([value, &latest].concat())).await?);
        }
        ack.done();
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_join_takes_both_topics_in_the_order_of_time() -> Result<()> {
    let (cluster, client) = connect().await?;
    let at = |(time, value)| Record::new(value).with_timestamp(time);
    cluster.append("other", 0, [(10, "1"), (30, "2")].map(at));
    cluster.append("in", 0, [(20, "a"), (40, "b")].map(at));
    soon(join(&client)).await?;
    soon(client.close()).await?;
    assert_eq!(values(&cluster, "out"), ["a1", "b2"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_reader_and_a_consumer_change_their_topics() -> Result<()> {
    let (cluster, client) = connect().await?;
    cluster.append("other", 0, [Record::new("a")]);

    let reader = client.reader("in", Start::Earliest).build().await?;
    let (control, mut input) = (reader.control(), reader.merged());
    control.add("other", Start::Earliest).await?;
    control.remove("in").await?;
    assert_eq!(soon(input.recv()).await?.context("the reader ended")?.topic(), "other");

    let consumer = client.consumer("changing", "in", Start::Earliest).build().await?;
    let (control, mut input) = (consumer.control(), consumer.merged());
    control.subscribe("other").await?;
    assert_eq!(soon(input.recv()).await?.context("the consumer ended")?.0.topic(), "other");
    Ok(())
}
