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
use super::{Assignor, Consumer, Protocol, Topics};
use crate::client::{Client, Context, Role};
use crate::config::{self, ConsumerSettings};
use crate::error::Result;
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

    config::group_setters!();
    config::consumer_setters!();
    config::fetch_setters!();

    /// Checks the settings and the topics, and begins to join the group in the background.
    ///
    /// # Errors
    ///
    /// Fails on an invalid setting or pattern; if a named topic does not exist, since a consumer
    /// never creates one; and if an [end](Self::until) is not found within the
    /// [operation timeout](crate::Config::operation_timeout).
    ///
    /// # Cancel safety
    ///
    /// Cancelling leaves nothing running, and the group does not hear of this member.
    pub async fn build(self) -> Result<Consumer> {
        let Self { context, topics, first_run, until, mut settings } = self;
        settings.group.inherit_assignment(context.config());
        settings.check()?;
        let fetcher =
            Fetcher::spawn(&context, settings.fetch.clone(), Some(&settings.group.group))?;
        fetcher.check_runtime()?;
        let subscription = Subscription::open(context.cluster(), topics).await?;
        let metadata = context.cluster().metadata();
        let partitions = BTreeSet::from_iter(subscription.metadata(&metadata, []).partitions());
        let original = metadata.only(partitions.iter().map(|partition| partition.topic()));
        drop(metadata);
        let ends = match until {
            Some(end) => Some(find_ends(&context, &fetcher, &partitions, end).await?),
            None => None,
        };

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
            bounds: Bounds { first_run, original, ends },
            ack_window: settings.ack_window,
            partitions: BTreeMap::new(),
            stats,
        };
        context.spawn(driver.run(messages, shutdown_guard).instrument(span));
        Ok(Consumer { guard: Arc::new(HandleGuard(shared)), fetcher })
    }
}
