//! Counts the work that a run has done, and ends the process if a run would never end.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{panic, process, thread};

use tidegate_wire::batch::Unpacker;
use tokio::time::Instant;

use crate::heap;
use crate::verdict::{Check, Verdict};

/// Polls in which neither the clock nor a record moves. Each of 10,000 tasks may need a few.
const MAX_IDLE_POLLS: u64 = 2_000_000;
/// Real seconds, with room for an unoptimised build on a busy machine.
pub(crate) const MAX_SECONDS_IN_A_POLL: u32 = 60;
const MAX_SECONDS: u32 = 300;
const MAX_HEAP: usize = 4 << 30;

static POLLS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static NOW: Cell<Option<Instant>> = const { Cell::new(None) };
    static IDLE_POLLS: Cell<u64> = const { Cell::new(0) };
    static RECORDS: Cell<u64> = const { Cell::new(0) };
    /// The instants at which the blocking pool ran. Each holds the paused clock until the pool's
    /// thread has idled for some real milliseconds.
    static POOL_INSTANTS: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn start(max_seconds_in_a_poll: u32) {
    panic::set_hook(Box::new(|panic| give_up(&panic.to_string().replace('\n', " "))));
    thread::spawn(move || {
        let (mut last_polls, mut seconds_in_poll) = (0, 0);
        // Seconds are counted one by one, so that a process that was frozen loses only one.
        for _ in 0..MAX_SECONDS {
            thread::sleep(Duration::from_secs(1));
            seconds_in_poll = if polls() == last_polls { seconds_in_poll + 1 } else { 0 };
            last_polls = polls();
            if seconds_in_poll > max_seconds_in_a_poll {
                give_up("a poll did not return, or the runtime is deadlocked");
            }
            if heap::live() > MAX_HEAP {
                give_up("the client's heap passed 4 GiB");
            }
        }
        give_up("the run did not end");
    });
}

fn give_up(why: &str) -> ! {
    let mut verdict = Verdict::default();
    verdict.judge(Check::Ends, false, why.into());
    println!("{}", verdict.to_json());
    process::exit(1)
}

pub(crate) fn on_poll() {
    POLLS.fetch_add(1, Relaxed);
    // A poll that ends on a new allocation has yet to be counted in the peak.
    heap::peak();
    let now = Some(Instant::now());
    if NOW.replace(now) != now {
        IDLE_POLLS.set(0);
        POOL_INSTANTS.set(POOL_INSTANTS.get() + u64::from(heap::take_has_pool_run()));
    } else if IDLE_POLLS.replace(IDLE_POLLS.get() + 1) > MAX_IDLE_POLLS {
        give_up("a busy loop: tasks are polled again and again, and nothing moves");
    }
}

pub(crate) fn on_records(count: usize) {
    IDLE_POLLS.set(0);
    RECORDS.set(RECORDS.get() + count as u64);
}

pub(crate) fn polls() -> u64 {
    POLLS.load(Relaxed)
}

/// About the nanoseconds that an optimised build has taken so far. It is made of counts, so a run
/// that is cut short by it replays.
pub(crate) fn work() -> u64 {
    let (client, others) = (heap::by_client(), heap::by_others());
    (client.count + others.count) * 100
        + (client.bytes + others.bytes) / 2
        + polls() * 1000
        + Unpacker::bytes_unpacked() / 2
        + RECORDS.get() * 300
        + POOL_INSTANTS.get() * 4_000_000
}
