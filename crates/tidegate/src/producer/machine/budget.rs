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

#[derive(Debug)]
pub(super) struct Budget {
    limit: usize,
    /// Kept for accounts that drain. Free space alone shrinks toward zero as stalled holders multiply.
    reserve: usize,
    used: usize,
    peak: usize,
    accounts: FxHashMap<Account, usize>,
    /// Whether anybody may have gained room since this was last taken.
    room_freed: bool,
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
            room_freed: false,
            pool: VecDeque::new(),
            pooled: 0,
        }
    }

    /// Whether `usage` may grow by `bytes`. `drains` says that its batches are being acknowledged.
    pub(super) fn allows(&self, usage: &Usage, bytes: usize, drains: bool) -> bool {
        let (free, account) = (self.free(), self.held_by(usage.account));
        let shared = free.saturating_sub(self.reserve);
        let within_share =
            bytes <= shared && usage.bytes < shared && account / ACCOUNT_SHARE < shared;
        // Half at most, because a broker that seems to drain may have hung a moment ago.
        let within_reserve = account == 0 || account + bytes <= free.min(self.reserve) / 2;
        bytes <= free && (within_share || (drains && within_reserve) || self.used == 0)
    }

    pub(super) fn charge(&mut self, usage: &mut Usage, bytes: usize) {
        usage.bytes += bytes;
        *self.accounts.entry(usage.account).or_default() += bytes;
        self.used += bytes;
        self.peak = self.peak.max(self.used);
        self.trim_pool();
    }

    pub(super) fn release(&mut self, usage: &mut Usage, bytes: usize) {
        usage.bytes -= bytes;
        *self.accounts.entry(usage.account).or_default() -= bytes;
        self.used -= bytes;
        self.room_freed |= bytes > 0;
        self.trim_pool();
    }

    pub(super) fn transfer(&mut self, usage: &mut Usage, account: Account) {
        if usage.account != account {
            *self.accounts.entry(usage.account).or_default() -= usage.bytes;
            *self.accounts.entry(account).or_default() += usage.bytes;
            usage.account = account;
            self.room_freed = true;
        }
    }

    pub(super) fn take_room_freed(&mut self) -> bool {
        std::mem::take(&mut self.room_freed)
    }

    /// What `usage` and the others of its account hold together.
    pub(super) fn load(&self, usage: &Usage) -> usize {
        self.held_by(usage.account)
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
        let (mut budget, mut usage) = (Budget::new(64 << 20, 1), Usage::new(Account::Stuck));
        budget.charge(&mut usage, 100);
        for _ in 0..20 {
            budget.recycle(Vec::with_capacity(1 << 20));
        }
        assert_eq!(budget.pooled, 20 << 20);
        budget.release(&mut usage, 100);
        assert_eq!(budget.pooled, 8 << 20);
    }
}
