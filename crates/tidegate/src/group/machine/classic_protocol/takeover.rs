//! Checking the generation that a static member has stepped into.
//!
//! A static member that restarts takes its predecessor's place without a rebalance, and what only the predecessor
//! knew is gone: that a hand-over still needs its second round, or, if it led, how many partitions it assigned. Its
//! subscription may have grown, too. Each leaves partitions without an owner, which no reply to a join shows.

use tokio::time::Instant;

use crate::error::{ErrorCode, Result};
use crate::group::machine::logs::log_later;
use crate::group::machine::member::MemberState;
use crate::group::machine::{Action, GroupSnapshot};
use crate::machine::Pacer;

/// It lasts until the member's next join.
#[derive(Debug, Default)]
pub(super) struct Takeover {
    pub(super) pacer: Pacer,
    state: State,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Describing,
    /// The metadata has yet to be asked to cover every member's topics.
    Described(GroupSnapshot),
    /// Before Kafka 3.2 a leader that restarts is not told that it leads, and so nobody else watches for new partitions.
    Watching(GroupSnapshot),
    NeedsRebalance,
    /// The group runs KIP-848, where the coordinator sees to all this.
    Unneeded,
}

impl Takeover {
    pub(super) fn needs_rebalance(&self) -> bool {
        matches!(self.state, State::NeedsRebalance)
    }

    pub(super) fn poll(&mut self, now: Instant) -> Option<Action> {
        match &mut self.state {
            State::Describing => self.pacer.try_start(now).then_some(Action::DescribeTakeover),
            State::Described(group) => {
                let topics = group.topics().iter().cloned().collect();
                self.state = State::Watching(std::mem::take(group));
                Some(Action::Metadata(topics))
            }
            State::Watching(_) | State::NeedsRebalance | State::Unneeded => None,
        }
    }

    pub(super) fn on_response(
        &mut self,
        member: &mut MemberState,
        response: Result<GroupSnapshot>,
        now: Instant,
    ) {
        self.state = match response {
            Ok(group) if group.is_stable_with(&member.identity.member_id) => {
                State::Described(group)
            }
            // A rebalance has begun, or the reply is to an earlier takeover.
            Ok(_) => {
                self.pacer.on_failure(now, member.backoff, &mut member.rng);
                return;
            }
            Err(error) if error.is_passing() => {
                let retry_at = self.pacer.on_failure(now, member.backoff, &mut member.rng);
                member.on_error(error.clone());
                member.log_retry("DescribeGroups", error, retry_at, now);
                return;
            }
            Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => State::Unneeded,
            Err(error) => {
                member.log_error(
                    "cannot check that every partition has an owner, so rejoining",
                    &error,
                );
                State::NeedsRebalance
            }
        };
        self.look_for_unowned(member);
    }

    pub(super) fn look_for_unowned(&mut self, member: &mut MemberState) {
        if let State::Described(group) | State::Watching(group) = &self.state
            && let Some(partition) = group.first_unowned(&member.metadata)
        {
            log_later!(member, DEBUG, %partition, "a partition has no owner, so rejoining");
            self.state = State::NeedsRebalance;
        }
    }
}
