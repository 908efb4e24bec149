//! The producer's bytes, and who may take more of them.
//!
//! As a switch shares its packet buffer, a holder may grow only while what it holds is small beside what is free.
//! One that stops draining therefore stalls with room left for the others.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::topic::BrokerId;

/// Charged for each batch on top of its buffer, so that tiny batches cannot pile up unpaid for.
pub(super) const BATCH_OVERHEAD: usize = 512;

/// A lone broker can fill four fifths of the buffer: by default, room for twenty full requests in flight.
const ACCOUNT_SHARE: usize = 4;

/// Smaller buffers come cheaply from the allocator. Larger ones it maps afresh, at a page fault for every 4 KiB.
const MIN_POOLED: usize = 32 << 10;

/// Whose share a queue's bytes count against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Account {
    Broker(BrokerId),
    /// Partitions with no leader, or that their leader refuses. They must not use up its share.
    Stuck,
    /// Records that wait for their topic's metadata.
    Unrouted,
}

/// A queue's part of the budget.
#[derive(Debug)]
pub(super) struct Holding {
    account: Account,
    bytes: usize,
}

impl Holding {
    pub(super) fn new(account: Account) -> Self {
        Self { account, bytes: 0 }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

#[derive(Debug)]
pub(super) struct Budget {
    limit: usize,
    /// Kept for accounts that drain. Free space alone shrinks toward zero as stalled holders multiply.
    reserve: usize,
    used: usize,
    peak: usize,
    accounts: FxHashMap<Account, usize>,
    /// Whether anybody may have gained room since this was last taken.
    eased: bool,
    /// Buffers for reuse, the most recent last. They give way as the budget fills.
    pool: VecDeque<Vec<u8>>,
    pooled: usize,
}

impl Budget {
    pub(super) fn new(limit: usize, batch_bytes: usize) -> Self {
        Self {
            limit,
            reserve: 2 * batch_bytes,
            used: 0,
            peak: 0,
            accounts: FxHashMap::default(),
            eased: false,
            pool: VecDeque::new(),
            pooled: 0,
        }
    }

    /// Whether `holding` may grow by `bytes`. `drains` says that its batches are being acknowledged.
    pub(super) fn allows(&self, holding: &Holding, bytes: usize, drains: bool) -> bool {
        let (free, account) = (self.free(), self.held_by(holding.account));
        let shared = free.saturating_sub(self.reserve);
        let within_share =
            bytes <= shared && holding.bytes < shared && account / ACCOUNT_SHARE < shared;
        // Half at most, because a broker that seems to drain may have hung a moment ago.
        let within_reserve = account == 0 || account + bytes <= free.min(self.reserve) / 2;
        bytes <= free && (within_share || (drains && within_reserve) || self.used == 0)
    }

    pub(super) fn charge(&mut self, holding: &mut Holding, bytes: usize) {
        holding.bytes += bytes;
        *self.accounts.entry(holding.account).or_default() += bytes;
        self.used += bytes;
        self.peak = self.peak.max(self.used);
        self.trim_pool();
    }

    pub(super) fn release(&mut self, holding: &mut Holding, bytes: usize) {
        holding.bytes -= bytes;
        *self.accounts.entry(holding.account).or_default() -= bytes;
        self.used -= bytes;
        self.eased |= bytes > 0;
        self.trim_pool();
    }

    pub(super) fn transfer(&mut self, holding: &mut Holding, account: Account) {
        if holding.account != account {
            *self.accounts.entry(holding.account).or_default() -= holding.bytes;
            *self.accounts.entry(account).or_default() += holding.bytes;
            holding.account = account;
            self.eased = true;
        }
    }

    pub(super) fn take_eased(&mut self) -> bool {
        std::mem::take(&mut self.eased)
    }

    /// What `holding` and the others of its account hold together.
    pub(super) fn load(&self, holding: &Holding) -> usize {
        self.held_by(holding.account)
    }

    pub(super) fn held_by(&self, account: Account) -> usize {
        self.accounts.get(&account).copied().unwrap_or(0)
    }

    pub(super) fn free(&self) -> usize {
        self.limit.saturating_sub(self.used)
    }

    pub(super) fn used(&self) -> usize {
        self.used
    }

    pub(super) fn peak(&self) -> usize {
        self.peak
    }

    /// A buffer of exactly this capacity, which the caller has yet to be charged for.
    pub(super) fn buffer(&mut self, capacity: usize) -> Vec<u8> {
        if capacity >= MIN_POOLED
            && let Some(at) = self.pool.iter().rposition(|buffer| buffer.capacity() == capacity)
            && let Some(buffer) = self.pool.remove(at)
        {
            self.pooled -= capacity;
            return buffer;
        }
        Vec::with_capacity(capacity)
    }

    /// Keeps a buffer that is no longer charged for.
    pub(super) fn recycle(&mut self, buffer: Vec<u8>) {
        if buffer.capacity() >= MIN_POOLED {
            self.pooled += buffer.capacity();
            self.pool.push_back(buffer);
            self.trim_pool();
        }
    }

    fn trim_pool(&mut self) {
        /// What a producer keeps once it has nothing to send, whatever its budget.
        const IDLE_POOL: usize = 8 << 20;

        let limit = if self.used == 0 { IDLE_POOL.min(self.limit) } else { self.free() };
        while self.pooled > limit
            && let Some(oldest) = self.pool.pop_front()
        {
            self.pooled -= oldest.capacity();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pool_shrinks_when_the_last_batch_ends_even_if_that_leaves_no_buffer() {
        let (mut budget, mut holding) = (Budget::new(64 << 20, 1), Holding::new(Account::Stuck));
        budget.charge(&mut holding, 100);
        (0..20).for_each(|_| budget.recycle(Vec::with_capacity(1 << 20)));
        assert_eq!(budget.pooled, 20 << 20);
        budget.release(&mut holding, 100);
        assert_eq!(budget.pooled, 8 << 20);
    }
}
