//! Which metadata is wanted, and how soon.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Shared;

/// Keeps a topic, or all of them, in the metadata until it is dropped.
#[derive(Debug)]
#[must_use]
pub(crate) struct Interest {
    shared: Arc<Shared>,
    key: Key,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Everything,
    Topic { name: Arc<str>, create: bool },
}

impl Interest {
    pub(super) fn topic(shared: &Arc<Shared>, name: &Arc<str>, create: bool) -> Self {
        Self::new(shared, Key::Topic { name: Arc::clone(name), create })
    }

    pub(super) fn everything(shared: &Arc<Shared>) -> Self {
        Self::new(shared, Key::Everything)
    }

    fn new(shared: &Arc<Shared>, key: Key) -> Self {
        *shared.interests.lock().holders.entry(key.clone()).or_default() += 1;
        shared.ask(Urgency::Now);
        Self { shared: Arc::clone(shared), key }
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        let holders = &mut self.shared.interests.lock().holders;
        match holders.get_mut(&self.key) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = holders.remove(&self.key),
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
    holders: BTreeMap<Key, usize>,
    pub(super) urgency: Urgency,
    rounds: u64,
}

/// What one round of refreshing asks for.
#[derive(Debug, Default)]
pub(super) struct Wanted {
    pub(super) round: u64,
    pub(super) everything: bool,
    /// Each topic, and whether it may be created.
    pub(super) topics: BTreeMap<Arc<str>, bool>,
}

impl Interests {
    pub(super) fn ask(&mut self, urgency: Urgency) -> u64 {
        self.urgency = self.urgency.max(urgency);
        self.rounds + 1
    }

    pub(super) fn begin_round(&mut self) -> Wanted {
        self.urgency = Urgency::Routine;
        self.rounds += 1;
        let mut wanted = Wanted { round: self.rounds, ..Wanted::default() };
        for key in self.holders.keys() {
            match key {
                Key::Everything => wanted.everything = true,
                Key::Topic { name, create } => {
                    *wanted.topics.entry(Arc::clone(name)).or_default() |= create
                }
            }
        }
        wanted
    }
}
