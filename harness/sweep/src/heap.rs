//! The client's heap, as the allocator sees it.
//!
//! An allocation is the client's unless it is made [`outside`]. It stays its maker's until it is
//! freed, on whichever thread. The counts are the process's, so a process runs one shape at a time.
//! What zstd's C code allocates for its contexts is not seen.

use std::alloc::System;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use tracking_allocator::{
    AllocationGroupId, AllocationGroupToken, AllocationRegistry, AllocationTracker, Allocator,
};

#[global_allocator]
static ALLOCATOR: Allocator<System> = Allocator::system();

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static CLIENT: Counter = Counter::new();
static OTHERS: Counter = Counter::new();
static HAS_POOL_RUN: AtomicBool = AtomicBool::new(false);

thread_local! {
    static OUTSIDE: RefCell<Option<AllocationGroupToken>> =
        RefCell::new(AllocationGroupToken::register());
    static IS_MAIN_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// All that has been allocated so far.
#[derive(Clone, Copy)]
pub(crate) struct Allocated {
    pub count: u64,
    pub bytes: u64,
}

struct Counter {
    count: AtomicU64,
    bytes: AtomicU64,
}

impl Counter {
    const fn new() -> Self {
        Self { count: AtomicU64::new(0), bytes: AtomicU64::new(0) }
    }

    fn add(&self, bytes: usize) {
        self.count.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes as u64, Relaxed);
    }

    fn get(&self) -> Allocated {
        Allocated { count: self.count.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }
}

struct Tracker;

impl AllocationTracker for Tracker {
    fn allocated(&self, _: usize, size: usize, _: usize, owner: AllocationGroupId) {
        if owner != AllocationGroupId::ROOT {
            return OTHERS.add(size);
        }
        CLIENT.add(size);
        // This allocator grows a buffer by copying it, so the newest allocation counts towards the
        // peak only at the next one, or at the end of the poll. By then the old buffer is gone.
        raise_peak(LIVE.fetch_add(size, Relaxed));
        if !IS_MAIN_THREAD.get() {
            HAS_POOL_RUN.store(true, Relaxed);
        }
    }

    fn deallocated(
        &self,
        _: usize,
        size: usize,
        _: usize,
        owner: AllocationGroupId,
        _: AllocationGroupId,
    ) {
        if owner == AllocationGroupId::ROOT {
            LIVE.fetch_sub(size, Relaxed);
        }
    }
}

pub(crate) fn start_counting() {
    IS_MAIN_THREAD.set(true);
    AllocationRegistry::set_global_tracker(Tracker).expect("counting starts once");
    AllocationRegistry::enable_tracking();
}

/// Runs code of the cluster, the network or the application.
pub(crate) fn outside<T>(work: impl FnOnce() -> T) -> T {
    OUTSIDE.with(|token| {
        // It is borrowed already if this call is within another.
        let mut token = token.try_borrow_mut().ok();
        let _guard = token.as_mut().and_then(|token| token.as_mut()).map(|token| token.enter());
        work()
    })
}

pub(crate) async fn polled_outside<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|cx| outside(|| work.as_mut().poll(cx))).await
}

pub(crate) fn live() -> usize {
    LIVE.load(Relaxed)
}

pub(crate) fn peak() -> usize {
    raise_peak(live());
    PEAK.load(Relaxed)
}

pub(crate) fn reset_peak() {
    PEAK.store(live(), Relaxed);
}

fn raise_peak(live: usize) {
    if live > PEAK.load(Relaxed) {
        PEAK.fetch_max(live, Relaxed);
    }
}

pub(crate) fn by_client() -> Allocated {
    CLIENT.get()
}

pub(crate) fn by_others() -> Allocated {
    OTHERS.get()
}

/// Whether the blocking pool has run since this was last asked.
pub(crate) fn take_has_pool_run() -> bool {
    HAS_POOL_RUN.swap(false, Relaxed)
}
