//! Limiting how fast moves copy.
//!
//! A topic's configs list its throttled replicas, and each broker's configs give its rate. So the
//! lists also tell a later command which brokers have a rate to remove.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use tidegate::admin::{Admin, ConfigChange, ConfigEntry, ConfigResource, TopicDescription};
use tidegate::{ErrorKind, TopicPartition};

use super::targets::Move;
use crate::admin::select::live_brokers;
use crate::admin::table::comma_separated;
use crate::output;

/// The topic configs that list the replicas that are copied from, and those that are copied to.
pub(in crate::admin::topics) const THROTTLED_REPLICAS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
const RATES: [&str; 2] =
    ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];

/// The partitions and brokers in each of a topic's [`THROTTLED_REPLICAS`].
type Lists = [BTreeSet<(i32, i32)>; 2];

/// The throttle on some topics. It keeps what it has set, which a broker may not show yet.
#[derive(Default)]
pub(super) struct Throttle(BTreeMap<String, Lists>);

impl Throttle {
    pub(super) fn of(topics: &[String], moves: &[Move]) -> Self {
        let topics =
            topics.iter().map(String::as_str).chain(moves.iter().map(|it| it.name.topic()));
        Self(topics.map(|topic| (topic.to_owned(), Lists::default())).collect())
    }

    fn topics(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) async fn apply(&mut self, admin: &Admin, moves: &[Move], rate: i64) -> Result<()> {
        let mut topics = read(admin, self.topics()).await?;
        let mut brokers = BTreeSet::new();
        for each in moves.iter().filter(|it| it.adding().next().is_some()) {
            let topic = each.name.topic();
            let [leaders, followers] = topics.get_mut(topic).with_context(|| {
                format!("topic `{topic}` throttles all its replicas; set the brokers' rates with `tidegate configs`")
            })?;
            leaders.extend(each.from.iter().map(|&id| (each.name.partition(), id)));
            followers.extend(each.adding().map(|id| (each.name.partition(), id)));
            brokers.extend(each.from.iter().chain(&each.replicas));
        }
        self.0.extend(topics.clone());
        let applied = async {
            write(admin, &topics).await?;
            set_rates(admin, &brokers, Some(rate)).await
        };
        let applied = applied.await.context("cannot set the throttle");
        if applied.is_err() {
            // The first error is the one to report.
            let _ = self.remove(admin).await;
        }
        applied
    }

    /// Takes the partitions that are not moving off the lists, and removes the rates of the brokers
    /// that no throttled move needs any more.
    pub(super) async fn remove(&self, admin: &Admin) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        self.try_remove(admin).await.context("cannot remove the throttle, if there is one")
    }

    async fn try_remove(&self, admin: &Admin) -> Result<()> {
        let moving = admin.list_reassignments().await?;
        let names = self.topics().chain(moving.keys().map(TopicPartition::topic));
        let mut changed = BTreeMap::new();
        let mut freed = BTreeSet::new();
        let mut needed = BTreeSet::new();
        for (topic, mut lists) in read(admin, names).await? {
            let own = self.0.get(&topic);
            for (list, known) in lists.iter_mut().zip(own.into_iter().flatten()) {
                list.extend(known);
            }
            let mut has_changed = false;
            for list in &mut lists {
                list.retain(|&(partition, broker)| {
                    if moving.contains_key(&TopicPartition::new(&*topic, partition)) {
                        needed.insert(broker);
                    } else if own.is_some() {
                        freed.insert(broker);
                        has_changed = true;
                        return false;
                    }
                    true
                });
            }
            if has_changed {
                changed.insert(topic, lists);
            }
        }
        // The lists go last, so that a command which fails here can be repeated.
        set_rates(admin, &(&freed - &needed), None).await?;
        write(admin, &changed).await
    }
}

/// Warns of throttles on partitions that are not moving. They may have been set by hand, so they are
/// removed only from topics that are named.
pub(super) async fn warn_of_leftovers(admin: &Admin) -> Result<()> {
    let moving = admin.list_reassignments().await?;
    let all = admin.list_topics().await?;
    let mut topics = read(admin, all.iter().map(TopicDescription::name)).await?;
    topics.retain(|topic, lists| {
        let is_moving = |partition| moving.contains_key(&TopicPartition::new(&**topic, partition));
        lists.iter().flatten().any(|&(partition, _)| !is_moving(partition))
    });
    if !topics.is_empty() {
        output::note(format_args!(
            "warning: partitions that are not moving are still throttled; to end that, run \
             `tidegate topics reassign {} --wait`",
            Vec::from_iter(topics.into_keys()).join(" ")
        ));
    }
    Ok(())
}

/// It leaves out topics that were deleted, and those with a list of `*`, which no move has set.
async fn read(
    admin: &Admin,
    topics: impl Iterator<Item = &str>,
) -> Result<BTreeMap<String, Lists>> {
    let mut found = BTreeMap::new();
    for (topic, configs) in admin.describe_configs(topics.map(ConfigResource::topic)).await {
        let configs = match configs {
            Err(error) if error.kind() == ErrorKind::UnknownTopic => continue,
            configs => configs?,
        };
        let list = |name| parse(configs.get(name).and_then(ConfigEntry::value).unwrap_or_default());
        if let [Some(leaders), Some(followers)] = THROTTLED_REPLICAS.map(list) {
            found.insert(topic.name().to_owned(), [leaders, followers]);
        }
    }
    Ok(found)
}

fn parse(list: &str) -> Option<BTreeSet<(i32, i32)>> {
    let entry = |entry: &str| {
        let (partition, broker) = entry.split_once(':')?;
        Some((partition.parse().ok()?, broker.parse().ok()?))
    };
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(entry).collect()
}

async fn write(admin: &Admin, topics: &BTreeMap<String, Lists>) -> Result<()> {
    let changes = topics.iter().map(|(topic, lists)| {
        let mut change = ConfigChange::new(ConfigResource::topic(topic));
        for (name, list) in THROTTLED_REPLICAS.into_iter().zip(lists) {
            let entries = list.iter().map(|(partition, broker)| format!("{partition}:{broker}"));
            change = if list.is_empty() {
                change.unset(name)
            } else {
                change.set(name, comma_separated(entries))
            };
        }
        change
    });
    admin.alter_configs(changes).await.all()?;
    Ok(())
}

/// It passes over brokers that are down, whose partitions may well be the ones to move.
async fn set_rates(admin: &Admin, brokers: &BTreeSet<i32>, rate: Option<i64>) -> Result<()> {
    let live = live_brokers(admin, &[]).await?;
    if rate.is_none() {
        for id in brokers.iter().filter(|&&id| live.iter().all(|broker| broker.id() != id)) {
            output::note(format_args!(
                "warning: broker {id} is down, and keeps any rate that it has; when it is back, run \
                 `tidegate configs alter --broker {id} --unset {}`",
                RATES.join(" --unset ")
            ));
        }
    }
    let changes = live.iter().filter(|broker| brokers.contains(&broker.id())).map(|broker| {
        let change = ConfigChange::new(ConfigResource::broker(broker.id()));
        RATES.into_iter().fold(change, |change, name| match rate {
            Some(rate) => change.set(name, rate.to_string()),
            None => change.unset(name),
        })
    });
    admin.alter_configs(changes).await.all()?;
    Ok(())
}
