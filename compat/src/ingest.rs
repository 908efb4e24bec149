//! An HTTP service that stores each request's body, and sheds load when Kafka falls behind.

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use tidegate::{Client, ErrorKind, Outcome, Producer, Record};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

/// Prints the address that it serves, and serves until `terminated` ends.
pub async fn run(client: &Client, topic: &str, terminated: JoinHandle<()>) -> Result<()> {
    let producer = client.producer().buffer_bytes(1 << 20).build().await?;
    let app = Router::new().route("/{key}", post(store)).with_state((producer, topic.to_owned()));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).with_graceful_shutdown(async { drop(terminated.await) }).await?)
}

async fn store(
    State((producer, topic)): State<(Producer, String)>,
    Path(key): Path<String>,
    body: Bytes,
) -> (StatusCode, String) {
    let record = Record::to(&topic).key(&key).value(body).header("via", "http");
    let delivery = match producer.try_send(&record) {
        Ok(delivery) => delivery,
        Err(error) => {
            let status = match error.kind() {
                ErrorKind::Full => StatusCode::SERVICE_UNAVAILABLE,
                ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                _ => StatusCode::INTERNAL_SERVER_ERROR,
            };
            return (status, error.to_string());
        }
    };
    match delivery.await {
        Ok(receipt) => (StatusCode::CREATED, format!("{:?}", receipt.offset())),
        Err(failed) if failed.outcome() == Outcome::NotWritten => {
            (StatusCode::BAD_GATEWAY, failed.to_string())
        }
        Err(failed) => (StatusCode::GATEWAY_TIMEOUT, failed.to_string()),
    }
}
