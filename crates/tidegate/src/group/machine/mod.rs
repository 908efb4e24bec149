//! Every decision of a group member. Answers and the time go in; requests, news and the next
//! deadline come out.

mod census;
mod classic;
mod leader;
mod modern;
mod offsets;
mod pace;
mod seat;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use tidegate_wire::protocol::messages::heartbeat::HeartbeatRequest;
use tidegate_wire::protocol::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use tidegate_wire::protocol::messages::leave_group::LeaveGroupRequest;
use tidegate_wire::protocol::messages::offset_commit::{OffsetCommitRequest, OffsetCommitResponse};
use tidegate_wire::protocol::messages::offset_fetch::{OffsetFetchRequest, OffsetFetchResponse};
use tidegate_wire::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use tokio::time::Instant;

use census::Census;
pub(super) use census::Roll;
use classic::Classic;
use modern::Modern;
use offsets::{Commits, Lookups};
use pace::Pace;
use seat::Seat;

use super::topics::Catalog;
use super::{Protocol, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::position::Position;
use crate::stats::GroupStats;
use crate::time::Backoff;
use crate::topic::TopicPartition;

/// Leaving only spares the others a session timeout, so it does not hold up a shutdown for long.
const LEAVE_ATTEMPTS: u32 = 3;

/// What the member tells its owner, in order.
#[derive(Debug)]
pub(crate) enum News {
    /// These are now owned. Each is `Located` later.
    Gained(Vec<TopicPartition>),
    /// The committed position of a partition that was gained, if it has one.
    Located(TopicPartition, Option<Position>),
    /// These must be released.
    Revoked(Vec<TopicPartition>),
    /// Nothing is owned any more, and nothing more can be committed.
    Lost,
    /// The outcome of an attempt to commit. After a retriable error there will be another.
    Committed(TopicPartition, Result<Commit>),
    /// No partition is on its way to any member. It holds until the next gain, revocation or loss.
    Settled,
    /// The member cannot go on. `Lost`, if anything was owned, and `Left` follow.
    Failed(Error),
    /// The last news.
    Left,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Commit {
    pub(crate) position: Position,
    /// The owner's number for this commit. Offsets cannot order commits, since a seek may go back.
    pub(crate) revision: u64,
}

/// A request for the coordinator. Each is followed by its [`Answer`], except that a step of a
/// classic round (`Join`, `Describe`, `Sync`) takes the place of an unanswered one.
#[derive(Debug)]
pub(super) enum Ask {
    Beat(ConsumerGroupHeartbeatRequest),
    StepDown(ConsumerGroupHeartbeatRequest),
    Join(JoinGroupRequest),
    /// Keep these topics in the catalog, and answer when it is fresh.
    Describe(Vec<Arc<str>>),
    Sync(SyncGroupRequest),
    Heartbeat(HeartbeatRequest),
    Leave(LeaveGroupRequest),
    Lookup(OffsetFetchRequest),
    Commit(OffsetCommitRequest),
    Census(Protocol),
}

#[derive(Debug)]
pub(super) enum Answer {
    Beat(Result<ConsumerGroupHeartbeatResponse>),
    Join(Result<JoinGroupResponse>),
    Described,
    Sync(Result<SyncGroupResponse>),
    Heartbeat(Result<()>),
    /// To `StepDown` or `Leave`.
    Leave(Result<()>),
    Lookup(Result<OffsetFetchResponse>),
    Commit(Result<OffsetCommitResponse>),
    Census(Result<Roll>),
}

#[derive(Debug)]
pub(super) struct Member {
    seat: Seat,
    membership: Membership,
    lookups: Lookups,
    commits: Commits,
    census: Census,
    stage: Stage,
}

#[derive(Debug)]
enum Membership {
    Modern(Modern),
    Classic(Classic),
}

#[derive(Debug)]
enum Stage {
    Present,
    Leaving { for_good: bool, pace: Pace },
    Gone,
}

impl Member {
    pub(super) fn new(settings: Settings, backoff: Backoff, catalog: Catalog) -> Self {
        let mut seat = Seat::new(settings, backoff, catalog);
        let membership = match seat.settings.required() {
            Some(Protocol::Classic) => Membership::Classic(Classic::new(&mut seat)),
            _ => Membership::Modern(Modern::new(&mut seat)),
        };
        let (lookups, commits, census) = Default::default();
        Self { seat, membership, lookups, commits, census, stage: Stage::Present }
    }

    /// The next request to send. Call it until it gives none, after every input and at the deadline.
    pub(super) fn ask(&mut self, now: Instant) -> Option<Ask> {
        let ask = matches!(self.stage, Stage::Present).then(|| self.take_part(now)).flatten();
        if let (Some(error), Stage::Present) = (self.seat.fatal.take(), &self.stage) {
            let what = format!("cannot take part in group `{}`", self.seat.settings.group);
            self.seat.news.push_back(News::Failed(error.context(what)));
            self.seat.lose();
            self.leave(false);
        }
        ask.or_else(|| self.depart(now))
    }

    fn take_part(&mut self, now: Instant) -> Option<Ask> {
        self.check_session(now);
        let (protocol, seat) = (self.protocol(), &mut self.seat);
        if seat.fatal.is_some() {
            return None;
        }
        let (ask, may_commit, steady) = match &mut self.membership {
            Membership::Modern(it) => (it.ask(seat, now), true, it.is_steady(seat)),
            Membership::Classic(it) => (it.ask(seat, now), it.may_commit(), it.is_steady()),
        };
        let may_settle = seat.settings.report_settled && steady && !seat.is_revoking();
        ask.or_else(|| may_commit.then(|| self.commits.ask(seat, now))?)
            .or_else(|| self.lookups.ask(seat, now))
            .or_else(|| may_settle.then(|| self.census.ask(seat, protocol, now))?)
    }

    fn check_session(&mut self, now: Instant) {
        if self.seat.expires.is_some_and(|at| at <= now) {
            let silence = self.seat.settings.session_timeout;
            let message = format!("the coordinator accepted no heartbeat for {silence:?}");
            self.seat.note(&Error::new(ErrorKind::Timeout, message));
            self.lose();
        }
    }

    fn lose(&mut self) {
        match &mut self.membership {
            Membership::Modern(it) => it.lose(&mut self.seat),
            Membership::Classic(it) => it.lose(&mut self.seat),
        }
    }

    fn depart(&mut self, now: Instant) -> Option<Ask> {
        let Stage::Leaving { for_good, pace } = &mut self.stage else { return None };
        // A heartbeat that arrived after the farewell could join the group again.
        if self.seat.heartbeat.is_in_flight() || !pace.begin(now) {
            return None;
        }
        let ask = match self.membership {
            Membership::Modern(_) => Some(Modern::leave(&self.seat, *for_good)),
            Membership::Classic(_) => Classic::leave(&self.seat, *for_good),
        };
        if ask.is_none() {
            self.departed(Ok(()), now);
        }
        ask
    }

    fn departed(&mut self, answer: Result<()>, now: Instant) {
        let Stage::Leaving { pace, .. } = &mut self.stage else { return };
        match answer {
            Err(error) if error.is_retriable() && pace.failures() + 1 < LEAVE_ATTEMPTS => {
                pace.failed(now, self.seat.backoff);
                self.seat.suffer(error);
            }
            _ => {
                self.stage = Stage::Gone;
                self.seat.news.push_back(News::Left);
            }
        }
    }

    pub(super) fn answered(&mut self, answer: Answer, now: Instant) {
        // A process that was frozen finds old answers waiting, which must not revive its session.
        self.check_session(now);
        let seat = &mut self.seat;
        match (answer, &mut self.membership) {
            (Answer::Leave(answer), _) => self.departed(answer, now),
            (Answer::Beat(_) | Answer::Heartbeat(_), _)
                if !matches!(self.stage, Stage::Present) =>
            {
                seat.heartbeat.succeeded(now);
            }
            (Answer::Beat(answer), Membership::Modern(it)) => {
                let epoch = seat.identity.epoch;
                match it.answered(seat, answer, now) {
                    Ok(()) if seat.identity.epoch != epoch => self.commits.pace.forgive(),
                    Ok(()) => {}
                    Err(error) => self.fall_back(error, now),
                }
            }
            (Answer::Join(answer), Membership::Classic(it)) => it.joined(seat, answer, now),
            (Answer::Described, Membership::Classic(it)) => it.described(),
            (Answer::Sync(answer), Membership::Classic(it)) => {
                it.synced(seat, answer, now);
                self.commits.pace.forgive();
            }
            (Answer::Heartbeat(answer), Membership::Classic(it)) => it.heard(seat, answer, now),
            (Answer::Lookup(answer), _) => self.lookups.answered(seat, answer, now),
            (Answer::Commit(answer), membership) => {
                match (self.commits.answered(seat, answer, now), membership) {
                    (Some(_), Membership::Modern(it)) => it.fenced(seat),
                    (Some(error), Membership::Classic(it)) if !it.awaits_generation(&error) => {
                        it.fenced(seat, &error);
                    }
                    _ => {}
                }
            }
            (Answer::Census(answer), _) => self.census.answered(seat, answer, now),
            // The protocol changes only while nothing of the other one is in flight.
            _ => {}
        }
    }

    fn fall_back(&mut self, error: Error, now: Instant) {
        if self.seat.settings.required().is_some() {
            self.seat.heartbeat.succeeded(now);
            let what = "the cluster or the group does not allow KIP-848; use the classic protocol";
            self.seat.suffer(error.context(what));
        } else {
            self.membership = Membership::Classic(Classic::new(&mut self.seat));
        }
    }

    pub(super) fn learn(&mut self, mut catalog: Catalog) {
        for partition in &self.seat.owned {
            catalog.remember(partition.topic(), &self.seat.catalog);
        }
        if catalog == self.seat.catalog {
            return;
        }
        let old = std::mem::replace(&mut self.seat.catalog, catalog);
        let new = &self.seat.catalog;
        let resubscribed = old.subscribed != new.subscribed;
        let recreated = self.seat.owned.iter().any(|partition| {
            let ids = [&old, new].map(|catalog| catalog.id(partition.topic()));
            ids[0] != ids[1] && !ids.contains(&Uuid::ZERO)
        });
        match &mut self.membership {
            // The offsets of the old topic mean nothing in the new.
            _ if recreated => self.lose(),
            Membership::Modern(it) if resubscribed || it.lacks_metadata() => it.changed(),
            Membership::Modern(_) => {}
            Membership::Classic(it) => it.catalog_changed(&self.seat, resubscribed),
        }
    }

    /// Replaces any earlier commit of the partition that has not been sent.
    pub(super) fn commit(&mut self, partition: TopicPartition, commit: Commit) {
        if self.seat.owned.contains(&partition) {
            self.seat.uncommitted.insert(partition, commit);
        }
    }

    /// Stops claiming a partition, if it was revoked. An unconfirmed commit is given up.
    pub(super) fn release(&mut self, partition: &TopicPartition, now: Instant) {
        if self.seat.release(partition, now)
            && let Membership::Modern(it) = &mut self.membership
        {
            it.changed();
        }
    }

    /// A static member keeps its place for a session, unless it leaves `for_good`.
    pub(super) fn leave(&mut self, for_good: bool) {
        if matches!(self.stage, Stage::Present) {
            self.seat.expires = None;
            self.stage = Stage::Leaving { for_good, pace: Pace::default() };
        }
    }

    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let round = match &self.membership {
            Membership::Classic(it) => Some(&it.pace),
            Membership::Modern(_) => None,
        };
        let farewell = match &self.stage {
            Stage::Leaving { pace, .. } => Some(pace),
            Stage::Present | Stage::Gone => None,
        };
        let always =
            [&self.seat.heartbeat, &self.lookups.pace, &self.commits.pace, &self.census.pace];
        let paces = always.into_iter().chain(round).chain(farewell);
        let expiry = self.seat.expires.filter(|&at| at > now);
        paces.filter_map(|pace| pace.deadline(now)).chain(expiry).min()
    }

    pub(super) fn news(&mut self) -> Option<News> {
        self.seat.news.pop_front()
    }

    /// A failure after which the coordinator, or a topic, should be looked up again.
    pub(super) fn doubt(&mut self) -> Option<Error> {
        self.seat.doubt.take()
    }

    /// Whether an assignment names a topic that the catalog lacks.
    pub(super) fn lacks_metadata(&self) -> bool {
        matches!(&self.membership, Membership::Modern(it) if it.lacks_metadata())
    }

    fn protocol(&self) -> Protocol {
        match self.membership {
            Membership::Modern(_) => Protocol::Consumer,
            Membership::Classic(_) => Protocol::Classic,
        }
    }

    pub(super) fn stats(&self) -> GroupStats {
        let Seat { identity, owned, stats, .. } = &self.seat;
        GroupStats {
            classic: self.protocol() == Protocol::Classic,
            member_id: identity.member_id.clone(),
            epoch: Some(identity.epoch).filter(|&epoch| epoch > 0),
            partitions: owned.len(),
            ..stats.clone()
        }
    }
}
