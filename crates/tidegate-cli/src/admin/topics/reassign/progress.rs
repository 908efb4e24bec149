//! How far moves have got, and waiting for them to end.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use tidegate::TopicPartition;
use tidegate::admin::{Admin, Reassignment};
use tokio::time::sleep;

use super::targets::Move;
use crate::admin::report::{Failures, partition_fields};
use crate::admin::select::PartitionFilter;
use crate::admin::table::{Row, comma_separated};
use crate::admin::topics::sizes::ReplicaSizes;
use crate::admin::units;
use crate::progress::Progress;

/// A small partition moves at once, and a large one is not worth asking after as often.
const FIRST_POLL: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_secs(2);

/// Sizes only inform, so a broker that is slow to give them is not awaited for long.
const SIZES_TIMEOUT: Duration = Duration::from_secs(5);

/// Brokers learn a moment after the controller that a move has ended.
const PROPAGATION_TIMEOUT: Duration = Duration::from_secs(5);

/// A move in progress.
#[derive(Serialize)]
pub(super) struct Ongoing {
    #[serde(flatten, with = "partition_fields")]
    pub(super) name: TopicPartition,
    from: Vec<i32>,
    replicas: Vec<i32>,
    bytes_copied: Option<u64>,
    bytes_to_copy: Option<u64>,
}

impl Ongoing {
    pub(super) async fn measure(
        admin: &Admin,
        reassignments: BTreeMap<TopicPartition, Reassignment>,
    ) -> Vec<Self> {
        let sizes = sizes(admin).await;
        let ongoing = reassignments.into_iter().map(|(name, reassignment)| {
            let without = |some: &[i32]| {
                reassignment.replicas().iter().copied().filter(|id| !some.contains(id)).collect()
            };
            let adding = reassignment.adding_replicas();
            let size = sizes.largest(&name);
            let copied = adding.iter().filter_map(|&id| sizes.on(&name, id));
            Self {
                from: without(adding),
                replicas: without(reassignment.removing_replicas()),
                bytes_copied: size.map(|_| copied.fold(0, u64::saturating_add)),
                bytes_to_copy: size.map(|size| size.saturating_mul(adding.len() as u64)),
                name,
            }
        });
        ongoing.collect()
    }

    pub(super) fn to_move(&self) -> Move {
        Move {
            name: self.name.clone(),
            from: self.from.clone(),
            replicas: self.replicas.clone(),
            bytes_to_copy: self.bytes_to_copy,
        }
    }

    fn bytes_left(&self) -> Option<u64> {
        Some(self.bytes_to_copy?.saturating_sub(self.bytes_copied?))
    }
}

/// Those sizes that can be learnt.
pub(super) async fn sizes(admin: &Admin) -> ReplicaSizes {
    let admin = admin.clone().timeout(SIZES_TIMEOUT);
    ReplicaSizes::fetch(&admin, &mut Failures::default()).await.unwrap_or_default()
}

/// Returns once none of the partitions is moving. That has no deadline, since a copy may take days.
pub(super) async fn wait(admin: &Admin, moves: &[Move], quiet: bool) -> Result<()> {
    let names = BTreeSet::from_iter(moves.iter().map(|it| &it.name));
    let total = moves.iter().filter_map(|it| it.bytes_to_copy).fold(0, u64::saturating_add);
    let has_bar = !quiet && total > 0 && io::stderr().is_terminal();
    let bar = Progress::bytes(has_bar.then_some(total));
    let mut left = total;
    let mut pause = FIRST_POLL;
    loop {
        let mut reassignments = admin.list_reassignments().await?;
        reassignments.retain(|name, _| names.contains(name));
        if reassignments.is_empty() {
            return Ok(());
        }
        if has_bar {
            let ongoing = Ongoing::measure(admin, reassignments).await;
            let sum = |sum: u64, it: &Ongoing| Some(sum.saturating_add(it.bytes_left()?));
            if let Some(now_left) = ongoing.iter().try_fold(0, sum) {
                bar.advance(left.saturating_sub(now_left).try_into().unwrap_or(usize::MAX));
                bar.set_remaining(|| Some(now_left));
                left = now_left;
            }
        }
        sleep(pause).await;
        pause = SLOWEST_POLL.min(pause * 2);
    }
}

/// Fails unless every move that has ended reached its target, and counts the partitions that are
/// not led by their first replica.
pub(super) async fn verify(admin: &Admin, moves: &[Move]) -> Result<usize> {
    let topics = BTreeSet::from_iter(moves.iter().map(|it| it.name.topic().to_owned()));
    let topics = Vec::from_iter(topics);
    let start = Instant::now();
    loop {
        let partitions = PartitionFilter::default().select(admin, &topics).await?;
        let has_arrived =
            |it: &&Move| partitions.get(&it.name).is_some_and(|now| now.replicas() == it.replicas);
        let Some(Move { name, replicas, .. }) = moves.iter().find(|it| !has_arrived(it)) else {
            let is_unelected =
                |it: &&Move| partitions[&it.name].leader() != it.replicas.first().copied();
            return Ok(moves.iter().filter(is_unelected).count());
        };
        ensure!(
            start.elapsed() < PROPAGATION_TIMEOUT,
            "{name} is not on brokers {}: its move was cancelled or replaced",
            comma_separated(replicas)
        );
        sleep(FIRST_POLL).await;
    }
}

impl Row<6> for Ongoing {
    const TITLES: [&'static str; 6] = ["TOPIC", ">PARTITION", "FROM", "TO", ">COPIED", ">OF"];

    fn cells(&self) -> [String; 6] {
        [
            self.name.topic().into(),
            self.name.partition().to_string(),
            comma_separated(&self.from),
            comma_separated(&self.replicas),
            units::bytes(self.bytes_copied),
            units::bytes(self.bytes_to_copy),
        ]
    }
}
