//! What the machine knows of one partition.

use std::task::Waker;

use tidegate_wire::protocol::Uuid;
use tokio::time::Instant;

use super::budget::Usage;
use super::buffer::FetchBuffer;
use super::drop_later;
use super::offset_lookup::{LATEST_TIMESTAMP, OffsetLookup};
use super::read_error::ReadError;
use super::remainders::Unpacking;
use super::schedule::{Rank, RequestKind, Status};
use super::shares::RecentUse;
use super::slow_storage::SlowStorage;
use super::stats::Meter;
use crate::machine::{Effects, Pacer};
use crate::position::{End, Position};
use crate::topic::{BrokerId, TopicPartition};

#[derive(Debug)]
pub(super) struct PartitionState {
    pub(super) partition: TopicPartition,
    pub(super) route: Route,
    pub(super) status: Option<Status>,
    pub(super) rank: Rank,
    /// Its rank once its fetch brings records.
    pub(super) next_rank: Rank,
    /// Counts failures in a row, and gives the time in [`Status::BackingOff`].
    pub(super) retry: Pacer,

    /// Whether it may be fetched.
    pub(super) is_open: bool,
    /// The start, while it is being looked up.
    pub(super) start: Option<OffsetLookup>,
    /// The start, once it is known.
    start_position: Option<Position>,
    /// Whether a broker has looked the position up, or answered a fetch from it.
    pub(super) is_position_in_range: bool,
    pub(super) end: Option<OffsetLookup>,
    /// Whether the end is an offset that the log has never been seen to reach.
    end_is_ahead: bool,
    /// Present once the start is known.
    pub(super) buffer: Option<FetchBuffer>,
    /// The reader gets it once the buffer has been read.
    pub(super) read_error: Option<ReadError>,
    /// The last stable offset when reading committed records, and else the high watermark.
    pub(super) log_end: Option<i64>,
    pub(super) log_end_is_stale: bool,

    pub(super) demand: Demand,
    /// How many more batches are fetched one at a time, and only when the reader asks.
    pub(super) batches_on_demand: u8,
    /// Reached the high watermark, and has not been read down to the low one.
    pub(super) is_full: bool,
    /// The likely size of the next batch.
    pub(super) batch_size: usize,
    /// How many bytes the next or present request asks for.
    pub(super) max_bytes: usize,
    pub(super) slow_storage: Option<SlowStorage>,
    pub(super) recent_use: RecentUse,
    pub(super) unpacking: Unpacking,
    /// What the budget counts for this partition.
    pub(super) usage: Usage,
    /// When it was last read, or else a time ahead while a receive is on its way to the data.
    pub(super) evictable_from: Instant,
    pub(super) records_came_at: Instant,
    /// When the reader took a batch, unless it has come back for the next.
    pub(super) batch_lent_at: Option<Instant>,
    pub(super) waker: Option<Waker>,
    pub(super) meter: Meter,
}

#[derive(Debug, Default)]
pub(super) struct Route {
    pub(super) topic_id: Uuid,
    pub(super) leader: Option<BrokerId>,
    pub(super) leader_epoch: Option<i32>,
    /// The nearer replica that the leader named, and when to ask the leader again.
    pub(super) preferred_replica: Option<(BrokerId, Instant)>,
    /// The leader epoch in which the position was last found to be in the log.
    pub(super) validated_epoch: Option<i32>,
    /// How often this leader has not known the position's epoch, which is later than its own.
    pub(super) unknown_epoch_replies: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Demand {
    /// Not fetched until its reader asks: it was evicted or sliced, so prefetching would only evict another's.
    Deferred,
    /// Prefetched as far as memory allows.
    Prefetch,
    /// A receive has been waiting since then, so memory is made for it.
    Waiting(Instant),
}

impl PartitionState {
    pub(super) fn new(
        partition: TopicPartition,
        end: Option<End>,
        rank: Rank,
        meter: Meter,
        now: Instant,
    ) -> Self {
        Self {
            partition,
            route: Route::default(),
            status: None,
            rank,
            next_rank: rank,
            retry: Pacer::default(),
            is_open: false,
            start: None,
            start_position: None,
            is_position_in_range: false,
            end: end.map(OffsetLookup::from),
            end_is_ahead: matches!(end, Some(End::At(_))),
            buffer: None,
            read_error: None,
            log_end: None,
            log_end_is_stale: false,
            demand: Demand::Prefetch,
            batches_on_demand: 0,
            is_full: false,
            batch_size: 0,
            max_bytes: 0,
            slow_storage: None,
            recent_use: RecentUse::default(),
            unpacking: Unpacking::default(),
            usage: Usage::default(),
            evictable_from: now,
            records_came_at: now,
            batch_lent_at: None,
            waker: None,
            meter,
        }
    }

    /// What the partition should wait for when it is in no request and not backing off.
    pub(super) fn next_status(&self) -> Option<Status> {
        let leader = self.route.leader?;
        if self.read_error.is_none() && self.pending_lookup().is_some() {
            Some(Status::Queued(leader, RequestKind::ListOffsets))
        } else if self.epoch_to_validate().is_some() {
            Some(Status::Queued(leader, RequestKind::OffsetForLeaderEpoch))
        } else if self.wants_data() && !self.must_wait_for_memory() {
            self.queued_for_fetch()
        } else if self.log_end_is_stale {
            Some(Status::Queued(leader, RequestKind::ListOffsets))
        } else {
            self.wants_data().then_some(Status::AwaitingMemory)
        }
    }

    pub(super) fn queued_for_fetch(&self) -> Option<Status> {
        let broker =
            self.route.preferred_replica.map(|(replica, _)| replica).or(self.route.leader)?;
        Some(Status::Queued(broker, RequestKind::Fetch))
    }

    /// A partition with nothing buffered and nothing to fetch costs no memory until data comes.
    fn must_wait_for_memory(&self) -> bool {
        let has_room = matches!(self.status, Some(Status::Queued(_, RequestKind::Fetch)));
        !(has_room || self.is_awaited() || self.is_drained())
    }

    pub(super) fn is_awaited(&self) -> bool {
        matches!(self.demand, Demand::Waiting(_))
    }

    /// Whether its reader has waited for this reply at least as long as it took over the last. It will then have
    /// finished with this one before the next can come.
    pub(super) fn outpaces_its_replies(&self, now: Instant) -> bool {
        let Demand::Waiting(since) = self.demand else { return false };
        self.recent_use.is_known() && now - since >= since - self.records_came_at
    }

    /// Whether so many bytes are little beside its usual batch, as a lone record between full batches is.
    pub(super) fn is_small_beside_batch(&self, bytes: usize) -> bool {
        bytes <= self.batch_size / 8
    }

    pub(super) fn wants_data(&self) -> bool {
        self.can_advance() && !self.is_full && self.demand != Demand::Deferred
    }

    fn can_advance(&self) -> bool {
        self.is_open
            && self.read_error.is_none()
            && self.buffer.is_some()
            && !self.is_fetched_to_the_end()
    }

    /// The look-up still to be done. The end comes first, so that it is never before the start.
    fn pending_lookup(&self) -> Option<OffsetLookup> {
        self.end.filter(|end| end.found().is_none()).or(self.start)
    }

    pub(super) fn is_located(&self) -> bool {
        self.pending_lookup().is_none()
    }

    /// The timestamp to send in ListOffsets: for a look-up, or else to refresh the lag.
    pub(super) fn lookup_timestamp(&self) -> i64 {
        self.pending_lookup().and_then(OffsetLookup::timestamp).unwrap_or(LATEST_TIMESTAMP)
    }

    /// Takes the offset that ListOffsets returned. False if it is not usable.
    pub(super) fn on_offset(&mut self, offset: i64) -> bool {
        if self.lookup_timestamp() == LATEST_TIMESTAMP && offset >= 0 {
            self.on_log_end(offset);
        }
        let Some(lookup) = self.pending_lookup() else { return offset >= 0 };
        let Some(next) = lookup.with_offset(offset) else { return false };
        if self.end == Some(lookup) {
            self.end = Some(next);
        } else {
            self.start_from(next);
            self.is_position_in_range = true;
        }
        true
    }

    pub(super) fn start_from(&mut self, start: OffsetLookup) {
        self.start_position = start.found();
        self.is_position_in_range = false;
        self.buffer = self.start_position.map(FetchBuffer::at);
        self.start = self.buffer.is_none().then_some(start);
    }

    pub(super) fn on_log_end(&mut self, offset: i64) {
        self.end_is_ahead &=
            self.end.and_then(OffsetLookup::found).is_some_and(|end| offset < end.offset());
        self.log_end = Some(offset);
        self.log_end_is_stale = false;
    }

    /// The epoch of the last record fetched, if it must be validated with a leader of another epoch.
    pub(super) fn epoch_to_validate(&self) -> Option<i32> {
        let (fetched, current) = (self.fetched()?.leader_epoch()?, self.route.leader_epoch?);
        let is_validated = fetched == current || self.route.validated_epoch == Some(current);
        (self.can_advance() && !is_validated).then_some(fetched)
    }

    pub(super) fn fetched(&self) -> Option<Position> {
        self.buffer.as_ref().map(FetchBuffer::fetched)
    }

    /// The position after everything lent so far.
    pub(super) fn position(&self) -> Option<Position> {
        self.buffer.as_ref().map(|buffer| self.within_end(buffer.read()))
    }

    pub(super) fn within_end(&self, position: Position) -> Position {
        match self.end_position() {
            Some(end) if end.offset() < position.offset() => end,
            _ => position,
        }
    }

    /// Never before the start, or reaching it would move the position back.
    pub(super) fn end_position(&self) -> Option<Position> {
        let end = self.end?.found()?;
        match self.start_position {
            Some(start) if start.offset() > end.offset() => Some(start),
            _ => Some(end),
        }
    }

    /// The log was truncated to `offset`, so an end among the lost records might never be reached.
    pub(super) fn truncate_end(&mut self, offset: i64) {
        let beyond =
            self.end.and_then(OffsetLookup::found).is_some_and(|end| end.offset() > offset);
        if beyond && !self.end_is_ahead {
            self.end = Some(OffsetLookup::Found(Position::new(offset)));
        }
    }

    /// A start beyond the end is fetched from once, as it would be without an end, in case it is beyond the log too.
    fn has_reached_end(&self, position: Option<Position>) -> bool {
        let Some(end) = self.end.and_then(OffsetLookup::found) else { return false };
        let starts_beyond = self.start_position.is_some_and(|start| start.offset() > end.offset());
        position.is_some_and(|position| position.offset() >= end.offset())
            && !(starts_beyond && self.may_be_out_of_range())
    }

    pub(super) fn is_fetched_to_the_end(&self) -> bool {
        self.has_reached_end(self.fetched())
    }

    pub(super) fn is_read_to_the_end(&self) -> bool {
        self.has_reached_end(self.position())
    }

    pub(super) fn unread(&self) -> usize {
        self.buffer.as_ref().map_or(0, FetchBuffer::unread)
    }

    pub(super) fn held(&self) -> usize {
        self.buffer.as_ref().map_or(0, FetchBuffer::held)
    }

    /// Drops what is buffered.
    pub(super) fn drop_prefetch(&mut self, effects: &mut Effects) {
        let had_records = self.unread() > 0;
        if let Some(buffer) = &mut self.buffer {
            buffer.clear();
        }
        if had_records {
            self.forget_read_error(effects);
        }
        self.is_full = false;
    }

    /// For when records before the error are to be fetched again, after which it recurs.
    pub(super) fn forget_read_error(&mut self, effects: &mut Effects) {
        if let Some(ReadError::Truncated(offset)) = self.read_error {
            self.route.validated_epoch = None;
            // It does not recur if none of the truncated records was handed out.
            if self.fetched().is_some_and(|position| position.offset() <= offset) {
                self.truncate_end(offset);
            }
        }
        drop_later(
            effects,
            self.read_error.take_if(|error| !matches!(error, ReadError::Recreated)),
        );
    }
}
