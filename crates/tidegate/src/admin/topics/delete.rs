//! Deleting topics.

use tidegate_wire::protocol::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};

use super::news::News;
use crate::admin::dispatch::{Answers, Exchange, Item, Route};
use crate::error::Result;

#[derive(PartialEq)]
pub(super) struct DeleteTopic(pub(super) String);

impl Item for DeleteTopic {
    type Key = String;
    type Value = News;
    const WRITES: bool = true;

    fn key(&self) -> String {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("delete topic `{}`", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    async fn ask(broker: &Exchange<'_>, items: &[&Self]) -> Result<Answers<Self>> {
        let state = |name| DeleteTopicState { name: Some(name), ..Default::default() };
        let request = DeleteTopicsRequest {
            topics: Self::keys(items).into_iter().map(state).collect(),
            topic_names: Self::keys(items),
            timeout_ms: broker.patience_ms(),
        };
        let reply = broker.send(request, |reply| reply.throttle_time_ms).await?;
        let answers = reply.responses.into_iter().filter_map(|told| {
            let verdict = broker.check(told.error_code, told.error_message.as_deref());
            Some((told.name?, verdict.map(|()| News::Deleted(told.topic_id))))
        });
        Ok(answers.collect())
    }
}
