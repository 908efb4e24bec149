//! Keyed work with retries, dead letters, traces and probes.

use std::io;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tidegate::consumer::Keyed;
use tidegate::{Client, End, Message, Producer, Record, Start};

use crate::{connect, soon, values};

async fn run(client: &Client) -> Result<()> {
    let output = client.producer().build().await?;
    let work = Keyed::new(8)
        .key_by(|message: &Message| message.key().map(<[u8]>::to_vec))
        .retry(2, Duration::from_millis(100))
        .passing(|error: &anyhow::Error| error.is::<io::Error>())
        .dead_letters(&output, "other");
    let input = client.consumer("keyed", "in", Start::Earliest).until(End::Latest).build().await?;
    Ok(input.for_each_keyed(work, move |message| handle(message, output.clone())).await?)
}

async fn handle(message: Message, output: Producer) -> Result<()> {
    ensure!(message.value() != Some(&b"bad"[..]), "it was declined");
    output.send(Record::to("out").value(message.value()).in_trace_of(&message)).await?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_record_that_keeps_failing_becomes_the_sample_dead_letter() -> Result<()> {
    let (cluster, client) = connect().await?;
    let order = |value| {
        let order = tidegate_testkit::Record::new(value).with_key("customer-7");
        order.with_timestamp(1772357400000).with_header("traceparent", Some(b"00-1-2-01"))
    };
    cluster.append("in", 0, ["a", "bad", "b"].map(order));
    let health = client.health();
    assert!(health.is_ready() && health.is_live() && health.reasons().len() == 0, "{health}");
    soon(run(&client)).await?;
    client.stop(Duration::from_secs(20));
    soon(client.stopped()).await;
    assert!(!client.health().is_ready());
    soon(client.close()).await?;

    assert_eq!(values(&cluster, "out"), ["a", "b"]);
    assert!(cluster.records("out", 0)[0].headers().any(|(name, _)| name == "traceparent"));
    assert_eq!(cluster.committed_offset("keyed", "in", 0), Some(3));

    let sample: Value = serde_json::from_str(include_str!("../../samples/dead-letter.json"))?;
    let text = |bytes: Option<&[u8]>| json!(bytes.map(String::from_utf8_lossy));
    let [letter] = &cluster.records("other", 0)[..] else { panic!("not one dead letter") };
    assert_eq!([&text(letter.key()), &text(letter.value())], [&sample["key"], &sample["value"]]);
    // A later release may add headers.
    for (name, value) in sample["headers"].as_object().unwrap() {
        let header = letter.headers().find(|(found, _)| found == name);
        assert_eq!(header.map(|(_, bytes)| text(bytes)).as_ref(), Some(value), "{name}");
    }
    Ok(())
}
