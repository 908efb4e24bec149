//! Programs written against the first release: `compat PROGRAM BOOTSTRAP [ARGUMENT...]`.

mod at_least_once;
mod exactly_once;
mod ingest;
mod replay;
mod sink;

use std::time::Duration;

use anyhow::{Result, bail};
use tidegate::Client;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let [program, bootstrap, rest @ ..] = arguments.as_slice() else {
        bail!("usage: compat PROGRAM BOOTSTRAP [ARGUMENT...]");
    };

    let mut terminate = signal(SignalKind::terminate())?;
    let client = Client::connect(*bootstrap).await?;
    let stopping = client.clone();
    let terminated = tokio::spawn(async move {
        terminate.recv().await;
        stopping.stop(Duration::from_secs(20));
    });

    let outcome = match (*program, rest) {
        ("ingest", [topic]) => ingest::run(&client, topic, terminated).await,
        ("at-least-once", [from, to]) => at_least_once::run(&client, from, to).await,
        ("exactly-once", [from, to]) => exactly_once::run(&client, from, to).await,
        ("sink", [topic, database]) => sink::run(&client, topic, database).await,
        ("replay", [since, topics @ ..]) => replay::run(&client, since.parse()?, topics).await,
        _ => bail!("no program `{program}` takes {} arguments", rest.len()),
    };
    let closed = client.close().await;
    outcome?;
    Ok(closed?)
}
