//! The account of one assignment of one partition, shared by its stream, its Acks and the steward.
//!
//! A record costs two short locks here, one to hand it out and one to finish it, and wakes nobody.
//! A partition that is assigned again gets a new ledger, so an old Ack can never count towards it.

mod acks;
mod commits;
mod pledges;
mod stream;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

pub(super) use commits::Status;
use pledges::Claim;
pub(super) use pledges::TransactionId;
pub(super) use stream::Gate;

use super::Ending;
use super::hub::{Hub, Unread};
use super::window::{Seq, Window};
use crate::error::{Error, ErrorKind};
use crate::fetch::Progress;
use crate::group::Commit;
use crate::position::Position;
use crate::producer::Ticket;
use crate::stats::InputWait;
use crate::topic::TopicPartition;

#[derive(Debug)]
pub(super) struct Ledger {
    pub(super) partition: TopicPartition,
    pub(super) hub: Arc<Hub>,
    /// The most Acks from the oldest unfinished one on.
    capacity: usize,
    /// Has the steward tend to this partition.
    bell: Waker,
    /// Whether the stream must ask before it reads on: the assignment has ended, or something failed.
    interrupted: AtomicBool,
    state: Mutex<State>,
    status: watch::Sender<Status>,
}

#[derive(Debug, Default)]
struct State {
    window: Window,
    /// In the order in which they were attached. Only the first is watched.
    deliveries: VecDeque<(Seq, Ticket)>,
    failure: Option<Failure>,
    reader: Option<Waker>,
    /// Why the reader is waiting for the window, if it is.
    blocked: Option<InputWait>,
    handle: Handle,
    ending: Option<Ending>,
    unread: Option<Unread>,
    /// Whether the steward's next round of commits includes this partition.
    listed: bool,
    commit_now: bool,
    /// The latest revision that the group was given to commit.
    submitted: u64,
    claim: Option<Claim>,
    /// What a transaction committed, unless an Ack has been done outside one since. Passing markers
    /// is not worth a commit then, since one that arrived late would undo later transactions.
    transacted: Option<Commit>,
    /// Where the stream has yet to go back to.
    rewind: Option<Position>,
    /// Why nobody knows where the finished prefix ends, if a commit's outcome was never learned.
    doubt: Option<Error>,
    /// The oldest unfinished Ack, and when it was first seen to be so. Reading the clock for each
    /// record would cost more than all the rest.
    oldest: Option<(Seq, Instant)>,
}

#[derive(Debug)]
struct Failure {
    error: Error,
    heard: bool,
}

/// What has become of the partition's [`Partition`](super::Partition). A merge has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Handle {
    #[default]
    None,
    Held,
    Dropped,
}

/// What the steward needs to know.
#[derive(Clone, Copy, Debug)]
pub(super) struct Review {
    pub(super) settled: bool,
    pub(super) handle: Handle,
    pub(super) at_end: bool,
    pub(super) commit_now: bool,
}

impl Ledger {
    pub(super) fn new(partition: TopicPartition, hub: &Arc<Hub>, capacity: usize) -> Arc<Self> {
        Arc::new(Self {
            bell: hub.bell(partition.clone()),
            partition,
            hub: Arc::clone(hub),
            capacity,
            interrupted: AtomicBool::new(false),
            state: Mutex::new(State { unread: Some(Unread::new(hub)), ..State::default() }),
            status: watch::Sender::default(),
        })
    }

    pub(super) fn locate(&self, committed: Option<Position>) {
        self.state.lock().window.resume(committed);
        self.status.send_modify(|status| status.position = committed);
    }

    /// Readies the ledger for a new stream, and says where that starts.
    pub(super) fn reopen(&self) -> Option<Position> {
        let mut state = self.state.lock();
        state.handle = Handle::None;
        self.go_back(&mut state)
    }

    /// Readies the ledger for its stream to read what is unfinished again, and says from where.
    pub(super) fn retrace(&self) -> Option<Position> {
        let mut state = self.state.lock();
        let is_open = state.ending.is_none() && !self.hub.context.is_stopped();
        is_open.then(|| self.go_back(&mut state))?
    }

    /// What is pledged stays so, since its transaction may be committing.
    fn go_back(&self, state: &mut State) -> Option<Position> {
        let lapsed = state.window.lapsed().filter(|_| state.is_staged());
        let (finished, pledge) = (state.window.finished(), state.window.whole_pledge().or(lapsed));
        self.restart(state);
        state.window.resume(finished);
        state.window.restore(pledge);
        state.doubt.clone().into_iter().for_each(|doubt| self.fail(state, doubt));
        pledge.map(|pledge| pledge.next).or(finished)
    }

    pub(super) fn review(&self) -> Review {
        let mut state = self.state.lock();
        self.collect_oldest_deliveries(&mut state);
        Review {
            settled: state.window.is_settled(),
            handle: state.handle,
            at_end: state.unread.is_none(),
            commit_now: std::mem::take(&mut state.commit_now),
        }
    }

    /// The upkeep that is done once for each round of commits.
    pub(super) fn sweep(&self, now: Instant) {
        let mut state = self.state.lock();
        self.collect_all_deliveries(&mut state);
        state.window.trim();
        if state.deliveries.is_empty() {
            state.deliveries.shrink_to(64);
        }
        state.oldest(now);
        state.listed = false;
        if !state.deliveries.is_empty() {
            self.list(&mut state);
        }
    }

    pub(super) fn to_commit(&self) -> Option<Commit> {
        self.state.lock().to_commit()
    }

    /// Stops delivery. Only a loss can replace an earlier ending.
    pub(super) fn end(&self, ending: Ending) {
        let mut state = self.state.lock();
        let ending = state.ending.filter(|_| ending != Ending::Lost).unwrap_or(ending);
        state.ending = Some(ending);
        self.interrupt(&mut state);
        self.status.send_modify(|status| status.ending = Some(ending));
    }

    /// Stops waiting for Acks. The error tells of one that is unfinished, or of a failure that no
    /// receive has reported.
    pub(super) fn seal(&self) -> Option<Error> {
        let mut state = self.state.lock();
        self.collect_all_deliveries(&mut state);
        let oldest = state.window.oldest().filter(|_| !state.window.is_settled());
        let late = oldest.map(|(_, offset)| {
            let what = match state.window.obstacle() {
                InputWait::Output => "its output was not delivered in time",
                _ => "its Ack did not come in time",
            };
            self.unfinished(offset, what)
        });
        state.window.void();
        state.deliveries.clear();
        state.failure.take().filter(|failure| !failure.heard).map(|it| it.error).or(late)
    }

    /// After this nothing more is committed.
    pub(super) fn close(&self) {
        self.state.lock().unread = None;
        self.status.send_modify(|status| status.closed = true);
    }

    pub(super) fn progress(&self) -> Progress {
        let oldest_unfinished = self.state.lock().oldest(Instant::now());
        Progress { committed: self.committed().map(Position::offset), oldest_unfinished }
    }

    /// Voids every outstanding Ack, and clears any failure.
    fn restart(&self, state: &mut State) {
        state.window.void();
        state.deliveries.clear();
        (state.failure, state.rewind) = (None, None);
        state.unread.get_or_insert_with(|| Unread::new(&self.hub));
        self.interrupted.store(false, Ordering::Relaxed);
    }

    /// Of several failures the stream reports the earliest, which is where the commit is held.
    fn fail(&self, state: &mut State, error: Error) {
        if state.failure.as_ref().is_none_or(|known| error.offset() < known.error.offset()) {
            state.failure = Some(Failure { error, heard: false });
        }
        self.interrupt(state);
    }

    fn interrupt(&self, state: &mut State) {
        self.interrupted.store(true, Ordering::Relaxed);
        state.reader.take().into_iter().for_each(Waker::wake);
    }

    #[inline]
    fn list(&self, state: &mut State) {
        if !state.listed {
            state.listed = true;
            state.oldest(Instant::now());
            self.hub.note_progress(&self.partition);
        }
    }

    fn unfinished(&self, offset: i64, why: &str) -> Error {
        let message = format!("offset {offset} of {} is unfinished: {why}", self.partition);
        Error::new(ErrorKind::Unacknowledged, message)
            .at_partition(self.partition.clone())
            .at_offset(offset)
    }
}

impl State {
    /// Whether a transaction is committing this partition.
    fn is_staged(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.staged.is_some())
    }

    fn to_commit(&self) -> Option<Commit> {
        self.transacted.or_else(|| self.window.commit())
    }

    /// A seek overrules what a transaction committed or may have, but only once it has found its
    /// place. Until then the finished prefix may be older than that.
    #[inline]
    fn follow_seek(&mut self) {
        if !self.window.is_anchored() {
            (self.transacted, self.doubt) = (None, None);
        }
    }

    fn oldest(&mut self, now: Instant) -> Option<(i64, Instant)> {
        let (seq, offset) = self.window.oldest()?;
        self.oldest.take_if(|(known, _)| *known != seq);
        Some((offset, self.oldest.get_or_insert((seq, now)).1))
    }
}
