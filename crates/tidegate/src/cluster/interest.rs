//! Which metadata is wanted, and how soon.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Shared;

/// Keeps a topic, or all of them, in the metadata until it is dropped.
#[derive(Debug)]
#[must_use]
pub(crate) struct Interest {
    shared: Arc<Shared>,
    key: InterestKey,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum InterestKey {
    AllTopics,
    Topic { name: Arc<str>, create: bool },
}

impl Interest {
    pub(super) fn topic(shared: &Arc<Shared>, name: &Arc<str>, create: bool) -> Self {
        Self::new(shared, InterestKey::Topic { name: Arc::clone(name), create })
    }

    pub(super) fn all_topics(shared: &Arc<Shared>) -> Self {
        Self::new(shared, InterestKey::AllTopics)
    }

    fn new(shared: &Arc<Shared>, key: InterestKey) -> Self {
        *shared.interests.lock().counts.entry(key.clone()).or_default() += 1;
        shared.request_refresh(Urgency::Now);
        Self { shared: Arc::clone(shared), key }
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        let counts = &mut self.shared.interests.lock().counts;
        match counts.get_mut(&self.key) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                counts.remove(&self.key);
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// When the metadata is old.
    Routine,
    /// After a back-off.
    Soon,
    /// Something new is wanted.
    #[default]
    Now,
}

#[derive(Debug, Default)]
pub(super) struct Interests {
    counts: BTreeMap<InterestKey, usize>,
    pub(super) urgency: Urgency,
    rounds: u64,
}

/// What one round of refreshing asks for.
#[derive(Debug, Default)]
pub(super) struct RefreshScope {
    pub(super) round: u64,
    pub(super) all_topics: bool,
    /// Each topic, and whether it may be created.
    pub(super) topics: BTreeMap<Arc<str>, bool>,
}

impl Interests {
    pub(super) fn request_refresh(&mut self, urgency: Urgency) -> u64 {
        self.urgency = self.urgency.max(urgency);
        self.rounds + 1
    }

    pub(super) fn begin_round(&mut self) -> RefreshScope {
        self.urgency = Urgency::Routine;
        self.rounds += 1;
        let mut scope = RefreshScope { round: self.rounds, ..RefreshScope::default() };
        for key in self.counts.keys() {
            match key {
                InterestKey::AllTopics => scope.all_topics = true,
                InterestKey::Topic { name, create } => {
                    *scope.topics.entry(Arc::clone(name)).or_default() |= create
                }
            }
        }
        scope
    }
}
