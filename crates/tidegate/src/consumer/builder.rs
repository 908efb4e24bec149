use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::time::Duration;

use tokio::time::timeout_at;

use super::hub::{Hub, Presence};
use super::steward::Steward;
use super::tenure::Plan;
use super::{Assignor, Consumer, Protocol, Topics};
use crate::client::{Client, Context, Role};
use crate::config;
pub(super) use crate::config::ConsumerSettings as Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::fetch::Fetcher;
use crate::group::{Group, Subscription};
use crate::position::{End, Isolation, Position, Reset, Start};
use crate::topic::TopicPartition;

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
            settings: Settings::new(group, self.context.config()),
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
    settings: Settings,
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
        self.settings.group.report_settled = true;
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
        let subscription = Subscription::open(context.cluster(), topics).await?;
        let original = context.cluster().metadata();
        let partitions = subscription.catalog(&original).partitions().collect();
        let ends = match until {
            Some(end) => Some(find_ends(&context, &fetcher, &partitions, end).await?),
            None => None,
        };

        let shutdown_guard = context.shutdown_guard(Role::Input)?;
        let revoke_timeout = settings.revoke_timeout();
        let plan = Plan { fetcher: fetcher.clone(), first_run, original, ends, revoke_timeout };
        let group = Group::new(&context, settings.group.clone(), subscription);
        let (hub, notes) = Hub::new(context.clone(), group.badge(&settings.group));
        let presence = Presence::new(hub.clone());
        context.spawn(Steward::new(hub, group, plan, settings).run(notes, shutdown_guard));
        Ok(Consumer { presence, fetcher })
    }
}

/// Looks each end up as if it were a start, in sources that are never opened.
async fn find_ends(
    context: &Context,
    fetcher: &Fetcher,
    partitions: &BTreeSet<TopicPartition>,
    end: End,
) -> Result<BTreeMap<TopicPartition, Position>> {
    let start = match end {
        End::Latest => Start::Latest,
        End::Time(time) => Start::Time(time),
        End::At(at) => return Ok(partitions.iter().map(|it| (it.clone(), at)).collect()),
    };
    let mut sources = Vec::from_iter(partitions.iter().map(|it| fetcher.add(it.clone(), None)));
    sources.iter_mut().for_each(|source| source.seek(start));

    let deadline = context.cluster().operation_deadline();
    let mut ends = BTreeMap::new();
    for mut source in sources {
        let in_time = timeout_at(deadline, poll_fn(|cx| source.poll_located(cx))).await.is_ok();
        let partition = source.partition().clone();
        match source.position() {
            Some(position) => _ = ends.insert(partition, position),
            None if context.is_stopped() => break,
            None => {
                let cause = source.last_error();
                let kind =
                    cause.as_ref().filter(|_| in_time).map_or(ErrorKind::Timeout, Error::kind);
                let error = Error::new(kind, format!("cannot find the end of {partition}"));
                return Err(error.at_partition(partition).caused_by_any(cause));
            }
        }
    }
    Ok(ends)
}
