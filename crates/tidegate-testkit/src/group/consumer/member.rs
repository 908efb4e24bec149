//! A member under the consumer protocol, and its steps toward its target.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, TopicName};
use kafka_protocol::protocol::StrBytes;
use regex_lite::Regex;
use tokio::time::Instant;

use super::{JOIN_EPOCH, Partitions, STATIC_LEAVE_EPOCH};
use crate::state::millis;

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub epoch: i32,
    pub instance_id: Option<StrBytes>,
    pub rack: Option<StrBytes>,
    pub client_id: StrBytes,
    pub topics: Vec<TopicName>,
    pub pattern: Option<(StrBytes, Regex)>,
    /// What it should own in the group's epoch.
    pub target: Partitions,
    /// What it has been told to own.
    pub assigned: Partitions,
    /// What it has been told to give up, and nobody else may have until it does.
    pub pending_revocation: Partitions,
    pub(super) assignor: Option<StrBytes>,
    previous_epoch: i32,
    rebalance_timeout: Duration,
    session_deadline: Instant,
    revocation_deadline: Option<Instant>,
}

impl Member {
    pub(crate) fn new(client_id: StrBytes, session_deadline: Instant) -> Self {
        Self {
            epoch: JOIN_EPOCH,
            instance_id: None,
            rack: None,
            client_id,
            topics: Vec::new(),
            pattern: None,
            target: Partitions::new(),
            assigned: Partitions::new(),
            pending_revocation: Partitions::new(),
            assignor: None,
            previous_epoch: JOIN_EPOCH,
            rebalance_timeout: Duration::ZERO,
            session_deadline,
            revocation_deadline: None,
        }
    }

    /// The previous epoch is accepted if the member shows that it owns nothing it should not.
    pub(super) fn check_heartbeat_epoch(
        &self,
        epoch: i32,
        owned: Option<&Partitions>,
    ) -> Result<(), ResponseError> {
        let missed_response = epoch == self.previous_epoch
            && epoch < self.epoch
            && owned.is_some_and(|owned| owned.is_subset(&self.assigned));
        if epoch == JOIN_EPOCH || epoch == self.epoch || missed_response {
            Ok(())
        } else {
            Err(ResponseError::FencedMemberEpoch)
        }
    }

    /// Takes the client id and session of `new_member`, and every field that `request` sets.
    pub(super) fn update(&mut self, request: &ConsumerGroupHeartbeatRequest, new_member: Self) {
        self.client_id = new_member.client_id;
        self.session_deadline = new_member.session_deadline;
        self.epoch = self.epoch.max(JOIN_EPOCH);
        self.instance_id = request.instance_id.clone().or(self.instance_id.take());
        self.rack = request.rack_id.clone().or(self.rack.take());
        self.assignor = request.server_assignor.clone().or(self.assignor.take());
        if request.rebalance_timeout_ms >= 0 {
            self.rebalance_timeout = millis(request.rebalance_timeout_ms);
        }
        if let Some(topics) = &request.subscribed_topic_names {
            self.topics = topics.clone();
        }
        if let Some(pattern) = &request.subscribed_topic_regex {
            let regex = compile_pattern(pattern).ok().filter(|_| !pattern.is_empty());
            self.pattern = regex.map(|regex| (pattern.clone(), regex));
        }
    }

    /// Takes one step: give up first, and only then enter the new epoch and take what is free.
    /// Returns whether its assignment changed.
    pub(super) fn reconcile(
        &mut self,
        epoch: i32,
        owned: Option<&Partitions>,
        held_by_others: &Partitions,
    ) -> bool {
        // A heartbeat that does not list what the member owns acknowledges nothing.
        let still_owns = |partitions: &Partitions| {
            !partitions.is_empty() && owned.is_none_or(|owned| !owned.is_disjoint(partitions))
        };
        if still_owns(&self.pending_revocation) {
            return false;
        }
        let to_revoke = &self.assigned - &self.target;
        let next = if still_owns(&to_revoke) {
            self.revocation_deadline = Some(Instant::now() + self.rebalance_timeout);
            self.pending_revocation = to_revoke;
            &self.assigned & &self.target
        } else {
            self.revocation_deadline = None;
            self.pending_revocation.clear();
            if self.epoch != epoch {
                self.previous_epoch = self.epoch;
                self.epoch = epoch;
            }
            &self.target - held_by_others
        };
        let changed = next != self.assigned;
        self.assigned = next;
        changed
    }

    pub(super) fn leave_temporarily(&mut self) {
        self.epoch = STATIC_LEAVE_EPOCH;
        self.revocation_deadline = None;
        self.pending_revocation.clear();
    }

    pub(super) fn deadline(&self) -> Instant {
        self.revocation_deadline.map_or(self.session_deadline, |revocation_deadline| {
            revocation_deadline.min(self.session_deadline)
        })
    }

    pub(crate) fn subscribes_to(&self, topic: &str) -> bool {
        self.topics.iter().any(|name| name.as_str() == topic)
            || self.pattern.as_ref().is_some_and(|(_, regex)| regex.is_match(topic))
    }
}

/// A subscription's pattern must match the whole name.
pub(crate) fn compile_pattern(pattern: &str) -> Result<Regex, regex_lite::Error> {
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
}
