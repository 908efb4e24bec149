//! Transactions as their coordinators know them.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use serde::Serialize;
use tidegate::admin::{Admin, TransactionDescription, TransactionState};
use tidegate::{Isolation, Start, TopicPartition};

use super::producers;
use crate::admin::report::{Failures, partition_fields};
use crate::admin::table::{Row, Table, escaped, or_dash};
use crate::admin::units;
use crate::open_transactions::offsets_between;

#[derive(Serialize)]
pub(super) struct Summary {
    transactional_id: String,
    state: String,
    producer_id: i64,
    open_seconds: Option<u64>,
}

pub(super) async fn list(admin: &Admin, only_open: bool) -> Result<Vec<Summary>> {
    let listed = admin.list_transactions().await?;
    let open = listed.iter().filter(|it| is_open(it.state())).map(|it| it.id());
    // One that cannot be described keeps its row, without an age.
    let described = admin.describe_transactions(open).await.into_iter();
    let ages = described.filter_map(|(id, found)| Some((id, open_seconds(&found.ok()?)?)));
    let ages = BTreeMap::from_iter(ages);
    let shown = listed.iter().filter(|it| !only_open || is_open(it.state()));
    Ok(Vec::from_iter(shown.map(|it| Summary {
        transactional_id: it.id().to_owned(),
        state: it.state().to_string(),
        producer_id: it.producer_id(),
        open_seconds: ages.get(it.id()).copied(),
    })))
}

fn is_open(state: TransactionState) -> bool {
    use TransactionState::{CompleteAbort, CompleteCommit, Empty};
    !matches!(state, Empty | CompleteCommit | CompleteAbort)
}

fn open_seconds(transaction: &TransactionDescription) -> Option<u64> {
    transaction.start_time().filter(|_| is_open(transaction.state())).map(units::seconds_since)
}

impl Row<4> for Summary {
    const TITLES: [&'static str; 4] = ["TRANSACTIONAL ID", "STATE", ">PRODUCER", ">OPEN FOR"];

    fn cells(&self) -> [String; 4] {
        let age = or_dash(self.open_seconds.map(units::duration));
        [self.transactional_id.clone(), self.state.clone(), self.producer_id.to_string(), age]
    }
}

#[derive(Serialize)]
pub(super) struct Details {
    #[serde(flatten)]
    summary: Summary,
    producer_epoch: i32,
    coordinator: i32,
    timeout_seconds: f64,
    partitions: Vec<Partition>,
}

#[derive(Serialize)]
struct Partition {
    #[serde(flatten, with = "partition_fields")]
    name: TopicPartition,
    /// Unknown if it has written nothing there.
    start_offset: Option<i64>,
    /// The offsets from there on, which readers of committed records cannot reach.
    held_back: Option<u64>,
}

impl Details {
    /// Whatever cannot be learnt is left blank, and its error kept.
    pub(super) async fn fetch(
        admin: &Admin,
        transaction: &TransactionDescription,
        failures: &mut Failures,
    ) -> Self {
        let names = transaction.partitions().iter().cloned();
        let producers = producers::describe(admin, names.clone(), failures).await.into_iter();
        let own = producers.filter(|it| it.producer_id == transaction.producer_id());
        let starts = BTreeMap::from_iter(own.filter_map(|it| Some((it.name, it.start_offset?))));
        let uncommitted = admin.clone().isolation(Isolation::ReadUncommitted);
        let ends =
            uncommitted.list_offsets(starts.keys().map(|name| (name.clone(), Start::Latest)));
        let ends = BTreeMap::from_iter(failures.successes(ends.await));
        let partitions = names.map(|name| {
            let start_offset = starts.get(&name).copied();
            let range = start_offset.zip(ends.get(&name));
            let held_back = range.map(|(start, end)| offsets_between(start, end.offset()));
            Partition { name, start_offset, held_back }
        });
        Self {
            summary: Summary {
                transactional_id: transaction.id().to_owned(),
                state: transaction.state().to_string(),
                producer_id: transaction.producer_id(),
                open_seconds: open_seconds(transaction),
            },
            producer_epoch: transaction.producer_epoch(),
            coordinator: transaction.coordinator(),
            timeout_seconds: transaction.timeout().as_secs_f64(),
            partitions: partitions.collect(),
        }
    }
}

impl Row<4> for Partition {
    const TITLES: [&'static str; 4] = ["TOPIC", ">PARTITION", ">FIRST OFFSET", ">HOLDS BACK"];

    fn cells(&self) -> [String; 4] {
        [
            self.name.topic().into(),
            self.name.partition().to_string(),
            or_dash(self.start_offset),
            or_dash(self.held_back),
        ]
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { transactional_id, state, producer_id, open_seconds } = &self.summary;
        write!(f, "transactional id {}: {state}", escaped(transactional_id))?;
        if let Some(seconds) = open_seconds {
            write!(f, ", open for {}", units::duration(*seconds))?;
        }
        write!(
            f,
            "\n  producer {producer_id}, epoch {}, coordinator {}, timeout {}",
            self.producer_epoch,
            self.coordinator,
            units::duration(self.timeout_seconds.ceil() as u64)
        )?;
        if self.partitions.is_empty() {
            Ok(())
        } else {
            write!(f, "\n\n{}", Table::of(&self.partitions))
        }
    }
}
