//! A run of `for_each_keyed` on a backlog, which is stopped.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::{FutureExt, TryFutureExt};
use tidegate::consumer::{Keyed, Partition};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::input::Input;
use super::log::Log;
use super::store;
use crate::layout::Layout;
use crate::shape::{RECORD_OVERHEAD, Shape, Way};
use crate::world::{World, simulate};
use crate::{tasks, watchdog};

const MAX_PARTITIONS: usize = 4;
const MAX_RECORDS: usize = 30_000;
/// A batch's keys differ but for the hot one, so this is how many keys there are.
const BATCH_RECORDS: usize = 2000;
const RECORD: usize = 100;
/// So long that the handlers decide when the work ends.
const GRACE: Duration = Duration::from_secs(3600);

/// How long the handlers go on after the stop.
pub(crate) fn run(shape: &Shape) -> Result<Duration> {
    let shape = Shape {
        way: if shape.way.is_keyed() { shape.way } else { Way::ForEachKeyed },
        partitions: shape.partitions.min(MAX_PARTITIONS),
        record: RECORD,
        batch: BATCH_RECORDS * (RECORD + RECORD_OVERHEAD),
        stalled: 0,
        slow: 0,
        hung: 0,
        ..*shape
    };
    let shape = shape.consistent();
    simulate(&shape, handle_and_stop(&shape))
}

async fn handle_and_stop(shape: &Shape) -> Result<Duration> {
    let (layout, log) = (Layout::new(shape), Log::new(shape)?);
    let cycles = vec![2 * MAX_RECORDS / BATCH_RECORDS; shape.partitions];
    let world =
        World::start(shape, &layout, |cluster| store(cluster, &layout, &log, &cycles)).await?;
    let Input::Consumer(consumer) = Input::build(&world.client, shape, &layout).await? else {
        bail!("`for_each_keyed` needs a group");
    };

    let pace = Duration::from_millis(shape.handler_ms as u64);
    let started = Arc::new(Notify::new());
    let notify = Arc::clone(&started);
    let handle = move || {
        notify.notify_one();
        watchdog::on_records(1);
        sleep(pace).map(anyhow::Ok)
    };
    let mut number = 0;
    let handling = async {
        if shape.way == Way::ConsumerKeyed {
            return consumer.for_each_keyed(Keyed::new(shape.handlers), move |_| handle()).await;
        }
        let handle_partition = |partition: Partition| {
            let handle = handle.clone();
            let handling = partition
                .for_each_keyed(shape.handlers, move |_, ack| handle().map_ok(|()| ack.done()));
            number += 1;
            tasks::task(shape, number, handling).err_into()
        };
        consumer.for_each_partition(handle_partition).await
    };
    let rounds = MAX_RECORDS / (shape.handlers * shape.partitions);
    let longest = Duration::from_secs(if shape.late { 60 } else { 10 });
    let stopping = async {
        started.notified().await;
        sleep((pace * rounds as u32).min(longest)).await;
        world.client.stop(GRACE);
        anyhow::Ok(Instant::now())
    };
    let ((), stopped_at) = tokio::try_join!(handling.err_into(), stopping)?;
    Ok(stopped_at.elapsed())
}
