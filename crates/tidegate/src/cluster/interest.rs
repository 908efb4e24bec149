//! Which topics are kept in the metadata, and for whom.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::Shared;
use super::rounds::Urgency;
use super::watcher::Inbox;

/// Keeps a topic, or all of them, in the metadata until it is dropped.
#[derive(Debug)]
#[must_use]
pub(crate) struct Interest {
    shared: Arc<Shared>,
    /// `None` for all.
    topic: Option<Arc<str>>,
    inbox: Arc<Inbox>,
    creates: bool,
}

impl Interest {
    /// Asks at once about the topic, and about no other.
    pub(super) fn new(
        shared: &Arc<Shared>,
        topic: Option<&Arc<str>>,
        inbox: &Arc<Inbox>,
        creates: bool,
    ) -> Self {
        let interest = Self {
            shared: Arc::clone(shared),
            topic: topic.cloned(),
            inbox: Arc::clone(inbox),
            creates,
        };
        shared.interests.lock().add(&interest);
        interest.request_refresh();
        interest
    }

    /// Whether a broker that is set to do so should create the topic if it is missing.
    pub(crate) fn set_creates(&mut self, creates: bool) {
        if self.creates == creates {
            return;
        }
        self.creates = creates;
        let mut interests = self.shared.interests.lock();
        let creators = &mut interests.holders(self.topic.as_ref()).creators;
        *creators = if creates { *creators + 1 } else { *creators - 1 };
        drop(interests);
        if creates {
            self.request_refresh();
        }
    }

    fn request_refresh(&self) {
        match &self.topic {
            Some(topic) => self.shared.request_topics(Urgency::Now, [topic]),
            None => self.shared.request_refresh(Urgency::Now),
        };
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.shared.interests.lock().remove(self);
    }
}

/// Every [`Interest`] there is.
#[derive(Debug, Default)]
pub(super) struct Interests {
    by_topic: BTreeMap<Arc<str>, Holders>,
    all_topics: Holders,
}

#[derive(Debug, Default)]
struct Holders {
    creators: usize,
    /// By the inbox's id, with how many of the interests are its watcher's.
    inboxes: BTreeMap<u64, (Arc<Inbox>, usize)>,
}

impl Interests {
    fn holders(&mut self, topic: Option<&Arc<str>>) -> &mut Holders {
        match topic {
            Some(topic) => self.by_topic.entry(Arc::clone(topic)).or_default(),
            None => &mut self.all_topics,
        }
    }

    fn add(&mut self, interest: &Interest) {
        let holders = self.holders(interest.topic.as_ref());
        holders.creators += usize::from(interest.creates);
        let inbox = &interest.inbox;
        holders.inboxes.entry(inbox.id).or_insert_with(|| (Arc::clone(inbox), 0)).1 += 1;
    }

    fn remove(&mut self, interest: &Interest) {
        let holders = self.holders(interest.topic.as_ref());
        holders.creators -= usize::from(interest.creates);
        if let Entry::Occupied(mut entry) = holders.inboxes.entry(interest.inbox.id) {
            entry.get_mut().1 -= 1;
            if entry.get().1 == 0 {
                entry.remove();
            }
        }
        if holders.inboxes.is_empty()
            && let Some(topic) = &interest.topic
        {
            self.by_topic.remove(topic);
        }
    }

    pub(super) fn has_all_topics(&self) -> bool {
        !self.all_topics.inboxes.is_empty()
    }

    /// Each topic that is tracked by name, and whether it may be created.
    pub(super) fn topics(&self) -> BTreeMap<Arc<str>, bool> {
        self.by_topic.iter().map(|(name, it)| (Arc::clone(name), it.creators > 0)).collect()
    }

    /// Whether a topic may be created, or `None` if it is not tracked by name.
    pub(super) fn creates(&self, topic: &str) -> Option<bool> {
        self.by_topic.get(topic).map(|holders| holders.creators > 0)
    }

    /// Those who must hear of a change to this topic.
    pub(super) fn inboxes_of(&self, topic: &str) -> impl Iterator<Item = &Arc<Inbox>> {
        self.by_topic.get(topic).into_iter().chain([&self.all_topics]).flat_map(Holders::inboxes)
    }

    /// Each comes once for each of its topics.
    pub(super) fn all_inboxes(&self) -> impl Iterator<Item = &Arc<Inbox>> {
        self.by_topic.values().chain([&self.all_topics]).flat_map(Holders::inboxes)
    }
}

impl Holders {
    fn inboxes(&self) -> impl Iterator<Item = &Arc<Inbox>> {
        self.inboxes.values().map(|(inbox, _)| inbox)
    }
}
