//! The handles to one fetcher, and the lock around its machine.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::decode::Decoders;
use super::machine::{Effects, FetchMachine, StreamId};
use super::pool::Pool;
use super::{Settings, Source, driver};
use crate::client::{Context, Role};
use crate::error::Result;
use crate::position::End;
use crate::stats::{self, InputWait, Stats};
use crate::topic::TopicPartition;

/// Fetches for one reader or consumer, until the last clone and [`Source`] is dropped or the
/// client stops.
#[derive(Clone, Debug)]
pub(crate) struct Fetcher(Arc<StopOnDrop>);

#[derive(Debug)]
struct StopOnDrop(Arc<Shared>);

pub(super) struct Shared {
    pub(super) context: Context,
    pub(super) settings: Settings,
    pub(super) pool: Pool,
    pub(super) decoders: Arc<Decoders>,
    /// The memory in batches that wait to fill.
    pub(super) pending_batch_bytes: Arc<AtomicUsize>,
    pub(super) driver_notify: Notify,
    /// Locked once for each batch and each reply, and never while anything is copied or unpacked.
    machine: Mutex<FetchMachine>,
    observers: Mutex<FxHashMap<StreamId, Observer>>,
    group: Option<String>,
}

/// How far a consumer has got with the records that it was handed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    pub(crate) committed: Option<i64>,
    /// Its offset, and when it was handed out.
    pub(crate) oldest_unfinished: Option<(i64, Instant)>,
}

type Observer = Arc<dyn Fn() -> Progress + Send + Sync>;

impl Fetcher {
    /// `group` labels the statistics.
    pub(crate) fn spawn(
        context: &Context,
        settings: Settings,
        group: Option<&str>,
    ) -> Result<Self> {
        settings.check()?;
        let shutdown_guard = context.shutdown_guard(Role::Input)?;
        let shared = Arc::new(Shared {
            context: context.clone(),
            pool: Pool::new(settings.budget),
            decoders: Arc::new(Decoders::new(&settings)),
            pending_batch_bytes: Arc::default(),
            driver_notify: Notify::new(),
            machine: Mutex::new(FetchMachine::new(
                settings.clone(),
                context.config(),
                Instant::now(),
            )),
            observers: Mutex::default(),
            group: group.map(str::to_owned),
            settings,
        });
        context.stats().register(&shared);
        context.spawn(driver::run(Arc::clone(&shared), shutdown_guard));
        Ok(Self(Arc::new(StopOnDrop(shared))))
    }

    /// Adds a partition, and ends any earlier source of it. It is not fetched until it has been
    /// given a start and opened.
    pub(crate) fn add(&self, partition: TopicPartition, until: Option<End>) -> Source {
        let cluster = self.shared().context.cluster();
        let interest = cluster.track(&partition.topic, false);
        // Read under the lock, so that it is no older than what the driver has passed on.
        let (id, shared_cursor) = self
            .shared()
            .with(|machine, now| machine.add(partition.clone(), until, &cluster.metadata(), now));
        Source::new(self.clone(), id, shared_cursor, partition, interest)
    }

    #[inline]
    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.with(FetchMachine::stop);
    }
}

impl Shared {
    /// Changes the machine, and then, with the lock released, does what it asks for.
    pub(super) fn with<T>(&self, change: impl FnOnce(&mut FetchMachine, Instant) -> T) -> T {
        let mut machine = self.machine.lock();
        let output = change(&mut machine, Instant::now());
        let Effects { wakers, events, wake_driver, refresh_metadata } =
            std::mem::take(&mut machine.effects);
        drop(machine);

        events.into_iter().for_each(|event| self.context.stats().emit(event));
        wakers.into_iter().for_each(std::task::Waker::wake);
        if refresh_metadata {
            self.context.cluster().refresh();
        }
        if wake_driver {
            self.driver_notify.notify_one();
        }
        output
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&FetchMachine) -> T) -> T {
        read(&self.machine.lock())
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").field("settings", &self.settings).finish_non_exhaustive()
    }
}

impl stats::Source for Shared {
    fn report(&self, stats: &mut Stats, _: Instant) {
        let report = self.with(|machine, now| (!machine.is_stopped()).then(|| machine.stats(now)));
        let Some((mut input, ids)) = report else { return };
        input.group.clone_from(&self.group);
        for (row, id) in input.partitions.iter_mut().zip(ids) {
            let observer = self.observers.lock().get(&id).cloned();
            let progress = observer.map(|observe| observe()).unwrap_or_default();
            row.committed = progress.committed;
            row.oldest_unfinished =
                progress.oldest_unfinished.map(|(at, since)| (at, since.elapsed()));
        }
        stats.inputs.push(input);
    }
}

/// Acts on a [`Source`] from another task. Once that is gone, every call is harmless.
#[derive(Clone, Debug)]
pub(crate) struct Control {
    pub(super) shared: Arc<Shared>,
    pub(super) id: StreamId,
}

impl Control {
    /// Makes the source's next poll give `None`, and frees what it had prefetched.
    pub(crate) fn end(&self) {
        self.shared.with(|machine, now| machine.remove(self.id, now));
        let _dropped_unlocked = self.shared.observers.lock().remove(&self.id);
    }

    /// Whether the source has had records to take, or been held, for the whole stall timeout.
    pub(crate) fn is_stalled(&self) -> bool {
        self.shared.with(|machine, now| machine.is_stalled(self.id, now))
    }

    /// Tells the statistics why the source is not being polled, or that it is again.
    pub(crate) fn hold(&self, why: Option<InputWait>) {
        self.shared.with(|machine, now| machine.set_wait_reason(self.id, why, now));
    }

    /// Has the statistics ask `progress`, which is called without any lock held.
    pub(crate) fn observe(&self, progress: Observer) {
        let mut observers = self.shared.observers.lock();
        if self.shared.read(|machine| machine.contains(self.id)) {
            observers.insert(self.id, progress);
        }
    }
}
