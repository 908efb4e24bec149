//! What a record and an idle producer must not cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use tokio::task::coop::unconstrained;

use super::*;

#[deadline::test(start_paused = true)]
async fn sending_allocates_per_batch_and_not_per_record() {
    let rig = Rig::warm(cluster(1, 4), defaults).await;
    let keys: Vec<_> = (0..50_000_u32).map(u32::to_le_bytes).collect();
    let records = || keys.iter().map(|key| Record::to("t").key(key).value(&KILOBYTE[..100]));
    let counted = allocation_counter::measure(|| {
        for record in records() {
            unconstrained(rig.producer.send(record)).now_or_never().unwrap().unwrap();
        }
        unconstrained(rig.producer.send_all(records())).now_or_never().unwrap().unwrap();
    });
    assert!(counted.count_total < 500, "{counted:?}");
}

#[test]
fn a_record_is_small_enough_to_move_without_a_call() {
    assert!(size_of::<Record<'_>>() <= 128, "{}", size_of::<Record<'_>>());
}

#[test]
fn an_idle_producer_never_wakes_its_runtime() {
    let wakes = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&wakes);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().start_paused(true).on_thread_unpark(move || {
        counter.fetch_add(1, Ordering::Relaxed);
    });
    runtime.build().unwrap().block_on(async {
        let _rig = Rig::warm(cluster(30, 300), defaults).await;
        // Timers that were armed for the last requests go off once more, and metadata is next due after a minute.
        tokio::time::sleep(secs(35)).await;
        let before = wakes.load(Ordering::Relaxed);
        tokio::time::sleep(secs(20)).await;
        let woken = wakes.load(Ordering::Relaxed) - before;
        assert!(woken <= 4, "{woken} wake-ups, of which this test's own timer takes a few");
    });
}
