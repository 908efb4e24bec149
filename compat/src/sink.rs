//! Stores a topic in SQLite, and the positions with it in the same transactions.

use anyhow::{Result, ensure};
use rusqlite::{Connection, TransactionBehavior};
use tidegate::consumer::Assigned;
use tidegate::{Batch, Client, Limit, Position, Start};
use tokio::task::{JoinSet, block_in_place};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS records (part INTEGER, at INTEGER, value BLOB);
    CREATE TABLE IF NOT EXISTS positions (part INTEGER PRIMARY KEY, owner INTEGER, position TEXT);";
const CLAIM: &str = "INSERT INTO positions VALUES (?1, 0, NULL)
    ON CONFLICT DO UPDATE SET owner = owner + 1 RETURNING owner, position";
const ADVANCE: &str = "UPDATE positions SET position = ?1 WHERE part = ?2 AND owner = ?3";

pub async fn run(client: &Client, topic: &str, path: &str) -> Result<()> {
    Connection::open(path)?.execute_batch(SCHEMA)?;
    let mut consumer = client.consumer("sink", topic, Start::Earliest).build().await?;
    let mut tasks = JoinSet::new();
    loop {
        tokio::select! {
            assigned = consumer.next() => match assigned? {
                Some(assigned) => _ = tasks.spawn(drain(assigned, Connection::open(path)?)),
                None => break,
            },
            Some(ended) = tasks.join_next() => ended??,
        }
    }
    tasks.join_all().await.into_iter().collect()
}

async fn drain(assigned: Assigned, mut database: Connection) -> Result<()> {
    let part = assigned.topic_partition().partition();
    let (owner, saved): (i64, Option<String>) =
        block_in_place(|| database.query_row(CLAIM, [part], |row| row.try_into()))?;
    let mut partition = assigned.start(match saved {
        Some(saved) => Start::At(serde_json::from_str::<Position>(&saved)?),
        None => Start::Earliest,
    });
    while let Some((batch, ack)) = partition.recv_batch(Limit::default().records(500)).await? {
        block_in_place(|| store(&mut database, part, owner, &batch))?;
        ack.done();
    }
    Ok(())
}

fn store(database: &mut Connection, part: i32, owner: i64, batch: &Batch) -> Result<()> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let position = serde_json::to_string(&batch.next_position())?;
    let owned = transaction.execute(ADVANCE, (position, part, owner))? == 1;
    ensure!(owned, "partition {part} has a newer owner");
    for message in batch {
        let row = (part, message.offset(), message.value());
        transaction.execute("INSERT INTO records VALUES (?1, ?2, ?3)", row)?;
    }
    Ok(transaction.commit()?)
}
