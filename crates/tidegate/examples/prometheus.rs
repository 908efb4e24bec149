//! Serves a client's statistics to Prometheus, and carries W3C trace context from HTTP through Kafka.
//!
//! ```text
//! cargo run --example prometheus --features metrics -- localhost:9092 127.0.0.1:9464
//! curl -d hello -H 'traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01' localhost:9464/events
//! curl localhost:9464/metrics
//! ```

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use metrics_exporter_prometheus::PrometheusBuilder;
use tidegate::{Client, Producer, Record, Start};
use tokio::net::TcpListener;

const TOPIC: &str = "traced-events";

/// The headers of W3C trace context. Kafka's instrumentations use the same names and text as HTTP's.
const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let brokers = arguments.next().unwrap_or_else(|| "localhost:9092".to_owned());
    let address = arguments.next().unwrap_or_else(|| "127.0.0.1:9464".to_owned());

    let client = Client::connect(brokers).await?;

    let prometheus = PrometheusBuilder::new().install_recorder()?;
    tokio::spawn(client.metrics().per_partition(true).publish_every(Duration::from_secs(1)));

    // This first record also has the topic created.
    let producer = client.producer().build().await?;
    producer.send(Record::to(TOPIC).value("started")).await?.await?;

    let app = Router::new()
        .route("/metrics", get(async move || prometheus.render()))
        .route("/events", post(accept))
        .with_state(producer);
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, app) => served?,
        printed = print_events(&client) => printed?,
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    Ok(client.close().await?)
}

async fn accept(State(producer): State<Producer>, headers: HeaderMap, body: Bytes) -> StatusCode {
    let mut record = Record::to(TOPIC).value(body);
    for name in TRACE_HEADERS {
        if let Some(value) = headers.get(name) {
            record = record.header(name, value);
        }
    }
    let Ok(delivery) = producer.send(record).await else { return StatusCode::SERVICE_UNAVAILABLE };
    delivery.await.map_or(StatusCode::BAD_GATEWAY, |_| StatusCode::CREATED)
}

/// A real service would hand the headers to its tracer, as the parent of the span that handles the record.
async fn print_events(client: &Client) -> tidegate::Result<()> {
    let mut reader = client.reader(TOPIC, Start::Latest).build().await?.merged();
    while let Some(message) = reader.recv().await? {
        let parent = message.headers().get("traceparent").and_then(|header| header.value());
        let parent = parent.map(String::from_utf8_lossy).unwrap_or_default();
        let trace = parent.split('-').nth(1).unwrap_or("none");
        println!("offset {} belongs to trace {trace}", message.offset());
    }
    Ok(())
}
