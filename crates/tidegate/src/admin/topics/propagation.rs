//! Waiting for a change to a topic to reach every broker. The controller confirms it before they know.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use tidegate_wire::protocol::Uuid;
use tokio::time::{Instant, sleep, timeout_at};

use super::{TopicDescription, TopicId};
use crate::admin::dispatch::{Dispatcher, Item};
use crate::admin::{Admin, Operation, Outcomes};
use crate::cluster::Target;
use crate::error::{ErrorKind, Result};
use crate::log;
use crate::time::{Backoff, after};
use crate::topic::BrokerId;

/// The change has been made either way, so a broker that is stuck is awaited no longer than this.
const PROPAGATION_TIMEOUT: Duration = Duration::from_secs(5);

/// A change usually takes a few milliseconds.
const POLL_BACKOFF: Backoff =
    Backoff { min: Duration::from_millis(5), max: Duration::from_millis(250) };

/// What a broker's metadata must show once it has the change. Old controllers give a zero id.
#[derive(Clone, Copy)]
pub(in crate::admin) enum TopicChange {
    Created(Uuid),
    PartitionsAdded(usize),
    Deleted(Uuid),
}

impl Admin {
    pub(super) fn change_topics<I: Item<Key = String, Value = TopicChange>>(
        &self,
        items: Vec<I>,
    ) -> Operation<Outcomes<String, ()>> {
        self.operation(|dispatcher| async move {
            let mut changes = BTreeMap::new();
            let outcomes = dispatcher.dispatch_all(items).await;
            let outcomes = outcomes.map(|topic, change| {
                changes.insert(topic.clone(), change);
            });
            if !changes.is_empty() {
                let deadline =
                    dispatcher.deadline().min(after(Instant::now(), PROPAGATION_TIMEOUT));
                if timeout_at(deadline, await_all_brokers(&dispatcher, &changes)).await.is_err() {
let topics = changes.keys();
tracing::debug!(target: log::ADMIN, ?topics, "gave up waiting for every broker to show the change");
}
                dispatcher.cluster().on_topics_changed(changes.keys().map(String::as_str));
            }
            outcomes
        })
    }
}

async fn await_all_brokers(dispatcher: &Dispatcher, changes: &BTreeMap<String, TopicChange>) {
    let brokers = Vec::from_iter(dispatcher.cluster().metadata().brokers.keys().copied());
    // A broker that this client cannot reach cannot mislead it either.
    join_all(brokers.into_iter().map(|broker| await_broker(dispatcher, broker, changes))).await;
}

async fn await_broker(
    dispatcher: &Dispatcher,
    broker: BrokerId,
    changes: &BTreeMap<String, TopicChange>,
) -> Result<()> {
    let broker = dispatcher.connect(&Target::Broker(broker)).await?;
    let mut awaited = Vec::from_iter(changes.keys().cloned());
    for round in 1.. {
        let topics = broker.describe_topics(awaited).await?.into_iter();
        let behind = topics.filter(|(name, described)| {
            changes.get(name).is_some_and(|change| !change.is_visible_in(described))
        });
        awaited = behind.map(|(name, _)| name).collect();
        if awaited.is_empty() {
            break;
        }
        sleep(dispatcher.delay(POLL_BACKOFF, round)).await;
    }
    Ok(())
}

impl TopicChange {
    fn is_visible_in(self, described: &Result<TopicDescription>) -> bool {
        let topic = match (described, self) {
            (Ok(topic), _) => topic,
            (Err(error), Self::Deleted(_)) if error.kind() == ErrorKind::UnknownTopic => {
                return true;
            }
            (Err(error), _) => return !error.is_retriable(),
        };
        let has_other_id = |id| TopicId::new(id).zip(topic.id()).is_some_and(|(a, b)| a != b);
        let partitions = topic.partitions();
        match self {
            Self::Created(id) => {
                !has_other_id(id) && partitions.iter().all(|partition| partition.leader().is_some())
            }
            Self::PartitionsAdded(total) => partitions.len() >= total,
            Self::Deleted(id) => has_other_id(id),
        }
    }
}
