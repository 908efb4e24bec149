//! Code of the user's that the producer calls may use that producer.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Waker};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use tokio::time::sleep;

use super::callbacks::{calling_waker, on_log, without_deadlock};
use super::*;

/// Takes the producer's locks whenever it is called, and counts the calls.
#[derive(Clone)]
struct Reentry {
    client: Client,
    producer: Producer,
    calls: Arc<AtomicUsize>,
}

impl Reentry {
    fn new(rig: &Rig) -> Self {
        Self { client: rig.client.clone(), producer: rig.producer.clone(), calls: Arc::default() }
    }

    fn call(&self) {
        drop(self.client.stats());
        drop(self.producer.failures());
        self.calls.fetch_add(1, Relaxed);
    }

    fn waker(&self) -> Waker {
        let reentry = self.clone();
        calling_waker(move || reentry.call())
    }

    /// Leaves a waker with `future`, which is then the only one to hold it.
    #[track_caller]
    fn poll_pending(&self, future: &mut (impl Future + Unpin)) {
        assert!(future.poll_unpin(&mut Context::from_waker(&self.waker())).is_pending());
    }

    /// Whether it has been called since this was last asked.
    fn was_called(&self) -> bool {
        self.calls.swap(0, Relaxed) > 0
    }
}

#[test]
fn a_logger_may_send_through_the_producer_that_is_logging() {
    without_deadlock(async || {
        let rig = Rig::cold(cluster(2, 1).topic("log", 1), defaults).await;
        let reentry = Reentry::new(&rig);
        on_log(move |line| {
            reentry.call();
            // Once the client is closing, this is refused.
            drop(reentry.producer.try_send(&Record::to("log").value(line)));
        });
        rig.cluster.inject(refuse(ErrorCode::NOT_ENOUGH_REPLICAS).partition("t", 0).times(2));
        offsets(rig.send(0, 0..1).await).await;
        rig.cluster.inject(refuse(ErrorCode::INVALID_RECORD).partition("t", 0));
        rig.send(0, 1..2).await;
        sleep(secs(1)).await;
        rig.client.close().await.unwrap_err();

        let stored = rig.cluster.records("log", 0);
        for message in ["retrying Produce", "a batch failed"] {
            assert!(stored.iter().any(|record| record.text().contains(message)), "{message}");
        }
    });
}

#[test]
fn a_partitioner_may_use_its_producer_before_and_after_metadata_has_come() {
    without_deadlock(async || {
        let cell = Arc::new(OnceLock::<Reentry>::new());
        let reentry = Arc::clone(&cell);
        let copy_to_partition_1 = move |record: &Record<'_>, _: i32| {
            let reentry = reentry.get().unwrap();
            reentry.call();
            reentry.producer.try_send(&record.clone().partition(1)).unwrap();
            Some(0)
        };
        let rig = Rig::cold(cluster(1, 2), |p| p.partitioner(copy_to_partition_1)).await;
        cell.get_or_init(|| Reentry::new(&rig));

        let record = |number: u32| Record::to("t").value(number.to_string());
        for first in [0, 50] {
            rig.producer.try_send(&record(first)).unwrap();
            rig.producer.send(record(first + 1)).await.unwrap();
            rig.producer.send_all((first + 2..first + 50).map(record)).await.unwrap();
            sleep(secs(1)).await;
        }
        assert_eq!((rig.stored(0), rig.stored(1)), (upto(100), upto(100)));
    });
}

#[test]
fn a_record_sent_while_earlier_ones_are_being_partitioned_does_not_overtake_them() {
    without_deadlock(async || {
        let cell = Arc::new(OnceLock::<Producer>::new());
        let producer = Arc::clone(&cell);
        let send_another = move |record: &Record<'_>, _: i32| {
            if record.get_value() == Some(b"0") {
                producer.get().unwrap().try_send(&numbered(0, 3)).unwrap();
            }
            Some(0)
        };
        let rig = Rig::cold(cluster(1, 2), |p| p.partitioner(send_another)).await;
        cell.get_or_init(|| rig.producer.clone());
        for value in ["0", "1", "2"] {
            rig.producer.try_send(&Record::to("t").value(value)).unwrap();
        }
        sleep(secs(1)).await;
        assert_eq!(rig.stored(0), upto(4));
    });
}

#[test]
fn the_waker_of_a_delivery_or_a_flush_may_use_the_producer() {
    without_deadlock(async || {
        let rig = Rig::warm(cluster(1, 1), defaults).await;
        let reentry = Reentry::new(&rig);
        let mut delivery = rig.send(0, 0..1).await.remove(0);
        reentry.poll_pending(&mut delivery);
        sleep(secs(1)).await;
        assert!(reentry.was_called());

        rig.send(0, 1..2).await;
        let mut flush = Box::pin(rig.producer.flush());
        reentry.poll_pending(&mut flush);
        sleep(secs(1)).await;
        assert!(reentry.was_called());
    });
}

#[test]
fn the_waker_of_a_blocked_sender_may_use_the_producer_when_it_is_replaced_dropped_or_woken() {
    without_deadlock(async || {
        let rig = Rig::warm(cluster(1, 1), small_buffer).await;
        let reentry = Reentry::new(&rig);
        rig.fill(0);
        let mut send = Box::pin(rig.producer.send(padded(0, 0)));
        reentry.poll_pending(&mut send);
        reentry.poll_pending(&mut send);
        assert!(reentry.was_called());
        drop(send);
        assert!(reentry.was_called());

        let mut send = Box::pin(rig.producer.send(padded(0, 0)));
        reentry.poll_pending(&mut send);
        sleep(secs(1)).await;
        assert!(reentry.was_called());
    });
}

#[test]
fn the_waker_of_a_failure_listener_may_use_the_producer() {
    without_deadlock(async || {
        let rig = Rig::warm(cluster(1, 1), defaults).await;
        let reentry = Reentry::new(&rig);
        rig.cluster.inject(refuse(ErrorCode::INVALID_RECORD));
        let held = rig.send(0, 0..1).await;
        sleep(secs(1)).await;

        let mut failures = rig.producer.failures();
        reentry.poll_pending(&mut failures.next());
        reentry.poll_pending(&mut failures.next());
        assert!(reentry.was_called(), "the first waker was replaced");
        drop(held);
        assert!(reentry.was_called(), "a failed delivery was dropped");
        failures.try_recv().unwrap();

        reentry.poll_pending(&mut failures.next());
        drop(failures);
        assert!(reentry.was_called(), "the listener was dropped");

        let mut failures = rig.producer.failures();
        reentry.poll_pending(&mut failures.next());
        rig.client.close().await.unwrap();
        sleep(secs(1)).await;
        assert!(reentry.was_called(), "the producer finished");
    });
}

#[test]
fn the_iterator_of_send_all_and_the_owners_of_values_may_use_the_producer() {
    struct Value(String, Reentry);

    impl AsRef<[u8]> for Value {
        fn as_ref(&self) -> &[u8] {
            self.0.as_bytes()
        }
    }

    impl Drop for Value {
        fn drop(&mut self) {
            self.1.call();
        }
    }

    without_deadlock(async || {
        let rig = Rig::cold(cluster(1, 1), defaults).await;
        let reentry = Reentry::new(&rig);
        let record = |number: u32| {
            reentry.call();
            Record::to("t").value(Bytes::from_owner(Value(number.to_string(), reentry.clone())))
        };
        rig.producer.send(record(0)).await.unwrap();
        rig.producer.send_all((1..100).map(record)).await.unwrap();
        rig.producer.flush().await.unwrap();
        assert_eq!((rig.stored(0), reentry.calls.load(Relaxed)), (upto(100), 200));
    });
}
