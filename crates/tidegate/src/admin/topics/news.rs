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
use crate::time::{Backoff, after};
use crate::topic::BrokerId;

/// The change has been made either way, so a broker that is stuck gets no longer than this.
const PATIENCE: Duration = Duration::from_secs(5);

/// News usually takes a few milliseconds.
const PACE: Backoff = Backoff { min: Duration::from_millis(5), max: Duration::from_millis(250) };

/// What brokers will say of a topic once they have heard. Old controllers give a zero id.
#[derive(Clone, Copy)]
pub(in crate::admin) enum News {
    Created(Uuid),
    Grown(usize),
    Deleted(Uuid),
}

impl Admin {
    pub(super) fn change_topics<I: Item<Key = String, Value = News>>(
        &self,
        changes: Vec<I>,
    ) -> Operation<Outcomes<String, ()>> {
        self.operation(|dispatcher| async move {
            let mut news = BTreeMap::new();
            let outcomes = dispatcher.each(changes).await;
            let outcomes = outcomes.map(|topic, told| _ = news.insert(topic.clone(), told));
            if !news.is_empty() {
                let deadline = dispatcher.deadline().min(after(Instant::now(), PATIENCE));
                let _ = timeout_at(deadline, spread(&dispatcher, &news)).await;
                dispatcher.cluster().refresh();
            }
            outcomes
        })
    }
}

async fn spread(dispatcher: &Dispatcher, news: &BTreeMap<String, News>) {
    let brokers = Vec::from_iter(dispatcher.cluster().metadata().brokers.keys().copied());
    // A broker that this client cannot reach cannot mislead it either.
    join_all(brokers.into_iter().map(|broker| reach(dispatcher, broker, news))).await;
}

async fn reach(
    dispatcher: &Dispatcher,
    broker: BrokerId,
    news: &BTreeMap<String, News>,
) -> Result<()> {
    let broker = dispatcher.connect(&Target::Broker(broker)).await?;
    let mut awaited = Vec::from_iter(news.keys().cloned());
    for round in 1.. {
        let topics = broker.describe_topics(awaited).await?.into_iter();
        let behind = topics.filter(|(name, seen)| news.get(name).is_some_and(|n| !n.is_in(seen)));
        awaited = behind.map(|(name, _)| name).collect();
        if awaited.is_empty() {
            break;
        }
        sleep(PACE.delay(round, &mut fastrand::Rng::new())).await;
    }
    Ok(())
}

impl News {
    fn is_in(self, seen: &Result<TopicDescription>) -> bool {
        let topic = match (seen, self) {
            (Ok(topic), _) => topic,
            (Err(error), Self::Deleted(_)) if error.kind() == ErrorKind::UnknownTopic => {
                return true;
            }
            (Err(error), _) => return !error.is_retriable(),
        };
        let differs = |id| TopicId::new(id).zip(topic.id()).is_some_and(|(a, b)| a != b);
        let partitions = topic.partitions();
        match self {
            Self::Created(id) => {
                !differs(id) && partitions.iter().all(|partition| partition.leader().is_some())
            }
            Self::Grown(total) => partitions.len() >= total,
            Self::Deleted(id) => differs(id),
        }
    }
}
