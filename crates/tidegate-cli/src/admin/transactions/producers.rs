//! Transactions as partitions know them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;
use tidegate::TopicPartition;
use tidegate::admin::{Admin, TransactionListing};

use crate::admin::report::{Failures, partition_fields};
use crate::admin::table::{Row, or_dash};
use crate::admin::units;

/// One producer in one partition.
#[derive(Serialize)]
pub(super) struct Producer {
    #[serde(flatten, with = "partition_fields")]
    pub(super) name: TopicPartition,
    pub(super) producer_id: i64,
    producer_epoch: i32,
    last_sequence: Option<i32>,
    pub(super) last_timestamp: Option<i64>,
    /// That of its open transaction.
    pub(super) start_offset: Option<i64>,
    transactional_id: Option<String>,
}

impl Producer {
    pub(super) fn open_transaction(&self) -> Option<(TopicPartition, i64)> {
        Some((self.name.clone(), self.start_offset?))
    }
}

pub(super) async fn describe(
    admin: &Admin,
    partitions: impl Iterator<Item = TopicPartition>,
    failures: &mut Failures,
) -> Vec<Producer> {
    let mut producers = Vec::new();
    for (name, states) in failures.successes(admin.describe_producers(partitions).await) {
        producers.extend(states.iter().map(|state| Producer {
            name: name.clone(),
            producer_id: state.producer_id(),
            producer_epoch: state.producer_epoch(),
            last_sequence: state.last_sequence(),
            last_timestamp: state.last_timestamp(),
            start_offset: state.transaction_start_offset(),
            transactional_id: None,
        }));
    }
    producers
}

/// Like [`describe`], with the transactional ids.
pub(super) async fn named(
    admin: &Admin,
    partitions: impl Iterator<Item = TopicPartition>,
    failures: &mut Failures,
) -> Vec<Producer> {
    let mut producers = describe(admin, partitions, failures).await;
    name(&mut producers, &failures.success(admin.list_transactions().await).unwrap_or_default());
    producers
}

fn name(producers: &mut [Producer], listed: &[TransactionListing]) {
    let ids = BTreeMap::from_iter(listed.iter().map(|it| (it.producer_id(), it.id())));
    for producer in producers {
        producer.transactional_id = ids.get(&producer.producer_id).map(|&id| id.to_owned());
    }
}

/// The producers whose transaction is open in a partition that no coordinator has in it. The
/// partitions are asked before and after the coordinators, or one that just ended would count.
pub(super) async fn hanging(
    admin: &Admin,
    partitions: impl Iterator<Item = TopicPartition>,
    failures: &mut Failures,
) -> Result<Vec<Producer>> {
    let mut open = describe(admin, partitions, failures).await;
    open.retain(|producer| producer.start_offset.is_some());
    name(&mut open, &admin.list_transactions().await?);
    let ids = open.iter().filter_map(|producer| producer.transactional_id.as_ref());
    let transactions = BTreeMap::from_iter(admin.describe_transactions(ids).await.all()?);
    open.retain(|producer| {
        let transaction = producer.transactional_id.as_ref().and_then(|id| transactions.get(id));
        transaction.is_none_or(|it| !it.partitions().contains(&producer.name))
    });

    let again = describe(admin, open.iter().map(|producer| producer.name.clone()), failures).await;
    let still_open = BTreeSet::from_iter(again.iter().filter_map(Producer::open_transaction));
    open.retain(|producer| producer.open_transaction().is_some_and(|it| still_open.contains(&it)));
    Ok(open)
}

impl Row<7> for Producer {
    const TITLES: [&'static str; 7] = [
        "TOPIC",
        ">PARTITION",
        ">PRODUCER",
        ">EPOCH",
        ">IDLE FOR",
        ">OPEN FROM",
        "TRANSACTIONAL ID",
    ];

    fn cells(&self) -> [String; 7] {
        [
            self.name.topic().into(),
            self.name.partition().to_string(),
            self.producer_id.to_string(),
            self.producer_epoch.to_string(),
            or_dash(self.last_timestamp.map(units::seconds_since).map(units::duration)),
            or_dash(self.start_offset),
            or_dash(self.transactional_id.as_ref()),
        ]
    }
}
