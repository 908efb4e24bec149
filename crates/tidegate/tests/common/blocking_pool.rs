//! A runtime whose blocking pool a test can hold up, and with it all heavy compression.

use std::sync::mpsc;
use std::time::Duration;

/// Runs `test` on the real clock, with one thread in the blocking pool.
pub(crate) fn with_one_thread(test: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().max_blocking_threads(1).build().unwrap();
    runtime.block_on(async {
        tokio::time::timeout(Duration::from_secs(60), test).await.expect("the test hung");
    });
}

/// Takes that thread until what it returns is dropped.
pub(crate) fn occupy() -> impl Sized {
    let (release, released) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || released.recv());
    release
}
