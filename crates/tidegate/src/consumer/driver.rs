//! The task behind a consumer, and the only code that talks to the group and adds partitions to the fetcher.
//!
//! It is woken by the group, by timers and by changes of state, never by a record.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::bounds::Bounds;
use super::machine::{Action, ConsumerMachine, Visit};
use super::shared::{Check, DriverMessage, Shared, SharedPartition};
use super::stats::ConsumerStats;
use super::stream::PartitionStream;
use crate::client::ShutdownGuard;
use crate::fetch::{Fetcher, PartitionSource, SourceControl};
use crate::group::{Group, GroupEvent};
use crate::machine::Machine;
use crate::position::{Position, Start};
use crate::stats::InputWait;
use crate::time::{Timer, after};
use crate::topic::TopicPartition;
use crate::{log, runtime};

pub(super) struct Driver {
    pub(super) machine: ConsumerMachine,
    pub(super) shared: Arc<Shared>,
    pub(super) group: Group,
    pub(super) fetcher: Fetcher,
    pub(super) bounds: Bounds,
    pub(super) ack_window: usize,
    pub(super) partitions: BTreeMap<TopicPartition, OwnedPartition>,
    pub(super) stats: Arc<ConsumerStats>,
}

pub(super) struct OwnedPartition {
    shared: Arc<SharedPartition>,
    control: SourceControl,
    /// Until the first offer. It fetches nothing, and shows the partition in the statistics.
    source: Option<Box<PartitionSource>>,
}

impl Driver {
    pub(super) async fn run(
        mut self,
        mut messages: mpsc::UnboundedReceiver<DriverMessage>,
        guard: ShutdownGuard,
    ) {
        let mut stop = pin!(guard.ending().fuse());
        let mut timer = Timer::new();
        loop {
            let deadline = self.run_actions();
            if let Some(outcome) = self.machine.outcome() {
                guard.finish(outcome);
                return;
            }
            tokio::select! {
                // The group goes first, so that nothing is committed or released while it has an event waiting.
                biased;
                event = self.group.next() => self.on_group_event(event),
                deadline = &mut stop => self.machine.close(Ok(()), deadline, Instant::now()),
                () = timer.until(deadline) => {}
                Some(message) = messages.recv() => self.on_message(message, Instant::now()),
            }
        }
    }

    fn on_group_event(&mut self, mut event: GroupEvent) {
        if let GroupEvent::OffsetFetched(partition, committed) = &mut event {
            committed.take_if(|_| self.bounds.replayed.contains(partition.topic()));
        }
        let ends_streams = matches!(event, GroupEvent::Revoked(_) | GroupEvent::Lost);
        self.machine.on_group_event(event, Instant::now());
        if ends_streams {
            self.shared.set_reassigning(true);
            self.run_actions();
            self.shared.set_reassigning(false);
        }
    }

    fn on_message(&mut self, message: DriverMessage, now: Instant) {
        match message {
            DriverMessage::Review(partition) => {
                self.machine.request_visit(partition, Visit::Review)
            }
            DriverMessage::Progress => self.machine.on_progress(now),
            DriverMessage::Rejoin(partition) => {
                // The member may have a new id by now, or be on its way out.
                let is_running = self.shared.outcome().is_none();
                if is_running && self.shared.member.has_unanswered_commit(&partition) {
                    self.group.rejoin_as_new_member(now);
                }
            }
            DriverMessage::Subscribe(subscription, done) => {
                if self.shared.outcome().is_none() {
                    let new = subscription.metadata(&self.shared.context.cluster().metadata(), []);
                    self.bounds.subscribe(&new, |topic| self.group.subscribes_to(topic));
                    self.group.subscribe(*subscription);
                    _ = done.send(());
                }
            }
            DriverMessage::HandlesDropped => {
                self.machine.close(
                    Ok(()),
                    after(now, self.shared.context.config().close_timeout),
                    now,
                );
            }
        }
    }

    /// Does all that the machine asks, and gives its next deadline.
    fn run_actions(&mut self) -> Option<Instant> {
        let now = Instant::now();
        while let Some(action) = self.machine.poll(now) {
            self.act(action, now);
            self.machine.take_effects().run();
        }
        self.machine.deadline(now)
    }

    fn act(&mut self, action: Action, now: Instant) {
        match action {
            Action::Assign(partition) => self.assign(partition),
            Action::Visit(partition, visit) => {
                let Some(owned) = self.partitions.get(&partition) else { return };
                let check = match visit {
                    Visit::Review | Visit::CommitAnswered(_) => Check::Oldest,
                    _ => Check::All,
                };
                owned
                    .shared
                    .update_after(check, |assignment| self.machine.visit(assignment, visit, now));
            }
            Action::StartCommitRound => {
                for partition in self.shared.take_progressed() {
                    self.machine.request_visit(partition, Visit::CommitRound);
                }
            }
            Action::Offer(partition, position) => self.offer(&partition, position),
            Action::StopFetching(partition) => {
                tracing::debug!(target: log::CONSUMER, %partition, "handing out no more records");
                self.shared.withdraw_offer(&partition);
                if let Some(owned) = self.partitions.get(&partition) {
                    owned.control.end();
                }
            }
            Action::Commit(partition, commit) => self.group.commit(partition, commit),
            Action::Release(partition) => {
                self.stats.remove(&partition);
                if let Some(owned) = self.partitions.remove(&partition) {
                    // The check drops the deliveries behind Acks that are now void.
                    let committed = owned
                        .shared
                        .update_after(Check::All, |assignment| assignment.committed())
                        .map(Position::offset);
                    let ending = owned.shared.lease.ending();
                    tracing::debug!(target: log::CONSUMER, %partition, ?ending, committed, "gave up a partition");
                }
                self.group.release(&partition, now);
            }
            Action::SetGroupStable(is_stable) => self.shared.set_group_stable(is_stable),
            Action::CheckStalls => {
                let is_stalled = |owned: &&OwnedPartition| {
                    owned.shared.update(|assignment| assignment.is_reading())
                        && owned.control.is_stalled()
                };
                if let Some(owned) = self.partitions.values().find(is_stalled) {
                    self.machine.on_stall(owned.shared.partition.clone(), now);
                }
            }
            Action::Report(error) => self.shared.report(error),
            Action::EndReceives(outcome) => self.shared.end_receives(outcome),
            Action::Leave { for_good } => self.group.leave(for_good),
            Action::Emit(event) => self.shared.context.stats().emit(event),
        }
    }

    fn assign(&mut self, partition: TopicPartition) {
        let shared =
            Arc::new(SharedPartition::new(partition.clone(), &self.shared, self.ack_window));
        let source = add_source(&self.fetcher, &self.bounds, &shared);
        let control = source.control();
        control.set_wait_reason(Some(InputWait::Rebalance));
        self.stats.insert(&shared);
        self.shared.announce_offer(partition.clone());
        self.partitions.insert(partition, OwnedPartition { shared, control, source: Some(source) });
    }

    fn offer(&mut self, partition: &TopicPartition, position: Option<Position>) {
        let Some(owned) = self.partitions.get_mut(partition) else { return };
        let first_run = || self.bounds.start(partition, &self.shared.context.cluster().metadata());
        let start = position.map_or_else(first_run, Start::At);
        tracing::debug!(target: log::CONSUMER, %partition, ?start, "offering a partition");
        let mut source = owned
            .source
            .take()
            .unwrap_or_else(|| add_source(&self.fetcher, &self.bounds, &owned.shared));
        source.seek(start);
        owned.control = source.control();
        // Ending the last wait restarts the clock for a stall, which the next is until the stream is opened.
        owned.control.set_wait_reason(None);
        owned.control.set_wait_reason(Some(InputWait::Application));
        self.shared.offer(PartitionStream::new(source, Arc::clone(&owned.shared)));
    }
}

fn add_source(
    fetcher: &Fetcher,
    bounds: &Bounds,
    shared: &SharedPartition,
) -> Box<PartitionSource> {
    let end = bounds.end(&shared.partition, &shared.consumer.context.cluster().metadata());
    Box::new(fetcher.add(shared.partition.clone(), end))
}

/// If the client's runtime ends first, handles on another one must not wait for ever.
impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.end_receives(Err(runtime::shut_down()));
        if self.machine.outcome().is_none() {
            self.machine.abort();
            self.run_actions();
            if let Some(Err(error)) = self.machine.outcome() {
                tracing::warn!(target: log::CONSUMER, %error, "the runtime ended under the consumer");
            }
        }
    }
}
