//! Telling the owner of a topic that cannot be read, when no partition of it is there to say so.

use std::time::Duration;

use tokio::time::Instant;

use super::GroupEvent;
use super::member::MemberState;
use crate::error::{Error, ErrorCode};
use crate::time::after;
use crate::topic::TopicPartition;

#[derive(Debug)]
pub(super) struct TopicErrors {
    /// How long an error must last to be reported, and to be reported again.
    timeout: Duration,
    pub(super) report_at: Option<Instant>,
}

impl TopicErrors {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, report_at: None }
    }

    pub(super) fn poll(&mut self, member: &mut MemberState, now: Instant) {
        let Some(error) = member.topic_refusal.clone().or_else(|| missing_topic(member)) else {
            self.report_at = None;
            return;
        };
        if self.report_at.is_some_and(|at| at > now) {
            return;
        }
        member.record_error(&error);
        if self.report_at.is_some() {
            let what = format!("group `{}` cannot read one of its topics", member.settings.group);
            let error = error.context(what).retriable(false);
            member.events.push_back(GroupEvent::TopicUnavailable(error));
        }
        self.report_at = Some(after(now, self.timeout));
    }
}

/// A pattern leaves deleted topics out of the subscription, so this finds only those that were named.
fn missing_topic(member: &MemberState) -> Option<Error> {
    let mut missing = member.metadata.deleted.intersection(&member.metadata.subscribed);
    let topic = missing.find(|&topic| {
        let first = member.owned.range(TopicPartition::new(topic.clone(), 0)..).next();
        first.is_none_or(|partition| partition.topic() != &**topic)
    })?;
    let what = format!("topic `{topic}` does not exist");
    Some(Error::refused(what, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None))
}
