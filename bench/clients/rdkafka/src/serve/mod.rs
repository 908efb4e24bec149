//! The line protocol of the interoperability tests: a JSON request on each line of stdin, and one reply on stdout.

mod member;
mod read;
mod record;
mod write;

use std::collections::BTreeMap;
use std::io::stdin;
use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use member::Member;
use record::Record;
use write::{Producers, TransactionEnd};

const TIMEOUT: Duration = Duration::from_secs(60);

type Properties = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Request {
    Produce { config: Properties, records: Vec<Record>, transaction: Option<TransactionEnd> },
    Consume { config: Properties, topic: String },
    Join { config: Properties, topics: Vec<String> },
    Observe,
    Commit,
    Leave,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum MockRequest {
    CreateTopic { topic: String, partitions: i32 },
}

/// Produces, consumes and takes part in a group, as asked, until stdin ends.
pub(crate) fn clients() -> Result<()> {
    const NO_MEMBER: &str = "there is no member: send `join` first";
    let mut producers = Producers::default();
    let mut member = None;
    answer(|request| {
        Ok(match request {
            Request::Produce { config, records, transaction } => {
                json!(producers.produce(&config, records, transaction)?)
            }
            Request::Consume { config, topic } => json!(read::whole_topic(&config, &topic)?),
            Request::Join { config, topics } => {
                member = Some(Member::join(&config, &topics)?);
                Value::Null
            }
            Request::Observe => json!(member.as_ref().context(NO_MEMBER)?.observe()?),
            Request::Commit => json!(member.as_ref().context(NO_MEMBER)?.commit()?),
            Request::Leave => json!(member.as_mut().context(NO_MEMBER)?.leave()?),
        })
    })
}

/// Serves librdkafka's mock cluster until stdin ends. The first line out is its address.
pub(crate) fn mock(brokers: i32) -> Result<()> {
    let cluster = MockCluster::new(brokers)?;
    println!("{}", json!({ "ok": cluster.bootstrap_servers() }));
    answer(|MockRequest::CreateTopic { topic, partitions }| {
        cluster.create_topic(&topic, partitions, brokers.min(3))?;
        Ok(Value::Null)
    })
}

fn answer<R: DeserializeOwned>(mut handle: impl FnMut(R) -> Result<Value>) -> Result<()> {
    for line in stdin().lines() {
        match serde_json::from_str(&line?).context("malformed request").and_then(&mut handle) {
            Ok(value) => println!("{}", json!({ "ok": value })),
            Err(error) => println!("{}", json!({ "error": format!("{error:#}") })),
        }
    }
    // Dropping a consumer waits for its coordinator, which a test may have stopped.
    std::process::exit(0)
}

fn configure(defaults: &[(&str, &str)], properties: &Properties) -> ClientConfig {
    let defaults = defaults.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
    defaults.chain(properties.clone()).collect()
}
