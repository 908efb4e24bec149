//! Which threads a client runs on. Each dial is made by a connection's own task, so it tells where that runs.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tidegate::{Client, Config, ErrorKind};
use tidegate_testkit::Cluster;

use crate::write;

const BROKERS: i32 = 20;

/// Writes to every broker from each of `clients` clients, and returns the threads that dialled.
async fn threads_used(clients: usize, configure: impl Fn(Config) -> Config) -> HashSet<ThreadId> {
    let cluster = Cluster::builder().brokers(BROKERS).topic("t", BROKERS).start().await.unwrap();
    let threads = Arc::new(Mutex::new(HashSet::new()));
    for _ in 0..clients {
        let (dial, threads) = (cluster.dialer(), Arc::clone(&threads));
        let config = Config::new(cluster.bootstrap()).dialer(move |host, port| {
            threads.lock().insert(thread::current().id());
            dial(host, port)
        });
        let client = Client::connect(configure(config)).await.unwrap();
        let producer = client.producer().build().await.unwrap();
        for partition in 0..BROKERS {
            write(&producer, partition).await;
        }
        client.close().await.unwrap();
    }
    threads.lock().clone()
}

#[deadline::test]
async fn by_default_everything_runs_on_the_callers_runtime() {
    assert_eq!(threads_used(1, |config| config).await, HashSet::from([thread::current().id()]));
}

#[deadline::test]
async fn io_threads_serve_any_number_of_brokers() {
    let threads = threads_used(1, |config| config.io_threads(2)).await;
    assert!(threads.len() <= 2 && !threads.contains(&thread::current().id()), "{threads:?}");
}

#[deadline::test]
async fn clients_share_a_runtime_that_they_are_given() {
    let shared =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let threads = threads_used(3, |config| config.runtime(shared.handle().clone())).await;
    shared.shutdown_background();
    assert!(threads.len() == 1 && !threads.contains(&thread::current().id()), "{threads:?}");
}

#[test]
fn connecting_outside_a_runtime_is_an_error_even_with_io_threads() {
    let config = Config::new("unused:1").dialer(|_, _| async { Ok(tokio::io::empty()) });
    for config in [config.clone(), config.io_threads(1)] {
        let error = Client::connect(config).now_or_never().unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    }
}
