//! Deleting topics.

use std::sync::OnceLock;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};

use super::propagation::TopicChange;
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::{Error, Result};

/// From this version of DeleteTopics, a topic can be given by id.
const FIRST_VERSION_WITH_IDS: i16 = 6;

#[derive(PartialEq)]
pub(super) struct DeleteTopic {
    name: String,
    /// Fixed before the first attempt, so that a retry does not delete a new topic of the same name. Zero if unknown.
    id: OnceLock<Uuid>,
}

impl DeleteTopic {
    pub(super) fn new(name: String) -> Self {
        Self { name, id: OnceLock::new() }
    }

    fn id(&self) -> Option<Uuid> {
        self.id.get().copied().filter(|id| *id != Uuid::ZERO)
    }

    fn state(&self) -> DeleteTopicState {
        match self.id() {
            Some(topic_id) => DeleteTopicState { name: None, topic_id },
            None => DeleteTopicState { name: Some(self.key()), topic_id: Uuid::ZERO },
        }
    }
}

impl Item for DeleteTopic {
    type Key = String;
    type Value = TopicChange;
    const WRITES: bool = true;

    fn key(&self) -> String {
        self.name.clone()
    }

    fn action(&self) -> String {
        format!("delete topic `{}`", self.name)
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        if broker.version::<DeleteTopicsRequest>() >= Some(FIRST_VERSION_WITH_IDS) {
            resolve_topic_ids(broker, items).await.map_err(Error::unsent)?;
        }
        let request = DeleteTopicsRequest {
            topics: items.iter().map(|item| item.state()).collect(),
            topic_names: Self::keys(items),
            timeout_ms: broker.timeout_ms(),
        };
        let reply = broker.send(request).await?;
        let item_results = reply.responses.into_iter().filter_map(|entry| {
            let by_id = items.iter().find(|item| item.id() == Some(entry.topic_id));
            let name = by_id.map(|item| item.key()).or(entry.name)?;
            let result = broker.check(entry.error_code, entry.error_message.as_deref());
            Some((name, result.map(|()| TopicChange::Deleted(entry.topic_id))))
        });
        Ok(item_results.collect())
    }
}

async fn resolve_topic_ids(broker: &BrokerConnection<'_>, items: &[&DeleteTopic]) -> Result<()> {
    let topics = broker.metadata(Some(DeleteTopic::keys(items))).await?.topics;
    for item in items {
        let found = topics.iter().find(|topic| topic.name.as_ref() == Some(&item.name));
        item.id.get_or_init(|| found.map_or(Uuid::ZERO, |topic| topic.topic_id));
    }
    Ok(())
}
