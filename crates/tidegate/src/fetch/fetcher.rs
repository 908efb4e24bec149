//! The handles to one fetcher, and the lock around its machine.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::Instrument;

use super::driver::Driver;
use super::machine::{FetchMachine, StreamId};
use super::{PartitionSource, ReadAhead};
use crate::client::{Context, Role};
use crate::cluster::{Metadata, Watcher};
use crate::config::FetchSettings;
use crate::error::Result;
use crate::inbound::{Pool, Unpackers};
use crate::log;
use crate::machine::Machine;
use crate::position::End;
use crate::runtime;
use crate::stats::{self, HealthCheck, InputStats, InputWait, Stats, and_others};
use crate::topic::TopicPartition;

/// Fetches for one reader or consumer, until the last clone and [`PartitionSource`] is dropped or the
/// client stops.
#[derive(Clone, Debug)]
pub(crate) struct Fetcher(Arc<StopOnDrop>);

#[derive(Debug)]
struct StopOnDrop(Arc<Shared>);

pub(super) struct Shared {
    pub(super) context: Context,
    pub(super) settings: FetchSettings,
    pub(super) pool: Pool,
    pub(super) unpackers: Arc<Unpackers>,
    /// The sum of every [`ReadAhead`](super::ReadAhead).
    pub(super) read_ahead_bytes: AtomicUsize,
    pub(super) driver_notify: Notify,
    /// Whether the runtime dropped the driver, though nothing had asked it to stop.
    pub(super) has_lost_runtime: AtomicBool,
    /// Whether the last receive of a merge by time had no record to give, which is no fault of the application.
    pub(super) is_merge_waiting: AtomicBool,
    pub(super) watcher: Watcher,
    /// Locked for batches and replies, not for each record, and never while anything is copied or unpacked.
    machine: Mutex<FetchMachine>,
    group: Option<String>,
}

impl Fetcher {
    /// A consumer gives its `group`, and reports the [statistics](Self::stats) itself.
    pub(crate) fn spawn(
        context: &Context,
        settings: FetchSettings,
        group: Option<&str>,
    ) -> Result<Self> {
        settings.check()?;
        let shutdown_guard = context.shutdown_guard(Role::Input)?;
        let machine =
            FetchMachine::new(settings.clone(), context.config(), Rng::new(), Instant::now());
        let pool = Pool::new(settings.budget);
        let shared = Arc::new(Shared {
            context: context.clone(),
            unpackers: Arc::new(Unpackers::new(&settings, pool.clone())),
            pool,
            read_ahead_bytes: AtomicUsize::new(0),
            driver_notify: Notify::new(),
            has_lost_runtime: AtomicBool::new(false),
            is_merge_waiting: AtomicBool::new(false),
            watcher: context.cluster().watcher(),
            machine: Mutex::new(machine),
            group: group.map(str::to_owned),
            settings,
        });
        if group.is_none() {
            context.stats().register(&shared);
        }
        let span = tracing::debug_span!(target: log::FETCH, parent: None, "fetcher", group);
        context.spawn(Driver::new(Arc::clone(&shared)).run(shutdown_guard).instrument(span));
        Ok(Self(Arc::new(StopOnDrop(shared))))
    }

    /// There is a row for each source that has not ended.
    pub(crate) fn stats(&self) -> InputStats {
        self.shared().stats()
    }

    /// `busy` has the partitions that the application has work of, and so need not be reading.
    pub(crate) fn check_health(&self, health: &mut HealthCheck, busy: &BTreeSet<TopicPartition>) {
        self.shared().check_partitions(health, busy);
    }

    pub(crate) fn settings(&self) -> &FetchSettings {
        &self.shared().settings
    }

    pub(crate) fn read_ahead(&self) -> ReadAhead {
        ReadAhead::new(Arc::clone(self.shared()))
    }

    /// Adds a partition, and ends any earlier source of it. It is not fetched until it has been
    /// given a start and opened.
    pub(crate) fn add(&self, partition: TopicPartition, until: Option<End>) -> PartitionSource {
        let interest = self.shared().watcher.track(&partition.topic, false);
        let (id, shared_cursor) = self.shared().with_metadata(|machine, metadata, now| {
            machine.add(partition.clone(), until, metadata, now)
        });
        PartitionSource::new(self.clone(), id, shared_cursor, partition, interest)
    }

    /// Whether the client has stopped, or its runtime has shut down.
    pub(crate) fn is_stopped(&self) -> bool {
        self.shared().context.is_stopped() || self.check_runtime().is_err()
    }

    /// Fails if input has ended only because the runtime has shut down.
    pub(crate) fn check_runtime(&self) -> Result<()> {
        if self.shared().has_lost_runtime.load(Ordering::Acquire) {
            return Err(runtime::shut_down());
        }
        Ok(())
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
        let effects = machine.take_effects();
        let events = machine.take_events();
        let needs_poll = machine.take_needs_poll();
        drop(machine);

        for event in events {
            self.context.stats().emit(event);
        }
        effects.run();
        if needs_poll {
            self.driver_notify.notify_one();
        }
        output
    }

    /// The metadata is read under the lock, so that the machine never sees it go backwards. It is
    /// dropped outside, as it may hold an error from the application's dialer.
    pub(super) fn with_metadata<T>(
        &self,
        change: impl FnOnce(&mut FetchMachine, &Metadata, Instant) -> T,
    ) -> T {
        let (output, _metadata) = self.with(|machine, now| {
            let metadata = self.context.cluster().metadata();
            (change(machine, &metadata, now), metadata)
        });
        output
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&FetchMachine) -> T) -> T {
        read(&self.machine.lock())
    }

    fn stats(&self) -> InputStats {
        let (mut input, streams) = self.with(FetchMachine::stats);
        input.group.clone_from(&self.group);
        input.budget_used += self.read_ahead_bytes.load(Ordering::Relaxed);
        input.spare_bytes = self.pool.kept() + self.unpackers.spare_bytes();
        for (row, (_, last_error)) in input.partitions.iter_mut().zip(streams) {
            row.last_error = last_error.map(|error| error.to_string());
        }
        input
    }

    fn check_partitions(&self, health: &mut HealthCheck, busy: &BTreeSet<TopicPartition>) {
        let (is_merged, failing, mut neglected) = self.with(|machine, now| {
            (machine.is_merged(), machine.failing(now), machine.neglected(now))
        });
        if let Some((partition, error)) = failing.first() {
            let others = and_others(failing.len());
            health.not_ready(format!("{partition}{others} cannot be read: {error}"));
        }
        let is_merge_idle = busy.is_empty() && !self.is_merge_waiting.load(Ordering::Relaxed);
        neglected.retain(|it| if is_merged { is_merge_idle } else { !busy.contains(it) });
        health.stalled("has not received from", &neglected, self.settings.stall_timeout);
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").field("settings", &self.settings).finish_non_exhaustive()
    }
}

impl stats::StatsSource for Shared {
    fn report(&self, stats: &mut Stats, _: Instant) {
        let input = self.stats();
        if !self.read(FetchMachine::is_stopped) {
            stats.inputs.push(input);
        }
    }

    fn check_health(&self, health: &mut HealthCheck, _: Instant) {
        self.check_partitions(health, &BTreeSet::new());
    }
}

/// Acts on a [`PartitionSource`] from another task. Once that is gone, every call is harmless.
#[derive(Clone, Debug)]
pub(crate) struct SourceControl {
    pub(super) shared: Arc<Shared>,
    pub(super) id: StreamId,
}

impl SourceControl {
    /// Makes the source's next poll give `None`, and frees what it had prefetched.
    pub(crate) fn end(&self) {
        self.shared.with(|machine, now| machine.remove(self.id, now));
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.shared.read(|machine| !machine.contains(self.id))
    }

    /// Whether the source has had records to take, or been blocked, for the whole stall timeout.
    pub(crate) fn is_stalled(&self) -> bool {
        self.shared.with(|machine, now| machine.is_stalled(self.id, now))
    }

    /// Tells the statistics why the source is not being polled, or that it is again.
    pub(crate) fn set_wait_reason(&self, why: Option<InputWait>) {
        self.shared.with(|machine, now| machine.set_wait_reason(self.id, why, now));
    }
}
