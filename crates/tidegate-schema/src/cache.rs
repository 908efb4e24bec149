//! A bounded cache in which those who miss together share one load.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::error::{Error, ErrorKind, Result};

/// Loads under way at once, each with at most one connection.
const MAX_LOADS: usize = 64;

/// How long an error that is not [passing](Error::is_passing) is given again without asking. It spares the registry a
/// request for each record of a bad run, and is short because a replica of the registry may only be behind.
const ERROR_LIFETIME: Duration = Duration::from_secs(1);

/// What an entry costs apart from its value's own weight.
const ENTRY_WEIGHT: usize = 512;

pub(crate) trait Weigh {
    /// The bytes of schema text that this was made from.
    fn weight(&self) -> usize;
}

impl<V: Weigh> Weigh for Arc<V> {
    fn weight(&self) -> usize {
        V::weight(self)
    }
}

pub(crate) struct Cache<K, V> {
    state: Arc<Mutex<State<K, V>>>,
    permits: Arc<Semaphore>,
}

struct State<K, V> {
    entries: LruCache<K, Entry<V>>,
    loads: HashMap<K, Load<V>>,
    weight: usize,
    max_weight: usize,
}

type Load<V> = Shared<BoxFuture<'static, Result<Arc<V>>>>;

enum Entry<V> {
    Value(Arc<V>),
    Error { error: Error, until: Instant },
}

enum Found<V> {
    Outcome(Result<Arc<V>>),
    Load(Load<V>),
}

impl<K, V> Cache<K, V>
where
    K: Clone + Eq + Hash + Send + 'static,
    V: Weigh + Send + Sync + 'static,
{
    pub(crate) fn new(max_weight: usize) -> Self {
        let state = State {
            entries: LruCache::new_unbounded(),
            loads: HashMap::new(),
            weight: 0,
            max_weight,
        };
        Self { state: Arc::new(Mutex::new(state)), permits: Arc::new(Semaphore::new(MAX_LOADS)) }
    }

    /// The value for `key`. What `load` makes runs as a task, so that no caller's neglect or cancellation holds up
    /// another; it must end by the deadline that it is given.
    pub(crate) async fn get_or_load<F>(
        &self,
        key: K,
        timeout: Duration,
        load: impl FnOnce(Instant) -> F,
    ) -> Result<Arc<V>>
    where
        F: Future<Output = Result<V>> + Send + 'static,
    {
        let found = self.state.lock().find(&key);
        let found = match found {
            Some(found) => found,
            None => {
                let deadline = Instant::now() + timeout;
                let permit = timeout_at(deadline, Arc::clone(&self.permits).acquire_owned()).await;
                let permit = permit.ok().and_then(Result::ok).ok_or_else(|| {
                    let message =
                        format!("the registry has not answered {MAX_LOADS} earlier requests");
                    Error::new(ErrorKind::Unavailable, message)
                })?;
                self.start(key, permit, load(deadline))
            }
        };
        match found {
            Found::Outcome(outcome) => outcome,
            Found::Load(load) => load.await,
        }
    }

    fn start(
        &self,
        key: K,
        permit: OwnedSemaphorePermit,
        load: impl Future<Output = Result<V>> + Send + 'static,
    ) -> Found<V> {
        let (sender, outcome) = tokio::sync::oneshot::channel();
        let shut_down = |_| Err(Error::new(ErrorKind::Unavailable, "the runtime has shut down"));
        let shared = outcome.map(move |outcome| outcome.unwrap_or_else(shut_down)).boxed().shared();
        {
            let mut state = self.state.lock();
            if let Some(found) = state.find(&key) {
                return found;
            }
            state.loads.insert(key.clone(), shared.clone());
        }
        let guard = LoadGuard { state: Arc::clone(&self.state), key, _permit: permit };
        tokio::spawn(async move {
            let outcome = load.await.map(Arc::new);
            guard.state.lock().insert(guard.key.clone(), &outcome);
            drop(guard);
            // Nobody may be waiting any more.
            let _ = sender.send(outcome);
        });
        Found::Load(shared)
    }
}

impl<K: Eq + Hash, V: Weigh> State<K, V> {
    fn find(&mut self, key: &K) -> Option<Found<V>> {
        match self.entries.get(key) {
            Some(Entry::Value(value)) => Some(Found::Outcome(Ok(Arc::clone(value)))),
            Some(Entry::Error { error, until }) if Instant::now() < *until => {
                Some(Found::Outcome(Err(error.clone())))
            }
            _ => self.loads.get(key).cloned().map(Found::Load),
        }
    }

    fn insert(&mut self, key: K, outcome: &Result<Arc<V>>) {
        let entry = match outcome {
            Ok(value) => Entry::Value(Arc::clone(value)),
            Err(error) if error.is_passing() => return,
            Err(error) => {
                Entry::Error { error: error.clone(), until: Instant::now() + ERROR_LIFETIME }
            }
        };
        self.weight += entry.weight();
        if let Some(replaced) = self.entries.insert(key, entry) {
            self.weight -= replaced.weight();
        }
        // The newest stays however large it is, since otherwise each of its records would load it.
        while self.weight > self.max_weight
            && self.entries.len() > 1
            && let Some((_, evicted)) = self.entries.remove_lru()
        {
            self.weight -= evicted.weight();
        }
    }
}

impl<V: Weigh> Entry<V> {
    fn weight(&self) -> usize {
        match self {
            Self::Value(value) => ENTRY_WEIGHT + value.weight(),
            Self::Error { .. } => ENTRY_WEIGHT,
        }
    }
}

/// Takes a load off the list, even if its task is dropped with its runtime.
struct LoadGuard<K: Eq + Hash, V> {
    state: Arc<Mutex<State<K, V>>>,
    key: K,
    _permit: OwnedSemaphorePermit,
}

impl<K: Eq + Hash, V> Drop for LoadGuard<K, V> {
    fn drop(&mut self) {
        self.state.lock().loads.remove(&self.key);
    }
}
