//! Runs a [`Member`] inside its owner's task.

use std::sync::Arc;

use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::exchange::Line;
use super::machine::{Answer, Ask, Member};
use super::{Badge, Commit, News, Settings, Subscription};
use crate::client::Context;
use crate::cluster::{Cluster, Interest, Metadata};
use crate::error::ErrorKind;
use crate::stats::GroupStats;
use crate::time::Timer;
use crate::topic::TopicPartition;

/// A member of a group. It acts only while [`Group::next`] is being awaited.
pub(crate) struct Group {
    member: Member,
    cluster: Cluster,
    subscription: Subscription,
    metadata: watch::Receiver<Arc<Metadata>>,
    /// The topics of the other members, since this one last led them.
    led: Vec<Interest>,
    /// For requests that are answered at once.
    line: Arc<Line>,
    calls: FuturesUnordered<BoxFuture<'static, Answer>>,
    /// For the steps of a classic round, which the coordinator holds until everyone is there.
    round_line: Arc<Line>,
    round: Option<BoxFuture<'static, Answer>>,
    timer: Timer,
    stats: Arc<Mutex<GroupStats>>,
}

impl Group {
    pub(crate) fn new(context: &Context, settings: Settings, subscription: Subscription) -> Self {
        let cluster = context.cluster().clone();
        let mut metadata = cluster.watch();
        let catalog = subscription.catalog(&metadata.borrow_and_update());
        let [line, round_line] = [(); 2].map(|()| Line::new(&cluster, &settings));
        let member = Member::new(settings, context.config().backoff, catalog);
        let stats = Arc::new(Mutex::new(member.stats()));
        context.stats().register(&stats);
        Self {
            member,
            cluster,
            subscription,
            metadata,
            led: Vec::new(),
            line,
            calls: FuturesUnordered::new(),
            round_line,
            round: None,
            timer: Timer::new(),
            stats,
        }
    }

    pub(crate) fn badge(&self, settings: &Settings) -> Badge {
        Badge::new(settings, &self.stats)
    }

    /// Keeps the membership going until there is news. Cancelling it loses nothing.
    ///
    /// News that is ready must be taken before anything is committed or released.
    pub(crate) async fn next(&mut self) -> News {
        loop {
            let now = Instant::now();
            while let Some(ask) = self.member.ask(now) {
                self.send(ask);
            }
            match self.member.doubt() {
                Some(error) if error.kind() == ErrorKind::UnknownTopic => self.cluster.refresh(),
                Some(error) => self.line.doubt(&error),
                None => {}
            }
            if let Some(news) = self.member.news() {
                if matches!(news, News::Lost) {
                    self.publish();
                }
                return news;
            }
            tokio::select! {
                biased;
                Some(answer) = self.calls.next() => self.answered(answer),
                Some(answer) = OptionFuture::from(self.round.as_mut()) => {
                    self.round = None;
                    self.answered(answer);
                }
                Ok(()) = self.metadata.changed() => self.learn(),
                () = self.timer.until(self.member.deadline(now)) => {}
            }
        }
    }

    fn send(&mut self, ask: Ask) {
        if let Ask::Describe(topics) = &ask {
            self.led = topics.iter().map(|topic| self.cluster.track(topic, false)).collect();
        }
        if matches!(ask, Ask::Join(_) | Ask::Describe(_) | Ask::Sync(_)) {
            let step = Arc::clone(&self.round_line).carry(ask).boxed();
            if self.round.replace(step).is_some() {
                self.round_line.hang_up();
            }
        } else {
            self.calls.push(Arc::clone(&self.line).carry(ask).boxed());
        }
    }

    fn answered(&mut self, answer: Answer) {
        if matches!(answer, Answer::Described) {
            self.learn();
        }
        self.member.answered(answer, Instant::now());
        if self.member.lacks_metadata() {
            self.cluster.refresh();
        }
        self.publish();
    }

    fn learn(&mut self) {
        let metadata = Arc::clone(&self.metadata.borrow_and_update());
        self.member.learn(self.subscription.catalog(&metadata));
    }

    /// Transactions take the member's id and epoch from here, so it must follow every change.
    fn publish(&self) {
        *self.stats.lock() = self.member.stats();
    }

    pub(crate) fn commit(&mut self, partition: TopicPartition, commit: Commit) {
        self.member.commit(partition, commit);
    }

    pub(crate) fn release(&mut self, partition: &TopicPartition, now: Instant) {
        self.member.release(partition, now);
        self.publish();
    }

    pub(crate) fn leave(&mut self, for_good: bool) {
        self.member.leave(for_good);
    }
}
