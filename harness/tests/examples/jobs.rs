//! The examples that are whole services, rolled under load on the test cluster and on Kafka.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use harness::{Kafka, Result, unique};
use rustix::process::Signal;
use serde_json::{Value, json};
use tidegate::admin::NewTopic;
use tidegate::{Client, End, Message, Record, Start};
use tidegate_testkit::Cluster;

use super::process::{Example, http};
use super::rolling::Rolling;

macro_rules! on_both_clusters {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::*;

            #[deadline::test(timeout = 120)]
            async fn on_the_testkit() -> Result<()> {
                let cluster = Cluster::builder().heartbeat_interval(Duration::from_millis(100));
                let cluster = cluster.start().await?;
                $test(&cluster.bootstrap()).await
            }

            #[deadline::test]
            #[ignore = "needs Kafka"]
            async fn on_kafka() -> Result<()> {
                $test(Kafka::shared()?.bootstrap()).await
            }
        }
    )+};
}

on_both_clusters!(
    order_service_charges_or_dead_letters_each_order_once,
    file_sink_writes_each_record_once,
    join_gives_each_payment_its_order_once,
    log_shipper_ships_each_event_once_and_none_of_the_clients,
    work_queue_finishes_each_job_once_across_a_restart,
);

pub(super) async fn connect(bootstrap: &str, topics: &[&str]) -> Result<Client> {
    let client = Client::connect(bootstrap).await?;
    client
        .admin()
        .create_topics(topics.iter().map(|it| NewTopic::new(*it).partitions(6)))
        .await
        .all()?;
    Ok(client)
}

pub(super) async fn read(client: &Client, topic: &str) -> Result<Vec<Message>> {
    let mut input =
        client.reader(topic, Start::Earliest).until(End::Latest).build().await?.merged();
    let mut messages = Vec::new();
    while let Some(message) = input.recv().await? {
        messages.push(message);
    }
    Ok(messages)
}

fn text(bytes: Option<&[u8]>) -> String {
    String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
}

fn header(message: &Message, name: &str) -> String {
    text(message.headers().get(name).and_then(|header| header.value()))
}

#[track_caller]
fn assert_each_once(mut found: Vec<String>, expected: impl Iterator<Item = String>) {
    let mut expected = Vec::from_iter(expected);
    found.sort();
    expected.sort();
    let first = found.iter().zip(&expected).find(|(a, b)| a != b);
    assert!(found == expected, "{} in place of {}, first {first:?}", found.len(), expected.len());
}

/// The bad orders come first, and are dead before anything is rolled: a retry that gave way would rightly repeat some.
async fn order_service_charges_or_dead_letters_each_order_once(bootstrap: &str) -> Result<()> {
    let topic = unique("orders");
    let (receipts, dead) = (format!("{topic}.receipts"), format!("{topic}.dead"));
    let client = connect(bootstrap, &[&topic, &receipts, &dead]).await?;
    let start = || Example::start_at("order_service", bootstrap, &[&topic, "127.0.0.1:0"]);

    let producer = client.producer().build().await?;
    for bad in ["not JSON", r#"{"id":7,"cents":0}"#] {
        producer.send(Record::to(&topic).value(bad)).await?.await?;
    }
    let mut first = start()?;
    let address = first.address().await?;
    let mut letters = client.reader(&dead, Start::Earliest).build().await?.merged();
    let mut causes = Vec::new();
    while causes.len() < 2 {
        causes.extend(letters.recv().await?.map(|it| header(&it, "__dlq.errors.message")));
    }
    let expected = ["expected ident at line 1 column 2", "order 7 was declined"];
    assert_each_once(causes, expected.into_iter().map(Into::into));
    for probe in ["GET /ready", "GET /live"] {
        let reply = http(&address, probe, "", "").await?;
        assert!(reply.starts_with("HTTP/1.1 200") && reply.ends_with("ok"), "{reply}");
    }
    first.stop(Signal::TERM).await?;

    let order = |id: u64| {
        let record = Record::to(topic.clone()).key((id % 40).to_string());
        vec![
            record
                .value(json!({ "id": id, "cents": 5 }).to_string())
                .header("traceparent", id.to_string()),
        ]
    };
    let count = Rolling { client: &client, group: "order-service", topic: &topic }
        .run(start, order)
        .await?;

    let (mut ids, mut latest) = (Vec::new(), BTreeMap::new());
    for receipt in read(&client, &receipts).await? {
        let id =
            serde_json::from_slice::<Value>(receipt.value().unwrap_or_default())?["order"].as_u64();
        assert!(
            latest.insert(text(receipt.key()), id) < Some(id),
            "a key is out of order at {id:?}"
        );
        assert_eq!(Some(header(&receipt, "traceparent").parse()?), id);
        ids.extend(id.map(|id| id.to_string()));
    }
    assert_each_once(ids, (0..count).map(|id| id.to_string()));
    assert_eq!(read(&client, &dead).await?.len(), 2);
    Ok(())
}

async fn file_sink_writes_each_record_once(bootstrap: &str) -> Result<()> {
    let (topic, directory) = (unique("events"), tempfile::tempdir()?);
    let client = connect(bootstrap, &[&topic]).await?;
    let path = directory.path().display().to_string();
    let start = || Example::start_at("file_sink", bootstrap, &[&topic, &path]);
    let event = |id: u64| vec![Record::to(topic.clone()).key(id.to_string()).value(id.to_string())];
    let count =
        Rolling { client: &client, group: "file-sink", topic: &topic }.run(start, event).await?;

    let mut lines = Vec::new();
    for file in fs::read_dir(&directory)? {
        lines.extend(fs::read_to_string(file?.path())?.lines().map(String::from));
    }
    assert_each_once(lines, (0..count).map(|id| id.to_string()));
    Ok(())
}

async fn join_gives_each_payment_its_order_once(bootstrap: &str) -> Result<()> {
    let [orders, payments, joined] = ["orders", "payments", "joined"].map(unique);
    let client = connect(bootstrap, &[&orders, &payments, &joined]).await?;
    let start = || Example::start_at("join", bootstrap, &[&orders, &payments, &joined]);
    let pair = |id: u64| {
        let record = |topic: &String, what| {
            Record::to(topic.clone()).key(id.to_string()).value(format!("{what} {id}"))
        };
        vec![record(&orders, "order"), record(&payments, "payment")]
    };
    let count =
        Rolling { client: &client, group: "join", topic: &payments }.run(start, pair).await?;

    let found = read(&client, &joined).await?.iter().map(|it| text(it.value())).collect();
    assert_each_once(found, (0..count).map(|id| format!("payment {id} for order {id}")));
    Ok(())
}

/// It has no group, so to roll it is to end one instance's input while another goes on.
async fn log_shipper_ships_each_event_once_and_none_of_the_clients(bootstrap: &str) -> Result<()> {
    let topic = unique("logs");
    let client = connect(bootstrap, &[&topic]).await?;
    let start = || Example::start_at("log_shipper", bootstrap, &[&topic]);
    let mut instances = vec![start()?, start()?];
    for line in 0..6000 {
        instances[line % 2].write_line(&line.to_string()).await?;
        if line % 2000 == 1999 {
            instances.remove(0).finish().await?;
            instances.push(start()?);
        }
    }
    for instance in instances {
        instance.finish().await?;
    }
    let event = |line: i32| json!({ "level": "INFO", "message": line.to_string(), "target": "log_shipper" });
    let mut found = Vec::new();
    for message in read(&client, &topic).await? {
        let fields: BTreeMap<String, Value> =
            serde_json::from_slice(message.value().unwrap_or_default())?;
        found.push(json!(fields).to_string());
    }
    assert_each_once(found, (0..6000).map(|line| event(line).to_string()));
    Ok(())
}

async fn work_queue_finishes_each_job_once_across_a_restart(bootstrap: &str) -> Result<()> {
    let topic = unique("jobs");
    let client = connect(bootstrap, &[&topic]).await?;
    let producer = client.producer().build().await?;
    producer.send_all((0..200).map(|_| Record::to(&topic).value("100"))).await?;
    producer.flush().await?;

    let mut first = Example::start_at("work_queue", bootstrap, &[&topic])?;
    let mut lines = vec![first.next_line().await?];
    lines.extend(first.stop(Signal::TERM).await?.lines().map(String::from));
    let mut second = Example::start_at("work_queue", bootstrap, &[&topic])?;
    while lines.len() < 200 {
        lines.push(second.next_line().await?);
    }
    assert_eq!(second.stop(Signal::TERM).await?, "");
    assert!(lines.iter().all(|line| line.trim_end().ends_with("at attempt 1")), "{lines:?}");
    Ok(())
}
