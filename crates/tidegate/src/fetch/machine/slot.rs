//! What the machine knows of one partition.

use std::task::Waker;

use tidegate_wire::protocol::Uuid;
use tokio::time::Instant;

use super::fault::Fault;
use super::lines::{Lane, Place, Turn};
use super::memory::Claim;
use super::queue::Queue;
use super::report::Watch;
use super::search::{self, Search};
use crate::position::{End, Position};
use crate::topic::{BrokerId, TopicPartition};

#[derive(Debug)]
pub(super) struct Slot {
    pub(super) partition: TopicPartition,
    pub(super) route: Route,
    pub(super) place: Option<Place>,
    pub(super) turn: Turn,
    /// Retriable failures in a row.
    pub(super) failures: u32,

    /// Whether it may be fetched.
    pub(super) open: bool,
    /// The start, while it is being looked up.
    pub(super) start: Option<Search>,
    /// What that came to.
    began: Option<Position>,
    pub(super) until: Option<Search>,
    /// Whether the end is an offset that the log has never been seen to reach.
    until_is_ahead: bool,
    /// Present once the start is known.
    pub(super) queue: Option<Queue>,
    /// Surfaces once the queue has been read.
    pub(super) fault: Option<Fault>,
    /// The last stable offset when reading committed records, and else the high watermark.
    pub(super) log_end: Option<i64>,
    pub(super) log_end_is_stale: bool,

    pub(super) demand: Demand,
    /// Reached the high watermark, and has not been read down to the low one.
    pub(super) full: bool,
    /// The likely size of the next batch.
    pub(super) batch_size: usize,
    /// How many bytes the next or present request asks for.
    pub(super) credit: usize,
    /// What the totals count for this partition.
    pub(super) claim: Claim,
    /// When it was last read, or else a time ahead while a receive is on its way to the data.
    pub(super) evictable_from: Instant,
    pub(super) waker: Option<Waker>,
    pub(super) watch: Watch,
}

#[derive(Debug, Default)]
pub(super) struct Route {
    pub(super) topic_id: Uuid,
    pub(super) leader: Option<BrokerId>,
    pub(super) epoch: Option<i32>,
    /// The nearer replica that the leader named, and when to ask the leader again.
    pub(super) replica: Option<(BrokerId, Instant)>,
    /// The leader epoch in which the position was last found to be in the log.
    pub(super) validated_in: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Demand {
    /// Its prefetch was evicted. Fetching it again before it is read would only evict another's.
    Cold,
    /// Prefetched as far as memory allows.
    Ahead,
    /// A receive is waiting, so memory is made for it.
    Waiting,
}

impl Slot {
    pub(super) fn new(
        partition: TopicPartition,
        until: Option<End>,
        turn: Turn,
        watch: Watch,
        now: Instant,
    ) -> Self {
        Self {
            partition,
            route: Route::default(),
            place: None,
            turn,
            failures: 0,
            open: false,
            start: None,
            began: None,
            until: until.map(Search::from),
            until_is_ahead: matches!(until, Some(End::At(_))),
            queue: None,
            fault: None,
            log_end: None,
            log_end_is_stale: false,
            demand: Demand::Ahead,
            full: false,
            batch_size: 0,
            credit: 0,
            claim: Claim::default(),
            evictable_from: now,
            waker: None,
            watch,
        }
    }

    /// The line that the partition belongs in when it is in no request and not backing off.
    pub(super) fn next_place(&self) -> Option<Place> {
        let leader = self.route.leader?;
        if self.fault.is_none() && self.search().is_some() {
            Some(Place::Listed(leader, Lane::Offsets))
        } else if self.epoch_to_validate().is_some() {
            Some(Place::Listed(leader, Lane::Epochs))
        } else if self.wants_data() && !self.must_wait_for_room() {
            self.fetch_line()
        } else if self.log_end_is_stale {
            Some(Place::Listed(leader, Lane::Offsets))
        } else {
            self.wants_data().then_some(Place::Room)
        }
    }

    pub(super) fn fetch_line(&self) -> Option<Place> {
        let broker = self.route.replica.map(|(replica, _)| replica).or(self.route.leader)?;
        Some(Place::Listed(broker, Lane::Main))
    }

    /// A partition with nothing buffered and nothing to fetch costs no memory until data comes.
    fn must_wait_for_room(&self) -> bool {
        let has_room = matches!(self.place, Some(Place::Listed(_, Lane::Main)));
        !(has_room || self.demand == Demand::Waiting || self.is_caught_up())
    }

    pub(super) fn wants_data(&self) -> bool {
        self.can_advance() && !self.full && self.demand != Demand::Cold
    }

    fn can_advance(&self) -> bool {
        self.open && self.fault.is_none() && self.queue.is_some() && !self.is_fetched_to_the_end()
    }

    /// The look-up still to be done. The end comes first, so that it is never before the start.
    fn search(&self) -> Option<Search> {
        self.until.filter(|until| until.found().is_none()).or(self.start)
    }

    pub(super) fn is_located(&self) -> bool {
        self.search().is_none()
    }

    /// The timestamp to put to ListOffsets: for a look-up, or else to refresh the lag.
    pub(super) fn question(&self) -> i64 {
        self.search().and_then(Search::question).unwrap_or(search::LATEST)
    }

    /// Takes the answer to [`question`](Self::question). False if it is of no use.
    pub(super) fn answer(&mut self, offset: i64) -> bool {
        if self.question() == search::LATEST && offset >= 0 {
            self.saw_log_end(offset);
        }
        let Some(search) = self.search() else { return offset >= 0 };
        let Some(next) = search.answered(offset) else { return false };
        if self.until == Some(search) {
            self.until = Some(next);
        } else {
            self.start_from(next);
        }
        true
    }

    pub(super) fn start_from(&mut self, start: Search) {
        self.began = start.found();
        self.queue = self.began.map(Queue::at);
        self.start = self.queue.is_none().then_some(start);
    }

    pub(super) fn saw_log_end(&mut self, offset: i64) {
        self.until_is_ahead &=
            self.until.and_then(Search::found).is_some_and(|end| offset < end.offset());
        self.log_end = Some(offset);
        self.log_end_is_stale = false;
    }

    /// The epoch of the last record fetched, if a leader of another epoch must vouch for it.
    pub(super) fn epoch_to_validate(&self) -> Option<i32> {
        let (fetched, current) = (self.fetched()?.leader_epoch()?, self.route.epoch?);
        let vouched = fetched == current || self.route.validated_in == Some(current);
        (self.can_advance() && !vouched).then_some(fetched)
    }

    pub(super) fn fetched(&self) -> Option<Position> {
        self.queue.as_ref().map(Queue::fetched)
    }

    /// What follows everything lent so far.
    pub(super) fn position(&self) -> Option<Position> {
        self.queue.as_ref().map(|queue| self.within_end(queue.read()))
    }

    pub(super) fn within_end(&self, position: Position) -> Position {
        match self.end() {
            Some(end) if end.offset() < position.offset() => end,
            _ => position,
        }
    }

    /// Never before the start, or reaching it would move the position back.
    fn end(&self) -> Option<Position> {
        let until = self.until?.found()?;
        Some(self.began.filter(|began| began.offset() > until.offset()).unwrap_or(until))
    }

    /// The log was cut at `offset`, so an end among the lost records might never be reached again.
    pub(super) fn cut_end(&mut self, offset: i64) {
        let beyond = self.until.and_then(Search::found).is_some_and(|end| end.offset() > offset);
        if beyond && !self.until_is_ahead {
            self.until = Some(Search::Found(Position::new(offset)));
        }
    }

    fn has_reached_end(&self, position: Option<Position>) -> bool {
        self.end().zip(position).is_some_and(|(end, position)| position.offset() >= end.offset())
    }

    fn is_fetched_to_the_end(&self) -> bool {
        self.has_reached_end(self.fetched())
    }

    pub(super) fn is_read_to_the_end(&self) -> bool {
        self.has_reached_end(self.position())
    }

    /// Whether the broker has more, for all that is known.
    pub(super) fn is_behind(&self) -> bool {
        let at_log_end =
            self.log_end.zip(self.fetched()).is_some_and(|(end, at)| at.offset() >= end);
        !(at_log_end || self.is_fetched_to_the_end())
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.unread() == 0 && !self.is_behind()
    }

    pub(super) fn unread(&self) -> usize {
        self.queue.as_ref().map_or(0, Queue::unread)
    }

    pub(super) fn held(&self) -> usize {
        self.queue.as_ref().map_or(0, Queue::held)
    }

    /// Drops what is buffered. A fault that lay behind it is met again when that is refetched.
    pub(super) fn drop_prefetch(&mut self) {
        let Some(queue) = &mut self.queue else { return };
        if queue.unread() > 0 && !matches!(self.fault, Some(Fault::Recreated)) {
            self.fault = None;
        }
        queue.clear();
        self.full = false;
    }
}
