//! Joining a share group, and staying in it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tidegate_wire::protocol::messages::share_group_heartbeat::{
    ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse, TopicPartitions,
};
use tokio::time::Instant;

use crate::config::Config;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::group::heartbeat::{self, JOIN_EPOCH, LEAVE_EPOCH};
use crate::machine::Pacer;
use crate::time::{Backoff, after};

/// The broker does not disclose the session timeout. This is its default, and by default the least that it allows.
const SESSION_TIMEOUT: Duration = Duration::from_secs(45);

/// Leaves room in a session for a heartbeat to fail and another to succeed.
pub(in crate::share) const LONGEST_SILENCE: Duration = Duration::from_secs(15);

/// Leaving is only a courtesy, so it is not tried for long.
const MAX_LEAVE_FAILURES: u32 = 3;

#[derive(Debug)]
pub(super) struct Membership {
    group: Arc<str>,
    pub(super) member_id: String,
    rack: Option<String>,
    backoff: Backoff,
    epoch: i32,
    topics: BTreeSet<Arc<str>>,
    /// The coordinator may not know them, or its assignment may have been missed.
    must_send_topics: bool,
    pub(super) assignment: Vec<TopicPartitions>,
    /// Replies in a row that left it without partitions.
    empty_replies: u32,
    pacer: Pacer,
    accepted_at: Option<Instant>,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// No heartbeat has been sent.
    New,
    Active,
    MustLeave,
    Leaving,
    Left,
}

impl Membership {
    pub(super) fn new(group: &Arc<str>, config: &Config, rng: &mut Rng) -> Self {
        Self {
            group: Arc::clone(group),
            member_id: heartbeat::new_member_id(rng),
            rack: config.rack.clone(),
            backoff: config.backoff,
            epoch: JOIN_EPOCH,
            topics: BTreeSet::new(),
            must_send_topics: true,
            assignment: Vec::new(),
            empty_replies: 0,
            pacer: Pacer::default(),
            accepted_at: None,
            state: State::New,
        }
    }

    pub(super) fn subscribe(&mut self, topics: BTreeSet<Arc<str>>) {
        if topics != self.topics {
            self.topics = topics;
            self.must_send_topics = true;
            self.empty_replies = 0;
        }
    }

    pub(super) fn leave(&mut self) {
        self.state = match self.state {
            State::New => State::Left,
            State::Active => State::MustLeave,
            later => later,
        };
    }

    pub(super) fn has_left(&self) -> bool {
        self.state == State::Left
    }

    /// A pattern may match no topic, and a member cannot join without one.
    pub(super) fn lacks_topics(&self) -> bool {
        self.epoch == JOIN_EPOCH && self.topics.is_empty()
    }

    /// `None` while it is outside the group.
    pub(super) fn epoch(&self, now: Instant) -> Option<i32> {
        let is_alive = self.accepted_at.is_some_and(|at| now - at < SESSION_TIMEOUT);
        (self.state == State::Active && is_alive && self.epoch > 0).then_some(self.epoch)
    }

    pub(super) fn poll(&mut self, now: Instant) -> Option<ShareGroupHeartbeatRequest> {
        let is_leaving = matches!(self.state, State::MustLeave | State::Leaving);
        if self.state == State::Left || (self.lacks_topics() && !is_leaving) {
            return None;
        }
        if self.state == State::MustLeave {
            self.pacer.reset_backoff();
        } else if self.must_send_topics {
            self.pacer.skip_interval();
        }
        if !self.pacer.try_start(now) {
            return None;
        }
        self.state = if is_leaving { State::Leaving } else { State::Active };
        let is_full = std::mem::take(&mut self.must_send_topics) && !is_leaving;
        Some(ShareGroupHeartbeatRequest {
            group_id: self.group.to_string(),
            member_id: self.member_id.clone(),
            member_epoch: if is_leaving { LEAVE_EPOCH } else { self.epoch },
            rack_id: self.rack.clone().filter(|_| is_full),
            subscribed_topic_names: is_full
                .then(|| self.topics.iter().map(ToString::to_string).collect()),
        })
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        self.pacer.deadline(now).filter(|_| self.state != State::Left)
    }

    pub(super) fn on_accepted(
        &mut self,
        reply: ShareGroupHeartbeatResponse,
        now: Instant,
        rng: &mut Rng,
    ) {
        if self.state == State::Leaving {
            self.state = State::Left;
            return;
        }
        self.epoch = reply.member_epoch;
        self.accepted_at = Some(now);
        if let Some(assignment) = reply.assignment {
            self.assignment = assignment.topic_partitions;
        }
        let mut interval =
            heartbeat::interval(reply.heartbeat_interval_ms, self.backoff, LONGEST_SILENCE);
        // A topic is assigned only once its state has been set up, which takes far less than an interval.
        if self.assignment.is_empty() && !self.topics.is_empty() {
            self.empty_replies = self.empty_replies.saturating_add(1);
            let sooner = Backoff { min: self.backoff.min, max: interval };
            interval = sooner.delay(self.empty_replies, rng);
        }
        self.pacer.on_success(after(now, interval));
    }

    /// Fails if the member cannot go on.
    pub(super) fn on_error(&mut self, error: &Error, now: Instant, rng: &mut Rng) -> Result<()> {
        self.pacer.on_failure(now, self.backoff, rng);
        if self.state == State::Leaving {
            if !error.is_passing() || self.pacer.failures() >= MAX_LEAVE_FAILURES {
                self.state = State::Left;
            }
            return Ok(());
        }
        self.must_send_topics = true;
        let is_not_found = error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND);
        let group = &self.group;
        let what = if heartbeat::is_fenced(error) || (is_not_found && self.epoch != JOIN_EPOCH) {
            self.epoch = JOIN_EPOCH;
            return Ok(());
        } else if error.is_passing() || error.code() == Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED)
        {
            return Ok(());
        } else if is_not_found {
            format!("cannot join `{group}`, which is a group of another type")
        } else if error.kind() == ErrorKind::Unsupported {
            format!(
                "cannot join `{group}`: share groups need Kafka 4.2 with share.version 1 or above"
            )
        } else {
            format!("cannot be a member of share group `{group}`")
        };
        Err(error.clone().context(what))
    }
}
