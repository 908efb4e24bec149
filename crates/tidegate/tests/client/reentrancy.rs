//! Code of the application's that the client calls may use that client.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, io};

use futures_util::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use tidegate::{Client, Config, ErrorKind, Record, Start};
use tidegate_testkit::Cluster;
use tokio::time::sleep;

use crate::callbacks::without_deadlock;
use crate::logger::on_log;
use crate::{cluster, connect, write};

/// Takes the locks of the statistics and of the shutdown.
fn take_client_locks(client: &Client) {
    drop(client.stats());
    let no_topics: [&str; 0] = [];
    drop(client.consumer("g", no_topics, Start::Earliest).build().now_or_never());
}

/// Takes the locks of the metadata, the coordinators and the shared connections. It causes requests.
fn take_cluster_locks(client: &Client) {
    drop(client.reader("t", Start::Earliest).build().now_or_never());
    drop(client.admin().committed_offsets("g").now_or_never());
}

#[test]
fn a_logger_may_use_the_client_that_is_logging() {
    without_deadlock(async || {
        let cluster = cluster().await;
        cluster.move_group_coordinator("g", 1);
        let client = connect(&cluster).await;
        let messages = Arc::new(Mutex::new(BTreeSet::new()));
        let _guard = on_log({
            let (client, messages) = (client.clone(), Arc::clone(&messages));
            move |line| {
                // Once for each message, since using the client makes more lines.
                let message = line.split('=').take(2).collect::<String>();
                if messages.lock().insert(message) {
                    take_client_locks(&client);
                    take_cluster_locks(&client);
                }
            }
        });
        let producer = client.producer().build().await.unwrap();
        let _consumer = client.consumer("g", "t", Start::Earliest).build().await.unwrap();
        write(&producer, 0).await;
        sleep(Duration::from_secs(10)).await;
        cluster.move_leader("t", 0, 2);
        cluster.move_group_coordinator("g", 2);
        write(&producer, 0).await;
        cluster.stop_broker(3);
        write(&producer, 2).await;
        sleep(Duration::from_secs(10)).await;
        client.close().await.unwrap();

        let messages = Vec::from_iter(messages.lock().clone()).join("\n");
        for words in ["new leader", "may have moved", "a broker has gone", "the client is closed"] {
            assert!(messages.contains(words), "{words:?} is missing from {messages}");
        }
    });
}

thread_local! {
    static CLIENT: RefCell<Option<Client>> = const { RefCell::new(None) };
}

/// A dialer's error, which uses this thread's client when it is formatted or dropped.
#[derive(Debug)]
struct ReentrantError {
    drops: Arc<AtomicUsize>,
}

/// Each drop causes more dials, and so more errors.
const REENTRANT_DROPS: usize = 50;

fn with_client(call: impl FnOnce(&Client)) {
    // Taken out meanwhile, since the call may format another error.
    if let Some(client) = CLIENT.take() {
        call(&client);
        CLIENT.set(Some(client));
    }
}

impl fmt::Display for ReentrantError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_client(take_client_locks);
        f.write_str("no tunnel")
    }
}

impl Drop for ReentrantError {
    fn drop(&mut self) {
        if self.drops.fetch_add(1, Relaxed) < REENTRANT_DROPS {
            with_client(take_cluster_locks);
        }
    }
}

impl std::error::Error for ReentrantError {}

#[test]
fn a_dialers_error_may_use_the_client_when_it_is_formatted_or_dropped() {
    without_deadlock(async || {
        let cluster =
            Cluster::builder().brokers(1).topic("t", 1).in_memory().start().await.unwrap();
        let drops = Arc::new(AtomicUsize::new(0));
        let config = Config::new(cluster.bootstrap()).dialer({
            let (dial, drops) = (cluster.dialer(), Arc::clone(&drops));
            move |host, port| {
                let drops = Arc::clone(&drops);
                dial(host, port).map_err(|_| io::Error::other(ReentrantError { drops }))
            }
        });
        let client = Client::connect(config).await.unwrap();
        let mut producers = Vec::new();
        for _ in 0..2 {
            let producer = client.producer().build().await.unwrap();
            write(&producer, 0).await;
            producers.push(producer);
        }

        CLIENT.set(Some(client.clone()));
        cluster.unplug_broker(1);
        for producer in &producers {
            drop(producer.send(Record::to("t").value("v")).await.unwrap());
        }
        let error = client.close().await.unwrap_err();
        drop(CLIENT.take());

        assert_eq!(error.kind(), ErrorKind::Incomplete);
        assert!(error.to_string().matches("no tunnel").count() >= 2, "{error}");
        assert!(drops.load(Relaxed) >= REENTRANT_DROPS);
    });
}
