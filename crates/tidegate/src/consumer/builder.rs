use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::time::Duration;

use tokio::time::timeout_at;

use super::hub::{Hub, Presence};
use super::steward::Steward;
use super::tenure::Plan;
use super::{Assignor, Consumer, Protocol, Topics};
use crate::client::{Client, Context, Role};
use crate::error::{Error, ErrorKind, Result};
use crate::fetch::{self, Fetcher};
use crate::group::{self, Group, Subscription};
use crate::position::{End, Position, Start};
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
        let config = self.context.config();
        let settings = Settings {
            group: group::Settings::new(group, config),
            fetch: fetch::Settings::new(config),
            // At a million records a second, this covers 16 ms of an output's latency.
            ack_window: 16_384,
            commit_interval: config
                .defaults
                .group
                .commit_interval
                .unwrap_or(Duration::from_secs(1)),
            revoke_timeout: None,
            leave_when_stalled: false,
        };
        ConsumerBuilder {
            context: self.context.clone(),
            topics: topics.into(),
            first_run,
            until: None,
            settings,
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

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) group: group::Settings,
    pub(super) fetch: fetch::Settings,
    pub(super) ack_window: usize,
    pub(super) commit_interval: Duration,
    revoke_timeout: Option<Duration>,
    pub(super) leave_when_stalled: bool,
}

impl Settings {
    fn revoke_timeout(&self) -> Duration {
        self.revoke_timeout.unwrap_or(self.group.rebalance_timeout / 2)
    }

    fn check(&self) -> Result<()> {
        self.group.check()?;
        let (revoke, rebalance) = (self.revoke_timeout(), self.group.rebalance_timeout);
        let problem = if self.ack_window == 0 {
            "ack_window is zero, so no record could be received".to_owned()
        } else if self.commit_interval < Duration::from_millis(1) {
            "commit_interval must be at least 1 ms".to_owned()
        } else if revoke >= rebalance {
            format!(
                "revoke_timeout ({revoke:?}) must be below rebalance_timeout ({rebalance:?}), \
                 or a slow hand-over would cost the member all its partitions"
            )
        } else {
            return Ok(());
        };
        Err(Error::config(problem))
    }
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

    /// Insists on one protocol. By default that of KIP-848 is used where the cluster and the group
    /// allow it, and the classic one elsewhere.
    pub fn protocol(mut self, protocol: Protocol) -> Self {
        self.settings.group.protocol = Some(protocol);
        self
    }

    /// Selects the classic protocol, and offers this assignor. Call it again to offer more, in order
    /// of preference. Rebalances are incremental only if nothing but
    /// [`CooperativeSticky`](Assignor::CooperativeSticky) is offered.
    ///
    /// By default a classic member offers that one, and, if the group has none of it, the other two.
    pub fn assignor(mut self, assignor: Assignor) -> Self {
        if !self.settings.group.assignors.contains(&assignor) {
            self.settings.group.assignors.push(assignor);
        }
        self
    }

    /// Selects the protocol of KIP-848, and asks for one of the broker's assignors, such as `range`.
    pub fn server_assignor(mut self, name: impl Into<String>) -> Self {
        self.settings.group.server_assignor = Some(name.into());
        self
    }

    /// Makes this a static member: when it closes, its partitions wait a session timeout for a
    /// consumer with the same id, so that a restart causes no rebalance. Each member needs its own.
    pub fn instance_id(mut self, id: impl Into<String>) -> Self {
        self.settings.group.instance_id = Some(id.into());
        self
    }

    /// How long the member may be out of touch with the coordinator before its partitions are lost.
    /// The default is 45 s.
    ///
    /// Under KIP-848 the broker has its own figure, `group.consumer.session.timeout.ms`, which it
    /// does not disclose. This one must be no longer, or a member that is cut off reads on too long.
    pub fn session_timeout(mut self, timeout: Duration) -> Self {
        self.settings.group.session_timeout = timeout;
        self
    }

    /// How often a classic member sends a heartbeat, and so how soon it hears of a rebalance. The
    /// default is 3 s. Under KIP-848 the broker decides. Neither exceeds a third of the session timeout.
    pub fn heartbeat_interval(mut self, interval: Duration) -> Self {
        self.settings.group.heartbeat_interval = interval;
        self
    }

    /// How long the coordinator waits for this member in a rebalance. The default is 60 s.
    pub fn rebalance_timeout(mut self, timeout: Duration) -> Self {
        self.settings.group.rebalance_timeout = timeout;
        self
    }

    /// How long a hand-over waits for unfinished work, which the next owner then repeats. It must
    /// be below the rebalance timeout. The default is half of that, and so 30 s.
    pub fn revoke_timeout(mut self, timeout: Duration) -> Self {
        self.settings.revoke_timeout = Some(timeout);
        self
    }

    /// How many Acks a partition may have handed out, counting from its oldest unfinished one. When
    /// that many are out, the partition waits. The default is 16,384.
    pub fn ack_window(mut self, acks: usize) -> Self {
        self.settings.ack_window = acks;
        self
    }

    /// How soon finished work is committed, and so about how much a crash repeats. The default is
    /// 1 s. Nothing is sent while nothing finishes.
    pub fn commit_interval(mut self, interval: Duration) -> Self {
        self.settings.commit_interval = interval;
        self
    }

    /// Whether to leave the group, and fail every receive, when a partition has been
    /// [stalled](Self::stall_timeout). By default that is only reported: a slow member is not a dead one.
    pub fn leave_when_stalled(mut self, leave: bool) -> Self {
        self.settings.leave_when_stalled = leave;
        self
    }

    fetch::setters!(settings.fetch);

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
