//! Where a consumer's handles and its [`Steward`](super::steward::Steward) meet.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, Wake, Waker};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::lane::Lane;
use crate::client::Context;
use crate::error::{Error, Result};
use crate::group::Badge;
use crate::topic::TopicPartition;

/// A message for the steward. Each stands for a change of state, never for a record, so few queue.
#[derive(Debug)]
pub(super) enum Note {
    /// This partition needs attention now.
    Tend(TopicPartition),
    /// Some partition has made progress since the last round of commits.
    Progress,
    /// The last handle is gone.
    Abandoned,
}

#[derive(Debug)]
pub(super) struct Hub {
    pub(super) context: Context,
    pub(super) badge: Badge,
    notes: mpsc::UnboundedSender<Note>,
    progressed: Mutex<Vec<TopicPartition>>,
    desk: Mutex<Desk>,
    /// Spares a busy merge the lock.
    has_offers: AtomicBool,
    stopping: AtomicBool,
}

#[derive(Debug, Default)]
struct Desk {
    offers: BTreeMap<TopicPartition, Lane>,
    taker: Option<Waker>,
    /// Set when the consumer has stopped or failed.
    outcome: Option<Result<()>>,
    /// Owned partitions that have not reached the consumer's end.
    unread: usize,
    /// Whether no more partitions are on their way. Only a consumer with an end finds that out.
    settled: bool,
}

impl Hub {
    pub(super) fn new(
        context: Context,
        badge: Badge,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Note>) {
        let (notes, inbox) = mpsc::unbounded_channel();
        let (progressed, desk, has_offers, stopping) = Default::default();
        (Arc::new(Self { context, badge, notes, progressed, desk, has_offers, stopping }), inbox)
    }

    /// The next partition on offer, or the consumer's end.
    pub(super) fn poll_offer(&self, cx: &task::Context<'_>) -> Poll<Result<Option<Lane>>> {
        let mut desk = self.desk.lock();
        if desk.outcome.is_some() || self.context.is_stopped() {
            return Poll::Ready(desk.outcome.clone().unwrap_or(Ok(())).map(|()| None));
        }
        let offer = desk.offers.pop_first().map(|(_, lane)| lane);
        self.has_offers.store(!desk.offers.is_empty(), Ordering::Relaxed);
        if offer.is_some() || (desk.settled && desk.unread == 0) {
            return Poll::Ready(Ok(offer));
        }
        remember(&mut desk.taker, cx.waker());
        Poll::Pending
    }

    #[inline]
    pub(super) fn has_offers(&self) -> bool {
        self.has_offers.load(Ordering::Relaxed)
    }

    pub(super) fn offer(&self, lane: Lane) {
        self.tell_taker(|desk| {
            self.has_offers.store(true, Ordering::Relaxed);
            desk.offers.insert(lane.partition().clone(), lane)
        });
    }

    pub(super) fn withdraw(&self, partition: &TopicPartition) {
        self.tell_taker(|desk| {
            let withdrawn = desk.offers.remove(partition);
            self.has_offers.store(!desk.offers.is_empty(), Ordering::Relaxed);
            withdrawn
        });
    }

    pub(super) fn set_settled(&self, settled: bool) {
        self.tell_taker(|desk| desk.settled = settled);
    }

    /// The first outcome stands.
    pub(super) fn finish(&self, outcome: Result<()>) {
        self.stopping.store(true, Ordering::Relaxed);
        self.tell_taker(|desk| {
            desk.outcome.get_or_insert(outcome);
            take(&mut desk.offers)
        });
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.desk.lock().outcome.clone()?.err()
    }

    /// What `change` returns is dropped after the lock is released, since a lane's drop may take it.
    fn tell_taker<T>(&self, change: impl FnOnce(&mut Desk) -> T) {
        let mut desk = self.desk.lock();
        let (_displaced, taker) = (change(&mut desk), desk.taker.take());
        drop(desk);
        taker.into_iter().for_each(Waker::wake);
    }

    /// True from the moment that it is so, which may be before the steward has acted on it.
    pub(super) fn is_stopping(&self) -> bool {
        self.context.is_stopped() || self.stopping.load(Ordering::Relaxed)
    }

    /// However many partitions make progress, the steward is woken once for each round of commits.
    pub(super) fn note_progress(&self, partition: &TopicPartition) {
        let mut progressed = self.progressed.lock();
        progressed.push(partition.clone());
        if progressed.len() == 1 {
            let _ = self.notes.send(Note::Progress);
        }
    }

    pub(super) fn take_progressed(&self) -> Vec<TopicPartition> {
        take(&mut self.progressed.lock())
    }

    /// A waker that has the steward tend to a partition.
    pub(super) fn bell(&self, partition: TopicPartition) -> Waker {
        Arc::new(Bell { notes: self.notes.clone(), partition }).into()
    }
}

struct Bell {
    notes: mpsc::UnboundedSender<Note>,
    partition: TopicPartition,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.notes.send(Note::Tend(self.partition.clone()));
    }
}

/// Shared by the public handles. The consumer leaves its group when this is dropped.
#[derive(Debug)]
pub(super) struct Presence(Arc<Hub>);

impl Presence {
    pub(super) fn new(hub: Arc<Hub>) -> Arc<Self> {
        Arc::new(Self(hub))
    }

    #[inline]
    pub(super) fn hub(&self) -> &Hub {
        &self.0
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.stopping.store(true, Ordering::Relaxed);
        let _ = self.0.notes.send(Note::Abandoned);
    }
}

/// Keeps the consumer from ending for as long as one partition has more to read.
#[derive(Debug)]
pub(super) struct Unread(Arc<Hub>);

impl Unread {
    pub(super) fn new(hub: &Arc<Hub>) -> Self {
        hub.desk.lock().unread += 1;
        Self(Arc::clone(hub))
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.0.tell_taker(|desk| desk.unread -= 1);
    }
}

pub(super) fn remember(slot: &mut Option<Waker>, waker: &Waker) {
    match slot {
        Some(known) => known.clone_from(waker),
        None => *slot = Some(waker.clone()),
    }
}
