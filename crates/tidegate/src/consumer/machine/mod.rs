//! Every decision of a consumer.
//!
//! An [`Assignment`] holds all that is known of one partition. Its stream, its Acks and transactions change it
//! directly, so a record costs the [`ConsumerMachine`] nothing. That machine owns what the partitions share: the timers,
//! hand-overs and the shutdown. To change an assignment it asks for a [visit](Action::Visit).

mod assignment;
mod commits;
mod handles;
mod offsets;
mod stalls;
#[cfg(test)]
mod tests;
mod timeouts;

use std::collections::{BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use self::assignment::Deadlines;
pub(super) use self::assignment::{Assignment, Signals};
pub(super) use self::handles::StreamState;
pub(super) use self::offsets::{AckId, TxnId};
pub(super) use self::timeouts::Timeouts;
use super::Ending;
use crate::error::{Error, ErrorKind, Result};
use crate::group::{Commit, GroupEvent};
use crate::log;
use crate::machine::{Effects, Machine};
use crate::position::Position;
use crate::stats::Event;
use crate::time::after;
use crate::topic::TopicPartition;

/// The last commit and leaving the group get a quarter of the grace, within these bounds. The least is granted even
/// beyond a grace that is shorter.
const MIN_LEAVE_TIME: Duration = Duration::from_millis(500);
const MAX_LEAVE_TIME: Duration = Duration::from_secs(4);

#[derive(Debug)]
pub(super) enum Action {
    /// Make an [`Assignment`] for the partition.
    Assign(TopicPartition),
    /// Lock its assignment, and call [`ConsumerMachine::visit`].
    Visit(TopicPartition, Visit),
    /// Visit each partition that has signalled progress, for [`Visit::CommitRound`].
    StartCommitRound,
    /// Offer the application a stream from this position, or else from the start of a first run.
    Offer(TopicPartition, Option<Position>),
    /// Withdraw its offer, and free what was fetched.
    StopFetching(TopicPartition),
    Commit(TopicPartition, Commit),
    /// Forget its assignment, and let the group have it back.
    Release(TopicPartition),
    /// Whether no partition is on its way to any member.
    SetGroupStable(bool),
    /// Look for a stalled partition, and tell [`ConsumerMachine::on_stall`] of one.
    CheckStalls,
    /// Fail one receive of offers. The consumer goes on.
    Report(Error),
    /// End every receive, with this error if there is one.
    EndReceives(Result<()>),
    Leave {
        for_good: bool,
    },
    Emit(Event),
}

/// Why an assignment is visited.
#[derive(Debug)]
pub(super) enum Visit {
    Review,
    Timer,
    CommitRound,
    RefreshRound,
    OffsetFetched(Option<Position>),
    CommitAnswered(Result<Commit>),
    End(Ending, Deadlines),
    Lost,
}

#[derive(Debug)]
pub(super) struct ConsumerMachine {
    group: Arc<str>,
    timeouts: Timeouts,
    state: State,
    owned: BTreeSet<TopicPartition>,
    /// The partitions of the hand-over in progress, and those of them that have been released.
    revoking: BTreeSet<TopicPartition>,
    revoked: Vec<TopicPartition>,
    /// When to visit a partition again. An entry that is out of date does no harm.
    timers: BTreeSet<(Instant, TopicPartition)>,
    commit_round_at: Option<Instant>,
    refresh_round_at: Option<Instant>,
    /// The first of the partitions that closed with work undone, and their number.
    undone: Option<(Error, usize)>,
    rng: Rng,
    actions: VecDeque<Action>,
    effects: Effects,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Running {
        check_stalls_at: Option<Instant>,
    },
    /// Each partition is drained, committed and released.
    Closing {
        deadline: Instant,
        for_good: bool,
    },
    Leaving {
        deadline: Instant,
    },
    Closed,
}

impl ConsumerMachine {
    pub(super) fn new(group: Arc<str>, timeouts: Timeouts, rng: Rng, now: Instant) -> Self {
        Self {
            group,
            timeouts,
            state: State::Running { check_stalls_at: timeouts.stall.map(|_| now) },
            owned: BTreeSet::new(),
            revoking: BTreeSet::new(),
            revoked: Vec::new(),
            timers: BTreeSet::new(),
            commit_round_at: None,
            refresh_round_at: None,
            undone: None,
            rng,
            actions: VecDeque::new(),
            effects: Effects::default(),
        }
    }

    /// The actions of one event must all be carried out before the next.
    pub(super) fn on_group_event(&mut self, event: GroupEvent, now: Instant) {
        if matches!(event, GroupEvent::Assigned(_) | GroupEvent::Revoked(_) | GroupEvent::Lost) {
            self.actions.push_back(Action::SetGroupStable(false));
        }
        match event {
            GroupEvent::Assigned(partitions) => self.on_assigned(partitions, now),
            GroupEvent::OffsetFetched(partition, committed) => {
                self.request_visit(partition, Visit::OffsetFetched(committed))
            }
            GroupEvent::Committed(partition, outcome) => {
                self.request_visit(partition, Visit::CommitAnswered(outcome))
            }
            GroupEvent::Revoked(partitions) => self.on_revoked(partitions, now),
            GroupEvent::Lost => self.on_lost(),
            GroupEvent::Stable => self.actions.push_back(Action::SetGroupStable(true)),
            GroupEvent::TopicUnavailable(error) => self.actions.push_back(Action::Report(error)),
            GroupEvent::Failed(error) => self.on_failed(error, now),
            GroupEvent::Left => self.abort(),
        }
    }

    fn on_assigned(&mut self, partitions: Vec<TopicPartition>, now: Instant) {
        if matches!(self.state, State::Running { .. }) {
            self.refresh_round_at.get_or_insert(after(now, self.timeouts.refresh_interval));
            self.owned.extend(partitions.iter().cloned());
            self.actions.extend(partitions.iter().cloned().map(Action::Assign));
            self.emit_assignment(partitions, Vec::new(), Vec::new());
        }
    }

    /// The last commit may take half of the time that the wait for Acks leaves of a rebalance.
    fn on_revoked(&mut self, partitions: Vec<TopicPartition>, now: Instant) {
        let Timeouts { revoke, rebalance, .. } = self.timeouts;
        let acks = after(now, revoke);
        let deadlines =
            Deadlines { acks, commit: after(acks, rebalance.saturating_sub(revoke) / 2) };
        for partition in partitions {
            if self.owned.contains(&partition) {
                self.revoking.insert(partition.clone());
                self.request_visit(partition, Visit::End(Ending::Revoked, deadlines));
            } else {
                self.actions.push_back(Action::Release(partition));
            }
        }
    }

    fn on_lost(&mut self) {
        let lost = Vec::from_iter(take(&mut self.owned));
        self.actions
            .extend(lost.iter().map(|partition| Action::Visit(partition.clone(), Visit::Lost)));
        self.revoking.clear();
        let revoked = take(&mut self.revoked);
        self.emit_assignment(Vec::new(), revoked, lost);
    }

    /// The group leaves by itself, after it has reported its partitions lost.
    fn on_failed(&mut self, error: Error, now: Instant) {
        self.actions.push_back(Action::EndReceives(Err(error.clone())));
        self.effects.defer(
            move || tracing::error!(target: log::CONSUMER, %error, "the consumer has failed"),
        );
        if matches!(self.state, State::Running { .. }) {
            self.state = State::Leaving { deadline: after(now, self.timeouts.close) };
        }
    }

    /// Some partition has signalled progress, for the first time since the last round of commits.
    pub(super) fn on_progress(&mut self, now: Instant) {
        self.commit_round_at.get_or_insert(after(now, self.timeouts.commit_interval));
    }

    pub(super) fn on_stall(&mut self, partition: TopicPartition, now: Instant) {
        let (group, timeout) = (&self.group, self.timeouts.stall.unwrap_or_default());
        let message =
            format!("left group `{group}`, because {partition} made no progress for {timeout:?}");
        let error = Error::new(ErrorKind::Timeout, message).at_partition(partition);
        self.close(Err(error), after(now, self.timeouts.revoke), now);
    }

    /// Finishes the work in hand, commits it and leaves, all by `deadline`. With an error it leaves for good.
    pub(super) fn close(&mut self, outcome: Result<()>, deadline: Instant, now: Instant) {
        let leave_time = (deadline.saturating_duration_since(now) / 4).min(MAX_LEAVE_TIME);
        let acks = deadline.max(now) - leave_time;
        let leave_time = leave_time.max(MIN_LEAVE_TIME);
        let end = acks + leave_time;
        match &mut self.state {
            State::Running { .. } => {
                self.state = State::Closing { deadline: end, for_good: outcome.is_err() }
            }
            State::Closing { deadline, .. } | State::Leaving { deadline } => {
                *deadline = end.min(*deadline)
            }
            State::Closed => {}
        }
        let (timeout, error) = (end - now, outcome.as_ref().err().map(Error::to_string));
        self.effects
            .defer(move || tracing::debug!(target: log::CONSUMER, ?timeout, error, "closing"));
        self.actions.push_back(Action::EndReceives(outcome));
        let deadlines = Deadlines { acks, commit: end - leave_time / 4 };
        let end = |partition: &TopicPartition| {
            Action::Visit(partition.clone(), Visit::End(Ending::Stopped, deadlines))
        };
        self.actions.extend(self.owned.iter().map(end));
    }

    /// Gives up whatever is still owned, without a commit.
    pub(super) fn abort(&mut self) {
        self.state = State::Closed;
        self.on_lost();
    }

    pub(super) fn request_visit(&mut self, partition: TopicPartition, visit: Visit) {
        if self.owned.contains(&partition) {
            self.actions.push_back(Action::Visit(partition, visit));
        }
    }

    pub(super) fn visit(&mut self, assignment: &mut Assignment, visit: Visit, now: Instant) {
        if assignment.is_released() {
            return;
        }
        let partition = assignment.partition.clone();
        let is_lost = matches!(visit, Visit::Lost);
        if matches!(visit, Visit::End(..) | Visit::Lost) && assignment.ending().is_none() {
            assignment.ended_at = Some(now);
            self.actions.push_back(Action::StopFetching(partition.clone()));
        }
        match visit {
            Visit::Review | Visit::Timer | Visit::Lost => {}
            Visit::CommitRound => assignment.on_commit_round(now),
            Visit::RefreshRound => assignment.commits.refresh.request(),
            Visit::OffsetFetched(committed) => assignment.on_offset_fetched(committed, now),
            Visit::CommitAnswered(outcome) => {
                assignment.on_commit_answered(outcome, &self.timeouts, now)
            }
            Visit::End(ending, deadlines) => assignment.end(ending, deadlines),
        }
        if !is_lost {
            if assignment.advance(&self.timeouts, &mut self.rng, now) {
                self.actions.push_back(Action::Offer(partition.clone(), assignment.rewind()));
            }
            if let Some(commit) = assignment.poll_commit(now) {
                self.actions.push_back(Action::Commit(partition.clone(), commit));
            }
        }
        if is_lost || assignment.may_release(now) {
            let outcome = assignment.release(is_lost);
            self.on_released(partition, outcome);
        } else if let Some(at) = assignment.deadline(now) {
            self.timers.insert((at, partition));
        }
    }

    fn on_released(&mut self, partition: TopicPartition, outcome: Result<()>) {
        match (outcome, self.state) {
            (Ok(()), _) => {}
            (Err(error), State::Running { .. }) => self.effects.defer(move || {
                tracing::warn!(target: log::CONSUMER, %error, "the partition's next owner will repeat some work");
            }),
            (Err(error), _) => self.undone.get_or_insert((error, 0)).1 += 1,
        }
        self.owned.remove(&partition);
        self.revoked.extend(self.revoking.take(&partition));
        self.actions.push_back(Action::Release(partition));
        if self.revoking.is_empty() {
            let revoked = take(&mut self.revoked);
            self.emit_assignment(Vec::new(), revoked, Vec::new());
        }
    }

    fn emit_assignment(
        &mut self,
        gained: Vec<TopicPartition>,
        revoked: Vec<TopicPartition>,
        lost: Vec<TopicPartition>,
    ) {
        if !(gained.is_empty() && revoked.is_empty() && lost.is_empty()) {
            let group = self.group.to_string();
            self.actions.push_back(Action::Emit(Event::AssignmentChanged {
                group,
                gained,
                revoked,
                lost,
            }));
        }
    }

    /// What the client's `close` reports, once the consumer is closed and has no more actions.
    pub(super) fn outcome(&self) -> Option<Result<()>> {
        let State::Closed = self.state else { return None };
        let Some((error, count)) = self.undone.clone() else { return Some(Ok(())) };
        Some(Err(error.context(format!(
            "group `{}` will repeat work on {count} of its partitions",
            self.group
        ))))
    }

    fn run_timers(&mut self, now: Instant) {
        while self.timers.first().is_some_and(|&(at, _)| at <= now)
            && let Some((_, partition)) = self.timers.pop_first()
        {
            self.request_visit(partition, Visit::Timer);
        }
        if self.commit_round_at.take_if(|at| *at <= now).is_some() {
            self.actions.push_back(Action::StartCommitRound);
        }
        if self.refresh_round_at.take_if(|at| *at <= now).is_some() && !self.owned.is_empty() {
            self.refresh_round_at = Some(after(now, self.timeouts.refresh_interval));
            let visit = |partition| Action::Visit(partition, Visit::RefreshRound);
            self.actions.extend(self.owned.iter().cloned().map(visit));
        }
        match &mut self.state {
            // Partitions may be released in time yet.
            _ if !self.actions.is_empty() => {}
            State::Running { check_stalls_at: Some(at) } if *at <= now => {
                let interval = self.timeouts.stall.unwrap_or_default() / 4;
                *at = after(
                    now,
                    interval.max(self.timeouts.backoff.min).max(Duration::from_millis(1)),
                );
                self.actions.push_back(Action::CheckStalls);
            }
            &mut State::Closing { deadline, for_good } if self.owned.is_empty() => {
                self.state = State::Leaving { deadline };
                self.actions.push_back(Action::Leave { for_good });
            }
            State::Closing { deadline, .. } | State::Leaving { deadline } if *deadline <= now => {
                self.abort()
            }
            _ => {}
        }
    }
}

impl Machine for ConsumerMachine {
    type Action = Action;

    fn poll(&mut self, now: Instant) -> Option<Action> {
        if self.actions.is_empty() {
            self.run_timers(now);
        }
        self.actions.pop_front()
    }

    fn deadline(&self, _: Instant) -> Option<Instant> {
        let state = match self.state {
            State::Running { check_stalls_at } => check_stalls_at,
            State::Closing { deadline, .. } | State::Leaving { deadline } => Some(deadline),
            State::Closed => None,
        };
        [state, self.commit_round_at, self.refresh_round_at, self.timers.first().map(|&(at, _)| at)]
            .into_iter()
            .flatten()
            .min()
    }

    fn take_effects(&mut self) -> Effects {
        take(&mut self.effects)
    }
}
