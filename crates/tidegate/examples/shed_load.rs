//! An HTTP endpoint that writes to Kafka, and answers 503 at once when Kafka cannot keep up.
//!
//! ```sh
//! cargo run --example shed_load -- localhost:9092 127.0.0.1:8080
//! curl -i -d hello 127.0.0.1:8080/events/some-key
//! ```

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use tidegate::{Client, ErrorKind, Outcome, Producer, Record};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let brokers = arguments.next().unwrap_or_else(|| "localhost:9092".to_owned());
    let address = arguments.next().unwrap_or_else(|| "127.0.0.1:8080".to_owned());

    let client = Client::connect(brokers).await?;
    // The buffer sets how much may be pending, and the timeout how long a caller may be kept waiting.
    let producer = client
        .producer()
        .buffer_bytes(8 << 20)
        .delivery_timeout(Duration::from_secs(5))
        .build()
        .await?;

    let app = Router::new().route("/events/{key}", post(publish)).with_state(producer);
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, app)
        .with_graceful_shutdown(async {
            tokio::signal::ctrl_c().await.expect("cannot listen for Ctrl-C")
        })
        .await?;
    Ok(client.close().await?)
}

async fn publish(
    State(producer): State<Producer>,
    Path(key): Path<String>,
    body: Bytes,
) -> Result<StatusCode, (StatusCode, String)> {
    let delivery = producer.try_send(&Record::to("events").key(key).value(body)).map_err(
        |error| match error.kind() {
            ErrorKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, error.to_string()),
            _ => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
        },
    )?;
    delivery.await.map(|_| StatusCode::CREATED).map_err(|failed| match failed.outcome() {
        // Only this tells the caller that trying again cannot store the event twice.
        Outcome::NotWritten => (StatusCode::SERVICE_UNAVAILABLE, failed.to_string()),
        _ => (StatusCode::GATEWAY_TIMEOUT, failed.to_string()),
    })
}
