//! Blocking jobs, done on a fixed few threads of the runtime's blocking pool.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};

/// Jobs that run at once. It is fixed so that thread count never follows broker count.
const SIZE: usize = 2;

/// How long a thread waits for another job before it returns to the pool. The pool starts a new thread whenever none
/// is idle, as one that has only just finished is not, so a limit on jobs alone is no limit on threads.
const STAND_BY: Duration = Duration::from_millis(10);

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Crew {
    /// Callers wait for these, so that no more than [`SIZE`] jobs are past being called off.
    turns: Arc<Semaphore>,
    board: Arc<Board>,
}

#[derive(Default)]
struct Board {
    roster: Mutex<Roster>,
    bell: Condvar,
}

#[derive(Default)]
struct Roster {
    jobs: VecDeque<Job>,
    hands: usize,
}

impl Crew {
    pub(super) fn new() -> Self {
        Self { turns: Arc::new(Semaphore::new(SIZE)), board: Arc::default() }
    }

    /// Runs `job` when its turn comes. `None` if it panicked, or the runtime is shutting down.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        runtime: &Handle,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let turn = Arc::clone(&self.turns).acquire_owned().await.ok()?;
        let (done, output) = oneshot::channel();
        // The job keeps its turn until it ends, even if its caller stops waiting.
        if let Some(hand) = self.post(Box::new(move || drop(done.send((job(), turn))))) {
            runtime.spawn_blocking(move || hand.serve());
        }
        Some(output.await.ok()?.0)
    }

    /// Gives a new hand if there are fewer than there are jobs under way.
    fn post(&self, job: Job) -> Option<Hand> {
        let mut roster = self.board.roster.lock();
        roster.jobs.push_back(job);
        self.board.bell.notify_one();
        let is_short = roster.hands < SIZE - self.turns.available_permits();
        roster.hands += usize::from(is_short);
        is_short.then(|| Hand(Some(Arc::clone(&self.board))))
    }
}

/// One thread's place on the roster.
struct Hand(Option<Arc<Board>>);

impl Hand {
    fn serve(mut self) {
        let Some(board) = self.0.take() else { return };
        let mut roster = board.roster.lock();
        loop {
            if let Some(job) = roster.jobs.pop_front() {
                MutexGuard::unlocked(&mut roster, || drop(catch_unwind(AssertUnwindSafe(job))));
            } else if board.bell.wait_for(&mut roster, STAND_BY).timed_out()
                && roster.jobs.is_empty()
            {
                return roster.hands -= 1;
            }
        }
    }
}

/// A runtime that is shutting down drops a hand unused. The jobs go too, so that their callers hear of it.
impl Drop for Hand {
    fn drop(&mut self) {
        if let Some(board) = self.0.take() {
            let mut roster = board.roster.lock();
            roster.hands -= 1;
            let _dropped_unlocked = std::mem::take(&mut roster.jobs);
            drop(roster);
        }
    }
}

impl fmt::Debug for Crew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crew").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures_util::future::join;
    use tokio::runtime::Builder;

    use super::*;

    #[tokio::test]
    async fn a_job_that_hangs_leaves_a_thread_for_the_next() {
        let (crew, runtime) = (Crew::new(), Handle::current());
        for _ in 0..20 {
            let barrier = Arc::new(Barrier::new(2));
            let meet =
                |barrier: Arc<Barrier>| crew.run(&runtime, move || barrier.wait().is_leader());
            let (first, second) = join(meet(Arc::clone(&barrier)), meet(barrier)).await;
            assert_ne!(first.unwrap(), second.unwrap());
        }
    }

    #[tokio::test]
    async fn a_job_that_panics_costs_no_turn() {
        let (crew, runtime) = (Crew::new(), Handle::current());
        for _ in 0..=SIZE {
            assert_eq!(crew.run(&runtime, || panic!("on purpose")).await, None::<()>);
        }
        assert_eq!(crew.run(&runtime, || 7).await, Some(7));
    }

    #[tokio::test]
    async fn jobs_for_a_runtime_that_has_shut_down_end() {
        let (crew, runtime) = (Crew::new(), Builder::new_current_thread().build().unwrap());
        let handle = runtime.handle().clone();
        runtime.shutdown_background();
        for _ in 0..=SIZE {
            assert_eq!(crew.run(&handle, || 7).await, None);
        }
    }
}
