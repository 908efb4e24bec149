//! Finding the broker that each item must go to.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::{Dispatcher, Item, ItemState};
use crate::admin::TopicDescription;
use crate::cluster::Target;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::topic::TopicPartition;

/// Who must answer an item.
pub(in crate::admin) enum Route<'a> {
    To(Target),
    Leader(&'a TopicPartition),
}

impl Route<'_> {
    pub(in crate::admin) const ANY: Self = Self::To(Target::Any);
    pub(in crate::admin) const CONTROLLER: Self = Self::To(Target::Controller);

    pub(in crate::admin) fn coordinator(group: &str) -> Self {
        Self::To(Target::Group(group.into()))
    }

    pub(in crate::admin) fn transaction_coordinator(transactional_id: &str) -> Self {
        Self::To(Target::Transaction(transactional_id.into()))
    }
}

type ItemStates<'a, I> = Vec<&'a mut ItemState<I>>;
type Topics = BTreeMap<String, Result<TopicDescription>>;

impl Dispatcher {
    /// Sorts items by broker. Those whose broker was not found come second, with the error recorded.
    pub(super) async fn route<'a, I: Item>(
        &self,
        states: ItemStates<'a, I>,
    ) -> (BTreeMap<Target, ItemStates<'a, I>>, ItemStates<'a, I>) {
        let mut targets = BTreeSet::new();
        let mut topics = BTreeSet::new();
        for state in &states {
            match state.item().route() {
                Route::To(target) => targets.insert(target),
                Route::Leader(partition) => topics.insert(partition.topic().to_owned()),
            };
        }
        let targets = self.locate(targets).await;
        let topics = self.describe_topics(topics).await;

        let mut routed = BTreeMap::<_, Vec<_>>::new();
        let mut unrouted = Vec::new();
        for state in states {
            let found = match state.item().route() {
                Route::To(target) => targets[&target].clone(),
                Route::Leader(partition) => leader(&topics, partition),
            };
            match found {
                Ok(broker) => {
                    state.on_routed(&broker);
                    routed.entry(broker).or_default().push(state);
                }
                Err(error) => {
                    state.on_error(error);
                    unrouted.push(state);
                }
            }
        }
        (routed, unrouted)
    }

    async fn locate(&self, targets: BTreeSet<Target>) -> BTreeMap<Target, Result<Target>> {
        let lookups = targets.into_iter().map(|target| async move {
            let broker = self.cluster().locate(&target).await;
            (target, broker.map(|broker| broker.map_or(Target::Any, Target::Broker)))
        });
        join_all(lookups).await.into_iter().collect()
    }

    /// Sends Metadata, since the client's own metadata covers only the topics that it reads and writes.
    async fn describe_topics(&self, names: BTreeSet<String>) -> Result<Topics> {
        if names.is_empty() {
            return Ok(Topics::new());
        }
        let broker = self.connect(&Target::Any).await?;
        Ok(broker.describe_topics(names.into_iter().collect()).await?.into_iter().collect())
    }
}

fn leader(topics: &Result<Topics>, partition: &TopicPartition) -> Result<Target> {
    let topic = topics.as_ref().map_err(Error::clone)?.get(partition.topic());
    let topic = topic.ok_or_else(|| Error::new(ErrorKind::Protocol, "metadata omits the topic"))?;
    let topic = topic.as_ref().map_err(Error::clone)?;
    let Some(found) = topic.partition(partition.partition()) else {
        let reason = format!("the topic has {} partitions", topic.partitions().len());
        return Err(Error::refused(reason, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None));
    };
    let offline = || Error::refused("it has no leader", ErrorCode::LEADER_NOT_AVAILABLE, None);
    found.leader().map(Target::Broker).ok_or_else(offline)
}
