//! Working out which partitions move where.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use serde::{Deserialize, Serialize};
use tidegate::TopicPartition;
use tidegate::admin::Admin;

use super::{BrokerList, placement, progress};
use crate::admin::report::partition_fields;
use crate::admin::select::{PartitionFilter, live_brokers};
use crate::admin::table::{Row, comma_separated};
use crate::admin::units;

#[derive(Debug, Args)]
pub(super) struct Targets {
    /// Give each partition exactly these replicas, leader first
    #[arg(long, value_name = "ID,...", requires = "topics")]
    to: Option<BrokerList>,
    /// Spread the partitions evenly over these brokers and their racks, with few moves
    #[arg(long, value_name = "ID,...", requires = "topics")]
    onto: Option<BrokerList>,
    /// With --onto, this many replicas [default: as now]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    #[arg(conflicts_with_all = ["to", "file", "status", "wait", "cancel"])]
    replication_factor: Option<u16>,
    /// Follow a plan from --json, or from Kafka's reassignment tool
    #[arg(long, value_name = "FILE", conflicts_with_all = ["topics", "partitions"])]
    file: Option<PathBuf>,
}

/// The change to one partition's replicas. Kafka's own tool can read a plan of these.
#[derive(Serialize)]
pub(super) struct Move {
    #[serde(flatten, with = "partition_fields")]
    pub(super) name: TopicPartition,
    pub(super) from: Vec<i32>,
    pub(super) replicas: Vec<i32>,
    pub(super) bytes_to_copy: Option<u64>,
}

impl Move {
    pub(super) fn adding(&self) -> impl Iterator<Item = i32> {
        self.replicas.iter().copied().filter(|id| !self.from.contains(id))
    }
}

impl Targets {
    /// The partitions whose replicas change, none of which is moving already.
    pub(super) async fn moves(
        &self,
        admin: &Admin,
        topics: &[String],
        filter: &PartitionFilter,
    ) -> Result<Vec<Move>> {
        let mut moves = match &self.file {
            Some(path) => from_file(admin, path).await?,
            None => self.of_topics(admin, topics, filter).await?,
        };
        let ongoing = admin.list_reassignments().await?;
        for Move { name, .. } in &moves {
            ensure!(
                !ongoing.contains_key(name),
                "{name} is being moved already; --wait or --cancel first"
            );
        }
        moves.retain(|it| it.replicas != it.from);
        // A move to a broker that is down would never end.
        let adding = BTreeSet::from_iter(moves.iter().flat_map(Move::adding));
        live_brokers(admin, &Vec::from_iter(adding)).await?;

        let sizes = progress::sizes(admin).await;
        for each in &mut moves {
            each.bytes_to_copy = match each.adding().count() as u64 {
                0 => Some(0),
                copies => sizes.largest(&each.name).map(|size| size.saturating_mul(copies)),
            };
        }
        Ok(moves)
    }

    async fn of_topics(
        &self,
        admin: &Admin,
        topics: &[String],
        filter: &PartitionFilter,
    ) -> Result<Vec<Move>> {
        let partitions = filter.select(admin, topics).await?;
        let current = Vec::from_iter(partitions.values().map(|it| it.replicas().to_vec()));
        let targets = match (&self.to, &self.onto) {
            (Some(BrokerList(replicas)), _) => vec![replicas.clone(); current.len()],
            (None, onto) => {
                let brokers =
                    live_brokers(admin, onto.as_ref().map_or(&[], |list| &list.0)).await?;
                let racks = brokers.iter().map(|broker| (broker.id(), broker.rack()));
                placement::spread(
                    &current,
                    &racks.collect(),
                    self.replication_factor.map(usize::from),
                )?
            }
        };
        let changes = partitions.into_keys().zip(current).zip(targets);
        Ok(changes
            .map(|((name, from), replicas)| Move { name, from, replicas, bytes_to_copy: None })
            .collect())
    }
}

#[derive(Deserialize)]
struct PlanFile {
    partitions: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    topic: String,
    partition: i32,
    replicas: Vec<i32>,
    #[serde(default)]
    log_dirs: Vec<String>,
}

async fn from_file(admin: &Admin, path: &Path) -> Result<Vec<Move>> {
    let targets =
        read(path).with_context(|| format!("cannot use the plan in {}", path.display()))?;
    let topics = BTreeSet::from_iter(targets.keys().map(|name| name.topic().to_owned()));
    let partitions = PartitionFilter::default().select(admin, &Vec::from_iter(topics)).await?;
    let moves = targets.into_iter().map(|(name, replicas)| {
        let partition = partitions.get(&name).with_context(|| format!("{name} does not exist"))?;
        Ok(Move { name, from: partition.replicas().to_vec(), replicas, bytes_to_copy: None })
    });
    moves.collect()
}

fn read(path: &Path) -> Result<BTreeMap<TopicPartition, Vec<i32>>> {
    let plan: PlanFile = serde_json::from_reader(BufReader::new(File::open(path)?))?;
    let mut targets = BTreeMap::new();
    for Entry { topic, partition, replicas, log_dirs } in plan.partitions {
        let name = TopicPartition::new(topic, partition);
        ensure!(!replicas.is_empty(), "{name} has no replicas");
        ensure!(
            BTreeSet::from_iter(&replicas).len() == replicas.len(),
            "{name} names a broker twice"
        );
        ensure!(
            log_dirs.iter().all(|dir| dir == "any"),
            "{name} names a log directory; use `tidegate log-dirs move` for that"
        );
        ensure!(targets.insert(name.clone(), replicas).is_none(), "{name} is there twice");
    }
    Ok(targets)
}

impl Row<5> for Move {
    const TITLES: [&'static str; 5] = ["TOPIC", ">PARTITION", "FROM", "TO", ">COPIES"];

    fn cells(&self) -> [String; 5] {
        [
            self.name.topic().into(),
            self.name.partition().to_string(),
            comma_separated(&self.from),
            comma_separated(&self.replicas),
            units::bytes(self.bytes_to_copy),
        ]
    }
}
