//! Members that count what they handle, at a rate that the test controls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::time::Duration;

use harness::Result;
use tidegate::consumer::{Ack, Merged};
use tidegate::{Client, Message};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use super::support::{Setup, eventually, membership};

/// One record in this many is slow, so that later ones finish before it.
const SLOW_EVERY: i64 = 97;
const SLOW: Duration = Duration::from_millis(150);

/// How often each record has been handled.
#[derive(Debug)]
pub(crate) struct Handled {
    counts: Vec<Vec<AtomicU8>>,
    distinct: AtomicUsize,
    permits: Semaphore,
}

impl Handled {
    pub(crate) fn new(partitions: usize, each: usize) -> Arc<Self> {
        let partition = |_| (0..each).map(|_| AtomicU8::new(0)).collect();
        let counts = (0..partitions).map(partition).collect();
        Arc::new(Self { counts, distinct: AtomicUsize::new(0), permits: Semaphore::new(0) })
    }

    pub(crate) fn count(&self, partition: i32, offset: i64) {
        let before =
            self.counts[partition as usize][offset as usize].fetch_add(1, Ordering::SeqCst);
        self.distinct.fetch_add(usize::from(before == 0), Ordering::SeqCst);
    }

    pub(crate) fn distinct(&self) -> usize {
        self.distinct.load(Ordering::SeqCst)
    }

    pub(crate) fn repeats(&self) -> usize {
        self.counts.iter().flatten().filter(|count| count.load(Ordering::SeqCst) > 1).count()
    }

    /// Where each partition's handled prefix ends.
    pub(crate) fn prefixes(&self) -> Vec<i64> {
        let finished = |count: &&AtomicU8| count.load(Ordering::SeqCst) > 0;
        self.counts.iter().map(|counts| counts.iter().take_while(finished).count() as i64).collect()
    }

    pub(crate) fn allow(&self, records: usize) {
        self.permits.add_permits(records);
    }

    /// Lets records through, up to a thousand a second, for as long as `change` takes.
    pub(crate) async fn allow_slowly<T>(&self, change: impl Future<Output = T>) -> T {
        let allowing = eventually(|| {
            self.allow(10usize.saturating_sub(self.permits.available_permits()));
            false
        });
        tokio::select! {
            outcome = change => outcome,
            () = allowing => unreachable!(),
        }
    }

    /// Lets every record through, and waits until each has been handled.
    pub(crate) async fn drain(&self) {
        let all: usize = self.counts.iter().map(Vec::len).sum();
        self.allow(all * 10);
        eventually(|| self.distinct() == all).await;
    }
}

/// A member on a runtime of its own. Dropping it is a crash: nothing of it runs again.
#[derive(Debug)]
pub(crate) struct Worker {
    client: Client,
    finished: Arc<AtomicUsize>,
    _runtime: CrashOnDrop,
}

#[derive(Debug)]
struct CrashOnDrop(Option<Runtime>);

impl Drop for CrashOnDrop {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Worker {
    pub(crate) async fn start(setup: &Setup, handled: &Arc<Handled>) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (handle, _runtime) = (runtime.handle().clone(), CrashOnDrop(Some(runtime)));
        let client =
            Client::connect(tidegate::Config::new(&setup.bootstrap).runtime(handle.clone()))
                .await?;
        let input = setup.consumer(&client).build().await?.merged();
        let finished = Arc::new(AtomicUsize::new(0));
        handle.spawn(work(input, Arc::clone(handled), Arc::clone(&finished)));
        Ok(Self { client, finished, _runtime })
    }

    /// Starts a member and waits until it has handled a record.
    pub(crate) async fn join(setup: &Setup, handled: &Arc<Handled>) -> Result<Self> {
        let worker = Self::start(setup, handled).await?;
        handled.allow_slowly(eventually(|| worker.finished.load(Ordering::SeqCst) > 0)).await;
        Ok(worker)
    }

    pub(crate) fn partitions(&self) -> usize {
        membership(&self.client).partitions()
    }

    pub(crate) async fn leave(self, handled: &Handled) -> Result<()> {
        Ok(handled.allow_slowly(self.client.close()).await?)
    }
}

async fn work(mut input: Merged, handled: Arc<Handled>, finished: Arc<AtomicUsize>) {
    let finish = |handled: &Handled, message: Message, ack: Ack| {
        handled.count(message.partition(), message.offset());
        ack.done();
    };
    while let Some((message, ack)) = input.recv().await.expect("a receive failed") {
        handled.permits.acquire().await.expect("the semaphore stays open").forget();
        finished.fetch_add(1, Ordering::SeqCst);
        if message.offset() % SLOW_EVERY == 0 {
            let handled = Arc::clone(&handled);
            tokio::spawn(async move {
                tokio::time::sleep(SLOW).await;
                finish(&handled, message, ack);
            });
        } else {
            finish(&handled, message, ack);
        }
    }
}
