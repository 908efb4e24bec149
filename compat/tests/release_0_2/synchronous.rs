//! A program without a runtime.

use std::time::Duration;

use anyhow::Result;
use tidegate::{Client, Record};
use tidegate_testkit::Cluster;

fn run(bootstrap: &str) -> Result<()> {
    let client = Client::blocking_connect(bootstrap)?;
    let producer = client.producer().blocking_build()?;
    producer.blocking_send(Record::to("out").value("a"))?;
    producer.blocking_flush(Duration::from_secs(60))?;
    Ok(client.blocking_close()?)
}

#[test]
fn a_plain_thread_sends() -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let cluster = runtime.block_on(Cluster::builder().topic("out", 1).start())?;
    run(&cluster.bootstrap())?;
    assert_eq!(crate::values(&cluster, "out"), ["a"]);
    Ok(())
}
