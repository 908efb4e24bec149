//! Blocking jobs, done on a fixed few threads of the runtime's blocking pool.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};

/// How long a thread waits for another job before it returns to the pool. The pool starts a new thread whenever none
/// is idle, as one that has only just finished is not, so a limit on jobs alone is no limit on threads.
const KEEP_ALIVE: Duration = Duration::from_millis(10);

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct BlockingPool {
    /// Jobs that run at once. It is fixed, so that thread count never follows broker count.
    max_threads: usize,
    /// Callers wait for these, so that at most `max_threads` jobs are queued or running, and cannot be cancelled.
    permits: Arc<Semaphore>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<JobQueue>,
    job_queued: Condvar,
}

#[derive(Default)]
struct JobQueue {
    jobs: VecDeque<Job>,
    workers: usize,
}

impl BlockingPool {
    pub(super) fn new(max_threads: usize) -> Self {
        Self { max_threads, permits: Arc::new(Semaphore::new(max_threads)), shared: Arc::default() }
    }

    /// Runs `job` once it has a permit. `None` if it panicked, or the runtime is shutting down.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        runtime: &Handle,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let permit = Arc::clone(&self.permits).acquire_owned().await.ok()?;
        let (done, output) = oneshot::channel();
        // The job keeps its permit until it ends, even if its caller stops waiting.
        if let Some(worker) = self.enqueue(Box::new(move || drop(done.send((job(), permit))))) {
            runtime.spawn_blocking(move || worker.run());
        }
        Some(output.await.ok()?.0)
    }

    /// Gives a new worker to spawn, if there are fewer workers than jobs.
    fn enqueue(&self, job: Job) -> Option<Worker> {
        let mut queue = self.shared.queue.lock();
        queue.jobs.push_back(job);
        self.shared.job_queued.notify_one();
        if queue.workers >= self.max_threads - self.permits.available_permits() {
            return None;
        }
        queue.workers += 1;
        Some(Worker(Some(Arc::clone(&self.shared))))
    }
}

/// A thread that is counted in the queue, from before it is spawned.
struct Worker(Option<Arc<Shared>>);

impl Worker {
    fn run(mut self) {
        let Some(shared) = self.0.take() else { return };
        let mut queue = shared.queue.lock();
        loop {
            if let Some(job) = queue.jobs.pop_front() {
                MutexGuard::unlocked(&mut queue, || drop(catch_unwind(AssertUnwindSafe(job))));
            } else if shared.job_queued.wait_for(&mut queue, KEEP_ALIVE).timed_out()
                && queue.jobs.is_empty()
            {
                queue.workers -= 1;
                return;
            }
        }
    }
}

/// A runtime that is shutting down drops a worker unused. The jobs go too, so that their callers stop waiting.
impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(shared) = self.0.take() {
            let mut queue = shared.queue.lock();
            queue.workers -= 1;
            let jobs = std::mem::take(&mut queue.jobs);
            drop(queue);
            drop(jobs);
        }
    }
}

impl fmt::Debug for BlockingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockingPool").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures_util::future::join;
    use tokio::runtime::Builder;

    use super::*;

    const MAX_THREADS: usize = 2;

    #[deadline::test]
    async fn a_job_that_hangs_leaves_a_thread_for_the_next() {
        let (pool, runtime) = (BlockingPool::new(MAX_THREADS), Handle::current());
        for _ in 0..20 {
            let barrier = Arc::new(Barrier::new(2));
            let meet =
                |barrier: Arc<Barrier>| pool.run(&runtime, move || barrier.wait().is_leader());
            let (first, second) = join(meet(Arc::clone(&barrier)), meet(barrier)).await;
            assert_ne!(first.unwrap(), second.unwrap());
        }
    }

    #[deadline::test]
    async fn a_job_that_panics_costs_no_permit() {
        let (pool, runtime) = (BlockingPool::new(MAX_THREADS), Handle::current());
        for _ in 0..=MAX_THREADS {
            assert_eq!(pool.run(&runtime, || panic!("on purpose")).await, None::<()>);
        }
        assert_eq!(pool.run(&runtime, || 7).await, Some(7));
    }

    #[deadline::test]
    async fn jobs_for_a_runtime_that_has_shut_down_end() {
        let (pool, runtime) =
            (BlockingPool::new(MAX_THREADS), Builder::new_current_thread().build().unwrap());
        let handle = runtime.handle().clone();
        runtime.shutdown_background();
        for _ in 0..=MAX_THREADS {
            assert_eq!(pool.run(&handle, || 7).await, None);
        }
    }
}
