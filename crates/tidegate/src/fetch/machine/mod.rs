//! Every decision about fetching. The machine awaits nothing, locks nothing and reads no clock.
//!
//! Readers, replies, metadata and time go in. Requests come out of [`Machine::poll`], and
//! the rest out of [`Machine::effects`]. After any change to a partition, `settle` puts it in the
//! line where it belongs and brings the totals up to date.

mod fault;
mod fetching;
mod lending;
mod lines;
mod lookups;
mod memory;
mod queue;
mod report;
mod routing;
mod search;
mod session;
mod slot;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::fetch::FetchRequest;
use tidegate_wire::protocol::messages::list_offsets::ListOffsetsRequest;
use tidegate_wire::protocol::messages::offset_for_leader_epoch::OffsetForLeaderEpochRequest;
use tokio::time::Instant;

pub(super) use fault::cannot_read;
pub(super) use fetching::Fetched;
pub(super) use lending::{Ask, Next};
pub(super) use lines::Lane;
pub(super) use queue::Loan;
pub(super) use report::Cell;

use self::fault::Fault;
use self::lines::{Lines, Place};
use self::memory::Memory;
use self::routing::Tracked;
use self::session::Session;
use self::slot::Slot;
use super::Settings;
use crate::config::Config;
use crate::error::Error;
use crate::stats::Event;
use crate::time::{Backoff, after};
use crate::topic::BrokerId;

/// How long leaders are fetched from, whatever their rack, after a follower has failed repeatedly.
const SHUN_FOLLOWERS_FOR: Duration = Duration::from_secs(30);

/// Names one stay of a partition in the machine. It is never used again.
pub(super) type SlotId = u64;

#[derive(Debug)]
pub(super) struct Machine {
    settings: Settings,
    rack: String,
    /// Until then the rack is not mentioned, so that leaders serve the records themselves.
    shun_followers_until: Instant,
    backoff: Backoff,
    /// How long a topic may be missing before its readers are told.
    patience: Duration,
    request_timeout: Duration,

    slots: FxHashMap<SlotId, Slot>,
    topics: FxHashMap<Arc<str>, Tracked>,
    topic_names: FxHashMap<Uuid, Arc<str>>,
    brokers: FxHashMap<BrokerId, Broker>,
    lines: Lines,
    memory: Memory,
    /// The brokers that may have a request to send.
    due: BTreeSet<BrokerId>,
    /// The source of slot ids and turns.
    counter: u64,
    next_sweep: Instant,
    stopped: bool,
    pub(super) effects: Effects,
}

#[derive(Debug, Default)]
struct Broker {
    session: Session,
    in_flight: BTreeSet<Lane>,
    /// Whether the main fetch in flight lets the broker wait for long.
    parked: bool,
    /// Whether the session names topics by id.
    by_id: bool,
}

/// What the machine leaves for its owner to do.
#[derive(Debug, Default)]
pub(super) struct Effects {
    pub(super) wakers: Vec<Waker>,
    pub(super) events: Vec<Event>,
    /// The driver has something new to do.
    pub(super) drive: bool,
    pub(super) refresh_metadata: bool,
}

#[derive(Debug)]
pub(super) enum Request {
    Fetch { lane: Lane, request: FetchRequest, by_id: bool },
    Offsets(ListOffsetsRequest),
    Epochs(OffsetForLeaderEpochRequest),
}

impl Request {
    pub(super) fn lane(&self) -> Lane {
        match self {
            Self::Fetch { lane, .. } => *lane,
            Self::Offsets(_) => Lane::Offsets,
            Self::Epochs(_) => Lane::Epochs,
        }
    }
}

impl Machine {
    pub(super) fn new(settings: Settings, config: &Config, now: Instant) -> Self {
        Self {
            rack: config.rack.clone().unwrap_or_default(),
            shun_followers_until: now,
            backoff: config.backoff,
            patience: config.operation_timeout,
            request_timeout: config.request_timeout,
            slots: FxHashMap::default(),
            topics: FxHashMap::default(),
            topic_names: FxHashMap::default(),
            brokers: FxHashMap::default(),
            lines: Lines::default(),
            memory: Memory::new(&settings, config.max_reply_bytes),
            due: BTreeSet::new(),
            counter: 0,
            next_sweep: after(now, settings.lag_interval),
            stopped: false,
            effects: Effects::default(),
            settings,
        }
    }

    /// The requests to send, and when to [`tick`](Self::tick). `None` once stopped.
    ///
    /// Each request must be answered, or reported to [`failed`](Self::failed).
    pub(super) fn poll(&mut self, now: Instant) -> Option<(Vec<(BrokerId, Request)>, Instant)> {
        let requests = std::iter::from_fn(|| self.next_request(now)).collect();
        let retries = self.lines.next_retry().map(|(at, _)| at).into_iter();
        let deadline = retries.chain(self.memory.evict_at).fold(self.next_sweep, Instant::min);
        (!self.stopped).then_some((requests, deadline))
    }

    fn next_request(&mut self, now: Instant) -> Option<(BrokerId, Request)> {
        while let Some(&broker) = self.due.first() {
            let request =
                self.lookup_request(broker, now).or_else(|| self.fetch_request(broker, now));
            if let Some(request) = request {
                return Some((broker, request));
            }
            self.due.remove(&broker);
        }
        None
    }

    /// A request as a whole has failed.
    pub(super) fn failed(&mut self, broker: BrokerId, lane: Lane, error: &Error, now: Instant) {
        if lane == Lane::Main {
            self.broker(broker).session.restart();
        }
        self.fail_all(broker, lane, error, now);
        self.finish_request(broker, lane, now);
    }

    /// Ends the back-offs that are over, and says whether it also did the periodic work.
    pub(super) fn tick(&mut self, now: Instant) -> bool {
        while let Some((_, id)) = self.lines.next_retry().filter(|&(at, _)| at <= now) {
            self.withdraw(id, now);
        }
        self.memory.recheck |= self.memory.evict_at.take_if(|at| *at <= now).is_some();
        let sweep = self.next_sweep <= now;
        if sweep {
            self.next_sweep = after(now, self.settings.lag_interval);
            self.sweep(now);
        }
        self.share_out(now);
        sweep
    }

    /// Ends every partition, and any that is added later.
    pub(super) fn stop(&mut self, now: Instant) {
        self.effects.drive |= !std::mem::replace(&mut self.stopped, true);
        for id in self.slots.keys().copied().collect::<Vec<_>>() {
            self.remove(id, now);
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// The requests that close the fetch sessions, each with a lane that is free to carry it.
    pub(super) fn farewells(&self) -> Vec<(BrokerId, Lane, FetchRequest)> {
        let farewell = |(&id, broker): (&BrokerId, &Broker)| {
            let lane = if broker.in_flight.contains(&Lane::Main) { Lane::Side } else { Lane::Main };
            Some((id, lane, broker.session.farewell()?))
        };
        self.brokers.iter().filter_map(farewell).collect()
    }

    fn broker(&mut self, id: BrokerId) -> &mut Broker {
        self.brokers.entry(id).or_default()
    }

    fn begin_request(&mut self, broker: BrokerId, lane: Lane, ids: &[SlotId], now: Instant) {
        self.broker(broker).in_flight.insert(lane);
        for &id in ids {
            self.put(id, Some(Place::Sent(broker, lane)), now);
        }
    }

    fn finish_request(&mut self, broker: BrokerId, lane: Lane, now: Instant) {
        self.broker(broker).in_flight.remove(&lane);
        self.memory.landed(broker, lane);
        self.due.insert(broker);
        self.share_out(now);
    }

    /// Fails every partition that is still in the request.
    fn fail_all(&mut self, broker: BrokerId, lane: Lane, error: &Error, now: Instant) {
        for id in self.lines.all(Place::Sent(broker, lane)) {
            self.fail(id, error.clone().at_broker(broker), now);
        }
    }

    /// Has the partition try again later, at its leader, or else stops it with `error`.
    fn fail(&mut self, id: SlotId, error: Error, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let only_lag =
            matches!(slot.place, Some(Place::Sent(_, Lane::Offsets))) && slot.is_located();
        slot.log_end_is_stale = false;
        slot.watch.last_error = Some(error.clone());
        self.effects.refresh_metadata |= error.is_retriable();
        if only_lag {
            self.withdraw(id, now);
        } else if error.is_retriable() {
            // A leader goes on naming a follower that is in sync, even if this client cannot reach it.
            if slot.route.replica.take().is_some() && slot.failures > 0 {
                self.shun_followers_until = after(now, SHUN_FOLLOWERS_FOR);
            }
            slot.failures = slot.failures.saturating_add(1);
            // Without jitter, so that partitions which failed together share their next request.
            let factor = 2u32.saturating_pow(slot.failures - 1);
            let delay = self.backoff.min.saturating_mul(factor).min(self.backoff.max);
            self.put(id, Some(Place::Until(after(now, delay))), now);
        } else {
            self.halt(id, Fault::Failed(error), now);
        }
    }

    fn halt(&mut self, id: SlotId, fault: Fault, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        slot.fault = Some(fault);
        self.withdraw(id, now);
        self.wake(id);
    }

    fn wake(&mut self, id: SlotId) {
        self.effects.wakers.extend(self.slots.get_mut(&id).and_then(|slot| slot.waker.take()));
    }

    /// Takes the partition out of its request or back-off, so that a late reply is ignored.
    fn withdraw(&mut self, id: SlotId, now: Instant) {
        let place = self.slots.get(&id).and_then(Slot::next_place);
        self.put(id, place, now);
    }

    /// Reconsiders the partition's place, unless it is in a request or backing off.
    fn settle(&mut self, id: SlotId, now: Instant) {
        let Some(slot) = self.slots.get(&id) else { return };
        let place = match (slot.place, slot.next_place()) {
            // Data does not wait for a refresh of the lag.
            (Some(Place::Sent(_, Lane::Offsets)), next @ Some(Place::Listed(_, Lane::Main))) => {
                next
            }
            (held @ Some(Place::Sent(..) | Place::Until(_)), _) => held,
            (_, next) => next,
        };
        self.put(id, place, now);
    }

    /// The only way in which a partition changes lines.
    fn put(&mut self, id: SlotId, place: Option<Place>, now: Instant) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let starving = place == Some(Place::Room) && self.memory.starved && slot.unread() == 0;
        let place = if starving { slot.fetch_line() } else { place };
        let old = std::mem::replace(&mut slot.place, place);
        if old != place {
            slot.watch.gated = false;
            if let Some(old) = old {
                self.lines.leave(old, slot.turn, id);
            }
            if let Some(Place::Sent(broker, Lane::Main)) = old {
                let session = &mut self.brokers.entry(broker).or_default().session;
                session.leave(slot.partition.clone(), slot.route.topic_id);
            }
            if let Some(new) = place {
                self.lines.join(new, slot.turn, id);
            }
            if let Some(Place::Listed(broker, _)) = place {
                slot.credit = self.memory.credit(slot);
                self.effects.drive |= self.due.insert(broker);
            }
        }
        self.memory.account(id, slot);
        slot.note_wait(now);
    }

    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}

/// Groups neighbours of one topic, keeping their order. A topic may thus come up more than once.
fn by_topic<'a, P, T>(
    slots: impl Iterator<Item = &'a Slot>,
    partition: impl Fn(&Slot) -> P,
    topic: impl Fn(&Slot, Vec<P>) -> T,
) -> Vec<T> {
    let slots: Vec<&Slot> = slots.collect();
    let runs = slots.chunk_by(|a, b| a.partition.topic == b.partition.topic);
    runs.map(|run| topic(run[0], run.iter().map(|slot| partition(slot)).collect())).collect()
}
