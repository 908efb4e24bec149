//! The one task that applies timeouts and expiry. It has no periodic tick unless something is set to
//! expire, so an idle cluster never advances a paused clock.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::{Shared, State};

pub(crate) async fn enforce_timeouts(shared: Arc<Shared>) {
    let deadlines_changed = shared.lock().deadlines_changed.clone();
    let expiration = shared.lock().settings.expiration;
    let mut next_check = expiration.next_check(Instant::now());
    loop {
        let next_timeout = shared.change(State::expire);
        if next_check.is_some_and(|at| at <= Instant::now()) {
            shared.change(State::remove_expired);
            next_check = expiration.next_check(Instant::now());
        }
        match next_timeout.into_iter().chain(next_check).min() {
            Some(next) => {
                let _ = timeout_at(next, deadlines_changed.notified()).await;
            }
            None => deadlines_changed.notified().await,
        }
    }
}

impl State {
    /// Returns the next deadline.
    fn expire(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let overdue =
            self.transactions.iter().filter(|(_, t)| t.deadline().is_some_and(|at| at <= now));
        for id in overdue.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.force_abort(&id);
        }
        let groups = self.groups.values_mut().filter_map(|group| group.expire(&self.topics));
        groups.chain(self.transactions.values().filter_map(|t| t.deadline())).min()
    }
}
