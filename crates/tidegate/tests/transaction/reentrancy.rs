//! A logger or a waker may use the transaction that calls it.

use std::sync::{Arc, Mutex};
use std::task::Context;

use futures_util::FutureExt;
use tidegate::Delivery;

use super::callbacks::{calling_waker, on_log, without_deadlock};
use super::*;

/// A transaction whose record is never written, so that the driver aborts it within ten seconds.
#[derive(Clone)]
struct Stalled(Arc<Mutex<Option<Transaction<'static>>>>);

impl Stalled {
    async fn new(rig: &Rig) -> (Self, Delivery) {
        rig.refuse(Api::Produce, ErrorCode::NOT_ENOUGH_REPLICAS, usize::MAX);
        let output = rig.client.transactional(ID).transaction_timeout(secs(10));
        let output = Box::leak(Box::new(output.build().await.unwrap()));
        let transaction = output.begin().await.unwrap();
        let delivery = transaction.send(numbered(0, 1)).await.unwrap();
        (Self(Arc::new(Mutex::new(Some(transaction)))), delivery)
    }

    /// Dropping a transaction takes its lock.
    fn drop_transaction(&self) {
        let transaction = self.0.lock().unwrap().take();
        drop(transaction);
    }

    fn is_dropped(&self) -> bool {
        self.0.lock().unwrap().is_none()
    }
}

#[test]
fn a_logger_may_use_the_transaction_that_is_logging() {
    // The first is the transaction's own line, and the second its producer's.
    for message in ["abort decided", "a batch failed"] {
        without_deadlock(async move || {
            let rig = Rig::new(cluster(2)).await;
            let (stalled, _delivery) = Stalled::new(&rig).await;
            let in_logger = stalled.clone();
            on_log(move |line| {
                if line.contains(message) {
                    in_logger.drop_transaction();
                }
            });
            sleep(secs(10)).await;
            assert!(stalled.is_dropped(), "{message}");
        });
    }
}

#[test]
fn the_waker_of_a_delivery_that_an_abort_fails_may_use_the_transaction() {
    without_deadlock(async || {
        let rig = Rig::new(cluster(2)).await;
        let (stalled, mut delivery) = Stalled::new(&rig).await;
        sleep(secs(1)).await;
        let in_waker = stalled.clone();
        let waker = calling_waker(move || in_waker.drop_transaction());
        assert!(delivery.poll_unpin(&mut Context::from_waker(&waker)).is_pending());
        sleep(secs(1)).await;
        assert!(!stalled.is_dropped());
        sleep(secs(8)).await;
        assert!(stalled.is_dropped());
    });
}
