//! The task behind a consumer. It keeps the membership going, and takes each partition through its
//! [`Tenure`]. It is woken by the group, by timers and by changes of state, never by a record.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::Ending;
use super::builder::Settings;
use super::hub::{Hub, Note};
use super::ledger::Ledger;
use super::tenure::{Notice, Plan, Tenure};
use crate::client::ShutdownGuard;
use crate::error::{Error, ErrorKind, Result};
use crate::group::{Group, News};
use crate::runtime;
use crate::stats::Event;
use crate::time::{Timer, after};
use crate::topic::TopicPartition;

/// The last commit and the farewell get a quarter of the grace, within these bounds. The least is
/// granted even beyond a grace that is shorter.
const LEAST_FAREWELL: Duration = Duration::from_millis(500);
const MOST_FAREWELL: Duration = Duration::from_secs(4);

pub(super) struct Steward {
    hub: Arc<Hub>,
    group: Group,
    plan: Plan,
    settings: Settings,
    tenures: BTreeMap<TopicPartition, Tenure>,
    /// When to tend to a partition again. An entry that is out of date does no harm.
    timers: BTreeSet<(Instant, TopicPartition)>,
    next_commits: Option<Instant>,
    next_stall_check: Option<Instant>,
    /// The partitions of the hand-over in progress, and those of them that have been released.
    revoking: BTreeSet<TopicPartition>,
    released: Vec<TopicPartition>,
    /// Once the consumer is winding down, when it must be gone.
    gone_by: Option<Instant>,
    leaves_for_good: bool,
    undone: Vec<Error>,
}

impl Steward {
    pub(super) fn new(hub: Arc<Hub>, group: Group, plan: Plan, settings: Settings) -> Self {
        Self {
            hub,
            group,
            plan,
            next_stall_check: settings.leave_when_stalled.then(Instant::now),
            settings,
            tenures: BTreeMap::new(),
            timers: BTreeSet::new(),
            next_commits: None,
            revoking: BTreeSet::new(),
            released: Vec::new(),
            gone_by: None,
            leaves_for_good: false,
            undone: Vec::new(),
        }
    }

    pub(super) async fn run(
        mut self,
        mut notes: mpsc::UnboundedReceiver<Note>,
        shutdown_guard: ShutdownGuard,
    ) {
        let (mut stop, mut stopped) = (pin!(shutdown_guard.ending()), false);
        let mut timer = Timer::new();
        loop {
            let deadline = self.deadline();
            tokio::select! {
                biased;
                news = self.group.next() => match news {
                    News::Left => break,
                    news => self.hear(news, Instant::now()),
                },
                deadline = &mut stop, if !stopped => {
                    stopped = true;
                    self.wind_down(Ok(()), deadline, Instant::now());
                }
                () = timer.until(deadline) => {
                    let now = Instant::now();
                    self.tick(now);
                    if self.gone_by.is_some_and(|at| at <= now) {
                        break;
                    }
                }
                Some(note) = notes.recv() => self.read(note, Instant::now()),
            }
            if self.gone_by.is_some() && self.tenures.is_empty() {
                self.group.leave(self.leaves_for_good);
            }
        }
        shutdown_guard.finish(self.outcome());
    }

    fn hear(&mut self, news: News, now: Instant) {
        if matches!(news, News::Gained(_) | News::Revoked(_) | News::Lost) {
            self.hub.set_settled(false);
        }
        match news {
            News::Gained(partitions) if self.gone_by.is_none() => self.gain(partitions),
            News::Located(partition, committed) => {
                if let Some(tenure) = self.tenures.get_mut(&partition) {
                    tenure.locate(committed, &self.plan);
                }
            }
            News::Revoked(partitions) => self.revoke(partitions, now),
            News::Lost => self.lose(),
            News::Committed(partition, outcome) => {
                if let Some(tenure) = self.tenures.get_mut(&partition) {
                    tenure.committed(outcome, now);
                    self.tend(&partition, now);
                }
            }
            News::Settled => self.hub.set_settled(true),
            News::Failed(error) => {
                tracing::error!(%error, "a consumer has failed");
                self.hub.finish(Err(error));
                self.gone_by.get_or_insert(self.close_deadline(now));
            }
            News::Gained(_) | News::Left => {}
        }
    }

    fn read(&mut self, note: Note, now: Instant) {
        match note {
            Note::Tend(partition) => self.tend(&partition, now),
            Note::Progress => {
                self.next_commits.get_or_insert(after(now, self.settings.commit_interval));
            }
            Note::Abandoned => self.wind_down(Ok(()), self.close_deadline(now), now),
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let timer = self.timers.first().map(|&(at, _)| at);
        [timer, self.next_commits, self.next_stall_check, self.gone_by].into_iter().flatten().min()
    }

    fn tick(&mut self, now: Instant) {
        while self.timers.first().is_some_and(|&(at, _)| at <= now) {
            self.timers
                .pop_first()
                .into_iter()
                .for_each(|(_, partition)| self.tend(&partition, now));
        }
        if self.next_commits.take_if(|at| *at <= now).is_some() {
            self.commit_progress(now);
        }
        if self.next_stall_check.take_if(|at| *at <= now).is_some() {
            self.check_stalls(now);
        }
    }

    fn gain(&mut self, partitions: Vec<TopicPartition>) {
        for partition in &partitions {
            let ledger = Ledger::new(partition.clone(), &self.hub, self.settings.ack_window);
            self.tenures.insert(partition.clone(), Tenure::new(ledger, &self.plan));
        }
        self.announce(partitions, Vec::new(), Vec::new());
    }

    /// The last commit may take half of the time that the wait for Acks leaves of a rebalance.
    fn revoke(&mut self, partitions: Vec<TopicPartition>, now: Instant) {
        let (patience, limit) = (self.plan.revoke_timeout, self.settings.group.rebalance_timeout);
        let settle_by = after(now, patience);
        let release_by = after(settle_by, limit.saturating_sub(patience) / 2);
        self.revoking.extend(partitions.iter().filter(|it| self.tenures.contains_key(it)).cloned());
        for partition in partitions {
            self.give_notice(
                &partition,
                Notice { ending: Ending::Revoked, settle_by, release_by },
                now,
            );
        }
    }

    fn give_notice(&mut self, partition: &TopicPartition, notice: Notice, now: Instant) {
        match self.tenures.get_mut(partition) {
            Some(tenure) => tenure.give_notice(notice),
            None => self.group.release(partition, now),
        }
        self.tend(partition, now);
    }

    fn tend(&mut self, partition: &TopicPartition, now: Instant) {
        let Some(tenure) = self.tenures.get_mut(partition) else { return };
        let verdict = tenure.tend(&self.plan, now);
        if let Some(commit) = verdict.commit {
            self.group.commit(partition.clone(), commit);
        }
        if verdict.release {
            self.release(partition, now);
        } else if let Some(at) = tenure.deadline(now) {
            self.timers.insert((at, partition.clone()));
        }
    }

    fn release(&mut self, partition: &TopicPartition, now: Instant) {
        let Some(tenure) = self.tenures.remove(partition) else { return };
        self.report(tenure.finish(false));
        self.group.release(partition, now);
        self.released.extend(self.revoking.take(partition));
        if self.revoking.is_empty() {
            let released = take(&mut self.released);
            self.announce(Vec::new(), released, Vec::new());
        }
    }

    fn lose(&mut self) {
        let (lost, tenures): (Vec<_>, Vec<_>) = take(&mut self.tenures).into_iter().unzip();
        tenures.into_iter().for_each(|tenure| self.report(tenure.finish(true)));
        self.revoking.clear();
        let released = take(&mut self.released);
        self.announce(Vec::new(), released, lost);
    }

    fn commit_progress(&mut self, now: Instant) {
        for partition in self.hub.take_progressed() {
            let Some(tenure) = self.tenures.get_mut(&partition) else { continue };
            tenure.ledger.sweep(now);
            if let Some(commit) = tenure.uncommitted() {
                self.group.commit(partition, commit);
            }
        }
    }

    fn check_stalls(&mut self, now: Instant) {
        let patience = self.settings.fetch.stall_timeout;
        let Some((partition, _)) = self.tenures.iter().find(|(_, tenure)| tenure.is_stalled())
        else {
            let interval = (patience / 4).max(self.hub.context.config().backoff.min);
            self.next_stall_check = self.gone_by.is_none().then(|| after(now, interval));
            return;
        };
        let group = &self.settings.group.group;
        let message =
            format!("left group `{group}`, because {partition} made no progress for {patience:?}");
        let error = Error::new(ErrorKind::Timeout, message).at_partition(partition.clone());
        self.leaves_for_good = true;
        self.wind_down(Err(error), after(now, self.plan.revoke_timeout), now);
    }

    fn wind_down(&mut self, outcome: Result<()>, deadline: Instant, now: Instant) {
        let farewell = (deadline.saturating_duration_since(now) / 4).min(MOST_FAREWELL);
        let settle_by = deadline.max(now) - farewell;
        let farewell = farewell.max(LEAST_FAREWELL);
        let gone_by = settle_by + farewell;
        self.gone_by = Some(self.gone_by.map_or(gone_by, |earlier| earlier.min(gone_by)));
        self.hub.finish(outcome);

        let notice =
            Notice { ending: Ending::Stopped, settle_by, release_by: gone_by - farewell / 4 };
        for partition in Vec::from_iter(self.tenures.keys().cloned()) {
            self.give_notice(&partition, notice, now);
        }
    }

    fn close_deadline(&self, now: Instant) -> Instant {
        after(now, self.hub.context.config().close_timeout)
    }

    /// While the consumer runs, unfinished work only passes to the partition's next owner.
    fn report(&mut self, outcome: Result<()>) {
        let Err(error) = outcome else { return };
        if self.gone_by.is_some() {
            self.undone.push(error);
        } else {
            tracing::warn!(%error, "the partition's next owner will repeat some work");
        }
    }

    fn outcome(&mut self) -> Result<()> {
        self.lose();
        let (count, group) = (self.undone.len(), &self.settings.group.group);
        let Some(first) = self.undone.first() else { return Ok(()) };
        let what = format!("group `{group}` will repeat work on {count} of its partitions");
        Err(first.clone().context(what))
    }

    fn announce(
        &self,
        gained: Vec<TopicPartition>,
        revoked: Vec<TopicPartition>,
        lost: Vec<TopicPartition>,
    ) {
        if !(gained.is_empty() && revoked.is_empty() && lost.is_empty()) {
            let group = self.settings.group.group.to_string();
            self.hub.context.stats().emit(Event::AssignmentChanged {
                group,
                gained,
                revoked,
                lost,
            });
        }
    }
}

/// If the client's runtime ends first, handles on another one must not wait for ever.
impl Drop for Steward {
    fn drop(&mut self) {
        self.hub.finish(Err(runtime::shut_down()));
        self.lose();
    }
}
