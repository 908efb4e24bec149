//! What the next rounds of refreshing ask about.
//!
//! A round is full, and covers every tracked topic, or else covers only those that were named for it. So a new topic,
//! or one in trouble, costs the same however many others there are.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use super::interest::Interests;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Urgency {
    /// After a back-off.
    Soon,
    Now,
}

/// What one round asks for.
#[derive(Debug, Default)]
pub(super) struct RefreshScope {
    pub(super) round: u64,
    /// Whether it covers all that is tracked, so that other topics can be forgotten.
    pub(super) is_full: bool,
    /// Whether it lists the cluster's topics. Only a full round does.
    pub(super) all_topics: bool,
    /// Each topic, and whether it may be created.
    pub(super) topics: BTreeMap<Arc<str>, bool>,
}

#[derive(Debug, Default)]
pub(super) struct Rounds {
    now: Wanted,
    soon: Wanted,
    /// What the last round failed to get. The next asks again whatever it is for, so any round that succeeds ends the
    /// waits for earlier ones.
    failed: Wanted,
    begun: u64,
}

#[derive(Debug, Default)]
struct Wanted {
    is_requested: bool,
    is_full: bool,
    topics: BTreeSet<Arc<str>>,
}

/// Whether a name is too long for any topic. It is never sent, since it could spoil a request that others share.
pub(super) fn is_overlong(topic: &str) -> bool {
    const MAX_TOPIC_LENGTH: usize = 249;

    topic.len() > MAX_TOPIC_LENGTH
}

impl Rounds {
    /// Returns the number of the next round.
    pub(super) fn request_full(&mut self, urgency: Urgency) -> u64 {
        self.wanted(urgency).is_full = true;
        self.request_topics(urgency, [])
    }

    /// Returns the number of the next round, which covers the topics if they are wanted [now](Urgency::Now).
    pub(super) fn request_topics<'a>(
        &mut self,
        urgency: Urgency,
        topics: impl IntoIterator<Item = &'a Arc<str>>,
    ) -> u64 {
        let wanted = self.wanted(urgency);
        wanted.is_requested = true;
        wanted.topics.extend(topics.into_iter().cloned());
        self.begun + 1
    }

    pub(super) fn is_requested(&self, urgency: Urgency) -> bool {
        match urgency {
            Urgency::Soon => self.soon.is_requested,
            Urgency::Now => self.now.is_requested,
        }
    }

    /// What is wanted soon is left out until `has_backed_off`, or each new topic would bring every missing one with it.
    pub(super) fn begin(&mut self, interests: &Interests, has_backed_off: bool) -> RefreshScope {
        self.begun += 1;
        let mut parts = vec![take(&mut self.now), take(&mut self.failed)];
        if has_backed_off || parts.iter().any(|part| part.is_full) {
            parts.push(take(&mut self.soon));
        }
        let is_full = parts.iter().any(|part| part.is_full);
        let topics = if is_full {
            interests.topics()
        } else {
            let names = parts.into_iter().flat_map(|part| part.topics);
            names.filter_map(|name| interests.creates(&name).map(|it| (name, it))).collect()
        };
        let all_topics = is_full && interests.has_all_topics();
        RefreshScope { round: self.begun, is_full, all_topics, topics }
    }

    pub(super) fn on_failure(&mut self, scope: RefreshScope) {
        let topics = scope.topics.into_keys().collect();
        self.failed = Wanted { is_requested: true, is_full: scope.is_full, topics };
        self.soon.is_requested = true;
    }

    fn wanted(&mut self, urgency: Urgency) -> &mut Wanted {
        match urgency {
            Urgency::Soon => &mut self.soon,
            Urgency::Now => &mut self.now,
        }
    }
}
