//! Writes a topic's values to files, a line each: one file for 64 MiB or a minute, over all partitions.
//!
//! A file is committed once it is safely on disk. A rebalance or SIGTERM ends it early, so that nothing is repeated.
//!
//! ```sh
//! cargo run --example file_sink -- localhost:9092 events directory
//! ```

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tidegate::consumer::Chunk;
use tidegate::{Client, Limit, Start};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let argument = |at, default: &str| std::env::args().nth(at).unwrap_or(default.to_owned());
    let client = Client::connect(argument(1, "localhost:9092")).await?;
    let stopper = client.clone();
    ctrlc::set_handler(move || stopper.stop(Duration::from_secs(25)))?;

    let directory = PathBuf::from(argument(3, "."));
    let limit = Limit::default().records(1_000_000).bytes(64 << 20).wait(Duration::from_secs(60));
    let consumer = client.consumer("file-sink", argument(2, "events"), Start::Earliest);
    let mut input = consumer.build().await?.merged();
    while let Some((chunk, ack)) = input.recv_chunk(limit).await? {
        tokio::task::block_in_place(|| write(&chunk, &directory))?;
        ack.done();
    }
    Ok(client.close().await?)
}

/// The file appears whole or not at all. Its name comes from all its offsets, so it replaces no other records.
fn write(chunk: &Chunk, directory: &Path) -> io::Result<()> {
    let mut name = DefaultHasher::new();
    for batch in chunk.batches() {
        (batch.topic_partition(), batch.first_offset(), batch.len()).hash(&mut name);
    }
    let partial = directory.join(format!("{:016x}.{}", name.finish(), std::process::id()));
    let mut file = BufWriter::new(File::create(&partial)?);
    for message in chunk {
        file.write_all(message.value().unwrap_or_default())?;
        file.write_all(b"\n")?;
    }
    file.into_inner()?.sync_all()?;
    fs::rename(&partial, partial.with_extension("txt"))?;
    // A rename is durable only once its directory is, which not every system lets a program ask for.
    if cfg!(unix) { File::open(directory)?.sync_all() } else { Ok(()) }
}
