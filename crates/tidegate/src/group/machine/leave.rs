//! Leaving the group, to end or to join again under a new member id.

use tokio::time::Instant;

use super::classic_protocol::ClassicProtocol;
use super::consumer_protocol::ConsumerProtocol;
use super::logs::log_later;
use super::{Action, GroupEvent, GroupMachine, Lifecycle, Membership};
use crate::error::Result;
use crate::machine::Pacer;

/// Leaving only spares the others a session timeout, so it does not hold up a shutdown for long.
const LEAVE_ATTEMPTS: u32 = 3;

impl GroupMachine {
    /// A static member keeps its assignment for a session, unless it leaves `for_good`.
    pub(in crate::group) fn leave(&mut self, for_good: bool) {
        let pacer = match self.lifecycle {
            Lifecycle::Active => Pacer::default(),
            Lifecycle::Leaving { then_rejoin: true, pacer, .. } => pacer,
            Lifecycle::Leaving { .. } | Lifecycle::Left => return,
        };
        log_later!(self.member, DEBUG, for_good, "leaving the group");
        self.member.session_deadline = None;
        self.lifecycle = Lifecycle::Leaving { for_good, then_rejoin: false, pacer };
    }

    /// Hands over every partition, and then changes the member id. That fences any commit that is still on its way.
    pub(in crate::group) fn rejoin_as_new_member(&mut self, now: Instant) {
        if self.is_active() && !self.member.is_retiring {
            log_later!(self.member, DEBUG, "joining again under a new member id");
            self.member.is_retiring = true;
            self.member.revoke_all(now);
        }
    }

    pub(super) fn leave_if_retired(&mut self) {
        let member = &mut self.member;
        let is_retired = member.is_retiring && member.owned.is_empty();
        if is_retired && member.fatal_error.is_none() && matches!(self.lifecycle, Lifecycle::Active)
        {
            member.session_deadline = None;
            self.lifecycle =
                Lifecycle::Leaving { for_good: false, then_rejoin: true, pacer: Pacer::default() };
        }
    }

    pub(super) fn poll_leave(&mut self, now: Instant) -> Option<Action> {
        let Lifecycle::Leaving { for_good, pacer, .. } = &mut self.lifecycle else { return None };
        // A heartbeat that arrived after the request to leave could join the group again.
        if self.member.heartbeat.is_in_flight() || !pacer.try_start(now) {
            return None;
        }
        let action = match self.membership {
            Membership::Consumer(_) => Some(ConsumerProtocol::leave(&self.member, *for_good)),
            Membership::Classic(_) => ClassicProtocol::leave(&self.member, *for_good),
        };
        if action.is_none() {
            self.on_leave(Ok(()), now);
        }
        action
    }

    pub(super) fn on_leave(&mut self, response: Result<()>, now: Instant) {
        let Lifecycle::Leaving { then_rejoin, pacer, .. } = &mut self.lifecycle else { return };
        match response {
            Err(error) if error.is_passing() && pacer.failures() + 1 < LEAVE_ATTEMPTS => {
                let retry_at = pacer.on_failure(now, self.member.backoff, &mut self.member.rng);
                let request = match self.membership {
                    Membership::Consumer(_) => "ConsumerGroupHeartbeat",
                    Membership::Classic(_) => "LeaveGroup",
                };
                self.member.on_error(error.clone());
                self.member.log_retry(request, error, retry_at, now);
                return;
            }
            Err(error) => {
                self.member.record_error(&error);
                self.member.log_error("gave up leaving the group", &error);
            }
            Ok(()) => log_later!(self.member, DEBUG, "left the group"),
        }
        if *then_rejoin {
            self.become_new_member();
        } else {
            self.lifecycle = Lifecycle::Left;
            self.member.events.push_back(GroupEvent::Left);
        }
    }

    fn become_new_member(&mut self) {
        self.lifecycle = Lifecycle::Active;
        self.member.is_retiring = false;
        self.member.lose_assignment();
        self.membership = match self.membership {
            Membership::Consumer(_) => {
                Membership::Consumer(ConsumerProtocol::new(&mut self.member))
            }
            Membership::Classic(_) => Membership::Classic(ClassicProtocol::new(&mut self.member)),
        };
    }
}
