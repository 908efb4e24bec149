//! Finding and moving leaders and coordinators.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Admin;
use crate::probe::{self, CoordinatorType};
use crate::support::{run_blocking, wait_until_some};
use crate::{BrokerId, Placement};

/// The brokers that answered a question.
type Answering<'a> = &'a [BrokerId];

impl Admin {
    /// Where each of a topic's partitions lives.
    pub async fn partitions(&self, topic: &str) -> Result<Vec<Placement>> {
        let partitions = self.await_topic(topic, "to settle", |_| true).await?;
        ensure!(!partitions.is_empty(), "there is no topic {topic}");
        Ok(partitions)
    }

    /// A partition's leader. If that is dead or frozen, this waits for its successor.
    pub async fn leader(&self, topic: &str, partition: i32) -> Result<BrokerId> {
        self.await_partition(topic, partition, "to have a live leader", |placement, answering| {
            placement.leader.filter(|leader| answering.contains(leader))
        })
        .await
    }

    /// Waits until exactly these replicas of a partition are in sync.
    pub async fn await_in_sync(&self, topic: &str, partition: i32, ids: &[BrokerId]) -> Result<()> {
        let (what, ids) = (format!("to have {ids:?} in sync"), ids.to_vec());
        self.await_partition(topic, partition, &what, move |Placement { in_sync, .. }, _| {
            (in_sync.len() == ids.len() && ids.iter().all(|id| in_sync.contains(id))).then_some(())
        })
        .await
    }

    /// Makes `broker` a partition's leader. If it holds no replica, it takes over the first one.
    pub async fn move_leader(&self, topic: &str, partition: i32, broker: BrokerId) -> Result<()> {
        let mut replicas = self.placement(topic, partition).await?.replicas;
        let index = replicas.iter().position(|&replica| replica == broker).unwrap_or(0);
        replicas.remove(index);
        replicas.insert(0, broker);
        let request = json!({ "topic": topic, "partition": partition, "replicas": replicas });
        self.call::<()>("reassign", request).await?;
        self.await_partition(topic, partition, "to be reassigned", move |now, _| {
            (now.replicas == replicas && now.in_sync.contains(&broker)).then_some(())
        })
        .await?;
        self.elect(topic, partition, "PREFERRED").await?;
        self.await_partition(topic, partition, "to change leader", move |now, _| {
            (now.leader == Some(broker)).then_some(())
        })
        .await
    }

    /// Waits until a partition has lost its leader, then elects a live replica even if that lacks
    /// records. Returns the new leader.
    pub async fn elect_unclean(&self, topic: &str, partition: i32) -> Result<BrokerId> {
        // Under ZooKeeper, a broker that has just started knows no topic yet.
        self.await_topic(topic, "to be known", |all| !all.is_empty()).await?;
        self.await_partition(topic, partition, "to lose its leader", |now, _| {
            now.leader.is_none().then_some(())
        })
        .await?;
        self.elect(topic, partition, "UNCLEAN").await?;
        self.leader(topic, partition).await
    }

    /// A group's live coordinator. The group need not exist.
    pub async fn coordinator(&self, group: &str) -> Result<BrokerId> {
        self.find(CoordinatorType::Group, group).await
    }

    /// A transactional id's live coordinator.
    pub async fn transaction_coordinator(&self, id: &str) -> Result<BrokerId> {
        self.find(CoordinatorType::Transaction, id).await
    }

    async fn elect(&self, topic: &str, partition: i32, election: &str) -> Result<()> {
        let request = json!({ "topic": topic, "partition": partition, "election": election });
        self.call("elect", request).await
    }

    async fn find(&self, key: CoordinatorType, name: &str) -> Result<BrokerId> {
        let (what, name) = (format!("a coordinator of {name}"), name.to_owned());
        let query = move |address: &str| probe::coordinator(address, key, &name);
        self.await_agreement(what, query, |found, answering| {
            found.filter(|id| answering.contains(id))
        })
        .await
    }

    async fn placement(&self, topic: &str, partition: i32) -> Result<Placement> {
        let found = (0..).zip(self.partitions(topic).await?).find(|(index, _)| *index == partition);
        Ok(found.with_context(|| format!("{topic} has no partition {partition}"))?.1)
    }

    async fn await_partition<T: Send + 'static>(
        &self,
        topic: &str,
        partition: i32,
        what: &str,
        accept: impl Fn(&Placement, Answering) -> Option<T> + Send + 'static,
    ) -> Result<T> {
        self.placement(topic, partition).await?;
        let (what, topic) = (format!("{topic}-{partition} {what}"), topic.to_owned());
        let query = move |address: &str| probe::partitions(address, &topic);
        self.await_agreement(what, query, move |all, answering| {
            accept(all.get(partition as usize)?, answering)
        })
        .await
    }

    pub(super) async fn await_topic(
        &self,
        topic: &str,
        what: &str,
        accept: impl Fn(&[Placement]) -> bool + Send + 'static,
    ) -> Result<Vec<Placement>> {
        let (what, topic) = (format!("{topic} {what}"), topic.to_owned());
        let query = move |address: &str| probe::partitions(address, &topic);
        self.await_agreement(what, query, move |all, _| accept(&all).then_some(all)).await
    }

    /// Asks every broker until all that answer say the same, and `accept` takes that answer.
    async fn await_agreement<A: PartialEq, T: Send + 'static>(
        &self,
        what: String,
        query: impl Fn(&str) -> io::Result<A> + Send + 'static,
        accept: impl Fn(A, Answering) -> Option<T> + Send + 'static,
    ) -> Result<T> {
        let brokers = Arc::clone(&self.brokers);
        run_blocking(move || {
            wait_until_some(&what, || {
                let answers = brokers.iter().filter_map(|(&id, at)| Some((id, query(at).ok()?)));
                let mut answers: BTreeMap<_, _> = answers.collect();
                let answering: Vec<_> = answers.keys().copied().collect();
                let first = answers.pop_first().map(|(_, answer)| answer);
                let agreed = first.filter(|first| answers.values().all(|other| other == first));
                Ok(agreed.and_then(|answer| accept(answer, &answering)))
            })
        })
        .await
    }
}
