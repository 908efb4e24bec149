//! Stores a topic in SQLite exactly once, however many copies of this program run, stall or crash.
//!
//! Each batch and the position after it go into one database transaction, so the database says
//! where to resume and the group only shares out the partitions. A member that has lost a partition
//! may not know it yet, so each new owner takes a token, and a write with an older one is refused.
//!
//! ```sh
//! cargo run --example sqlite_sink -- localhost:9092 orders orders.db
//! ```

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, TransactionBehavior, params};
use tidegate::consumer::Assigned;
use tidegate::{Batch, Client, Limit, Position, Start, TopicPartition};
use tokio::task::{JoinSet, block_in_place};

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS records (topic TEXT, part INT, at INT, key BLOB, value BLOB);
    CREATE TABLE IF NOT EXISTS owners (
        topic TEXT, part INT, token INT NOT NULL, next INT, epoch INT, PRIMARY KEY (topic, part)
    );";

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |at, default: &str| std::env::args().nth(at).unwrap_or(default.to_owned());
    let (topic, path) = (argument(2, "orders"), argument(3, "orders.db"));
    Connection::open(&path)?.execute_batch(SCHEMA)?;

    let client = Client::connect(argument(1, "localhost:9092")).await?;
    let mut consumer = client.consumer("sqlite-sink", topic, Start::Earliest).build().await?;
    let mut sinks = JoinSet::new();
    loop {
        tokio::select! {
            assigned = consumer.next() => match assigned? {
                Some(assigned) => {
                    sinks.spawn(sink(assigned, Connection::open(&path)?));
                }
                None => break,
            },
            Some(ended) = sinks.join_next() => ended??,
            _ = tokio::signal::ctrl_c() => client.stop(Duration::from_secs(10)),
        }
    }
    sinks.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok(client.close().await?)
}

async fn sink(assigned: Assigned, mut database: Connection) -> Result<()> {
    let (token, start) = block_in_place(|| take_over(&database, assigned.topic_partition()))?;
    let mut partition = assigned.start(start);
    let limit = Limit::default().records(5_000).wait(Duration::from_millis(200));
    while let Some((batch, ack)) = partition.recv_batch(limit).await? {
        if !block_in_place(|| store(&mut database, token, &batch))? {
            // If the partition is in fact still this member's, it is offered again.
            break;
        }
        // The group's offsets then show the sink's lag to the usual tools.
        ack.done();
    }
    Ok(())
}

/// Fences every earlier owner, and reads where the last of them got to.
fn take_over(database: &Connection, of: &TopicPartition) -> rusqlite::Result<(i64, Start)> {
    let statement = "INSERT INTO owners (topic, part, token) VALUES (?, ?, 1)
                 ON CONFLICT DO UPDATE SET token = token + 1
                 RETURNING token, next, coalesce(epoch, -1)";
    database.query_one(statement, params![of.topic(), of.partition()], |row| {
        let (next, epoch): (Option<i64>, i32) = (row.get(1)?, row.get(2)?);
        let position = next.map(|next| Position::new(next).with_leader_epoch(epoch));
        Ok((row.get(0)?, position.map_or(Start::Earliest, Start::At)))
    })
}

/// Returns false, having stored nothing, if another owner has taken over.
fn store(database: &mut Connection, token: i64, batch: &Batch) -> rusqlite::Result<bool> {
    let (of, next) = (batch.topic_partition(), batch.next_position());
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let owned = transaction.execute(
        "UPDATE owners SET next = ?, epoch = ? WHERE topic = ? AND part = ? AND token = ?",
        params![next.offset(), next.leader_epoch(), of.topic(), of.partition(), token],
    )?;
    if owned == 0 {
        return Ok(false);
    }
    let mut insert = transaction.prepare("INSERT INTO records VALUES (?, ?, ?, ?, ?)")?;
    for it in batch.iter() {
        insert.execute(params![it.topic(), it.partition(), it.offset(), it.key(), it.value()])?;
    }
    drop(insert);
    transaction.commit().map(|()| true)
}
