//! Code of the user's that the consumer calls may use that consumer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Context;

use futures_util::FutureExt;
use tidegate::consumer::Protocol;
use tidegate_testkit::Cluster;

use crate::callbacks::{assert_logged, calling_waker, capture_logs, on_log, without_deadlock};
use crate::support::*;

async fn rig() -> Rig {
    Rig::on(Cluster::builder(), Protocol::Consumer).await.unwrap()
}

/// The statistics take the locks of the fetcher, the group and every partition.
fn take_locks(rig: &Rig, calls: &Arc<AtomicUsize>) -> impl Fn() + Clone + Send + Sync + use<> {
    let (client, calls) = (rig.client.clone(), Arc::clone(calls));
    move || {
        drop(client.stats());
        calls.fetch_add(1, Relaxed);
    }
}

#[test]
fn the_waker_of_a_receive_or_a_lease_may_use_the_consumer() {
    without_deadlock(async || {
        let (rig, calls) = (rig().await, Arc::default());
        let (_consumer, mut partition) = single(rig.builder(ONE).ack_window(1)).await.unwrap();
        let waker = calling_waker(take_locks(&rig, &calls));
        let mut cx = Context::from_waker(&waker);

        let [ack] = acks(&mut partition).await.unwrap();
        assert!(Box::pin(partition.recv()).poll_unpin(&mut cx).is_pending());
        ack.done();
        assert_eq!(calls.swap(0, Relaxed), 1);

        let lease = partition.lease();
        let mut ended = Box::pin(lease.ended());
        assert!(ended.poll_unpin(&mut cx).is_pending());
        rig.client.close().await.unwrap();
        assert!(calls.load(Relaxed) > 0);
    });
}

#[test]
fn a_logger_may_use_the_consumer_that_is_logging() {
    without_deadlock(async || {
        let (rig, calls) = (rig().await, Arc::default());
        let take_locks = take_locks(&rig, &calls);
        on_log(move |_| take_locks());
        let (_consumer, mut partition) = rig.single().await.unwrap();
        finish::<3>(&mut partition).await.unwrap();
        rig.client.close().await.unwrap();
        assert_eq!(rig.committed(ONE, 0), Some(3));
        assert!(calls.load(Relaxed) > 0);
    });
}

#[test]
fn the_log_follows_a_partition_from_its_offer_to_its_release() {
    without_deadlock(async || {
        let (rig, lines) = (rig().await, capture_logs());
        let (_consumer, mut partition) = rig.single().await.unwrap();
        finish::<3>(&mut partition).await.unwrap();
        rig.client.close().await.unwrap();
        assert_logged(
            &lines.borrow(),
            &[
                &["tidegate::consumer", "offering a partition", "one[0]", "Earliest"],
                &["tidegate::consumer", "closing"],
                &["tidegate::consumer", "gave up a partition", "Stopped", "committed=3"],
            ],
        );
    });
}
