//! Copies a topic in upper case, at least once. On SIGTERM or Ctrl-C it drains, commits and leaves.
//!
//! ```sh
//! cargo run --example pipeline -- localhost:9092 in out
//! ```

use std::time::Duration;

use tidegate::{Client, Record, Start};

#[tokio::main]
async fn main() -> tidegate::Result<()> {
    let argument = |at, default: &str| std::env::args().nth(at).unwrap_or(default.to_owned());
    let (from, to) = (argument(2, "in"), argument(3, "out"));

    let client = Client::connect(argument(1, "localhost:9092")).await?;
    tokio::spawn(stop_on_signal(client.clone()));

    // Closing comes even after a failure, so that the work before it is committed.
    let copied = copy(&client, &from, &to).await;
    copied.and(client.close().await)
}

async fn copy(client: &Client, from: &str, to: &str) -> tidegate::Result<()> {
    let output = client.producer().build().await?;
    let mut input = client.consumer("upper-case", from, Start::Earliest).build().await?.merged();

    while let Some((message, mut ack)) = input.recv().await? {
        let value = message.value().map(<[u8]>::to_ascii_uppercase);
        ack.after(output.send(Record::to(to).key(message.key()).value(value)).await?);
        ack.done();
    }
    Ok(())
}

/// The grace is a little shorter than the 30 s that Kubernetes allows before it kills.
async fn stop_on_signal(client: Client) -> std::io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            _ = terminate.recv() => {}
            interrupted = tokio::signal::ctrl_c() => interrupted?,
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await?;

    client.stop(Duration::from_secs(25));
    Ok(())
}
