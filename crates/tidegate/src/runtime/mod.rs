//! Where the client's tasks run.

mod block_on;
mod blocking;
mod panic;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;
use tokio::task::{JoinError, JoinHandle};

pub(crate) use self::block_on::block_on;
use self::blocking::BlockingPool;
pub(crate) use self::panic::catch_panic;
use crate::config::{Config, Threads};
use crate::error::{Error, ErrorKind, Result};

/// Each kind of blocking work has its own limit, so that a name server that hangs cannot hold up compression.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Blocking {
    Lookup,
    /// Keys and passwords.
    Compute,
    Compress,
}

/// For the kinds of work that do not grow with the traffic.
const FEW_THREADS: usize = 2;

#[derive(Debug)]
pub(crate) struct Executor {
    handle: Handle,
    owned: Option<Runtime>,
    lookups: BlockingPool,
    computations: BlockingPool,
    compressions: BlockingPool,
}

impl Executor {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        // Wherever the tasks run, callers wait on their own runtime's timers.
        check_timers(&callers_runtime()?)?;
        Self::for_blocking_callers(config)
    }

    pub(crate) fn for_blocking_callers(config: &Config) -> Result<Self> {
        let (handle, owned) = match &config.threads {
            Threads::Callers => (callers_runtime()?, None),
            Threads::Shared(handle) => {
                check_timers(handle)?;
                (handle.clone(), None)
            }
            Threads::Own(count) => {
                let runtime = own_runtime(*count)?;
                (runtime.handle().clone(), Some(runtime))
            }
        };
        Ok(Self {
            handle,
            owned,
            lookups: BlockingPool::new(FEW_THREADS),
            computations: BlockingPool::new(FEW_THREADS),
            compressions: BlockingPool::new(config.compression_thread_count()),
        })
    }

    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.handle.spawn(task)
    }

    /// Runs `work` as a task, which goes on while this future is not polled and ends when it is dropped.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let (mut done, outcome) = oneshot::channel();
        self.spawn(async move {
            tokio::select! {
                biased;
                () = done.closed() => {}
                output = work => drop(done.send(output)),
            }
        });
        outcome.await.map_err(|_| shut_down())
    }

    /// Runs `job` on the blocking pool within the limit for its kind. It fails only if the runtime is shutting down.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        kind: Blocking,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let pool = match kind {
            Blocking::Lookup => &self.lookups,
            Blocking::Compute => &self.computations,
            Blocking::Compress => &self.compressions,
        };
        pool.run(&self.handle, job).await.ok_or_else(shut_down)
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        if let Some(runtime) = self.owned.take() {
            runtime.shutdown_background();
        }
    }
}

/// The error for a background task that vanished.
pub(crate) fn shut_down() -> Error {
    Error::new(ErrorKind::Closed, "the runtime that the client ran on has shut down")
}

/// The output of a task that runs the application's code, whose panic goes on here.
pub(crate) fn joined<T>(outcome: Result<T, JoinError>) -> Result<T> {
    outcome.map_err(|error| match error.try_into_panic() {
        Ok(panic) => resume_unwind(panic),
        Err(_) => shut_down(),
    })
}

fn callers_runtime() -> Result<Handle> {
    Handle::try_current().map_err(|_| {
        Error::config(
            "there is no tokio runtime here; connect from within one, or call `blocking_connect`",
        )
    })
}

/// Tokio has no way to ask but to make a timer, which panics.
fn check_timers(runtime: &Handle) -> Result<()> {
    let _entered = runtime.enter();
    catch_unwind(|| drop(tokio::time::sleep(Duration::ZERO)))
        .map_err(|_| Error::config("the tokio runtime has no timers; build it with `enable_all`"))
}

fn own_runtime(threads: usize) -> Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(threads).thread_name("tidegate-io").enable_all();
    let built = try_threads(threads).and_then(|()| {
        // The threads may have been taken since.
        catch_unwind(AssertUnwindSafe(|| builder.build()))
            .unwrap_or_else(|_| Err(io::Error::other("the system refused a thread")))
    });
    built.map_err(|cause| {
        let message = format!(
            "cannot start {threads} I/O threads; lower io_threads, or raise the process's limits"
        );
        Error::config(message).caused_by(cause)
    })
}

/// Starts this many threads together, and ends them. Where one cannot start, tokio panics and leaks the others.
fn try_threads(count: usize) -> io::Result<()> {
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let closed = gate.write();
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, || drop(gate.read()));
        let started: io::Result<Vec<_>> = (0..count).map(spawn).collect();
        drop(closed);
        // The scope alone would not wait until the system has them back.
        for thread in started? {
            let _ = thread.join();
        }
        Ok(())
    })
}
