//! Where a consumer's handles and its driver meet.

mod outputs;
mod partition;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{self, Poll, Waker};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

pub(super) use self::outputs::Check;
pub(super) use self::partition::SharedPartition;
use super::stream::PartitionStream;
use crate::client::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::group::{SharedGroupMetadata, Subscription};
use crate::machine::Effects;
use crate::stats::{HealthCheck, Stats, StatsSource, and_others};
use crate::topic::TopicPartition;

/// Each stands for a change of state, never for a record, so few queue.
#[derive(Debug)]
pub(super) enum DriverMessage {
    Review(TopicPartition),
    /// The first partition has made progress since the last round of commits.
    Progress,
    /// A transaction cannot commit this partition under the present member id.
    Rejoin(TopicPartition),
    /// The sender of one waits for its answer.
    Subscribe(Box<Subscription>, oneshot::Sender<()>),
    HandlesDropped,
}

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) context: Context,
    pub(super) member: SharedGroupMetadata,
    pub(super) driver: mpsc::UnboundedSender<DriverMessage>,
    /// The records that handlers are retrying for as long as it takes, each with its last error.
    pub(super) retries: Mutex<BTreeMap<(TopicPartition, i64), String>>,
    /// The partitions of the next round of commits.
    progressed: Mutex<Vec<TopicPartition>>,
    offers: Mutex<Offers>,
    /// Spares a busy merge the lock.
    has_offers: AtomicBool,
    /// How many partitions have more to read. Whoever lowers it then wakes the receiver of offers.
    unread: AtomicUsize,
}

#[derive(Debug, Default)]
struct Offers {
    streams: BTreeMap<TopicPartition, PartitionStream>,
    /// Partitions that are assigned, and will be offered once their committed offsets are known.
    announced: BTreeSet<TopicPartition>,
    /// Whether the driver is part of the way through the partitions of one event of the group.
    is_reassigning: bool,
    receiver: Option<Waker>,
    /// For the next receive only.
    error: Option<Error>,
    /// Set when the consumer has stopped or failed.
    outcome: Option<Result<()>>,
    /// Whether no more partitions are on their way. Only a consumer with an end finds that out.
    is_group_stable: bool,
}

impl Shared {
    pub(super) fn new(
        context: Context,
        member: SharedGroupMetadata,
        driver: mpsc::UnboundedSender<DriverMessage>,
    ) -> Self {
        Self {
            context,
            member,
            driver,
            retries: Mutex::default(),
            progressed: Mutex::default(),
            offers: Mutex::default(),
            has_offers: AtomicBool::new(false),
            unread: AtomicUsize::new(0),
        }
    }

    /// The next partition on offer, or the consumer's end.
    pub(super) fn poll_offer(
        &self,
        cx: &task::Context<'_>,
    ) -> Poll<Result<Option<PartitionStream>>> {
        let mut offers = self.offers.lock();
        if offers.outcome.is_some() || self.context.is_stopped() {
            return Poll::Ready(offers.outcome.clone().unwrap_or(Ok(())).map(|()| None));
        }
        if let Some(error) = offers.error.take() {
            return Poll::Ready(Err(error));
        }
        let offer = offers.streams.pop_first().map(|(_, stream)| stream);
        self.has_offers.store(!offers.streams.is_empty(), Ordering::Relaxed);
        if offer.is_some() || (offers.is_group_stable && self.unread.load(Ordering::Relaxed) == 0) {
            return Poll::Ready(Ok(offer));
        }
        register(offers, cx)
    }

    /// Resolves if the consumer fails for good.
    pub(super) fn poll_failure(&self, cx: &task::Context<'_>) -> Poll<Error> {
        let offers = self.offers.lock();
        match &offers.outcome {
            Some(Err(error)) => Poll::Ready(error.clone()),
            _ => register(offers, cx),
        }
    }

    /// Resolves when the partitions that have been taken, and have not ended, are all that the member has.
    pub(super) fn poll_settled(&self, cx: &task::Context<'_>) -> Poll<()> {
        let offers = self.offers.lock();
        if offers.outcome.is_some() || !offers.streams.is_empty() {
            drop(offers);
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if offers.is_reassigning || !offers.announced.is_empty() {
            return register(offers, cx);
        }
        Poll::Ready(())
    }

    pub(super) fn set_reassigning(&self, is_reassigning: bool) {
        self.update_offers(|offers| offers.is_reassigning = is_reassigning);
    }

    #[inline]
    pub(super) fn has_offers(&self) -> bool {
        self.has_offers.load(Ordering::Relaxed)
    }

    /// Whether some partition is assigned, and has yet to be taken.
    pub(super) fn has_untaken_partitions(&self) -> bool {
        let offers = self.offers.lock();
        !(offers.streams.is_empty() && offers.announced.is_empty())
    }

    pub(super) fn announce_offer(&self, partition: TopicPartition) {
        self.offers.lock().announced.insert(partition);
    }

    pub(super) fn offer(&self, stream: PartitionStream) {
        self.update_offers(|offers| {
            offers.announced.remove(stream.partition());
            offers.streams.insert(stream.partition().clone(), stream)
        });
    }

    pub(super) fn withdraw_offer(&self, partition: &TopicPartition) {
        self.update_offers(|offers| {
            offers.announced.remove(partition);
            offers.streams.remove(partition)
        });
    }

    pub(super) fn report(&self, error: Error) {
        self.update_offers(|offers| offers.error.replace(error));
    }

    pub(super) fn set_group_stable(&self, is_stable: bool) {
        self.update_offers(|offers| offers.is_group_stable = is_stable);
    }

    /// The first outcome stands.
    pub(super) fn end_receives(&self, outcome: Result<()>) {
        self.update_offers(|offers| {
            offers.outcome.get_or_insert(outcome);
            take(&mut offers.streams)
        });
    }

    /// Set from the moment that the consumer stops or fails, which may be before the driver has acted on that.
    pub(super) fn outcome(&self) -> Option<Result<()>> {
        self.offers.lock().outcome.clone().or(self.context.is_stopped().then_some(Ok(())))
    }

    /// What `change` returns is dropped after the lock is released, since dropping a stream wakes others.
    fn update_offers<T>(&self, change: impl FnOnce(&mut Offers) -> T) {
        let mut offers = self.offers.lock();
        let _removed = change(&mut offers);
        let has_offers = !offers.streams.is_empty() || offers.error.is_some();
        self.has_offers.store(has_offers, Ordering::Relaxed);
        let receiver = offers.receiver.take();
        drop(offers);
        if let Some(receiver) = receiver {
            receiver.wake();
        }
    }

    /// Fails if a commit of the consumer's own may yet arrive, and undo a transaction's. A broker cannot order the two,
    /// and a crash would leave nobody to repair it. So the member takes a new id, which fences the late commit.
    pub(super) fn check_no_stray_commit(&self, partition: &TopicPartition) -> Result<()> {
        if !self.member.has_unanswered_commit(partition) {
            return Ok(());
        }
        let _ = self.driver.send(DriverMessage::Rejoin(partition.clone()));
        let message = format!(
            "an earlier commit of {partition} went unanswered and could undo this one, so the consumer \
             is joining its group anew; do the work again"
        );
        Err(Error::new(ErrorKind::Revoked, message).at_partition(partition.clone()))
    }

    /// However many partitions make progress, the driver is woken once for each round of commits.
    fn on_progress(&self, partition: TopicPartition) {
        let mut progressed = self.progressed.lock();
        progressed.push(partition);
        let is_first = progressed.len() == 1;
        drop(progressed);
        if is_first {
            let _ = self.driver.send(DriverMessage::Progress);
        }
    }

    pub(super) fn take_progressed(&self) -> Vec<TopicPartition> {
        take(&mut self.progressed.lock())
    }
}

fn register<T>(mut offers: MutexGuard<'_, Offers>, cx: &task::Context<'_>) -> Poll<T> {
    let mut effects = Effects::default();
    effects.register(&mut offers.receiver, cx.waker());
    drop(offers);
    effects.run();
    Poll::Pending
}

/// Shared by the public handles. The consumer leaves its group when this is dropped.
#[derive(Debug)]
pub(super) struct HandleGuard(pub(super) Arc<Shared>);

impl Drop for HandleGuard {
    fn drop(&mut self) {
        self.0.end_receives(Ok(()));
        let _ = self.0.driver.send(DriverMessage::HandlesDropped);
    }
}

/// A consumer that has failed has no driver and no statistics, and must not pass for healthy while it is still held.
impl StatsSource for HandleGuard {
    fn report(&self, _: &mut Stats, _: Instant) {}

    fn check_health(&self, health: &mut HealthCheck, _: Instant) {
        if let Some(Err(error)) = self.0.outcome() {
            health.failed(format!("a consumer has failed: {error}"));
        }
        let retries = self.0.retries.lock();
        if let Some(((partition, offset), error)) = retries.first_key_value() {
            let others = and_others(retries.len());
            health.not_ready(format!("retrying offset {offset} of {partition}{others}: {error}"));
        }
    }
}
