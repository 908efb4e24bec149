//! Deleting topics.

use std::sync::OnceLock;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};

use super::news::News;
use crate::admin::dispatch::{Answers, Exchange, Item, Route};
use crate::error::{Error, Result};

/// From this version of DeleteTopics, a topic can be given by id.
const KNOWS_IDS: i16 = 6;

#[derive(PartialEq)]
pub(super) struct DeleteTopic {
    name: String,
    /// Fixed before the first attempt, so that a repeat spares a new topic of the same name. Zero if unknown.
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
    type Value = News;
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

    async fn ask(broker: &Exchange<'_>, items: &[&Self]) -> Result<Answers<Self>> {
        if broker.version::<DeleteTopicsRequest>() >= Some(KNOWS_IDS) {
            identify(broker, items).await.map_err(Error::unsent)?;
        }
        let request = DeleteTopicsRequest {
            topics: items.iter().map(|item| item.state()).collect(),
            topic_names: Self::keys(items),
            timeout_ms: broker.patience_ms(),
        };
        let reply = broker.send(request).await?;
        let answers = reply.responses.into_iter().filter_map(|told| {
            let by_id = items.iter().find(|item| item.id() == Some(told.topic_id));
            let name = by_id.map(|item| item.key()).or(told.name)?;
            let verdict = broker.check(told.error_code, told.error_message.as_deref());
            Some((name, verdict.map(|()| News::Deleted(told.topic_id))))
        });
        Ok(answers.collect())
    }
}

async fn identify(broker: &Exchange<'_>, items: &[&DeleteTopic]) -> Result<()> {
    let topics = broker.metadata(Some(DeleteTopic::keys(items))).await?.topics;
    for item in items {
        let found = topics.iter().find(|topic| topic.name.as_ref() == Some(&item.name));
        item.id.get_or_init(|| found.map_or(Uuid::ZERO, |topic| topic.topic_id));
    }
    Ok(())
}
