//! How much more of the buffer each account may take.
//!
//! A broker that has hung looks like any other for a second, and what it holds by then cannot be taken back. So the
//! limits are such that any set of brokers may hang:
//!
//! - One fifth of the buffer is divided evenly among the brokers, as their *floors*.
//! - Three fifths are *common*. As in a switch's packet buffer, an account may grow there only while what it holds is
//!   small beside what is left.
//! - Brokers that are known to answer may hold a fifth between them, whatever the others hold. The last that
//!   answers has no other to leave room for, and may hold most of what is left.

use super::{Account, Budget, Health};

impl Budget {
    /// How many more bytes an account may take.
    pub(in crate::producer::machine) fn room(&self, account: Account, health: Health) -> usize {
        let holding = self.holding(account);
        let own = holding.total();
        let earmark = self.earmark.filter(|&(owner, _)| owner != account).map_or(0, |(_, n)| n);
        let free = (self.limit.saturating_sub(self.held)).saturating_sub(earmark);
        // The only way in for a record that is larger than any share.
        if self.held == 0 || (self.held == self.stalled && health == Health::Answering && own == 0)
        {
            return free;
        }
        let mut room = self.usual_room(account, own, earmark);
        if health == Health::Answering {
            let refill = holding.refill.min(self.common_left(earmark));
            room = room.max(refill).max(self.room_for_answering(own, earmark));
        }
        // Routing rounds these records up into many batches, without asking.
        if account == Account::Unrouted && own > 0 {
            room = room.min((self.limit / 4).saturating_sub(own));
        }
        room.min(free)
    }

    fn usual_room(&self, account: Account, own: usize, earmark: usize) -> usize {
        let floor = self.floor(account);
        let below_floor = floor.saturating_sub(own);
        let left = self.common_left(earmark);
        if own == 0 {
            return below_floor + left;
        }
        let is_only_broker = self.brokers == 1 && matches!(account, Account::Broker(_));
        // It stops at four times what is left.
        let common = match is_only_broker {
            true => left,
            false => (left - left / 5).saturating_sub(own.saturating_sub(floor) / 5),
        };
        // Once some have stalled, less is divided, which leaves enough for the rest to stall one by one.
        let even_share = match self.demand.accounts {
            0 | 1 => usize::MAX,
            accounts if self.stalled > 0 => self.fifths(3) / accounts,
            accounts => self.fifths(4) / accounts,
        };
        (below_floor + common).min(even_share.saturating_sub(own)).max(below_floor)
    }

    fn common_left(&self, earmark: usize) -> usize {
        self.fifths(3).saturating_sub(self.common).saturating_sub(earmark)
    }

    fn room_for_answering(&self, own: usize, earmark: usize) -> usize {
        let most_of_rest = self.limit.saturating_sub(self.stalled) / 4 * 3;
        let is_last = self.brokers - self.stalled_brokers <= 1;
        let total = match is_last && self.stalled_brokers > 0 {
            true => self.fifths(1).max(most_of_rest),
            false => self.fifths(1),
        };
        let left = total.saturating_sub(self.held - self.stalled).saturating_sub(earmark);
        if own == 0 {
            return left;
        }
        let mut share = total / self.demand.answering.max(1);
        // It may be the next to hang.
        if !is_last {
            share = share.min(most_of_rest);
        }
        left.min(share.saturating_sub(own))
    }

    pub(super) fn floor(&self, account: Account) -> usize {
        match account {
            Account::Broker(_) => self.broker_floor,
            // Enough to begin a new topic while the brokers of others are saturated.
            Account::Unrouted => self.limit / 64,
            Account::Stuck => 0,
        }
    }

    pub(super) fn fifths(&self, count: usize) -> usize {
        self.limit / 5 * count
    }

    /// Whether one queue may grow by `bytes`, as far as its own limit of half the buffer goes.
    pub(in crate::producer::machine) fn fits_queue(&self, held: usize, bytes: usize) -> bool {
        held == 0 || held + bytes <= self.limit / 2
    }

    /// Keeps other accounts from taking what `account` needs, provided that it holds nothing, that no other has an
    /// earmark, and that the room will come without any stalled account giving some up.
    pub(in crate::producer::machine) fn earmark(
        &mut self,
        account: Account,
        health: Health,
        bytes: usize,
    ) {
        if self.earmark.is_some() || self.holding(account).total() > 0 {
            return;
        }
        let is_answering = health == Health::Answering;
        let usual = self.floor(account) + self.fifths(3).saturating_sub(self.stalled);
        if bytes > self.limit.saturating_sub(self.stalled) {
            return;
        }
        if bytes <= usual || (is_answering && bytes <= self.fifths(1)) {
            self.earmark = Some((account, bytes));
        } else if is_answering || self.stalled == 0 {
            self.earmark = Some((account, self.limit));
        }
    }

    pub(in crate::producer::machine) fn clear_earmark(&mut self) {
        self.earmark = None;
    }
}
