//! Hearing of changes to some topics, without being woken for the others.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Interest, Shared};

/// Tracks topics for one task, and tells it which of them have news.
#[derive(Debug)]
pub(crate) struct Watcher {
    shared: Arc<Shared>,
    inbox: Arc<Inbox>,
}

/// What has happened since a watcher last looked.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    /// Those of its topics that changed, or were reported with an error, even the same one.
    pub(crate) topics: BTreeSet<Arc<str>>,
    /// Every topic was refreshed, a refresh failed, or one succeeded after a failure.
    pub(crate) is_general: bool,
}

#[derive(Debug)]
pub(super) struct Inbox {
    pub(super) id: u64,
    changes: Mutex<Option<Changes>>,
    notify: Notify,
}

impl Watcher {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let inbox = Arc::new(Inbox { id, changes: Mutex::default(), notify: Notify::new() });
        Self { shared: Arc::clone(shared), inbox }
    }

    /// Keeps a topic in the metadata. Only later changes are reported, so read the metadata after this.
    ///
    /// With `create`, a broker that is set to do so creates the topic if it is missing.
    pub(crate) fn track(&self, topic: &Arc<str>, create: bool) -> Interest {
        Interest::new(&self.shared, Some(topic), &self.inbox, create)
    }

    /// Keeps every topic in the metadata.
    pub(crate) fn track_all(&self) -> Interest {
        Interest::new(&self.shared, None, &self.inbox, false)
    }

    /// Resolves when there may be changes. Cancelling it loses none.
    pub(crate) async fn changed(&self) {
        self.inbox.notify.notified().await;
    }

    /// Read the metadata after this.
    pub(crate) fn take_changes(&self) -> Option<Changes> {
        take(&mut *self.inbox.changes.lock())
    }
}

impl Shared {
    /// Call it after the metadata has changed, and without a lock.
    pub(super) fn tell_watchers<'a>(
        &self,
        topics: impl IntoIterator<Item = &'a Arc<str>>,
        is_general: bool,
    ) {
        let mut to_wake = Vec::new();
        let mut tell = |inbox: &Arc<Inbox>, topic: Option<&Arc<str>>| {
            let mut changes = inbox.changes.lock();
            if changes.is_none() {
                to_wake.push(Arc::clone(inbox));
            }
            let changes = changes.get_or_insert_default();
            changes.is_general |= is_general;
            changes.topics.extend(topic.cloned());
        };
        let interests = self.interests.lock();
        for topic in topics {
            for inbox in interests.inboxes_of(topic) {
                tell(inbox, Some(topic));
            }
        }
        if is_general {
            for inbox in interests.all_inboxes() {
                tell(inbox, None);
            }
        }
        drop(interests);
        for inbox in to_wake {
            inbox.notify.notify_one();
        }
    }
}
