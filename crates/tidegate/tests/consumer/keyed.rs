use std::cell::{Cell, RefCell};

use anyhow::Result;
use tidegate::consumer::Protocol;
use tidegate::{End, Start};
use tidegate_testkit::Record;
use tokio::time::Instant;

use crate::support::*;

/// Replaces the ten records without a key by `count` that cycle through `keys` keys.
fn keyed(rig: &Rig, count: i64, keys: i64) {
    rig.cluster.delete_records(ONE, 0, 10);
    rig.cluster.append(
        ONE,
        0,
        (0..count).map(|it| Record::new("").with_key((it % keys).to_string())),
    );
}

#[deadline::test(start_paused = true)]
async fn handlers_run_side_by_side_up_to_the_limit_and_in_order_within_a_key() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        keyed(&rig, 200, 7);
        let (_consumer, partition) = single(rig.builder(ONE).until(End::Latest)).await?;
        let (running, peak, order) = (&Cell::new(0), &Cell::new(0), &RefCell::new(vec![vec![]; 7]));
        let handled = partition.for_each_keyed(4, |message, ack| async move {
            running.update(|it| it + 1);
            peak.update(|it| it.max(running.get()));
            pass(secs(1) * (message.offset() * 31 % 17) as u32 / 10).await;
            order.borrow_mut()[message.offset() as usize % 7].push(message.offset());
            running.update(|it| it - 1);
            ack.done();
            Result::<()>::Ok(())
        });
        handled.await?;
        assert_eq!((peak.get(), rig.settled_commit().await), (4, Some(210)));
        assert!(order.borrow().iter().all(|offsets| offsets.is_sorted()), "{order:?}");
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn records_without_a_key_wait_for_nothing_and_an_error_holds_the_commit() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let (_consumer, partition) =
            single(rig.client.consumer(GROUP, ONE, Start::Earliest)).await?;
        let start = Instant::now();
        let handled = partition.for_each_keyed(10, |message, ack| async move {
            pass(secs(if message.offset() == 6 { 2 } else { 1 })).await;
            anyhow::ensure!(message.offset() != 6, "poison");
            ack.done();
            Ok(())
        });
        assert_eq!(handled.await.unwrap_err().to_string(), "poison");
        assert_eq!((start.elapsed().as_secs(), rig.settled_commit().await), (2, Some(6)));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn at_a_stop_the_few_records_that_wait_for_their_key_are_still_handled() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        keyed(&rig, 1000, 1);
        let (_consumer, partition) = rig.single().await?;
        let handled = partition.for_each_keyed(2, |_, ack| async {
            pass(secs(1)).await;
            rig.client.stop(secs(60));
            ack.done();
            Result::<()>::Ok(())
        });
        handled.await?;
        rig.client.close().await?;
        assert_eq!(rig.committed(ONE, 0), Some(10 + 1 + 16));
        Ok(())
    })
    .await
}
