//! Timers.

use std::collections::BTreeSet;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

/// At most one deadline for each key, earliest first.
#[derive(Debug)]
pub(super) struct Deadlines<K> {
    by_time: BTreeSet<(Instant, K)>,
    by_key: FxHashMap<K, Instant>,
}

impl<K> Default for Deadlines<K> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), by_key: FxHashMap::default() }
    }
}

impl<K: Copy + Ord + Hash> Deadlines<K> {
    pub(super) fn set(&mut self, key: K, deadline: Option<Instant>) {
        let previous = match deadline {
            Some(at) => self.by_key.insert(key, at),
            None => self.by_key.remove(&key),
        };
        if previous != deadline {
            if let Some(at) = previous {
                self.by_time.remove(&(at, key));
            }
            self.by_time.extend(deadline.map(|at| (at, key)));
        }
    }

    pub(super) fn next(&self) -> Option<Instant> {
        self.by_time.first().map(|&(at, _)| at)
    }

    /// Removes a key whose time has come.
    pub(super) fn pop(&mut self, now: Instant) -> Option<K> {
        let &(_, key) = self.by_time.first().filter(|&&(at, _)| at <= now)?;
        self.set(key, None);
        Some(key)
    }
}
