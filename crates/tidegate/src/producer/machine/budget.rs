//! The producer's bytes: what each account uses, and what is reserved for its senders.

mod shares;

use rustc_hash::FxHashMap;

use super::pool::BufferPool;
use crate::topic::BrokerId;

/// Charged for each batch on top of its buffer, so that tiny batches cannot pile up unpaid for.
pub(super) const BATCH_OVERHEAD: usize = 512;

/// What a producer keeps for reuse once it has nothing to send, whatever its budget.
const IDLE_POOL: usize = 8 << 20;

/// An account whose share has shrunk may take back this small a part of what it releases. Were it to get nothing until
/// it is within its share, one partition's backlog would shut out the broker's others for as long as that takes.
const REFILL_SHARE: usize = 4;

/// Whose share a queue's bytes count against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Account {
    Broker(BrokerId),
    /// Topics that are missing, and partitions that have no leader or that their leader refuses. They must not use
    /// up a broker's share.
    Stuck,
    /// Records that wait for their topic's metadata.
    Unrouted,
}

/// Whether what an account takes can be expected to come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    Answering,
    /// It has not been heard from lately, and is not overdue either.
    Unknown,
    Stalled,
}

/// A queue's part of the budget.
#[derive(Debug)]
pub(super) struct Usage {
    account: Account,
    bytes: usize,
}

impl Usage {
    pub(super) fn new(account: Account) -> Self {
        Self { account, bytes: 0 }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

/// Room that is set aside for one sender.
#[derive(Debug)]
pub(super) struct Reservation {
    account: Account,
    /// Nobody can use this.
    exclusive: usize,
    /// Batches grow in steps that have little to do with turns, so any sender that has a turn may draw on this.
    shared: usize,
}

impl Reservation {
    pub(super) fn account(&self) -> Account {
        self.account
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Holding {
    used: usize,
    exclusive: usize,
    shared: usize,
    /// How much of `shared` has not been drawn.
    undrawn: usize,
    /// What it may take back of what it has released, even if it is above its share.
    refill: usize,
    is_stalled: bool,
}

impl Holding {
    fn total(&self) -> usize {
        self.used + self.exclusive + self.undrawn
    }

    fn stalled(&self) -> usize {
        if self.is_stalled { self.total() } else { 0 }
    }
}

/// How many accounts have senders that want more room.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Demand {
    pub(super) accounts: usize,
    pub(super) answering: usize,
}

#[derive(Debug)]
pub(super) struct Budget {
    limit: usize,
    /// What batches take.
    used: usize,
    peak: usize,
    /// What is used or reserved.
    held: usize,
    /// The part of `held` that is above the accounts' floors.
    common: usize,
    /// The part of `held` that belongs to stalled accounts.
    stalled: usize,
    accounts: FxHashMap<Account, Holding>,
    brokers: usize,
    stalled_brokers: usize,
    broker_floor: usize,
    pub(super) demand: Demand,
    /// What other accounts must leave free, so that small records cannot starve a large one.
    earmark: Option<(Account, usize)>,
    /// Whether anybody may have gained room since this was last taken.
    room_freed: bool,
    /// It gives way as the budget fills.
    pool: BufferPool,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        let stuck = (Account::Stuck, Holding { is_stalled: true, ..Holding::default() });
        Self {
            limit,
            used: 0,
            peak: 0,
            held: 0,
            common: 0,
            stalled: 0,
            accounts: FxHashMap::from_iter([stuck]),
            brokers: 0,
            stalled_brokers: 0,
            broker_floor: 0,
            demand: Demand::default(),
            earmark: None,
            room_freed: false,
            pool: BufferPool::default(),
        }
    }

    pub(super) fn reserve(&mut self, account: Account, exclusive: usize) -> Reservation {
        self.update(account, |holding| holding.exclusive += exclusive);
        Reservation { account, exclusive, shared: 0 }
    }

    pub(super) fn extend(&mut self, reservation: &mut Reservation, bytes: usize) {
        reservation.exclusive += bytes;
        self.update(reservation.account, |holding| holding.exclusive += bytes);
    }

    /// Lets all but `kept` bytes of a reservation be drawn, and says whether that is more than before.
    pub(super) fn unlock(&mut self, reservation: &mut Reservation, kept: usize) -> bool {
        let bytes = reservation.exclusive.saturating_sub(kept);
        if bytes > 0 {
            reservation.exclusive -= bytes;
            reservation.shared += bytes;
            self.update(reservation.account, |holding| {
                holding.exclusive -= bytes;
                holding.shared += bytes;
                holding.undrawn += bytes;
            });
        }
        bytes > 0
    }

    pub(super) fn cancel(&mut self, reservation: Reservation) {
        self.update(reservation.account, |holding| {
            holding.exclusive -= reservation.exclusive;
            holding.shared -= reservation.shared;
            holding.undrawn = holding.undrawn.min(holding.shared);
        });
        self.room_freed = true;
    }

    /// What senders that have a turn may take besides the account's [room](Self::room).
    pub(super) fn undrawn(&self, account: Account) -> usize {
        self.holding(account).undrawn
    }

    /// Frees reserved room for a charge that follows.
    pub(super) fn draw(&mut self, account: Account, bytes: usize) {
        self.update(account, |holding| holding.undrawn = holding.undrawn.saturating_sub(bytes));
    }

    pub(super) fn charge(&mut self, usage: &mut Usage, bytes: usize) {
        usage.bytes += bytes;
        self.update(usage.account, |holding| holding.used += bytes);
        self.used += bytes;
        self.peak = self.peak.max(self.used);
        self.trim_pool();
    }

    pub(super) fn release(&mut self, usage: &mut Usage, bytes: usize) {
        if bytes > 0 {
            usage.bytes -= bytes;
            self.update(usage.account, |holding| {
                holding.used -= bytes;
                holding.refill = (holding.refill + bytes / REFILL_SHARE).min(holding.used);
            });
            self.used -= bytes;
            self.room_freed = true;
            self.trim_pool();
        }
    }

    /// Says whether the account is another than before.
    pub(super) fn transfer(&mut self, usage: &mut Usage, account: Account) -> bool {
        let moves = usage.account != account;
        if moves {
            self.update(usage.account, |holding| holding.used -= usage.bytes);
            self.update(account, |holding| holding.used += usage.bytes);
            usage.account = account;
            self.room_freed = true;
        }
        moves
    }

    /// Says whether that is news.
    pub(super) fn set_stalled(&mut self, broker: BrokerId, is_stalled: bool) -> bool {
        let account = Account::Broker(broker);
        let is_news = self.holding(account).is_stalled != is_stalled;
        if is_news {
            self.update(account, |holding| holding.is_stalled = is_stalled);
            match is_stalled {
                true => self.stalled_brokers += 1,
                false => self.stalled_brokers -= 1,
            }
            self.room_freed = true;
        }
        is_news
    }

    /// Changes an account, and keeps the sums true.
    fn update(&mut self, account: Account, change: impl FnOnce(&mut Holding)) {
        let (floor, known) = (self.floor(account), self.accounts.len());
        let holding = self.accounts.entry(account).or_default();
        let before = *holding;
        change(holding);
        let growth = holding.total().saturating_sub(before.total());
        holding.refill = holding.refill.saturating_sub(growth);
        self.held = self.held - before.total() + holding.total();
        self.stalled = self.stalled - before.stalled() + holding.stalled();
        self.common -= before.total().saturating_sub(floor);
        self.common += holding.total().saturating_sub(floor);
        if self.accounts.len() > known && matches!(account, Account::Broker(_)) {
            self.on_new_broker();
        }
    }

    #[cold]
    fn on_new_broker(&mut self) {
        self.brokers += 1;
        self.broker_floor = self.fifths(1) / self.brokers;
        let above_floor = |(&account, holding): (_, &Holding)| {
            holding.total().saturating_sub(self.floor(account))
        };
        self.common = self.accounts.iter().map(above_floor).sum();
    }

    fn holding(&self, account: Account) -> Holding {
        self.accounts.get(&account).copied().unwrap_or_default()
    }

    pub(super) fn take_room_freed(&mut self) -> bool {
        std::mem::take(&mut self.room_freed)
    }

    pub(super) fn used_by(&self, account: Account) -> usize {
        self.holding(account).used
    }

    pub(super) fn has_stalled_bytes(&self) -> bool {
        self.stalled > 0
    }

    pub(super) fn free(&self) -> usize {
        self.limit.saturating_sub(self.used)
    }

    pub(super) fn used(&self) -> usize {
        self.used
    }

    #[cfg(test)]
    pub(super) fn held(&self) -> usize {
        self.held
    }

    pub(super) fn peak(&self) -> usize {
        self.peak
    }

    pub(super) fn spare_bytes(&self) -> usize {
        self.pool.bytes()
    }

    /// A buffer of exactly this capacity, which the caller has yet to be charged for.
    pub(super) fn buffer(&mut self, capacity: usize) -> Vec<u8> {
        self.pool.take(capacity)
    }

    /// Keeps a buffer that is no longer charged for.
    pub(super) fn recycle(&mut self, buffer: Vec<u8>) {
        self.pool.put(buffer);
        self.trim_pool();
    }

    fn trim_pool(&mut self) {
        // Batches take no more than this while all is well, so more would never be used.
        let usable = self.fifths(4).saturating_sub(self.used);
        self.pool.trim(if self.used == 0 { usable.min(IDLE_POOL) } else { usable });
    }
}

#[cfg(test)]
mod tests;
