//! The instruments measure what they claim to, and a run that would never end fails.

use std::future::pending;
use std::hint::black_box;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use anyhow::Result;
use tokio::time::sleep;

use crate::layout::Role;
use crate::meter::{Flow, Meter, PhaseEnd};
use crate::shape::{MIB, Shape};
use crate::world::simulate;
use crate::{heap, watchdog};

/// Runs the calling test again in a process of its own, where it does `work`, and gives what that printed.
pub(crate) fn output_of(work: impl FnOnce()) -> Result<String> {
    const IS_CHILD: &str = "SWEEP_TEST_CHILD";

    if env::var_os(IS_CHILD).is_some() {
        work();
        std::process::exit(0);
    }
    let mut test = Command::new(env::current_exe()?);
    test.args(thread::current().name()).args(["--exact", "--nocapture"]).env(IS_CHILD, "1");
    Ok(String::from_utf8(test.output()?.stdout)?)
}

#[test]
fn an_allocation_stays_its_makers_wherever_it_is_freed() -> Result<()> {
    let output = output_of(|| {
        heap::start_counting();
        let clients = black_box(vec![1_u8; 3 * MIB]);
        let clusters = heap::outside(|| black_box(vec![1_u8; 5 * MIB]));
        let with_both = heap::live() / MIB;
        drop(clusters);
        let without_clusters = heap::live() / MIB;
        let _ = thread::spawn(|| heap::outside(|| drop(clients))).join();
        println!("{:?}", [with_both, without_clusters, heap::live() / MIB, heap::peak() / MIB]);
    })?;
    assert!(output.contains("[3, 3, 0, 3]"), "{output}");
    Ok(())
}

#[cfg(tokio_unstable)]
#[test]
fn a_task_that_wakes_itself_for_ever_fails_the_run() -> Result<()> {
    let output = output_of(|| {
        let _ = simulate(&Shape::PLAIN, async {
            let spinning = tokio::spawn(async {
                loop {
                    tokio::task::yield_now().await;
                }
            });
            Ok(spinning.await?)
        });
    })?;
    assert!(output.contains("a busy loop"), "{output}");
    Ok(())
}

#[test]
fn a_poll_that_never_returns_fails_the_run() -> Result<()> {
    let output = output_of(|| {
        watchdog::start(0);
        loop {
            thread::park();
        }
    })?;
    assert!(output.contains("a poll did not return"), "{output}");
    Ok(())
}

#[test]
fn a_wait_for_ever_fails_the_run() -> Result<()> {
    assert!(simulate(&Shape::PLAIN, pending::<Result<()>>()).is_err());
    let meter = Meter::new(vec![Flow::new(Role::Eager, 1)], false);
    let phase = async { Ok(meter.phase(1, Duration::from_secs(300), &|| 0).await) };
    assert_eq!(simulate(&Shape::PLAIN, phase)?, PhaseEnd::Standstill);
    Ok(())
}

#[test]
fn a_rate_hardly_depends_on_where_its_bursts_fall_in_the_window() -> Result<()> {
    // A window of 4.5 s holds five bursts or four, whose plain means differ by a fifth.
    for first_ms in [100, 700] {
        let meter = Meter::new(vec![Flow::new(Role::Eager, usize::MAX)], false);
        let window = simulate(&Shape::PLAIN, async {
            let bursts = async {
                sleep(Duration::from_millis(first_ms)).await;
                loop {
                    meter.moved(0, 1, 1000).await;
                    sleep(Duration::from_secs(1)).await;
                }
            };
            meter.open_window();
            let _ = tokio::time::timeout(Duration::from_millis(4500), bursts).await;
            Ok(meter.close_window())
        })?;
        assert!((960.0..1040.0).contains(&window.rates[0]), "{window:?}");
    }
    Ok(())
}
