//! Runs the application's futures in the shape's order.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::task::Poll;

use anyhow::Result;
use fastrand::Rng;
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};
use tokio::task::JoinSet;

use crate::heap::outside;
use crate::shape::{Order, Shape};
use crate::watchdog;

pub(crate) type Task = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

/// The most times that a woken task goes to the back of the runtime's queue.
const MAX_DELAYS: u8 = 3;

/// Makes a task that is polled as the shape's order has it for the one with this `number`.
pub(crate) fn task(
    shape: &Shape,
    number: usize,
    work: impl Future<Output = Result<()>> + Send + 'static,
) -> Task {
    let (order, mut rng) = (shape.order, Rng::with_seed(shape.seed ^ (number as u64) << 32));
    let mut work = outside(|| Box::pin(work));
    let mut delays = 0;
    let ordered = poll_fn(move |cx| {
        watchdog::on_poll();
        if delays > 0 {
            delays -= 1;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        delays = match order {
            Order::Shuffled => rng.u8(..=MAX_DELAYS),
            Order::SomeLast if number.is_multiple_of(3) => MAX_DELAYS,
            _ => 0,
        };
        work.as_mut().poll(cx)
    });
    outside(|| Box::pin(ordered))
}

/// Runs the first `local` tasks within this future, and spawns the others if the order allows.
pub(crate) async fn run_all(
    order: Order,
    mut local: usize,
    tasks: impl Stream<Item = Result<Task>>,
) -> Result<()> {
    let mut tasks = pin!(tasks.fuse());
    let (mut here, mut spawned) = outside(|| (FuturesUnordered::new(), JoinSet::new()));
    loop {
        tokio::select! {
            biased;
            Some(task) = tasks.next() => {
                let task = task?;
                if local > 0 || order == Order::OneTask {
                    local = local.saturating_sub(1);
                    outside(|| here.push(task));
                } else {
                    outside(|| spawned.spawn(task));
                }
            }
            Some(outcome) = here.next() => outcome?,
            Some(outcome) = spawned.join_next() => outcome??,
            else => return Ok(()),
        }
    }
}

/// Runs `application` until `observer` ends, or it fails. Call this in the main future.
pub(crate) async fn observe<T>(
    shape: &Shape,
    application: Task,
    observer: impl Future<Output = T>,
) -> Result<T> {
    let failure = async {
        if shape.in_main {
            application.await?;
        } else {
            let mut spawned = JoinSet::new();
            outside(|| spawned.spawn(application));
            spawned.join_next().await.transpose()?.transpose()?;
        }
        pending().await
    };
    tokio::select! {
        biased;
        observed = observer => Ok(observed),
        failure = failure => failure,
    }
}
