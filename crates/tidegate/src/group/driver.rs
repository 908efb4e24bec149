//! Runs a [`GroupMachine`] inside its owner's task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::coordinator::CoordinatorConnection;
use super::machine::{Action, GroupMachine, Response};
use super::{Commit, GroupEvent, SharedGroupMetadata, Subscription};
use crate::client::Context;
use crate::cluster::{Cluster, Interest};
use crate::config::{Config, GroupSettings};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::machine::Machine;
use crate::stats::GroupStats;
use crate::time::Timer;
use crate::topic::TopicPartition;

/// A member of a group. It acts only while [`Group::next`] is being awaited.
pub(crate) struct Group {
    machine: GroupMachine,
    cluster: Cluster,
    subscription: Subscription,
    /// The topics of all members, from when this one was last the group's leader.
    group_topics: BTreeMap<Arc<str>, Interest>,
    /// Topics of an earlier subscription. Their last commits need their metadata.
    dropped_topics: Vec<Interest>,
    /// For requests that are answered at once.
    coordinator: Arc<CoordinatorConnection>,
    requests: FuturesUnordered<BoxFuture<'static, Response>>,
    /// For JoinGroup and SyncGroup, which the coordinator holds until every member has sent its own.
    rebalance_coordinator: Arc<CoordinatorConnection>,
    rebalance_request: Option<BoxFuture<'static, Response>>,
    rebalance_timeout: Duration,
    timer: Timer,
    group_metadata: SharedGroupMetadata,
    stats: Arc<Mutex<GroupStats>>,
}

impl Group {
    pub(crate) fn new(
        context: &Context,
        settings: GroupSettings,
        subscription: Subscription,
    ) -> Self {
        let cluster = context.cluster().clone();
        let topics = subscription.metadata(&cluster.metadata(), []);
        let [coordinator, rebalance_coordinator] = [(); 2].map(|()| {
            CoordinatorConnection::new(&cluster, &settings.group, settings.longest_silence())
        });
        let rebalance_timeout = settings.rebalance_timeout;
        let Config { backoff, operation_timeout, .. } = *context.config();
        let machine = GroupMachine::new(settings, backoff, operation_timeout, topics, Rng::new());
        let group_metadata = SharedGroupMetadata::new(machine.group_metadata());
        let stats = Arc::new(Mutex::new(machine.stats()));
        context.stats().register(&stats);
        Self {
            machine,
            cluster,
            subscription,
            group_topics: BTreeMap::new(),
            dropped_topics: Vec::new(),
            coordinator,
            requests: FuturesUnordered::new(),
            rebalance_coordinator,
            rebalance_request: None,
            rebalance_timeout,
            timer: Timer::new(),
            group_metadata,
            stats,
        }
    }

    pub(crate) fn metadata(&self) -> SharedGroupMetadata {
        self.group_metadata.clone()
    }

    /// Keeps the membership going until there is an event. Cancelling it loses nothing.
    ///
    /// An event that is ready must be taken before anything is committed or released.
    pub(crate) async fn next(&mut self) -> GroupEvent {
        loop {
            let now = Instant::now();
            while let Some(action) = self.machine.poll(now) {
                self.send(action);
            }
            match self.machine.take_routing_error() {
                Some(error) if is_about_a_topic(&error) => self.cluster.refresh(),
                Some(error) => self.coordinator.on_error(&error),
                None => {}
            }
            let event = self.machine.next_event();
            // A revocation is the only sign that the coordinator gives of a deleted topic.
            if let Some(GroupEvent::Revoked(partitions)) = &event {
                self.cluster.on_topics_changed(partitions.iter().map(TopicPartition::topic));
            }
            if !self.dropped_topics.is_empty()
                && self.machine.owned_topics().all(|topic| self.subscription.includes(topic))
            {
                self.dropped_topics.clear();
            }
            self.publish();
            self.machine.take_effects().run();
            if let Some(event) = event {
                return event;
            }
            tokio::select! {
                biased;
                Some(response) = self.requests.next() => self.on_response(response),
                Some(response) = OptionFuture::from(self.rebalance_request.as_mut()) => {
                    self.rebalance_request = None;
                    self.on_response(response);
                }
                () = self.subscription.watcher.changed() => self.on_topics_changed(),
                () = self.timer.until(self.machine.deadline(now)) => {}
            }
        }
    }

    fn send(&mut self, action: Action) {
        if let Action::Metadata(topics) = &action {
            let track = |topic| (Arc::clone(topic), self.subscription.watcher.track(topic, false));
            self.group_topics = topics.iter().map(track).collect();
        }
        if matches!(action, Action::JoinGroup(_) | Action::Metadata(_) | Action::SyncGroup(_)) {
            let request = Arc::clone(&self.rebalance_coordinator)
                .send(action, self.rebalance_timeout)
                .boxed();
            if self.rebalance_request.replace(request).is_some() {
                self.rebalance_coordinator.disconnect();
            }
        } else {
            self.requests
                .push(Arc::clone(&self.coordinator).send(action, self.rebalance_timeout).boxed());
        }
    }

    fn on_response(&mut self, response: Response) {
        if matches!(response, Response::Metadata) {
            self.on_metadata();
        }
        self.machine.on_response(response, Instant::now());
        if self.machine.lacks_metadata() {
            self.cluster.refresh();
        }
    }

    /// A pattern is told of every topic, and most do not match.
    fn on_topics_changed(&mut self) {
        let Some(changes) = self.subscription.watcher.take_changes() else { return };
        let matters = |topic: &Arc<str>| {
            self.subscription.includes(topic) || self.group_topics.contains_key(topic)
        };
        if changes.is_general || changes.topics.iter().any(matters) {
            self.on_metadata();
        }
    }

    fn on_metadata(&mut self) {
        let others = self.group_topics.keys().map(|it| &**it).chain(self.machine.owned_topics());
        let metadata = self.subscription.metadata(&self.cluster.metadata(), others);
        self.machine.on_metadata(metadata);
    }

    /// Transactions are fenced by the member id and epoch that this publishes, so it must follow every change.
    fn publish(&self) {
        self.group_metadata.set(self.machine.group_metadata(), self.machine.unanswered_commits());
        *self.stats.lock() = self.machine.stats();
    }

    pub(crate) fn commit(&mut self, partition: TopicPartition, commit: Commit) {
        self.machine.commit(partition, commit);
    }

    pub(crate) fn release(&mut self, partition: &TopicPartition, now: Instant) {
        self.machine.release(partition, now);
    }

    pub(crate) fn subscribes_to(&self, topic: &str) -> bool {
        self.subscription.includes(topic)
    }

    pub(crate) fn subscribe(&mut self, subscription: Subscription) {
        let track = |topic: &Arc<str>| subscription.watcher.track(topic, false);
        for (topic, interest) in &mut self.group_topics {
            *interest = track(topic);
        }
        let owned = BTreeSet::from_iter(self.machine.owned_topics());
        let dropped = owned.into_iter().filter(|topic| !subscription.includes(topic));
        self.dropped_topics = dropped.map(|topic| track(&topic.into())).collect();
        self.subscription = subscription;
        self.on_metadata();
    }

    pub(crate) fn leave(&mut self, for_good: bool) {
        self.machine.leave(for_good);
    }

    /// Revokes every partition, and joins under a new member id once all are released.
    pub(crate) fn rejoin_as_new_member(&mut self, now: Instant) {
        self.machine.rejoin_as_new_member(now);
    }
}

fn is_about_a_topic(error: &Error) -> bool {
    error.kind() == ErrorKind::UnknownTopic
        || error.code() == Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED)
}
