//! The attribute fails what would hang, and otherwise behaves as tokio's does.

use std::error::Error;
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::sleep;

#[deadline::test(start_paused = true)]
#[should_panic(expected = "an_endless_wait_fails_on_tokios_clock did not end in 21600s on tokio's")]
async fn an_endless_wait_fails_on_tokios_clock() {
    std::future::pending::<()>().await;
}

#[deadline::test(start_paused = true, timeout = 24 * 60 * 60)]
async fn a_test_may_ask_for_more_time() {
    sleep(Duration::from_hours(23)).await;
}

#[deadline::test(start_paused = true, real_timeout = 1)]
#[should_panic(expected = "a_deadlock_fails_in_real_time did not end in 1s of real time")]
async fn a_deadlock_fails_in_real_time() {
    let (_sender, receiver) = std::sync::mpsc::channel::<()>();
    let _ = receiver.recv();
}

#[deadline::test(start_paused = true, real_timeout = 1)]
#[should_panic(expected = "a_busy_loop_fails_in_real_time did not end in 1s of real time")]
async fn a_busy_loop_fails_in_real_time() {
    loop {
        tokio::task::yield_now().await;
    }
}

#[deadline::test]
#[should_panic(expected = "returned an error")]
async fn an_error_fails_the_test() -> Result<(), Box<dyn Error>> {
    Err("no".into())
}

#[deadline::test]
#[should_panic(expected = "its own message")]
async fn a_panic_fails_the_test() {
    panic!("its own message");
}

#[deadline::test]
async fn the_default_runtime_has_one_thread() {
    assert_eq!(Handle::current().runtime_flavor(), RuntimeFlavor::CurrentThread);
}

#[deadline::test(flavor = "multi_thread", worker_threads = 3)]
async fn the_arguments_choose_the_runtime() {
    assert_eq!(Handle::current().metrics().num_workers(), 3);
}
