//! Charges JSON orders, 200 at once and in order for each key, and writes a receipt for each to `TOPIC.receipts`.
//!
//! An order that keeps failing goes to `TOPIC.dead`, but an outage of the bank is waited out. A receipt is in its
//! order's trace. `/ready` and `/live` answer probes, and SIGTERM drains, commits and leaves.
//!
//! ```sh
//! cargo run --example order_service -- localhost:9092 orders 127.0.0.1:8080
//! ```

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use serde::Deserialize;
use serde_json::json;
use tidegate::consumer::Keyed;
use tidegate::stats::Health;
use tidegate::{Client, Message, Producer, Record, Start};
use tokio::net::TcpListener;

#[derive(Deserialize)]
struct Order {
    id: u64,
    cents: u64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |at, default: &str| std::env::args().nth(at).unwrap_or(default.to_owned());
    let client = Client::connect(argument(1, "localhost:9092")).await?;
    let stopper = client.clone();
    ctrlc::set_handler(move || stopper.stop(Duration::from_secs(25)))?;

    let listener = TcpListener::bind(argument(3, "127.0.0.1:8080")).await?;
    println!("listening on {}", listener.local_addr()?);
    let probes = Router::new()
        .route("/ready", probe(client.clone(), Health::is_ready))
        .route("/live", probe(client.clone(), Health::is_live));
    tokio::spawn(axum::serve(listener, probes).into_future());

    let topic = argument(2, "orders");
    let output = client.producer().build().await?;
    let work = Keyed::new(200)
        .retry(3, Duration::from_millis(100))
        .passing(|error: &anyhow::Error| error.is::<io::Error>())
        .dead_letters(&output, format!("{topic}.dead"));
    let orders = client.consumer("order-service", topic, Start::Earliest).build().await?;
    let handled = orders.for_each_keyed(work, move |order| handle(order, output.clone())).await;
    Ok(handled.and(client.close().await)?)
}

async fn handle(message: Message, output: Producer) -> Result<()> {
    let order: Order = serde_json::from_slice(message.value().context("the order is null")?)?;
    charge(&order).await?;
    let receipt = Record::to(format!("{}.receipts", message.topic()))
        .key(message.key())
        .value(json!({ "order": order.id, "paid": order.cents }).to_string())
        .in_trace_of(&message);
    output.send(receipt).await?;
    Ok(())
}

/// Stands in for a call to a bank, which fails with an `io::Error` if that cannot be reached.
async fn charge(order: &Order) -> Result<()> {
    tokio::time::sleep(Duration::from_millis(20)).await;
    ensure!(order.cents > 0, "order {} was declined", order.id);
    Ok(())
}

fn probe(client: Client, passes: fn(&Health) -> bool) -> MethodRouter {
    get(async move || {
        let health = client.health();
        let status = if passes(&health) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (status, health.to_string())
    })
}
