//! Finding out whether the group has come to rest.
//!
//! A member's own assignment does not show that. It is just as empty when there is nothing for it
//! as when its share is still held by another member, which may be slow or dead.

use std::collections::BTreeSet;
use std::time::Duration;

use tidegate_wire::protocol::messages::consumer_group_describe::ConsumerGroupDescribeResponse;
use tidegate_wire::protocol::messages::describe_groups::DescribeGroupsResponse;
use tokio::time::Instant;

use super::pace::Pace;
use super::seat::Seat;
use super::{Ask, News};
use crate::error::{Error, ErrorCode, Result};
use crate::group::Protocol;
use crate::group::assignor::wire;
use crate::group::topics::named;
use crate::time::after;
use crate::topic::TopicPartition;

/// Rebalances take seconds, so asking more often would gain little.
const INTERVAL: Duration = Duration::from_millis(250);

/// The coordinator's view of the group.
#[derive(Debug, Default)]
pub(in crate::group) struct Roll {
    stable: bool,
    members: Vec<(String, BTreeSet<TopicPartition>)>,
}

impl Roll {
    pub(in crate::group) fn modern(reply: ConsumerGroupDescribeResponse) -> Result<Self> {
        let Some(group) = reply.groups.into_iter().next() else { return Ok(Self::default()) };
        let members = group.members.into_iter().map(|member| {
            let topics = member.assignment.topic_partitions.into_iter();
            let assigned = topics.flat_map(|it| named(&it.topic_name.into(), it.partitions));
            (member.member_id, assigned.collect())
        });
        Self::new(group.error_code, &group.group_state, members.collect())
    }

    pub(in crate::group) fn classic(reply: DescribeGroupsResponse) -> Result<Self> {
        let Some(group) = reply.groups.into_iter().next() else { return Ok(Self::default()) };
        let members = group.members.into_iter().map(|member| {
            (
                member.member_id,
                wire::decode_assignment(&member.member_assignment).unwrap_or_default(),
            )
        });
        Self::new(group.error_code, &group.group_state, members.collect())
    }

    fn new(
        code: i16,
        state: &str,
        members: Vec<(String, BTreeSet<TopicPartition>)>,
    ) -> Result<Self> {
        // Older brokers call a group "dead" when it runs the other protocol.
        let code =
            if code == 0 && state == "Dead" { ErrorCode::GROUP_ID_NOT_FOUND.get() } else { code };
        Error::check(code, None, "cannot describe the group")?;
        Ok(Self { stable: state == "Stable", members })
    }

    fn is_at_rest(&self, seat: &Seat) -> bool {
        let taken: BTreeSet<_> = self.members.iter().flat_map(|(_, share)| share).collect();
        let mine = self.members.iter().find(|(id, _)| *id == seat.identity.member_id);
        self.stable
            && mine.is_some_and(|(_, share)| *share == seat.owned)
            && seat.catalog.partitions().all(|partition| taken.contains(&partition))
    }
}

#[derive(Debug, Default)]
pub(super) struct Census {
    pub(super) pace: Pace,
    asked_in: u64,
    settled_in: Option<u64>,
}

impl Census {
    /// To be called only while the member itself is steady.
    pub(super) fn ask(&mut self, seat: &mut Seat, protocol: Protocol, now: Instant) -> Option<Ask> {
        if self.settled_in == Some(seat.term) || !self.pace.begin(now) {
            return None;
        }
        self.asked_in = seat.term;
        if seat.catalog.partitions().all(|partition| seat.owned.contains(&partition)) {
            self.settle(seat, now);
            return None;
        }
        Some(Ask::Census(protocol))
    }

    pub(super) fn answered(&mut self, seat: &mut Seat, answer: Result<Roll>, now: Instant) {
        match answer {
            _ if self.asked_in != seat.term => self.pace.succeeded(now),
            Ok(roll) if roll.is_at_rest(seat) => self.settle(seat, now),
            Ok(_) => self.pace.succeeded(after(now, INTERVAL)),
            Err(error) if error.is_passing() => {
                self.pace.failed(now, seat.backoff);
                seat.suffer(error);
            }
            Err(error) => {
                tracing::warn!(%error, "taking this member's present assignment to be final");
                self.settle(seat, now);
            }
        }
    }

    fn settle(&mut self, seat: &mut Seat, now: Instant) {
        self.pace.succeeded(now);
        self.settled_in = Some(seat.term);
        seat.news.push_back(News::Settled);
    }
}
