use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::Instrument;

use super::bounds::{Bounds, find_ends};
use super::driver::Driver;
use super::machine::{ConsumerMachine, Timeouts};
use super::shared::{HandleGuard, Shared};
use super::stats::ConsumerStats;
use super::{Assignor, Consumer, Control, Protocol, Topics};
use crate::client::{Client, Context, Role};
use crate::config::{self, ConsumerSettings};
use crate::error::{Error, Result};
use crate::fetch::Fetcher;
use crate::group::{Group, Subscription};
use crate::log;
use crate::position::{End, Isolation, Reset, Start};

impl Client {
    /// Begins to build a [`Consumer`], which shares `topics` with the other members of `group`.
    ///
    /// `first_run` is where a partition starts if the group has never committed it, and is looked
    /// up when the partition is assigned. A partition that is created later is read from its beginning.
    pub fn consumer(
        &self,
        group: &str,
        topics: impl Into<Topics>,
        first_run: Start,
    ) -> ConsumerBuilder {
        ConsumerBuilder {
            context: self.context.clone(),
            topics: topics.into(),
            first_run,
            until: None,
            replayed: BTreeSet::new(),
            settings: ConsumerSettings::new(group, self.context.config()),
        }
    }
}

/// The settings of a [`Consumer`], from [`Client::consumer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerBuilder {
    context: Context,
    topics: Topics,
    first_run: Start,
    until: Option<End>,
    replayed: BTreeSet<Arc<str>>,
    settings: ConsumerSettings,
}

impl ConsumerBuilder {
    /// Ends each partition at `end`, which [`build`](Self::build) looks up once for all of them. A
    /// partition that is created later counts as empty.
    ///
    /// [`Consumer::next`] and a [`Merged`](super::Merged) return `None` when every partition that
    /// this member holds has been received to its end, also if it holds none, and no partition of
    /// the group is still changing hands. The consumer stays a member until it is dropped or the
    /// client closes, so its last Acks are committed as usual.
    pub fn until(mut self, end: End) -> Self {
        self.until = Some(end);
        self.settings.group.report_stable = true;
        self
    }

    /// Keeps the partitions that have the same number, one of each topic, on one member, as a join needs.
    /// They are gained and handed over together. It chooses the range assignor under either protocol.
    ///
    /// The topics must have equally many partitions. The other members decide on the assignment too,
    /// so give all of them the same topics and this setting. If an assignment parts a set of partitions,
    /// the consumer reads none of that set, and fails with [`Config`](crate::ErrorKind::Config) if that
    /// lasts for a rebalance timeout.
    #[doc(alias("copartition", "join"))]
    pub fn co_partitioned(mut self) -> Self {
        self.settings.group.is_co_partitioned = true;
        self
    }

    /// Reads each partition of this topic from its beginning whenever it is gained, whatever the group
    /// has committed. That is for state that lives in memory, such as the table of a join.
    #[doc(alias("KTable", "changelog"))]
    pub fn replay(mut self, topic: &str) -> Self {
        self.replayed.insert(topic.into());
        self
    }

    config::group_setters!();
    config::consumer_setters!();
    config::fetch_setters!();

    /// Checks the settings and the topics, and begins to join the group in the background.
    ///
    /// # Errors
    ///
    /// Fails on an invalid setting or pattern; if a named topic does not exist, since a consumer
    /// never creates one; if [co-partitioned](Self::co_partitioned) topics differ in size; if a topic to
    /// [replay](Self::replay) is not among its topics; and if an [end](Self::until) is not found within the
    /// [operation timeout](crate::Config::operation_timeout).
    ///
    /// # Cancel safety
    ///
    /// Cancelling leaves nothing running, and the group does not hear of this member.
    pub async fn build(self) -> Result<Consumer> {
        let Self { context, topics, first_run, until, replayed, mut settings } = self;
        settings.group.inherit_assignment(context.config());
        settings.check()?;
        let fetcher =
            Fetcher::spawn(&context, settings.fetch.clone(), Some(&settings.group.group))?;
        fetcher.check_runtime()?;
        let subscription = Subscription::open(context.cluster(), topics).await?;
        if let Some(topic) = replayed.iter().find(|topic| !subscription.includes(topic)) {
            return Err(Error::config(format!(
                "cannot replay `{topic}`: it is not among the consumer's topics"
            )));
        }
        let metadata = subscription.metadata(&context.cluster().metadata(), []);
        let is_co_partitioned = settings.group.is_co_partitioned;
        if is_co_partitioned {
            metadata.check_equal_counts()?;
        }
        let partitions = BTreeSet::from_iter(metadata.partitions());
        let ends = match until {
            Some(end) => Some(find_ends(&context, &fetcher, &partitions, end).await?),
            None => None,
        };
        let mut bounds = Bounds { first_run, replayed, original: BTreeMap::new(), ends };
        bounds.subscribe(&metadata, |_| false);

        let shutdown_guard = context.shutdown_guard(Role::Input)?;
        let group = Group::new(&context, settings.group.clone(), subscription);
        let (sender, messages) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared::new(context.clone(), group.metadata(), sender));
        let name = Arc::clone(&settings.group.group);
        let span =
            tracing::debug_span!(target: log::CONSUMER, parent: None, "consumer", group = %name);
        let timeouts = Timeouts::new(&settings, context.config());
        let stats = Arc::new(ConsumerStats::new(fetcher.clone()));
        context.stats().register(&stats);
        let driver = Driver {
            machine: ConsumerMachine::new(name, timeouts, Rng::new(), Instant::now()),
            shared: Arc::clone(&shared),
            group,
            fetcher: fetcher.clone(),
            bounds,
            ack_window: settings.ack_window,
            partitions: BTreeMap::new(),
            stats,
        };
        context.spawn(driver.run(messages, shutdown_guard).instrument(span));
        let control = Control {
            shared: Arc::downgrade(&shared),
            has_end: until.is_some(),
            is_co_partitioned,
        };
        let guard = Arc::new(HandleGuard(shared));
        context.stats().register(&guard);
        Ok(Consumer { guard, fetcher, control })
    }
}
