//! The order service under steady load, for `TIDEGATE_SOAK_SECONDS`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::env;
use std::time::Duration;

use anyhow::{Context, ensure};
use harness::{Kafka, Result};
use rustix::process::Signal;
use serde_json::{Value, json};
use tidegate::{Client, Record};
use tokio::time::{Instant, interval, sleep};

use super::jobs::{connect, read};
use super::process::Example;
use super::rolling::Rolling;

const TOPICS: [&str; 3] = ["orders", "orders.receipts", "orders.dead"];
const KEYS: u64 = 100;

/// 100 orders a second.
const TICK: Duration = Duration::from_millis(100);
const ORDERS_PER_TICK: u64 = 10;

/// The longest that the second instance is left up, and down.
const LONGEST_PHASE: Duration = Duration::from_secs(30);

/// What an allocator may keep. Over half an hour it is 50 bytes for each order.
const MAX_GROWTH_KIB: u64 = 4096;

fn seconds() -> u64 {
    let given = env::var("TIDEGATE_SOAK_SECONDS");
    given.map_or(15, |text| text.parse().expect("TIDEGATE_SOAK_SECONDS must be a number"))
}

/// The cluster is its own, since the service's group has a fixed name.
#[deadline::test(timeout = seconds() + 600)]
#[ignore = "needs Java"]
async fn the_order_service_loses_repeats_and_leaks_nothing() -> Result<()> {
    let kafka = Kafka::builder().start_out_of_turn().await?;
    soak(kafka.bootstrap(), Duration::from_secs(seconds())).await
}

/// One instance runs throughout, and is measured. Another comes and goes, so that partitions keep moving.
async fn soak(bootstrap: &str, length: Duration) -> Result<()> {
    let client = connect(bootstrap, &TOPICS).await?;
    let group = Rolling { client: &client, group: "order-service", topic: TOPICS[0] };
    let start = || Example::start_at("order_service", bootstrap, &[TOPICS[0], "127.0.0.1:0"]);
    let lasting = start()?;
    group.settle(1, None).await?;

    let is_over = Cell::new(false);
    let restart = async {
        let (began, phase, mut restarts) = (Instant::now(), LONGEST_PHASE.min(length / 8), 0);
        while began.elapsed() < length {
            let second = start()?;
            group.settle(2, None).await?;
            sleep(phase).await;
            second.stop(Signal::TERM).await?;
            sleep(phase).await;
            restarts += 1;
        }
        is_over.set(true);
        anyhow::Ok(restarts)
    };
    let ((orders, memory), restarts) =
        tokio::try_join!(load(&client, &lasting, &is_over), restart)?;
    while group.has_lag().await? {
        sleep(TICK).await;
    }
    lasting.stop(Signal::TERM).await?;

    // The first quarter is for buffers to reach their sizes.
    let quarters =
        [0, 1, 2, 3].map(|at| median(&memory[at * memory.len() / 4..(at + 1) * memory.len() / 4]));
    println!("{orders} orders and {restarts} restarts; resident KiB in each quarter: {quarters:?}");
    check_receipts(&client, orders).await?;
    ensure!(quarters[3] <= quarters[1] + MAX_GROWTH_KIB, "memory grew: {quarters:?} KiB");
    Ok(())
}

/// Gives the number of orders, and the service's memory at each tick.
async fn load(client: &Client, service: &Example, is_over: &Cell<bool>) -> Result<(u64, Vec<u64>)> {
    let producer = client.producer().build().await?;
    let (mut ticks, mut orders, mut memory) = (interval(TICK), 0, Vec::new());
    while !is_over.get() {
        ticks.tick().await;
        for id in orders..orders + ORDERS_PER_TICK {
            let order = Record::to(TOPICS[0]).key((id % KEYS).to_string());
            producer.send(order.value(json!({ "id": id, "cents": 5 }).to_string())).await?;
        }
        orders += ORDERS_PER_TICK;
        memory.push(service.resident_kib()?);
    }
    producer.flush().await?;
    Ok((orders, memory))
}

/// Each key has each of its orders once, and in order.
async fn check_receipts(client: &Client, orders: u64) -> Result<()> {
    let receipts = read(client, TOPICS[1]).await?;
    let mut due = BTreeMap::new();
    for receipt in &receipts {
        let receipt: Value = serde_json::from_slice(receipt.value().unwrap_or_default())?;
        let id = receipt["order"].as_u64().context("a receipt names no order")?;
        let expected = due.insert(id % KEYS, id + KEYS).unwrap_or(id % KEYS);
        ensure!(id == expected, "the receipt of order {id} came in place of that of {expected}");
    }
    ensure!(receipts.len() as u64 == orders, "{} receipts for {orders} orders", receipts.len());
    ensure!(read(client, TOPICS[2]).await?.is_empty(), "a good order is among the dead letters");
    Ok(())
}

fn median(samples: &[u64]) -> u64 {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[sorted.len() / 2]
}
