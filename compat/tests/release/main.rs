//! Runs the programs as processes against the testkit, and opens the samples.

mod positions;
mod programs;
mod rebalance;

use std::time::Duration;

/// Fails a test that would otherwise hang.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("it took too long")
}
