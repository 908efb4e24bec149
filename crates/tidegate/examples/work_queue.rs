//! Takes jobs from a share group, 16 at once, however few partitions the topic has. Run several.
//!
//! A job is a number of milliseconds to sleep, and its lock is renewed for as long as that takes. One that fails is
//! tried again after a growing wait, up to five times. SIGTERM finishes the running jobs, and leaves.
//!
//! ```sh
//! cargo run --example work_queue -- localhost:9092 jobs
//! ```

use std::time::Duration;

use anyhow::{Context, Result};
use tidegate::admin::{ConfigChange, ConfigResource};
use tidegate::{Client, Message};

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |at, default: &str| std::env::args().nth(at).unwrap_or(default.to_owned());
    let client = Client::connect(argument(1, "localhost:9092")).await?;
    let stopper = client.clone();
    ctrlc::set_handler(move || stopper.stop(Duration::from_secs(25)))?;

    let topic = argument(2, "jobs");
    let group = format!("{topic}-workers");
    // Otherwise a new group passes over the jobs that are already there.
    let config = ConfigChange::new(ConfigResource::group(&group));
    client
        .admin()
        .alter_configs([config.set("share.auto.offset.reset", "earliest")])
        .await
        .all()?;

    let mut jobs = client.share_consumer(&group, topic).max_in_progress(16).build().await?;
    let handled = jobs.for_each(handle).await;
    Ok(handled.and(client.close().await)?)
}

async fn handle(job: Message, attempt: u16) -> Result<()> {
    let millis = str::from_utf8(job.value().context("the job is null")?)?.parse()?;
    tokio::time::sleep(Duration::from_millis(millis)).await;
    println!("finished job {} of partition {} at attempt {attempt}", job.offset(), job.partition());
    Ok(())
}
